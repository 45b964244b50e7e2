"""A fill-reducing order that outlives an abandoned attempt, and serves later matrices of the same pattern."""

import hashlib
import weakref
from collections.abc import Callable

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arrangement, arranged, with_strong_diagonal
from precondor.factor.graph import graph_of
from precondor.factor.ordering import MinimumDegree
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix


class Analysis:
    """Starts empty. Half done, it holds the graph under elimination; done, only the order and its counts."""

    def __init__(self) -> None:
        self._digest = b""
        self._counted = np.empty(0, np.uint8)  # a bit for each stored entry: whether the order allows for it
        self._progress: MinimumDegree | tuple[Array, Estimate] | None = None
        self._matched: tuple[weakref.ref[Matrix], Arrangement] | None = None

    def strong_diagonal(self, matrix: Matrix, budget: Budget) -> Arrangement:
        """Remembered until an order has been accepted, so that a halted attempt does not match again."""
        if self._matched is None or self._matched[0]() is not matrix:
            self._matched = weakref.ref(matrix), with_strong_diagonal(matrix, budget)
        return self._matched[1]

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
        """`arrangement`, which may move columns only, in a fill-reducing order; and what elimination then costs.

        `check` sees rising lower bounds on that cost, and last the cost itself. It may halt the search.
        """
        digest = _digest(rows, arrangement, symmetric)
        counts = rows.values != 0 if skip_zeros or arrangement.moves_columns else np.ones(len(rows.values), np.bool_)
        if digest != self._digest:
            self._progress = None
        elif (counts > (earlier := np.unpackbits(self._counted, count=len(counts)).view(np.bool_))).any():
            # Every entry that was ever nonzero counts, or zeros that come and go would each need a new order.
            self._progress, counts = None, counts | earlier
        if self._progress is None:
            memory = budget.memory
            pattern = _pattern(rows, arrangement, counts, budget)
            self._progress = MinimumDegree(graph_of(pattern) if symmetric else pattern, budget)
            self._digest, self._counted, budget.memory = digest, np.packbits(counts), memory
        while isinstance(search := self._progress, MinimumDegree):
            if not search.finished:
                check(search.estimate)
            try:
                search.advance(budget)
            finally:
                if search.finished:  # even if paying for the last steps halts the attempt
                    self._progress = search.order_found, search.estimate
        order, estimate = search
        check(estimate)
        self._matched = None
        return arrangement.reordered(order), estimate


def _digest(rows: Rows, arrangement: Arrangement, symmetric: bool) -> bytes:
    """Unlike a reference, a digest keeps no old matrix alive, and notices arrays that were changed in place."""
    digest = hashlib.sha256(bytes([symmetric]))
    for part in (rows.starts, rows.columns, arrangement.columns):
        digest.update(part.data)
    return digest.digest()


def _pattern(rows: Rows, arrangement: Arrangement, counts: Array, budget: Budget) -> Rows:
    """The entries that count, where the arrangement puts them. The values mean nothing."""
    if counts.all() and not arrangement.moves_columns:
        return rows
    return arranged(rows._replace(values=counts.astype(rows.values.dtype)), arrangement, budget)
