"""A fill-reducing order that outlives an abandoned attempt, and serves later matrices of the same pattern."""

import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arrangement, arranged, still_strong, with_strong_diagonal
from precondor.factor.graph import graph_of
from precondor.factor.ordering import MinimumDegree
from precondor.factor.scalar.pivots import Pivots
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix, digest_of


class Search(Protocol):
    @property
    def finished(self) -> bool: ...

    @property
    def estimate(self) -> Estimate: ...

    def advance(self, budget: Budget) -> None: ...


Found = TypeVar("Found", bound=Search)


class _DegreeSearch:
    """Once it is finished, it holds only the order and its counts."""

    def __init__(self, pattern: Rows, symmetric: bool, budget: Budget) -> None:
        self._degree = MinimumDegree(graph_of(pattern) if symmetric else pattern, budget)
        self.finished, self.estimate = False, self._degree.estimate

    def advance(self, budget: Budget) -> None:
        if not self._degree.finished:
            self._degree.advance(budget)
        self.finished, self.estimate = self._degree.finished, self._degree.estimate
        if self.finished:
            self.order = self._degree.order_found
            del self._degree


class Analysis:
    """Starts empty. `kept` is for whatever follows from the order, and is cleared with it."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}
        self.pivots: Pivots | None = None
        self.undivided = b""  # a pattern that is not to be split into blocks
        self.delaying = 0  # factorisations still to go by panels, which can delay pivots that failed in a fixed order
        self.uses = 1  # factorisations that the order is expected to serve, and so worth more of a search
        self.renewal = math.inf  # the work of a set-up for the next matrix, if it is like the last
        self._nonzero: tuple[bytes, Array] | None = None
        self._matching: tuple[bytes, Arrangement] | None = None
        self._key: Hashable = None
        self._counted = np.empty(0, np.uint8)  # a bit for each stored entry: whether the order allows for it
        self._search: Any = None
        self._matched: tuple[weakref.ref[Matrix], Arrangement] | None = None

    def strong_diagonal(self, matrix: Matrix, budget: Budget) -> Arrangement:
        """Remembered until an order has been accepted, so that a halted attempt does not match again."""
        if self._matched is None or self._matched[0]() is not matrix:
            self._matched = weakref.ref(matrix), with_strong_diagonal(matrix, budget)
        return self._matched[1]

    def lasting_diagonal(self, matrix: Matrix, budget: Budget) -> Arrangement:
        """A matching is kept while it stays good, since another would need another order."""
        pattern, earlier = self._matching or (None, None)
        if earlier and pattern == matrix.pattern and (rescaled := still_strong(earlier, matrix, budget)):
            return rescaled
        arrangement = self.strong_diagonal(matrix, budget)
        self._matching = (matrix.pattern, arrangement) if arrangement.moves_columns else None
        return arrangement

    def ever_nonzero(self, matrix: Matrix) -> Array:
        """For each stored entry, in this matrix or an earlier one of its pattern."""
        nonzero: Array = matrix.rows.values != 0
        if self._nonzero and self._nonzero[0] == matrix.pattern:
            nonzero |= np.unpackbits(self._nonzero[1], count=matrix.nnz).view(np.bool_)
        self._nonzero = matrix.pattern, np.packbits(nonzero)
        return nonzero

    def ordered(
        self,
        rows: Rows,
        arrangement: Arrangement,
        budget: Budget,
        *,
        symmetric: bool,
        skip_zeros: bool,
        check: Callable[[Estimate], None] = lambda _: None,
    ) -> tuple[Arrangement, Estimate]:
        """`arrangement` in a minimum degree order, of A + Aᵀ or else of A·Aᵀ; and what elimination then costs."""

        def start(pattern: Rows) -> _DegreeSearch:
            return _DegreeSearch(pattern, symmetric, budget)

        skip_zeros |= arrangement.moves_columns
        search = self.searched(rows, arrangement, budget, symmetric, start, skip_zeros=skip_zeros, check=check)
        return arrangement.reordered(search.order), search.estimate

    def searched(
        self,
        rows: Rows,
        arrangement: Arrangement,
        budget: Budget,
        kind: Hashable,
        start: Callable[[Rows], Found],
        *,
        skip_zeros: bool,
        check: Callable[[Estimate], None],
        digest: bytes = b"",
    ) -> Found:
        """Finishes the search of this `kind` on the pattern as `arrangement` has it, which may move columns only.

        `check` sees rising lower bounds on the elimination's cost, and last the cost itself. It may halt the search.
        `digest` is the pattern's, if that is at hand.
        """
        moves = digest_of(arrangement.columns) if arrangement.moves_columns else None
        key = kind, digest or digest_of(rows.starts, rows.columns), moves, self.uses
        counts = rows.values != 0 if skip_zeros else np.ones(len(rows.values), np.bool_)
        if key != self._key:
            self._search = None
        elif (counts > (earlier := np.unpackbits(self._counted, count=len(counts)).view(np.bool_))).any():
            # Every entry that was ever nonzero counts, or zeros that come and go would each need a new order.
            self._search, counts = None, counts | earlier
        if self._search is None:
            self.kept, memory = {}, budget.memory
            self._search = start(_pattern(rows, arrangement, counts, budget))
            self._key, self._counted, budget.memory = key, np.packbits(counts), memory
        search: Found = self._search
        while not search.finished:
            check(search.estimate)
            search.advance(budget)
        check(search.estimate)
        self._matched = None
        return search

    def pattern(self, rows: Rows, arrangement: Arrangement, budget: Budget) -> Rows:
        """The entries that the last search allowed for."""
        return _pattern(rows, arrangement, np.unpackbits(self._counted, count=len(rows.values)).view(np.bool_), budget)


def _pattern(rows: Rows, arrangement: Arrangement, counts: Array, budget: Budget) -> Rows:
    """The entries that count, where the arrangement puts them. The values mean nothing."""
    if counts.all() and not arrangement.moves_columns:
        return rows
    ones = np.ones(len(arrangement.rows))
    unscaled = arrangement._replace(row_scale=ones, column_scale=ones)
    return arranged(rows._replace(values=counts.astype(rows.values.dtype)), unscaled, budget)
