"""What the benchmarks share: inputs, interleaved timing, checks and tables."""

import math
import os
import pickle
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import precondor
from precondor.compiled.jit import Array
from precondor_training.collection import find_files

RTOL = 1e-8
Contestant = Callable[[], tuple[Array, int]]  # gives x and its number of steps


class Result(NamedTuple):
    seconds: float
    steps: int
    residual: float

    @property
    def solved(self) -> bool:
        return self.residual <= RTOL * (1 + 1e-6)


def collection(folder: Path, least_rows: int = 0) -> Iterator[tuple[str, Any, Array | None]]:
    for file in find_files([folder]):
        A, b = precondor.read_system(file.path)
        if A.shape[0] >= least_rows:
            yield file.name, A, b


def residual_of(A: Any, b: Array, x: Array) -> float:
    with np.errstate(all="ignore"):
        size = np.abs(b).max()
        return float(np.nan_to_num(np.linalg.norm((b - A @ x) / size) / np.linalg.norm(b / size), nan=math.inf))


def timed(A: Any, b: Array, contestant: Contestant) -> Result:
    began = time.perf_counter()
    x, steps = contestant()
    return Result(time.perf_counter() - began, steps, residual_of(A, b, x))


def race(
    A: Any, b: Array, contestants: dict[str, Contestant], seconds: float = 0.5, most: int = 7
) -> dict[str, Result]:
    """Runs them in turn, round after round for about `seconds`, and keeps each one's best time."""
    best: dict[str, Result] = {}
    began = time.perf_counter()
    for _ in range(most):
        for name, contestant in contestants.items():
            result = timed(A, b, contestant)
            best[name] = min(best.get(name, result), result)
        if time.perf_counter() - began > seconds:
            break
    return best


def in_child(work: Callable[[], Any], seconds: float) -> Any:
    """The result of a call that may not be interruptible, or None if it crashes or takes longer."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reply = pipe.read()
    return pickle.loads(reply) if os.waitpid(child, 0)[1] == 0 and reply else None


def ours(A: Any, b: Array, **options: Any) -> Contestant:
    def run() -> tuple[Array, int]:
        solution = precondor.solve(A, b, **{"threads": 1, "raise_on_failure": False} | options)
        return solution.x, solution.iterations

    return run


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs)) if logs else math.nan


def print_row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
