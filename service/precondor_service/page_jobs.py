"""What a worker does for the page. Each job returns all that one part of it shows, as JSON."""

import base64
import math
from typing import Any

import numpy as np
from pydantic_core import to_json

from precondor.advisor.descriptor import describe
from precondor.advisor.image import as_png
from precondor.display import duration
from precondor.errors import InputError
from precondor.files.doubts import Doubt
from precondor.files.matrix_market import as_matrix_market
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES
from precondor_service import jobs, plain_words
from precondor_service.errors import Question
from precondor_service.jobs import Upload
from precondor_service.limits import Limits

_PLOTTED_STEPS = 2000


def matrix(files: Upload, limits: Limits, model: str) -> bytes:
    stored = jobs.stored_in(files.matrix, limits, with_rhs=True)
    rows, columns = stored.A.shape
    if rows != columns or not rows:
        raise InputError(plain_words.not_square(rows, columns))
    A = as_matrix(stored.A)
    described = describe(A)
    advice = jobs.advice(described, CANDIDATES, 1, model)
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
    shown = {
        "size": plain_words.size_of_matrix(A.traits),
        "own_rhs": None if stored.b is None else plain_words.size_of_rhs(stored.b),
        "question": _question(stored.doubts),
        "ranking": ranking,
        "confidence": plain_words.confidence(advice.confidence),
        "reasons": advice.reasons[1:],  # the first repeats the table
        "petsc": advice.petsc_options,
        "features": _as_address(as_png(described.image)),
        "pattern": _as_address(jobs.pattern_png(A)),
    }
    return to_json(shown)


def rhs(files: Upload, limits: Limits, model: str) -> bytes:
    if files.rhs is None:
        raise InputError("No right-hand side came.")
    b, doubts = jobs.side_in(files.rhs, jobs.stored_in(files.matrix, limits), limits)
    return to_json({"size": plain_words.size_of_rhs(b), "question": _question(doubts)})


def solve(files: Upload, limits: Limits, model: str) -> bytes:
    solution, made_up, _ = jobs.solved(files, limits, {"model": model})
    shown: dict[str, Any] = {
        "verdict": plain_words.verdict(solution, made_up)._asdict(),
        "story": plain_words.story(solution),
        "detail": solution.message,
        "history": [],
        "x": None,
    }
    history = (solution.columns[0] if solution.columns else solution).history
    steps = np.unique(np.linspace(0, len(history) - 1, _PLOTTED_STEPS).round().astype(int)).tolist()
    shown["history"] = [(step, float(history[step])) for step in steps if math.isfinite(history[step])]
    if solution.solved:
        shown["x"] = as_matrix_market(solution.x).decode()
    return to_json(shown)


def _question(doubts: tuple[Doubt, ...]) -> Question | None:
    return Question.of(doubts[0]) if doubts else None


def _as_address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
