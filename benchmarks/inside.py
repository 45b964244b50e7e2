"""What Precondor costs inside a program: python -m benchmarks.inside MATRICES [start] [small] [again]."""

import functools
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu, spsolve

import precondor
from benchmarks import large_systems, one_blas_thread
from benchmarks.harness import (
    RTOL,
    SPEED_COLUMNS,
    best_times,
    collection,
    in_child,
    print_header,
    print_row,
    residual_of,
    speed_summary,
)

_PROGRAM = """
import functools, numpy as np, scipy.sparse as sp, precondor
line = sp.diags_array([-1.0 - {drift}, 2.0, -1.0 + {drift}], offsets=[-1, 0, 1], shape=({side}, {side}))
A = functools.reduce(sp.kronsum, [line] * {dimensions})
precondor.solve(A, np.ones(A.shape[0]))
"""
_LARGE = {
    "diffusion, 60³": {"side": 60, "dimensions": 3, "drift": 0},
    "diffusion, 400²": {"side": 400, "dimensions": 2, "drift": 0},
    "advection, 60³": {"side": 60, "dimensions": 3, "drift": 0.3},
    "advection, 150²": {"side": 150, "dimensions": 2, "drift": 0.05},
}
_SMALL_ROWS, _ROUNDS = 1000, 7


def start(_: Path) -> None:
    def seconds(cache: str, *arguments: str) -> float:
        began = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)
        return time.perf_counter() - began

    def cold(*arguments: str) -> float:
        with tempfile.TemporaryDirectory() as empty:
            return seconds(empty, *arguments)

    small = "-c", _PROGRAM.format(side=10, dimensions=2, drift=0)
    print_header("whole process", "empty cache, s", "after `precondor warm`, s")
    with tempfile.TemporaryDirectory() as cache:
        warm = "-m", "precondor_cli", "warm"
        print_row("`precondor warm`", seconds(cache, *warm), seconds(cache, *warm))
        print_row(
            "100 rows",
            *(
                float(np.median([run() for _ in range(5)]))
                for run in (lambda: cold(*small), lambda: seconds(cache, *small))
            ),
        )
        for name, sizes in _LARGE.items():
            program = "-c", _PROGRAM.format(**sizes)
            print_row(name, cold(*program), seconds(cache, *program))
        print_row("`precondor --help`", "", seconds(cache, "-m", "precondor_cli", "--help"))


def _solvable(folder: Path, least: int, most: int) -> list[tuple[Any, Any]]:
    """Those that `spsolve` solves, with their own b or else ones. It may crash, so it is first tried in a child."""
    chosen = []
    for _, A, own in collection(folder, least):
        if A.shape[0] < most:
            A, b = sp.csr_array(A), np.ones(A.shape[0]) if own is None else own.reshape(len(own), -1)[:, 0].copy()
            residual = in_child(lambda: residual_of(A, b, spsolve(A, b)), 5)
            chosen += [(A, b)] * (not isinstance(residual, str) and residual <= RTOL)
    return chosen


def small(folder: Path) -> None:
    systems = _solvable(folder, 0, _SMALL_ROWS)
    print_header("under 1,000 rows", "ms behind `spsolve`: median", "90th percentile", *SPEED_COLUMNS)
    for name, ours in (
        ("solve", functools.partial(precondor.solve, raise_on_failure=False)),
        ("spsolve", precondor.spsolve),
    ):
        for layout in ("csr", "csc"):
            pairs = ([functools.partial(each, A.asformat(layout), b) for each in (ours, spsolve)] for A, b in systems)
            mine, theirs = np.array([best_times(*pair, rounds=_ROUNDS) for pair in pairs]).T
            behind = np.quantile(1e3 * (mine - theirs), [0.5, 0.9]).tolist()
            print_row(f"`{name}`, {layout.upper()}", *behind, *speed_summary((theirs / mine).tolist()))


def again(folder: Path) -> None:
    def times(A: Any, b: Any) -> list[float]:
        solver, factors = precondor.Solver(A, solves=1000, raise_on_failure=False), splu(sp.csc_array(A))
        return best_times(lambda: solver.solve(b), lambda: factors.solve(b), rounds=_ROUNDS, number=20)

    print_header("one more b", "`Solver.solve`, µs", "`splu(A).solve`, µs", "ratio")
    for side, dimensions in ((1000, 1), (32, 2), (10, 3)):
        A = large_systems.laplacian(side, dimensions)
        mine, theirs = times(A, np.random.default_rng(0).normal(size=A.shape[0]))
        print_row(f"{dimensions}-D Laplacian, {A.shape[0]:,} rows", 1e6 * mine, 1e6 * theirs, mine / theirs)
    ratios = np.array([np.divide(*times(A, b)) for A, b in _solvable(folder, 700, 1400)])
    print_header("real matrices of 700 to 1,400 rows", "ratio: mean", "median", "worst", "above 1.3")
    print_row(
        len(ratios),
        float(np.exp(np.log(ratios).mean())),
        float(np.median(ratios)),
        float(ratios.max()),
        int((ratios > 1.3).sum()),
    )


if __name__ == "__main__":
    one_blas_thread()
    warnings.simplefilter("ignore")
    for measurement in (start, small, again):
        if measurement.__name__ in sys.argv[2:] or not sys.argv[2:]:
            measurement(Path(sys.argv[1]))
