"""What a worker process does. Each job returns the body of its answer."""

import io
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from PIL import Image

from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.image import as_png, feature_image
from precondor.advisor.model import load_model
from precondor.advisor.ranking import rank
from precondor.advisor.wire import RecommendationMessage
from precondor.errors import InputError, PrecondorWarning, TooLargeError
from precondor.matrix.canonical import as_matrix
from precondor.matrix.files import dense_rhs, read_file
from precondor.solver.solve import solve as solve_system
from precondor.solver.wire import SolutionMessage
from precondor_service.limits import Limits

_PATTERN_SIDE = 512


class SolutionWithVector(SolutionMessage):
    """`x` is shaped like b. For a complex system it is the real part, beside `x_imag`."""

    x: list[float] | list[list[float]]
    x_imag: list[float] | list[list[float]] | None
    history: list[float | None]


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


def advice(described: Descriptor, candidates: tuple[str, ...], solves: int, model: str | None) -> RecommendationMessage:
    message = RecommendationMessage.model_validate(rank(described, candidates, solves, load_model(model)))
    message.source = "service"
    return message


def _read(path: Path, limits: Limits, with_rhs: bool = False) -> tuple[Any, Any, list[str]]:
    """Also returns the reader's warnings, which belong to the client."""
    with path.open("rb") as file, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PrecondorWarning)
        try:
            A, b = read_file(file, limits.file, with_rhs=with_rhs)
        except InputError as error:
            raise type(error)(f"{path.name}: {error}") from None
    return A, b, [str(each.message) for each in caught if each.category is PrecondorWarning]


def recommend(path: Path, limits: Limits, candidates: tuple[str, ...], solves: int, model: str | None) -> bytes:
    A, _, notes = _read(path, limits)
    message = advice(describe(as_matrix(A)), candidates, solves, model)
    message.reasons += notes
    return message.model_dump_json().encode()


def solve(path: Path, rhs: Path | None, limits: Limits, options: dict[str, Any]) -> bytes:
    A, b, notes = _read(path, limits, with_rhs=rhs is None)
    if rhs:
        b = dense_rhs(_read(rhs, limits)[0], A.shape[0], limits.solve_bytes // 200)
    elif b is None:
        b, notes = (A @ np.ones(A.shape[1]), [*notes, "No right-hand side came, so b is A times a vector of ones."])
    with warnings.catch_warnings(action="ignore", category=PrecondorWarning):  # the solution's message repeats them
        solution = solve_system(
            A, b, time_limit=limits.solve_seconds, memory_limit=limits.solve_bytes, threads=1, service="",
            raise_on_failure=False, **options,
        )  # fmt: skip
    summary = SolutionMessage.model_validate(solution)
    summary.message = " ".join([summary.message, *notes])
    if summary.recommendation:
        summary.recommendation.source = "service"
    x, history = solution.x, solution.history.tolist()
    x_imag = x.imag.tolist() if np.iscomplexobj(x) else None
    return (
        SolutionWithVector(**dict(summary), x=x.real.tolist(), x_imag=x_imag, history=history)
        .model_dump_json()
        .encode()
    )


def image(path: Path, limits: Limits, view: str) -> bytes:
    matrix = as_matrix(_read(path, limits)[0])
    if view == "features":
        return as_png(feature_image(matrix))
    side, entries, file = min(matrix.n, _PATTERN_SIDE), matrix.csr.tocoo(), io.BytesIO()
    pixels = np.full((side, side), 255, np.uint8)
    pixels[tuple(index.astype(np.int64) * side // matrix.n for index in entries.coords)] = 0
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
