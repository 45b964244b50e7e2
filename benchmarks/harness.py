"""What the benchmarks share: inputs, interleaved timing, checks and tables."""

import ctypes
import functools
import math
import os
import pickle
import signal
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numba.core.event import install_recorder
from threadpoolctl import threadpool_info, threadpool_limits

import precondor
from precondor.compiled.jit import Array
from precondor_training.collection import find_files

RTOL = 1e-8
CACHE = Path(__file__).parent / ".cache"
RESULTS = Path(__file__).parent / "results"
FAILURE = 25.0  # a failure counts as this many times slower
SPEED_COLUMNS = ("geometric mean", "median", "worst", "losses")
Contestant = Callable[[], tuple[Array, int]]  # gives x and its number of steps


class Result(NamedTuple):
    seconds: float
    steps: int
    residual: float

    @property
    def solved(self) -> bool:
        return self.meets(RTOL)

    def meets(self, bar: float) -> bool:
        return self.residual <= bar * (1 + 1e-6)


def laplacian(m: int, dimensions: int) -> Any:
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    return sp.csr_array(functools.reduce(sp.kronsum, [line] * dimensions))


def bar_for(lu_residual: float) -> float:
    """The residual that counts as success: RTOL or, where refined LU ends above that, ten times refined LU's."""
    return 10 * lu_residual if RTOL < lu_residual < math.inf else RTOL


def collection(folder: Path, least_rows: int = 0) -> Iterator[tuple[str, Any, Array | None]]:
    for file in find_files([folder]):
        A, b = precondor.read_system(file.path)
        if A.shape[0] >= least_rows:
            yield file.name, A, b


def residual_of(A: Any, b: Array, x: Array) -> float:
    with np.errstate(all="ignore"):
        size = np.abs(b).max()
        return float(np.nan_to_num(np.linalg.norm((b - A @ x) / size) / np.linalg.norm(b / size), nan=math.inf))


def timed(A: Any, b: Array, contestant: Contestant, clock: Callable[[], float] = time.perf_counter) -> Result:
    began = clock()
    x, steps = contestant()
    return Result(clock() - began, steps, residual_of(A, b, x))


def race(
    A: Any, b: Array, contestants: dict[str, Contestant], seconds: float = 0.5, most: int = 7
) -> dict[str, Result]:
    """Runs them in turn, round after round for about `seconds`, and keeps each one's best time.

    A round in which a kernel was compiled or loaded is never the last, unless it is round number `most`.
    """
    best: dict[str, Result] = {}
    began = time.perf_counter()
    for _ in range(most):
        with install_recorder("numba:compiler_lock") as compiled:
            for name, contestant in contestants.items():
                result = timed(A, b, contestant)
                best[name] = min(best.get(name, result), result)
        if time.perf_counter() - began > seconds and not compiled.buffer:
            break
    return best


def best_times(*works: Callable[[], object], rounds: int = 3, number: int = 1) -> list[float]:
    """Each one's least time for a call, when they run in turn."""
    times = [[timeit.timeit(work, number=number) / number for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def limit_threads(threads: int) -> None:
    threadpool_limits(threads)
    if threads == 1:
        # CHOLMOD asks for its threads by number. With no active level, every parallel region runs on one.
        for pool in threadpool_info():
            if pool["user_api"] == "openmp":
                ctypes.CDLL(pool["filepath"]).omp_set_max_active_levels(0)


def allow_child(seconds: float) -> None:
    """Within `in_child`, starts the limit on processor time anew."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def in_child(work: Callable[[], Any], seconds: float) -> Any:
    """The result of a call that may not be interruptible, or else "stopped" or "crashed".

    The limit is on processor time, so the outcome does not depend on what else the machine is doing.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            allow_child(seconds)
            # A corrupted heap can leave the child waiting on a lock, where it uses no processor time.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, 60 + 20 * seconds)
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        except Exception as error:
            print(f"In a child: {error!r}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        reply = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return pickle.loads(reply) if code == 0 and reply else "stopped" if code == -signal.SIGPROF else "crashed"


def cached(path: Path, make: Callable[[], Any], again: bool = False) -> Any:
    """What `make` gave the first time. It must consist of built-in, NumPy and SciPy types, which outlive ours."""
    if again or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.part")
        draft.write_bytes(pickle.dumps(make()))
        draft.replace(path)
    return pickle.loads(path.read_bytes())


def ours(A: Any, b: Array, **options: Any) -> Contestant:
    def run() -> tuple[Array, int]:
        solution = precondor.solve(A, b, **{"threads": 1, "raise_on_failure": False} | options)
        return solution.x, solution.iterations

    return run


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs)) if logs else math.nan


def speed_over(their_seconds: float, our_seconds: float, we_succeed: bool) -> float:
    """A failure of ours is a loss, however early it came."""
    speed = their_seconds / our_seconds
    return speed if we_succeed else min(speed, 1 / FAILURE)


def speed_summary(speeds: Sequence[float], weights: Sequence[float] | None = None) -> tuple[float, float, float, str]:
    """The cells under SPEED_COLUMNS. A speed is the peer's time over ours, and one below 1 is a loss."""
    if not speeds:
        return math.nan, math.nan, math.nan, "0 of 0"
    logs, shares = np.log(speeds), np.ones(len(speeds)) if weights is None else np.array(weights, float)
    # The weighted median from below and from above, so that equal weights give the usual one.
    below, above = (np.quantile(sign * logs, 0.5, weights=shares, method="inverted_cdf") for sign in (1, -1))
    losses = f"{shares[logs < 0].sum():.0f} of {shares.sum():.0f}"
    return math.exp(np.average(logs, weights=shares)), math.exp((below - above) / 2), float(min(speeds)), losses


def print_row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
