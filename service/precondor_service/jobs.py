"""What a worker process does. Each job returns the body of its answer."""

import io
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from PIL import Image

from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.image import as_png, feature_image
from precondor.advisor.model import ModelName, load_model
from precondor.advisor.ranking import rank
from precondor.advisor.wire import RecommendationMessage
from precondor.api.solve import solve as solve_system
from precondor.compiled.jit import Array
from precondor.core.solution import Solution
from precondor.core.wire import SolutionMessage
from precondor.errors import PrecondorWarning, TooLargeError
from precondor.files.read import read_file, read_rhs
from precondor.files.request import Hints, Request
from precondor.files.stored import Stored
from precondor.files.streams import naming
from precondor.matrix.canonical import Matrix, as_matrix
from precondor_service.limits import Limits

_PATTERN_SIDE = 512
TRIAL_SEED = 0
_TRIAL = "This was only a trial: no right-hand side came, so b was made up, and there is no x. Send yours as 'rhs'."


class File(NamedTuple):
    path: Path
    hints: Hints
    name: str = ""  # on the user's machine


class Upload(NamedTuple):
    matrix: File
    rhs: File | None


class Solved(NamedTuple):
    solution: Solution
    is_trial: bool


class SolutionWithVector(SolutionMessage):
    """`x` is shaped like b. For a complex system it is the real part, beside `x_imag`. A trial has none."""

    x: list[float] | list[list[float]] | None
    x_imag: list[float] | list[list[float]] | None
    history: list[float | None]
    made_up_rhs: bool


def guarded(job: Callable[..., bytes], *arguments: Any) -> bytes:
    # A signal to the whole process group must leave running work to finish. A worker ends with its input pipe.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        return job(*arguments)
    except MemoryError:
        raise TooLargeError("The matrix does not fit in the service's memory.") from None


def example() -> Any:
    """Convection and diffusion on a 40 × 40 grid."""
    line = sp.diags_array([-1.3, 2.0, -0.7], offsets=[-1, 0, 1], shape=(40, 40))
    return sp.csr_array(sp.kronsum(line, line))


def warm_up(model: str | None) -> None:
    solve_system(example(), np.ones(1600), model=model, service="", threads=1)


def advice(described: Descriptor, candidates: tuple[str, ...], solves: int, model: ModelName) -> RecommendationMessage:
    message = RecommendationMessage.model_validate(rank(described, candidates, solves, load_model(model)))
    message.source = "service"
    return message


def stored_in(file: File, limits: Limits, with_rhs: bool = False) -> Stored:
    with naming("matrix"), file.path.open("rb") as content:
        return read_file(content, Request(limits.file, file.hints, with_rhs))


def rhs_in(file: File, matrix: Stored, limits: Limits) -> Array:
    with naming("rhs"), file.path.open("rb") as content:
        return read_rhs(content, matrix, Request(limits.file, file.hints)).b


def recommend(file: File, limits: Limits, candidates: tuple[str, ...], solves: int, model: str | None) -> bytes:
    message = advice(describe(as_matrix(stored_in(file, limits).A)), candidates, solves, model)
    return message.model_dump_json().encode()


def solved(files: Upload, limits: Limits, options: dict[str, Any]) -> Solved:
    stored = stored_in(files.matrix, limits, with_rhs=files.rhs is None)
    A, b = stored.A, rhs_in(files.rhs, stored, limits) if files.rhs else stored.b
    if is_trial := b is None:
        # A product has a solution. That with ones would be zero, or mere rounding, where the rows sum to zero.
        b = A @ np.random.default_rng(TRIAL_SEED).uniform(-1, 1, A.shape[1])
    with warnings.catch_warnings(action="ignore", category=PrecondorWarning):  # the solution's message repeats them
        solution = solve_system(
            A, b, time_limit=limits.solve_seconds, memory_limit=limits.solve_bytes, threads=1, service="",
            raise_on_failure=False, **options,
        )  # fmt: skip
    return Solved(solution, is_trial)


def solve(files: Upload, limits: Limits, options: dict[str, Any]) -> bytes:
    solution, is_trial = solved(files, limits, options)
    summary = SolutionMessage.model_validate(solution)
    if is_trial:
        summary.message = f"{_TRIAL} {summary.message}"
    if summary.recommendation:
        summary.recommendation.source = "service"
    answer = SolutionWithVector(
        **dict(summary),
        x=None if is_trial else solution.x.real.tolist(),
        x_imag=solution.x.imag.tolist() if np.iscomplexobj(solution.x) and not is_trial else None,
        history=solution.history.tolist(),
        made_up_rhs=is_trial,
    )
    return answer.model_dump_json().encode()


def image(file: File, limits: Limits, view: str) -> bytes:
    matrix = as_matrix(stored_in(file, limits).A)
    return as_png(feature_image(matrix)) if view == "features" else pattern_png(matrix)


def pattern_png(matrix: Matrix) -> bytes:
    side, entries, file = min(matrix.n, _PATTERN_SIDE), matrix.csr.tocoo(), io.BytesIO()
    pixels = np.full((side, side), 255, np.uint8)
    pixels[tuple(index.astype(np.int64) * side // matrix.n for index in entries.coords)] = 0
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
