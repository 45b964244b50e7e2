"""Edge elements in 3-D, from bare CSR, beside an expert who has the gradient and the vertices too.

python -m benchmarks.applications.maxwell [--edges 100000 300000 1000000] [--only NAME...]

The method was tuned on the busbar models, at 100,000 edges. The other three were set aside before that.
"""

import argparse
import functools
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import precondor
from benchmarks import peers
from benchmarks.applications import catalogue
from benchmarks.applications.solvers import hypre_ams, mumps
from benchmarks.applications.survey import load_peers
from benchmarks.harness import (
    RTOL,
    SPEED_COLUMNS,
    cached,
    limit_threads,
    ours,
    peak_memory,
    print_header,
    print_row,
    race,
    speed_over,
    speed_summary,
)
from precondor.compiled.jit import Array

TUNING, TEST = ("busbar_magnet", "busbar_step", "busbar_eddy"), ("coil_magnet", "coil_eddy", "duct_step")
_DIRECT_UP_TO = 150_000  # edges; beyond, MUMPS takes many times as long as AMS


def _assembled(name: str, edges: int) -> dict[str, Any]:
    from benchmarks.applications.assembly.edge_elements import with_hints

    return with_hints(name, edges)


def load(name: str, edges: int) -> dict[str, Any]:
    def make() -> dict[str, Any]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            return worker.submit(_assembled, name, edges).result()

    return cached(catalogue.FOLDER / "maxwell" / f"{name}_{edges}.pickle", make)


def _peers(A: Any, b: Array, gradient: Any, points: Array) -> dict[str, Any]:
    def by_ams(cycle: int) -> tuple[Array, int]:
        with hypre_ams.hypre_ams(A, gradient, points, cycle) as solve:
            return peers.checked(A, b, solve, RTOL)

    def by_mumps() -> tuple[Array, int]:
        with mumps.mumps(A, mumps.SYMMETRIC if A.dtype.kind == "c" else mumps.DEFINITE, mumps.METIS) as solve:
            return peers.checked(A, b, lambda r, _: (solve(r), 0), RTOL)

    field = {f"hypre's AMS, cycle {cycle}": functools.partial(by_ams, cycle) for cycle in hypre_ams.CYCLES}
    return field | ({"MUMPS": by_mumps} if len(b) <= _DIRECT_UP_TO else {})


def _measure(name: str, edges: int) -> float:
    A, b, gradient, points = load(name, edges).values()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    b, heard = b.astype(A.dtype), list[precondor.Solution]()
    peak = peak_memory(lambda: heard.append(precondor.solve(A, b, threads=1, raise_on_failure=False)))
    named = ours(A, b, preconditioner="ams" if A.dtype.kind == "c" else "ams+cg", gradient=gradient, max_iterations=500)
    results = race(A, b, {"bare": ours(A, b), "named": named} | _peers(A, b, gradient, points), seconds=10.0, most=3)
    bare, hinted = results.pop("bare"), results.pop("named")
    expert, best = min(results.items(), key=lambda each: (not each[1].solved, each[1].seconds))
    speeds = [speed_over(best.seconds, each.seconds, each.solved) for each in (bare, hinted)]
    attempts = " → ".join(f"{each.candidate} ({each.iterations})" for each in heard[0].attempts)
    theirs = f"{expert} ({best.steps})" + ", unsolved" * (not best.solved), best.seconds
    print_row(name, f"{len(b):,}", *theirs, attempts, bare.seconds, speeds[0], peak / 2**30, speeds[1])
    return speeds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edges", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--only", nargs="+", choices=TUNING + TEST, default=TUNING + TEST)
    arguments = parser.parse_args()
    for name in arguments.only:
        for edges in arguments.edges:
            load(name, edges)
    load_peers()
    limit_threads(1)
    warnings.simplefilter("ignore", precondor.PrecondorWarning)
    precondor.solve(*[load(arguments.only[0], min(arguments.edges))[part] for part in "Ab"])  # loads the kernels
    for edges in arguments.edges:
        own = "the bare call", "s", "speed", "GiB", "speed when named, with the gradient and no check"
        print_header("system", "unknowns", "the expert", "s", *own)
        speeds = np.array([_measure(name, edges) for name in arguments.only])
        print_header("the bare call over the expert", *SPEED_COLUMNS)
        for split, names in (("tuning", TUNING), ("test", TEST)):
            print_row(split, *speed_summary(speeds[np.isin(arguments.only, names)].tolist()))


if __name__ == "__main__":
    main()
