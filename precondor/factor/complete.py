"""Complete LU that may take a pivot from anywhere in its row, for matrices that defeat pivots near the diagonal."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from precondor.compiled.sparse import Rows, bytes_of, csr_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor import row_lu, superlu
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arranged, Arrangement, arranged
from precondor.factor.matching import has_full_matching
from precondor.factor.tree import Estimate

_DEPENDENT = 1e-11  # what rounding leaves of a dependent row, in a matrix scaled to 1
_LEEWAY = 3  # a factorisation that was accepted may overrun by this multiple of its estimate
# The factor of A·Aᵀ bounds the fill under any pivoting. Real pivots leave these shares of it.
_LIKELY_ENTRIES, _LIKELY_MULTIPLICATIONS = 0.7, 0.5


@dataclass(frozen=True)
class Pivoting:
    symmetric: bool  # orders on A + Aᵀ, for pivots on the diagonal; else on A·Aᵀ, for pivots anywhere
    threshold: float
    negligible: float


class Elimination(NamedTuple):
    """A factorisation that has been ordered, and found affordable."""

    arrangement: Arrangement
    estimate: Estimate
    pivoting: Pivoting
    singular: bool


def analyse(
    rows: Rows, arrangement: Arrangement, pivoting: Pivoting, analysis: Analysis, budget: Budget, singular: bool = False
) -> Elimination:
    """Only our own code can pass over dependent rows, so a matrix known to be `singular` goes to it."""
    n, dtype = len(rows.starts) - 1, rows.values.dtype

    def likely(bound: Estimate) -> Estimate:
        if pivoting.symmetric:
            return bound
        return Estimate(_LIKELY_ENTRIES * bound.entries, _LIKELY_MULTIPLICATIONS * bound.multiplications)

    def check(bound: Estimate) -> None:
        estimate = likely(bound)
        budget.require(1.5 * bytes_of(estimate.entries, n, dtype), "the factors")
        by_rows, by_supernodes = _costs(estimate, dtype)
        budget.foresee(by_rows if singular else min(by_rows, by_supernodes), "the factorisation")

    arrangement, bound = analysis.ordered(
        rows, arrangement, budget, symmetric=pivoting.symmetric, skip_zeros=False, check=check
    )
    return Elimination(arrangement, likely(bound), pivoting, singular)


def factorise(original: Rows, elimination: Elimination, budget: Budget) -> Arranged:
    arrangement, estimate, pivoting, singular = elimination
    by_rows, by_supernodes = _costs(estimate, original.values.dtype)
    rows = arranged(original, arrangement, budget)
    if by_supernodes < by_rows and not singular:
        # A structurally singular matrix can crash SuperLU.
        if _has_full_matching(original, rows, budget):
            budget.work_limit += _LEEWAY * by_supernodes
            return Arranged(
                arrangement, superlu.factorise(rows, estimate, pivoting.threshold, pivoting.symmetric, budget)
            )
        singular = True
        budget.foresee(by_rows, "the factorisation")
    budget.work_limit += _LEEWAY * by_rows
    negligible = _DEPENDENT if singular else pivoting.negligible
    factors, columns = row_lu.factorise(rows, estimate.entries, pivoting.threshold, negligible, budget)
    return Arranged(arrangement._replace(columns=arrangement.columns[columns]), factors)


def _costs(estimate: Estimate, dtype: Any) -> tuple[float, float]:
    """By our own code, and by SuperLU."""
    counts = estimate.entries, estimate.multiplications, dtype.kind == "c"
    return work.row_lu(*counts), work.superlu(*counts)


def _has_full_matching(original: Rows, ordered: Rows, budget: Budget) -> bool:
    """The search is far shorter in the caller's order than in a fill-reducing one."""
    return bool(csr_of(ordered, len(ordered.starts) - 1).diagonal().all()) or has_full_matching(original, budget)
