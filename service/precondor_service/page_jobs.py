"""What a worker does for the page. Each job returns all that one part of it shows, as JSON."""

import base64
import dataclasses
from typing import Any

import numpy as np
from pydantic_core import to_json

from precondor.advisor.descriptor import describe
from precondor.advisor.image import as_png
from precondor.compiled.jit import Array
from precondor.display import duration
from precondor.errors import InputError
from precondor.files.doubts import AmbiguousError
from precondor.files.matrix_market import as_matrix_market
from precondor.files.request import Hints
from precondor.files.stored import Stored
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES
from precondor_service import jobs, plain_words, snippets
from precondor_service.floating import floating
from precondor_service.jobs import File, Upload
from precondor_service.limits import Limits
from precondor_service.snippets import Setting
from precondor_service.verdicts import account


def matrix(files: Upload, limits: Limits, setting: Setting) -> bytes:
    stored, own_rhs_problem = _with_own_rhs(files.matrix, limits)
    rows, columns = stored.A.shape
    if rows != columns or not rows:
        raise InputError(plain_words.not_square(rows, columns))
    A = as_matrix(stored.A)
    described = describe(A)
    advice = jobs.advice(described, CANDIDATES, 1, setting.model)
    ranking = [
        {
            "name": name,
            "meaning": plain_words.meaning_of(name),
            "setup": duration(forecast.setup_seconds),
            "solve": duration(forecast.iteration_seconds),
            "failure": f"{forecast.failure:.0%}",
        }
        for name, forecast in ((name, advice.forecasts[name]) for name in advice.ranking)
    ]
    reasons = advice.reasons[1:]  # the first repeats the table
    # Not every place that takes PETSc's options takes a comment among them.
    options, _, differences = advice.petsc_options.partition("# inexact:")
    shown = {
        "size": plain_words.size_of_matrix(A.traits),
        "own_rhs": None if stored.b is None else plain_words.size_of_rhs(stored.b),
        "own_rhs_problem": own_rhs_problem,
        "ranking": ranking,
        "confidence": plain_words.confidence(advice.confidence),
        "reasons": reasons,
        "glossary": plain_words.glossary(reasons),
        "python": (
            snippets.for_trial(files, setting)
            if stored.b is None
            else snippets.for_system(files, files.matrix.hints, setting)
        ),
        "petsc": options.strip(),
        "petsc_remark": plain_words.about_petsc(differences.strip(), A.traits),
        "features": _as_address(as_png(described.image)),
        "pattern": _as_address(jobs.pattern_png(A)),
    }
    return to_json(shown)


def rhs(files: Upload, limits: Limits, setting: Setting) -> bytes:
    if files.rhs is None:
        raise InputError("No right-hand side came.")
    stored = jobs.stored_in(files.matrix, limits)
    b = jobs.rhs_in(files.rhs, stored, limits)
    if (shared := _shared_hints(files.matrix, files.rhs, stored, b, limits)) is None:
        python = snippets.for_separate_hints(files, files.rhs.hints, setting)
    else:
        python = snippets.for_system(files, shared, setting)
    return to_json({"size": plain_words.size_of_rhs(b), "python": python})


def solve(files: Upload, limits: Limits, setting: Setting) -> bytes:
    solution, is_trial = jobs.solved(files, limits, {"model": setting.model})
    shown = {
        **_as_dict(account(solution, is_trial)),
        "floating": _as_dict(floating(solution)),
        "x": as_matrix_market(solution.x).decode() if solution.solved and not is_trial else None,
    }
    return to_json(shown)


def _with_own_rhs(file: File, limits: Limits) -> tuple[Stored, str | None]:
    """A file whose own b is unusable still gives its matrix, for the user's other b."""
    try:
        return jobs.stored_in(file, limits, with_rhs=True), None
    except AmbiguousError:
        raise
    except InputError as error:
        return jobs.stored_in(file, limits), str(error).removeprefix("matrix: ")


def _shared_hints(matrix: File, rhs: File, stored: Stored, b: Array, limits: Limits) -> Hints | None:
    """The hints of both files together, if each file reads under them just as it did under its own."""
    for_rhs = dataclasses.replace(rhs.hints, layout=None, rhs_layout=rhs.hints.rhs_layout or rhs.hints.layout)
    hints = dataclasses.replace(matrix.hints, **snippets.given(for_rhs))
    try:
        again = stored if hints == matrix.hints else jobs.stored_in(matrix._replace(hints=hints), limits)
        if again is not stored and (again.A.shape != stored.A.shape or (again.A != stored.A).nnz):
            return None
        is_alike = hints == rhs.hints or np.array_equal(jobs.rhs_in(rhs._replace(hints=hints), again, limits), b)
    except InputError:
        return None
    return hints if is_alike else None


def _as_dict(value: Any) -> Any:
    """JSON would turn a named tuple into a list."""
    return {name: _as_dict(each) for name, each in value._asdict().items()} if hasattr(value, "_asdict") else value


def _as_address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
