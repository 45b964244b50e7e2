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
from precondor.core.solution import Solution
from precondor.core.wire import SolutionMessage
from precondor.errors import PrecondorWarning, TooLargeError
from precondor.files.doubts import Doubt
from precondor.files.read import Side, read_file, read_rhs
from precondor.files.request import Hints, Request
from precondor.files.stored import Stored
from precondor.files.streams import naming
from precondor.matrix.canonical import Matrix, as_matrix
from precondor_service.limits import Limits

_PATTERN_SIDE = 512
_MADE_UP = "No right-hand side came, so b is A times a vector of ones."


class File(NamedTuple):
    path: Path
    hints: Hints


class Upload(NamedTuple):
    matrix: File
    rhs: File | None


class Solved(NamedTuple):
    solution: Solution
    made_up_rhs: bool
    doubts: tuple[Doubt, ...]


class SolutionWithVector(SolutionMessage):
    """`x` is shaped like b. For a complex system it is the real part, beside `x_imag`."""

    x: list[float] | list[list[float]]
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


def side_in(file: File, matrix: Stored, limits: Limits) -> Side:
    with naming("rhs"), file.path.open("rb") as content:
        return read_rhs(content, matrix, Request(limits.file, file.hints))


def recommend(file: File, limits: Limits, candidates: tuple[str, ...], solves: int, model: str | None) -> bytes:
    stored = stored_in(file, limits)
    message = advice(describe(as_matrix(stored.A)), candidates, solves, model)
    message.reasons += [f"matrix: {doubt}" for doubt in stored.doubts]
    return message.model_dump_json().encode()


def solved(files: Upload, limits: Limits, options: dict[str, Any]) -> Solved:
    stored = stored_in(files.matrix, limits, with_rhs=files.rhs is None)
    A, (b, doubts) = stored.A, side_in(files.rhs, stored, limits) if files.rhs else (stored.b, ())
    with warnings.catch_warnings(action="ignore", category=PrecondorWarning):  # the solution's message repeats them
        solution = solve_system(
            A, A @ np.ones(A.shape[1]) if b is None else b, time_limit=limits.solve_seconds,
            memory_limit=limits.solve_bytes, threads=1, service="", raise_on_failure=False, **options,
        )  # fmt: skip
    return Solved(solution, b is None, stored.doubts + doubts)


def solve(files: Upload, limits: Limits, options: dict[str, Any]) -> bytes:
    solution, made_up, doubts = solved(files, limits, options)
    summary = SolutionMessage.model_validate(solution)
    summary.message = " ".join([summary.message, *(f"Beware: {doubt}" for doubt in doubts), *[_MADE_UP] * made_up])
    if summary.recommendation:
        summary.recommendation.source = "service"
    x, history = solution.x, solution.history.tolist()
    x_imag = x.imag.tolist() if np.iscomplexobj(x) else None
    answer = SolutionWithVector(**dict(summary), x=x.real.tolist(), x_imag=x_imag, history=history, made_up_rhs=made_up)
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
