"""Many systems on one pattern."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.api.solver import Solver
from precondor.api.stored_order import StoredOrder
from precondor.backends.native.small import is_plain
from precondor.compiled.jit import Array, plain_array
from precondor.compiled.pool import together
from precondor.compiled.sparse import Rows, csr_of
from precondor.core.batch_check import Checked, CheckedBatch
from precondor.core.batch_report import batch_solution
from precondor.core.call import begun, delivered
from precondor.core.options import checked_options
from precondor.core.solution import Solution
from precondor.core.verdict import tolerances_for
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.cost.machine import allowed_threads
from precondor.errors import Halt, InputError
from precondor.factor import interleaved
from precondor.krylov.equations import Norms
from precondor.lazy import cached_property
from precondor.matrix.canonical import as_array, matrix_of, transposed

_ALONE_WORK, _ALONE_ENTRY_WORK = 1e6, 200  # what a Solver needs for one system: fixed, and for each entry of A
_MOST_KEPT_BYTES = 2**28
_CHUNK_ENTRIES = 50_000  # of the factors, in each lane, so that a chunk stays in the cache
_SAMPLED = 16  # matrices, from which the pivots are chosen
_FAINT = 1e-20


def solve_batch(A: Any, values: Any, b: Any, **options: Any) -> Solution:
    """Solves k systems whose matrices share one pattern. The pattern is analysed once.

    Small systems are factorised and checked side by side, in compiled code. Any that this leaves in doubt, and all
    large ones, go through one `Solver` in turn. So a singular system spoils no other.

    Args:
        A: Gives the pattern, in CSR, CSC, COO or BSR. Its own values are ignored.
        values: Of shape (k, nnz). Each row holds one matrix's values, in the order in which A stores its own.
        b: Of shape (k, n), or (n,) for the same right-hand side in all.
        **options: As for `solve`. Limits count for each system.

    Returns:
        A `Solution` whose `x` has shape (k, n). Its `columns` hold each system's own `Solution`, and its other
        fields describe the worst. If one is unsolved, `SolveError` carries all that, unless `raise_on_failure=False`.
    """
    if getattr(A, "format", None) not in StoredOrder.FORMATS or not sp.issparse(A):
        raise InputError("A must be a sparse matrix in CSR, CSC, COO or BSR, which store their values in an order.")
    order = StoredOrder.of_pattern(A)
    values, b, n = as_array(values, "values"), as_array(b, "b"), order.n
    if values.ndim != 2 or not len(values):
        raise InputError(f"values has shape {values.shape}, but it needs a row for each system: (k, {order.count}).")
    if b.shape not in ((n,), (len(values), n)):
        raise InputError(f"b has shape {b.shape}, but these systems need ({len(values)}, {n}) or ({n},).")
    return Batch(order.pattern, options).solve(order.summed(values), np.broadcast_to(b, (len(values), n)))


class _Kept(NamedTuple):
    values: Array
    are_symmetric: bool
    chunks: dict[int, CheckedBatch]  # by their first system


class Batch:
    """Keeps the analysis of a pattern from one batch to the next. It serves one call at a time.

    With `keeps`, it keeps the last factors too, for the very same array of values.
    """

    def __init__(self, pattern: Rows, options: Mapping[str, Any], keeps: bool = False) -> None:
        self._pattern, self._given, self._options = pattern, options, checked_options(dict(options))
        self._keeps, self._kept = keeps, _Kept(np.empty(0), False, {})
        self._interleaved: interleaved.Pattern | None = None
        self._too_large_for = 0  # so many systems
        self._solver: Solver | None = None

    @cached_property
    def _turned(self) -> tuple[Rows, Array]:
        """The pattern of the transpose, and where each of its values comes from."""
        turned = transposed(self._pattern._replace(values=np.arange(len(self._pattern.columns), dtype=float)))
        return turned, turned.values.astype(np.intp)

    @cached_property
    def _adjoint(self) -> "Batch":
        return Batch(self._turned[0], self._given)

    def solve(self, values: Array, b: Array, adjoint: bool = False) -> Solution:
        """For finite values in the order of sorted rows, and b of shape (k, n) or (k, n, m)."""
        if values is not self._kept.values or np.result_type(values, b) != values.dtype:
            values = plain_array(values, np.result_type(values, b))
            self._kept = _Kept(values, self._are_symmetric(values), {})
        if adjoint and not (self._kept.are_symmetric and values.dtype.kind == "f"):
            return self._adjoint.solve(values.take(self._turned[1], axis=1).conj(), b)
        with begun(self._options) as budget:
            budget.logbook.enter(Stage.SETUP)
            checked = self._together(plain_array(b.reshape(*b.shape[:2], -1).transpose(0, 2, 1), values.dtype))
            left = np.flatnonzero(~checked.passed.all(axis=1)).tolist() if checked else range(len(b))
            if 2 * len(left) > len(b):
                self._interleaved = None  # its pivots may have been chosen for other values
                self._kept.chunks.clear()
            budget.logbook.enter(Stage.ITERATION)
            alone = {k: self._alone(values[k], b[k]) for k in left}
        return delivered(batch_solution(checked, alone, b.shape, values.dtype), self._options, budget.logbook)

    def _are_symmetric(self, values: Array) -> bool:
        turned, places = self._turned
        is_mirrored = all(map(np.array_equal, turned[:2], self._pattern[:2]))
        return is_mirrored and all(np.array_equal(part, part.take(places, axis=1)) for part in (values[:1], values))

    def _together(self, b: Array) -> Checked | None:
        options, (values, are_symmetric, kept), count = self._options, self._kept, len(b)
        if not (is_plain(options) and options.null_space is options.device is None):
            return None
        if self._interleaved is None and count > self._too_large_for:
            self._interleaved = self._analysed(values)
            self._too_large_for = 0 if self._interleaved else count
        if not (pattern := self._interleaved):
            return None
        unit = tolerances_for(Norms(1.0, 1.0), options.rtol, 0.0, True, options.error_limit)
        width = interleaved.lanes_of(values.dtype) * math.ceil(_CHUNK_ENTRIES / pattern.entries)
        keeps = self._keeps and count * pattern.entries * values.itemsize <= _MOST_KEPT_BYTES

        def chunk(first: int) -> Checked:
            own = slice(first, first + width)
            factors = kept.get(first) or CheckedBatch(
                pattern, self._pattern._replace(values=values[own]), are_symmetric
            )
            if keeps:
                kept[first] = factors
            return factors.solve(b[own], unit)

        tasks = [functools.partial(chunk, first) for first in range(0, count, width)]
        chunks = together(tasks, min(allowed_threads(options.threads), len(tasks) // 2))
        return Checked(*map(np.concatenate, zip(*chunks, strict=True))) if chunks[1:] else chunks[0]

    def _analysed(self, values: Array) -> interleaved.Pattern | None:
        """On the mean magnitudes of some of the matrices, so that no one of them decides the pivots."""
        sizes = np.abs(values[:: math.ceil(len(values) / _SAMPLED)])
        mean = (sizes / sizes.max(axis=1, initial=1e-300)[:, None]).mean(axis=0) + _FAINT
        typical = matrix_of(self._pattern._replace(values=mean.astype(values.dtype)), len(self._pattern.starts) - 1)
        budget = Budget(rival=len(values) * (_ALONE_WORK + _ALONE_ENTRY_WORK * typical.nnz))
        with contextlib.suppress(Halt):
            return interleaved.pattern_of(typical, len(values), budget) if typical.row_max.all() else None
        return None

    def _alone(self, values: Array, b: Array) -> Solution:
        A = csr_of(self._pattern._replace(values=np.ascontiguousarray(values)), len(b))
        if self._solver:
            self._solver.update(A)
        else:
            own = {"solves": b.size // len(b), "raise_on_failure": False, "progress": False}
            self._solver = Solver(A, **(dict(self._given) | own))
        return self._solver.solve(b)
