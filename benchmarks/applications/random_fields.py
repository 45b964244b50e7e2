"""A Gaussian random field's likelihood beside scikit-sparse, and its variances beside our own factorisation."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

import precondor
from benchmarks.applications import catalogue
from benchmarks.applications.survey import Run
from benchmarks.harness import SPEED_COLUMNS, best_times, peak_memory, print_header, print_row, speed_summary
from benchmarks.large_systems import laplacian
from precondor.cost.budget import Budget
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate

_NUGGETS = 1.0, 1.5, 2.2, 3.3  # the parameter that the loop varies
_OBSERVED = 0.05  # of the grid's points


def _fields() -> Iterator[tuple[str, Any]]:
    """Precision matrices of Matérn fields, given scattered readings."""
    for side, dimensions, order in ((150, 2, 2), (500, 2, 1), (400, 2, 2), (24, 3, 2), (44, 3, 1)):
        n = side**dimensions
        root = laplacian(side, dimensions) + (10 / side) ** 2 * sp.eye_array(n)
        readings = sp.diags_array(1.0 * (np.random.default_rng(0).random(n) < _OBSERVED))
        yield f"{side}^{dimensions} grid, order {order}", sp.csr_array((root @ root if order == 2 else root) + readings)
    yield "random_field", catalogue.load(next(each for each in catalogue.ENTRIES if each.name == "random_field")).A


def _loop(step: Callable[[Any], float], matrices: list[Any], found: list[float]) -> None:
    found[:] = map(step, matrices)


def _race(Q: Any, threads: int) -> tuple[float, float, float]:
    """Each one's time for a step, and the largest gap between their results. Neither's analysis counts."""
    from sksparse.cholmod import cholesky

    b = np.random.default_rng(1).normal(size=Q.shape[0])
    matrices = [sp.csc_matrix(Q + nugget * 1e-3 * sp.diags_array(Q.diagonal())) for nugget in _NUGGETS]
    ours, theirs = precondor.Factorization(matrices[0], definite=True, threads=threads), cholesky(matrices[0])

    def by_us(A: Any) -> float:
        ours.update(A.data)
        return float(ours.slogdet()[1] - b @ ours.solve(b))

    def by_them(A: Any) -> float:
        theirs.cholesky_inplace(A)
        return float(theirs.logdet() - b @ theirs(b))

    found: tuple[list[float], list[float]] = [], []
    times = best_times(*map(functools.partial, [_loop] * 2, (by_them, by_us), [matrices] * 2, found), rounds=4)
    return times[0] / len(matrices), times[1] / len(matrices), float(np.abs(np.divide(*found) - 1).max())


def likelihood(run: Run) -> None:
    print_header("update, solve and slogdet", "unknowns", "scikit-sparse, s", "ours, s", "speed", "results differ by")
    speeds = []
    for name, Q in _fields():
        theirs, ours, gap = _race(Q, run.threads)
        speeds.append(theirs / ours)
        print_row(name, f"{Q.shape[0]:,}", theirs, ours, speeds[-1], gap)
    print_header("speed over scikit-sparse", *SPEED_COLUMNS)
    print_row("all", *speed_summary(speeds))


def variances(_: Run) -> None:
    print_header("selected inverse", "s", "over the numeric factorisation", "its peak memory over that")
    for name, Q in _fields():
        cholesky, setup = candidate("cholesky"), Setup(as_matrix(Q), Budget())
        factorise = functools.partial(cholesky.set_up, setup, cholesky.analyse(setup))
        invert = precondor.Factorization(Q, threads=1).selected_inverse
        factorising, inverting = best_times(factorise, invert)
        print_row(name, inverting, inverting / factorising, peak_memory(invert) / peak_memory(factorise))
