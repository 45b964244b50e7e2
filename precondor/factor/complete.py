"""Complete factorisation: orders, estimates the cost, refuses what is too dear, and picks the faster code."""

from dataclasses import dataclass

from precondor.compiled.operator import Operator
from precondor.compiled.sparse import Rows, bytes_of, csr_of
from precondor.cost.budget import Budget
from precondor.factor import row_lu, superlu
from precondor.factor.arrangement import Arrangement, arranged, undone
from precondor.factor.matching import has_full_matching
from precondor.factor.ordering import Estimate, MinimumDegree

_DEPENDENT = 1e-11  # what rounding leaves of a dependent row, in a matrix scaled to 1


@dataclass(frozen=True)
class Pivoting:
    symmetric: bool  # orders on A + Aᵀ, for pivots on the diagonal; else on A·Aᵀ, for pivots anywhere
    threshold: float
    negligible: float


class Analysis:
    """Outlives an abandoned attempt, so that the next goes on from the same order."""

    def __init__(
        self, rows: Rows, arrangement: Arrangement, pivoting: Pivoting, budget: Budget, singular: bool = False
    ) -> None:
        """Only our own code can pass over dependent rows, so a matrix known to be `singular` goes to it."""
        self._singular = singular
        self._rows, self._arrangement, self._pivoting = rows, arrangement, pivoting
        moved = arrangement.columns is not arrangement.rows
        memory = budget.memory
        self._ordering = MinimumDegree(
            arranged(rows, arrangement, budget) if moved else rows, pivoting.symmetric, budget
        )
        budget.memory = memory

    def factorise(self, budget: Budget) -> Operator:
        n, dtype, pivoting = self._ordering.n, self._rows.values.dtype, self._pivoting
        while True:
            estimate = self._estimate()
            by_rows = self._work_by_rows(estimate)
            work = by_rows if self._singular else min(by_rows, superlu.work_for(estimate, dtype))
            budget.require(1.5 * bytes_of(estimate.entries, n, dtype), "the factors")
            budget.foresee(work, "the factorisation")
            if self._ordering.finished:
                break
            self._ordering.advance(budget)
        arrangement = self._arrangement.reordered(self._ordering.order_found)
        rows = arranged(self._rows, arrangement, budget)
        # A structurally singular matrix can crash SuperLU.
        if by_rows > work and not self._has_full_matching(rows, budget):
            self._singular, work = True, by_rows
            budget.foresee(work, "the factorisation")
        budget.work_limit += 3 * work
        if by_rows > work:
            return undone(
                arrangement, superlu.factorise(rows, estimate, pivoting.threshold, pivoting.symmetric, budget)
            )
        negligible = _DEPENDENT if self._singular else pivoting.negligible
        inverse, columns = row_lu.factorise(rows, estimate.entries, pivoting.threshold, negligible, budget)
        return undone(arrangement._replace(columns=arrangement.columns[columns]), inverse)

    def _has_full_matching(self, ordered: Rows, budget: Budget) -> bool:
        """The search is far shorter in the caller's order than in a fill-reducing one."""
        return bool(csr_of(ordered, self._ordering.n).diagonal().all()) or has_full_matching(self._rows, budget)

    def _estimate(self) -> Estimate:
        bound = self._ordering.estimate
        # The factor of A·Aᵀ bounds the fill under any pivoting. Real pivots leave less.
        return bound if self._pivoting.symmetric else Estimate(0.7 * bound.entries, 0.5 * bound.multiplications)

    def _work_by_rows(self, estimate: Estimate) -> float:
        factor = 2.0 if self._rows.values.dtype.kind == "c" else 1.0
        return (
            row_lu.ENTRY_WORK + 8
        ) * estimate.entries + factor * row_lu.MULTIPLICATION_WORK * estimate.multiplications
