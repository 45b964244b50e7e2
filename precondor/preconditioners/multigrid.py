"""The hierarchy and the V-cycle that both kinds of algebraic multigrid share.

Gauss-Seidel runs forward on the way down and backward on the way up, so the cycle is symmetric where A is.
Nothing is drawn at random.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.sparse import Rows, bytes_of, product_operator, rows_of
from precondor.compiled.team import SOLO, Team
from precondor.compiled.triangle import remainder, substitute
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor import adjoint
from precondor.factor.adjoint import TwoWay
from precondor.factor.triangular import Factors, adjoint_triangle, inverse_of, split
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup, failure

SWEEPS = Parameter("sweeps", 1, (1, 2, 3, 4))
_COARSEST = 60
_LEAST_COARSENING = 0.85
_MOST_ENTRIES = 8  # in all levels, over the finest's
_TEAM_FROM = 100_000  # entries
Coarsening = Callable[[Any, Array], Any]  # (a level's matrix, its diagonal) -> the prolongation


class _Level(NamedTuple):
    smoother: Factors
    restrict: Any  # takes D⁻¹r
    coarse: Any
    prolong: Any
    sweeps: int
    r: Array
    change: Array
    coarse_b: Array
    coarse_x: Array


def cycle(A: Any, coarsen: Coarsening, setup: Setup) -> TwoWay:
    """One V-cycle for the CSR matrix A."""
    with np.errstate(all="ignore"):
        return _level(A, coarsen, setup, _MOST_ENTRIES * A.nnz)


def _level(A: Any, coarsen: Coarsening, setup: Setup, entries_left: float) -> TwoWay:
    n, budget, diagonal = A.shape[0], setup.budget, A.diagonal()
    if not np.isfinite(A.data.sum()):
        raise failure("a coarse matrix overflowed")
    diagonal[diagonal == 0] = 1  # an unknown that the finer level does not use
    if n <= _COARSEST:
        scale = np.abs(diagonal) ** -0.5
        inverse = scale[:, None] * np.linalg.pinv(scale[:, None] * A.toarray() * scale, rtol=1e-11) * scale
        return adjoint.product(rows_of(sp.csr_array(inverse)), n)
    team: Team = setup.team if A.nnz >= _TEAM_FROM else SOLO
    A.sort_indices()
    smoother = split(rows_of(A), diagonal, team, budget)
    budget.require(6 * bytes_of(A.nnz + 2 * n, n, A.dtype), "coarsening")
    budget.commit(work.multigrid_level(A.nnz, n), "coarsening")
    P = coarsen(A, diagonal) if entries_left > A.nnz else None
    if P is None or not P.nnz or P.shape[1] > _LEAST_COARSENING * n:
        return inverse_of(smoother, team)
    budget.reserve(2 * bytes_of(P.nnz + 2 * n, n, A.dtype), "the transfers between levels")
    R = P.T.conj(copy=False).tocsr()
    coarse_matrix = multiply(R, multiply(A, P, budget), budget)
    coarse = _level(coarse_matrix, coarsen, setup, entries_left - A.nnz)
    R.data *= diagonal[R.indices]
    return _two_way(smoother, rows_of(R), coarse, rows_of(P), int(SWEEPS.chosen(setup.choices)), team)


def _two_way(smoother: Factors, restrict: Rows, coarse: TwoWay, prolong: Rows, sweeps: int, team: Team) -> TwoWay:
    """`restrict` is Pᴴ·D. The adjoint is the same cycle for Aᴴ, with the same P."""

    def level(smoother: Factors, restrict: Rows, coarse: Operator) -> Operator:
        n, coarse_n, dtype = len(prolong.starts) - 1, len(restrict.starts) - 1, coarse.dtype
        state = _Level(
            smoother=smoother,
            restrict=product_operator(restrict, team),
            coarse=coarse,
            prolong=product_operator(prolong, team),
            sweeps=sweeps,
            r=np.empty(n, dtype),
            change=np.empty(n * (sweeps > 1), dtype),
            coarse_b=np.empty(coarse_n, dtype),
            coarse_x=np.empty(coarse_n, dtype),
        )
        cost = 2 * sweeps * smoother.work + state.restrict.work + coarse.work + state.prolong.work
        return Operator(_bind, state, dtype, cost)

    def adjoint_level() -> Operator:
        lower, upper, inverse = smoother
        pivots = 1 / inverse
        mirrored = Factors(adjoint_triangle(upper, team, pivots), adjoint_triangle(lower, team, pivots), inverse.conj())
        values = restrict.values * (pivots.conj() * inverse)[restrict.columns]
        return level(mirrored, restrict._replace(values=values), coarse.adjoint())

    return TwoWay(level(smoother, restrict, coarse.forward), adjoint_level)


def multiply(left: Any, right: Any, budget: Budget) -> Any:
    """SciPy's sparse product, unless it would pass the budget, as it can beside a dense row."""
    terms, entries = product_size(rows_of(left), rows_of(right).starts, right.shape[1])
    budget.require(bytes_of(entries, left.shape[0], left.dtype), "a coarse matrix")
    budget.commit(work.matrix_product(terms, left.nnz), "a coarse matrix")
    return left @ right


@kernel
def product_size(left: Rows, right_starts: Array, width: int) -> tuple[int, int]:
    """The number of terms, and a bound on the entries."""
    terms = entries = 0
    for i in range(len(left.starts) - 1):
        row = 0
        for j in left.columns[left.starts[i] : left.starts[i + 1]]:
            row += signed(right_starts[j + 1] - right_starts[j])
        terms, entries = terms + row, entries + min(row, width)
    return terms, entries


@kernel
def _apply(level: _Level, b: Array, x: Array) -> None:
    lower, upper, inverse = level.smoother
    r, nothing = level.r, b[:0]
    # A forward sweep that changes x by d leaves D⁻¹(b - Ax) = -Ud.
    substitute(lower, inverse, b, x)
    remainder(upper, inverse, nothing, x, r)
    for _ in range(level.sweeps - 1):
        substitute(lower, nothing, r, level.change)
        remainder(upper, inverse, nothing, level.change, r)
        for i in range(len(x)):
            x[i] += level.change[i]
    apply(level.restrict, r, level.coarse_b)
    apply(level.coarse, level.coarse_b, level.coarse_x)
    apply(level.prolong, level.coarse_x, r)
    for i in range(len(x)):
        x[i] += r[i]
    for _ in range(level.sweeps):
        remainder(lower, inverse, b, x, r)
        substitute(upper, nothing, r, x)


@kernel
def _bind(handle: Array, level: _Level, vector: Array) -> None:
    bind(handle, _apply, level, vector)
