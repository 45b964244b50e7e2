"""Times every setting of many tuning problems, for `benchmarks.tuning` to replay searches on.

They come from the solver, the stencil, the FDTD example and two dense kernels. Each round visits all the settings in
a fresh random order, so drift in the machine's speed shows as noise. Surfaces that are recorded already are kept.
"""

import argparse
import functools
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

import precondor
from benchmarks import one_blas_thread
from data.examples import fdtd_cavity
from precondor.autotuning.space import Space
from precondor.preconditioners.candidates import candidate
from precondor.tuning.search import Point
from precondor.tuning.stopwatch import timed_solve
from precondor_stencil.timing import Bench
from precondor_training.collection import find_files
from precondor_training.labelling.table import read_labels

RECORD = Path(__file__).parent / "results/surfaces.jsonl"
_ROUNDS, _LEADERS, _LEADERS_ROUNDS, _SLOWEST = 5, 20, 10, 6.0
_RESTARTS = [30, 6, 14, 70, 150]
_FAMILIES_EACH = 5


class Problem(NamedTuple):
    source: str
    name: str
    parameters: dict[str, Any]
    seconds: Callable[..., float]  # of a setting; infinite for a failure
    stoppable: bool = False


def of_the_solver(folder: Path) -> Iterator[Problem]:
    """The largest system of a family that the candidate solves in 2 to 8 ms, by the labels, with b = ones."""
    paths, labels = (
        {file.name: file.path for file in find_files([folder])},
        read_labels(Path("data/suitesparse_labels.csv")),
    )
    used: set[str] = set()
    for name in ("ilut", "amg_sa", "gauss_seidel", "amg_rs", "ilu_robust"):
        fitting = [
            e for e in labels if (e.candidate, e.rhs) == (name, "ones") and 2e-3 < (e.verified_seconds or 0) < 8e-3
        ]
        largest = {each.family: each for each in sorted(fitting, key=lambda each: each.n) if each.matrix not in used}
        for label in sorted(largest.values(), key=lambda each: -each.steps)[:_FAMILIES_EACH]:
            used.add(label.matrix)
            yield _solving(label.matrix, precondor.read_matrix(paths[label.matrix]), name)


def _solving(system: str, A: Any, name: str) -> Problem:
    own = candidate(name).parameters
    parameters = {p.name: list(dict.fromkeys([p.default, *p.values])) for p in own}
    parameters |= {"restart": _RESTARTS} if len(own) > 2 else {}
    b, least = np.ones(A.shape[0]), [1.0]

    def seconds(**setting: float) -> float:
        settings = precondor.Settings(name, setting)
        taken, solution = timed_solve(A, b, settings=settings, threads=1, time_limit=_SLOWEST * min(least))
        if not solution.solved or solution.recommendation:
            return math.inf
        least.append(taken)
        return taken

    return Problem("solver", f"{name} on {system}", parameters, seconds, stoppable=True)


def of_the_stencil() -> Iterator[Problem]:
    for size, steps, backward in (
        (1024, 16, False),
        (1024, 16, True),
        (2048, 8, False),
        (1536, 8, True),
        (640, 32, False),
        (640, 32, True),
    ):
        bench = Bench(size, steps, backward)
        parameters = {p.name: list(dict.fromkeys([p.default, *p.values])) for p in bench.parameters}
        name = f"{size}², {'backward' if backward else 'forward'}"
        yield Problem("stencil", name, parameters, lambda **given: bench.seconds(bench.setting(*given.values())))


def _timed(function: Callable[..., Any], *arguments: Any, **setting: Any) -> float:
    began = time.perf_counter()
    function(*arguments, **setting)
    return time.perf_counter() - began


def of_maxwell() -> Iterator[Problem]:
    for cells in ((96, 80, 64), (160, 160, 160), (24, 24, 24), (48, 400, 200), (300, 300, 16), (200, 40, 400)):
        seconds = functools.partial(_timed, fdtd_cavity.advance, fdtd_cavity.box(*cells))
        yield Problem("FDTD", " × ".join(map(str, cells)), fdtd_cavity.PARAMETERS, seconds)


@numba.njit(parallel=True)
def _transpose(A: Any, B: Any, rows: int, columns: int, by_rows: bool) -> None:
    for block in numba.prange(-(-len(A) // rows)):
        first, end = block * rows, min((block + 1) * rows, len(A))
        for left in range(0, len(B), columns):
            right = min(left + columns, len(B))
            for i in range(first, end if by_rows else first):
                for j in range(left, right):
                    B[j, i] = A[i, j]
            for j in range(left, left if by_rows else right):
                for i in range(first, end):
                    B[j, i] = A[i, j]


@numba.njit(fastmath=True)
def _multiply(A: Any, B: Any, C: Any, rows: int, inner: int, columns: int, by_dots: bool) -> None:
    n = len(A)
    for i0 in range(0, n, rows):
        for k0 in range(0, n, inner):
            for j0 in range(0, n, columns):
                for i in range(i0, min(i0 + rows, n)):
                    left, out = A[i, k0 : k0 + inner], C[i, j0 : j0 + columns]
                    for outer in range(len(out) if by_dots else len(left)):
                        if by_dots:  # B is symmetric
                            total, right = 0.0, B[j0 + outer, k0 : k0 + inner]
                            for k in range(len(left)):
                                total += left[k] * right[k]
                            out[outer] += total
                        else:
                            right = B[k0 + outer, j0 : j0 + columns]
                            for j in range(len(out)):
                                out[j] += left[outer] * right[j]


def of_dense_kernels() -> Iterator[Problem]:
    def transposing(A: Any, B: Any, threads: int, **setting: Any) -> float:
        numba.set_num_threads(threads)
        return _timed(_transpose, A, B, **setting)

    sizes = [1024, 2, 4, 8, 16, 32, 64, 128, 256]
    for n in (1024, 1500):
        parameters = {"rows": sizes, "columns": sizes, "by_rows": [True, False], "threads": [1, 2]}
        yield Problem("dense", f"transpose, {n}", parameters, functools.partial(transposing, *np.ones((2, n, n))))
    for n in (192, 256):
        parameters = dict.fromkeys(("rows", "inner", "columns"), (256, 8, 16, 32, 64, 128)) | {"by_dots": (False, True)}
        yield Problem("dense", f"product, {n}", parameters, functools.partial(_timed, _multiply, *np.ones((3, n, n))))


def recorded(problem: Problem) -> dict[str, Any]:
    """The leaders get more rounds, since the least of many noisy medians is too low."""
    space, random = Space(problem.parameters, None), np.random.default_rng(0)
    times: dict[Point, list[float]] = {tuple(point): [] for point in space.points.tolist()}

    def go_round(points: list[Point]) -> None:
        for point in (points[k] for k in random.permutation(len(points))):
            if times[point].count(math.inf) < 2:
                times[point].append(problem.seconds(**space.setting(point)))

    for _ in range(2):
        problem.seconds(**space.setting(space.first))
    for _ in range(_ROUNDS):
        go_round(list(times))
    for _ in range(_LEADERS_ROUNDS):
        go_round(sorted(times, key=lambda point: np.median(times[point]))[:_LEADERS])
    return {
        "source": problem.source,
        "name": problem.name,
        "stoppable": problem.stoppable,
        "axes": {name: {"labels": each.labels, "ordered": each.ordered} for name, each in space.parameters.items()},
        "start": space.first,
        "microseconds": [[round(1e6 * t) if t < math.inf else None for t in each] for each in times.values()],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    folder = parser.parse_args().matrices
    one_blas_thread()
    RECORD.touch()
    done = {json.loads(line)["name"] for line in RECORD.read_text().splitlines()}
    for problem in itertools.chain(of_the_solver(folder), of_the_stencil(), of_maxwell(), of_dense_kernels()):
        if problem.name not in done:
            line = json.dumps(recorded(problem), separators=(",", ":"))
            with RECORD.open("a") as file:
                print(line, file=file)
            print(problem.name, flush=True)


if __name__ == "__main__":
    main()
