"""Our factorisations against the direct peers, on more threads, and against the machine's limit."""

import math
import timeit
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemm
from threadpoolctl import threadpool_limits

from benchmarks.applications import catalogue, factorisations
from benchmarks.applications.against_splu import against_splu
from benchmarks.applications.interfaces import schur_complements
from benchmarks.applications.interior_point import interior_point
from benchmarks.applications.random_fields import likelihood, variances
from benchmarks.applications.reuse import many_columns, refactoring
from benchmarks.applications.summary import print_summary
from benchmarks.applications.survey import Run, problem_of, survey
from benchmarks.applications.timing import trial, winner
from benchmarks.harness import print_header, print_row, speed_over
from precondor.cost.budget import Budget
from precondor.factor.graph import graph_of
from precondor.factor.search import OrderSearch
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate

_LARGEST = "heat3d_p1"


def against_peers(run: Run) -> None:
    print_header("system", "unknowns", "best direct peer", "s", "ours", "s", "speed")
    speeds = {}
    for entry in run.entries:
        problem = problem_of(entry)
        outcomes = survey(entry, problem, run, only_direct=True)
        name, ours = factorisations.best(entry, run.threads)
        if peer := winner(outcomes):
            speeds[entry] = speed_over(outcomes[peer].seconds, ours.seconds, ours.solved)
        theirs = (peer, outcomes[peer]) if peer else ("none succeeds", "")
        print_row(entry.name, f"{len(problem.b):,}", *theirs, name, str(ours), speeds.get(entry, ""))
    print_summary(f"our best factorisation's speed over the best direct peer, threads={run.threads}", speeds)


def more_threads(run: Run) -> None:
    threads, speeds = max(run.threads, 2), {}
    print_header("3-D system", "ours", "one thread, s", f"{threads} threads, s", "speed")
    for entry in run.entries:
        if not entry.three_d:
            continue
        name, one = factorisations.best(entry, 1)
        if not one.solved:
            print_row(entry.name, name, str(one), "", "")
            continue
        more = trial(factorisations.method_of(name, threads), problem_of(entry), threads, rival_seconds=np.inf)
        speeds[entry] = speed_over(one.seconds, more.seconds, more.solved)
        print_row(entry.name, name, str(one), str(more), speeds[entry])
    print_summary(f"speed on {threads} threads over one", speeds)


def dgemm_rate(side: int = 2000) -> float:
    """Floating-point operations a second of SciPy's BLAS on one thread, which no factorisation on it can exceed."""
    a, b, c = (np.asfortranarray(each) for each in np.random.default_rng(0).random((3, side, side)))
    with threadpool_limits(1):
        seconds = min(timeit.repeat(lambda: dgemm(1.0, a, b, c=c, overwrite_c=True), number=1, repeat=5))
    return 2 * side**3 / seconds


def _numeric_rate(matrix: Matrix, solves: float) -> float:
    """Counts only the operations that the order needs, and none on the zeros that panels store."""
    cholesky, setup = candidate("cholesky"), Setup(matrix, Budget(), rounded_for=solves)
    search = OrderSearch(graph_of(matrix.rows), setup.budget)
    while not search.finished:
        search.advance(setup.budget)
    analysed = cholesky.analyse(setup)
    seconds = min(timeit.repeat(lambda: cholesky.set_up(setup, analysed), number=1, repeat=3))
    return search.estimate.multiplications / seconds  # half as many as an LU's, and as many additions


def flop_rates(_: Run) -> None:
    entry = next(entry for entry in catalogue.ENTRIES if entry.name == _LARGEST)
    matrix, peak = as_matrix(problem_of(entry).A), dgemm_rate()
    print_header("on one thread", "Gflop/s", "share of dgemm")
    print_row("dgemm, through SciPy", peak / 1e9, 1.0)
    for precision, solves in (("double", math.inf), ("single", 1)):
        rate = _numeric_rate(matrix, solves)
        print_row(f"cholesky of {_LARGEST} after its analysis, in {precision} precision", rate / 1e9, rate / peak)


SECTIONS: dict[str, Callable[[Run], None]] = {
    "peers": against_peers,
    "splu": against_splu,
    "refactor": refactoring,
    "columns": many_columns,
    "threads": more_threads,
    "flops": flop_rates,
    "likelihood": likelihood,
    "variances": variances,
    "inertia": interior_point,
    "schur": schur_complements,
}
