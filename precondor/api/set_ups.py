"""Keeps the last few set-ups, for the backward passes of PyTorch and JAX, and for the next step of an optimisation."""

import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from precondor.api.batch import Batch
from precondor.api.solver import Solver
from precondor.api.stored_order import StoredOrder
from precondor.compiled.jit import Array
from precondor.core.solution import Solution
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix, as_array, as_matrix

_MOST_KEPT = 4


class Claim:
    """While it lives and is open, a backward pass is expected to want the set-up that it was made on."""

    is_open = True


class Request(NamedTuple):
    """`values` has the shape (nnz,), or (k, nnz) for a batch, and nobody may change it. b then has the same k."""

    order: StoredOrder
    options: Mapping[str, Any]
    values: Array
    b: Array
    adjoint: bool = False
    x0: Any = None
    claim: Claim | None = None


class _Kept:
    def __init__(self, order: StoredOrder, options: Mapping[str, Any]) -> None:
        self.order, self.options = order, options
        self.claims: weakref.WeakSet[Claim] = weakref.WeakSet()
        self._values: Array | None = None
        self._matrix: Matrix | None = None
        self._solver: Solver | None = None
        self._batch: Batch | None = None
        self._sums: tuple[Array, Array] | None = None  # the last batch's values, and those with repeats added up

    @property
    def is_claimed(self) -> bool:
        return any(claim.is_open for claim in self.claims)

    def holds(self, values: Array) -> bool:
        if values.ndim == 2:
            return self._batch is not None
        return self._values is not None and _are_same(self._values, values)

    def solve(self, request: Request) -> Solution:
        order, options, values, b, adjoint, x0, claim = request
        if values.ndim == 2:
            self._batch = self._batch or Batch(order.pattern, {k: v for k, v in options.items() if k != "solves"}, True)
            if not (self._sums and _are_same(self._sums[0], values)):
                self._sums = values, np.ascontiguousarray(order.summed(as_array(values, "values")))
            return self._batch.solve(self._sums[1], as_array(b, "b"), adjoint)
        if not self.holds(values):
            matrix, self._values = as_matrix(order.filled(values), after=self._matrix), None
            if self._solver:
                self._solver.update(matrix)
            else:
                solves = max(b.size // order.n * (2 if claim else 1), 1)
                self._solver = Solver(matrix, **({"solves": solves} | dict(options)))
            self._values, self._matrix, self.claims = values, matrix, weakref.WeakSet()
        if claim:
            self.claims.add(claim)
        assert self._solver
        return self._solver.solve(b, x0, transpose=adjoint and "conjugate")


class SetUps:
    """A set-up is taken out while it is in use, so calls from several threads never share one."""

    def __init__(self) -> None:
        self._kept: list[_Kept] = []  # the latest is last
        self._lock = Lock()

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()

    def orders(self) -> list[Any]:
        """The latest first."""
        with self._lock:
            return list(dict.fromkeys(each.order for each in reversed(self._kept)))

    def solve(self, request: Request) -> Solution:
        kept = self._take(request)
        try:
            return kept.solve(request)
        finally:
            with self._lock:
                self._kept = [*self._kept, kept][-_MOST_KEPT:]

    def _take(self, request: Request) -> _Kept:
        """The set-up for these very values, or else the one that is best updated to them."""
        order, options, values = request[:3]
        with self._lock:
            alike = [each for each in self._kept if each.order is order and are_equal(each.options, options)]
            ready = [each for each in alike if each.holds(values)]
            free = [each for each in alike if not each.is_claimed]
            if not (chosen := ready or free or alike[: len(self._kept) == _MOST_KEPT]):
                return _Kept(order, options)
            self._kept.remove(chosen[0])
            return chosen[0]


def _are_same(these: Array, those: Array) -> bool:
    return these is those or (these.dtype == those.dtype and np.array_equal(these, those))


def are_equal(these: Mapping[str, Any], those: Mapping[str, Any]) -> bool:
    return these.keys() == those.keys() and all(
        these[name] is those[name] or np.array_equal(these[name], those[name]) for name in these
    )


def x_or_nan(solution: Solution, is_batch: bool) -> Array:
    """Writable, and with NaN for each system or column that was not solved."""
    x = np.require(solution.x, requirements="W")
    if solution.solved:
        return x
    is_solved = np.array([each.solved for each in solution.columns or [solution]])
    return np.where(is_solved.reshape(-1, *[1] * (x.ndim - 1)) if is_batch else is_solved, x, np.nan)
