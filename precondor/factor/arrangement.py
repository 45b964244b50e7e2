"""Scales and permutes a matrix before it is factorised, and vectors to match."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.sparse import Rows, bytes_of, empty_rows, trimmed
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.adjoint import TwoWay
from precondor.factor.factors import Determinant, Factors, Inertia, exchanges_between
from precondor.factor.matching import match
from precondor.factor.ordering import dense_above
from precondor.matrix.canonical import Matrix

_WEAK_DIAGONAL = 1e-3  # of the largest entry in its row
_STILL_STRONG = 0.03  # likewise, for an earlier matching
_STRIP = 64  # right-hand sides at a time


class Arrangement(NamedTuple):
    """B[p, q] = row_scale[i] · A[i, j] · column_scale[j], for i = rows[p] and j = columns[q]."""

    rows: Array
    columns: Array
    row_scale: Array
    column_scale: Array

    @property
    def moves_columns(self) -> bool:
        return self.columns is not self.rows

    def transposed(self) -> "Arrangement":
        return Arrangement(
            rows=self.columns, columns=self.rows, row_scale=self.column_scale, column_scale=self.row_scale
        )

    def reordered(self, order: Array) -> "Arrangement":
        return self._replace(rows=self.rows[order], columns=self.columns[order])

    def determinant(self) -> Determinant:
        """B's over A's."""
        scales = Determinant(1, float(np.log(self.row_scale).sum() + np.log(self.column_scale).sum()))
        return scales.times(exchanges_between(self.rows, self.columns))


class Arranged(NamedTuple):
    """Factors of A, from those of B."""

    arrangement: Arrangement
    factors: Factors

    def inverse(self) -> TwoWay:
        return undone(self.arrangement, self.factors.inverse())

    def determinant(self) -> Determinant:
        return self.factors.determinant().times(self.arrangement.determinant().reciprocal())

    def inertia(self) -> Inertia | None:
        return self.factors.inertia() if np.array_equal(*self.arrangement[:2]) else None


def equilibrated(matrix: Matrix) -> Arrangement:
    """Every row's largest entry becomes 1, and then every column's."""
    natural, scales = np.arange(matrix.n, dtype=np.int32), np.zeros((2, matrix.n))
    _equilibrate(matrix.rows, matrix.row_max, scales[0], scales[1])
    return Arrangement(natural, natural, scales[0], scales[1])


def sparing_dense_columns(arrangement: Arrangement, rows: Rows) -> Arrangement:
    """Shrinks dense columns, so that one holds a pivot only when no other will do.

    The order on A·Aᵀ leaves them out. After a pivot in one, every later row would take on that row's pattern.
    Elimination sums a column's entries, so it shrinks by their number, as a power of two.
    """
    n = len(arrangement.columns)
    counts = np.bincount(rows.columns.view(np.int32), minlength=n)
    dense = counts > dense_above(n)
    if not dense.any() or 2 * dense.sum() > n:
        return arrangement
    octaves = np.where(dense, np.frexp(counts)[1], 0)
    return arrangement._replace(column_scale=np.ldexp(arrangement.column_scale, -octaves))


def has_weak_diagonal(matrix: Matrix) -> bool:
    return not (np.abs(matrix.diagonal) > _WEAK_DIAGONAL * matrix.row_max).all()


def with_strong_diagonal(matrix: Matrix, budget: Budget) -> Arrangement:
    """Matches large entries to the diagonal, unless they are there."""
    size, natural = np.abs(matrix.diagonal), np.arange(matrix.n, dtype=np.int32)
    if matrix.traits.hermitian and matrix.traits.definite_diagonal and size.all():
        scale = size**-0.5
        if (_WEAK_DIAGONAL * matrix.row_max * scale <= size.max() ** 0.5).all():
            return Arrangement(natural, natural, scale, scale)
    if not has_weak_diagonal(matrix):
        return equilibrated(matrix)
    return Arrangement(natural, *match(matrix, budget))


def still_strong(matching: Arrangement, matrix: Matrix, budget: Budget) -> Arrangement | None:
    """An earlier matrix's matching with its rows scaled afresh, unless a matched entry has become weak."""
    budget.spend(work.arranging(matrix.nnz, matrix.n))
    rescaled = matching._replace(row_scale=np.empty(matrix.n))
    return rescaled if _rescale_rows(matrix.rows, rescaled) else None


def fills_diagonal(arrangement: Arrangement, matrix: Matrix) -> bool:
    """A matching that leaves a zero there shows that A is singular, whatever its values."""
    if not arrangement.moves_columns:
        return bool(matrix.diagonal.all())
    starts, columns, values = matrix.rows
    matched = columns.view(np.int32) == np.repeat(arrangement.columns, starts[1:] - starts[:-1])
    return bool(np.count_nonzero(values[matched]) == matrix.n)


def arranged(rows: Rows, arrangement: Arrangement, budget: Budget) -> Rows:
    """B, without stored zeros, and with its rows unsorted."""
    n, nnz = len(arrangement.rows), len(rows.values)
    budget.reserve(bytes_of(nnz + 5 * n, n, rows.values.dtype), "the reordered matrix")
    budget.spend(work.arranging(nnz, n))
    result = empty_rows(n, nnz, rows.values.dtype)
    _arrange(rows, arrangement, np.empty(n, np.uint32), result)
    return trimmed(result)


class _Undone(NamedTuple):
    arrangement: Arrangement
    inverse: Any
    between: Array


def undone(arrangement: Arrangement, inverse: TwoWay) -> TwoWay:
    """From an inverse of B, one of A. B's `solve_block` may overwrite its argument, which is in C order."""
    forward, adjoint, solve_in_place = inverse.forward, inverse.adjoint, inverse.solve_block

    def solve_block(B: Array, transposed: bool) -> Array:
        assert solve_in_place
        how, X = arrangement.transposed() if transposed else arrangement, np.empty(B.shape, forward.dtype)
        B = np.require(B, X.dtype, ["C", "W"])  # each other layout would compile anew
        strips = np.array_split(np.arange(B.shape[1]), -(-B.shape[1] // _STRIP))
        space = np.empty(len(B) * len(strips[0]), X.dtype)
        for strip in strips:
            Y = space[: len(B) * len(strip)].reshape(len(B), -1)
            _gather(how.rows, how.row_scale, B, strip[0], Y)
            _spread(how.columns, how.column_scale, solve_in_place(Y, transposed), strip[0], X)
        return X

    return inverse._replace(
        forward=_around(arrangement, forward),
        adjoint=lambda: _around(arrangement.transposed(), adjoint()),
        solve_block=solve_in_place and solve_block,
    )


def _around(arrangement: Arrangement, inverse: Operator) -> Operator:
    n = len(arrangement.rows)
    state = _Undone(arrangement, inverse, np.empty(n, inverse.dtype))
    return Operator(_bind, state, inverse.dtype, inverse.work + work.permuting_there_and_back(n))


@kernel
def _equilibrate(rows: Rows, row_max: Array, row_scale: Array, column_scale: Array) -> None:
    for i in range(len(row_max)):
        row_scale[i] = 1 / row_max[i] if row_max[i] > 1e-300 else 1.0
        for k in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[k]
            column_scale[j] = max(column_scale[j], abs(rows.values[k]) * row_scale[i])
    for j in range(len(column_scale)):
        column_scale[j] = 1 / column_scale[j] if column_scale[j] > 1e-300 else 1.0


@kernel
def _rescale_rows(rows: Rows, how: Arrangement) -> bool:
    for p, i in enumerate(how.rows):
        largest = matched = 0.0
        for k in range(rows.starts[i], rows.starts[i + 1]):
            size = abs(rows.values[k]) * how.column_scale[rows.columns[k]]
            largest, matched = max(largest, size), size if rows.columns[k] == how.columns[p] else matched
        if not matched > max(_STILL_STRONG * largest, 1e-300):
            return False
        how.row_scale[i] = 1 / largest
    return True


@kernel
def _arrange(rows: Rows, how: Arrangement, place: Array, result: Rows) -> None:
    for q, j in enumerate(how.columns):
        place[j] = q
    end = 0
    for p, i in enumerate(how.rows):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            if rows.values[k] != 0:
                j = rows.columns[k]
                result.columns[end] = place[j]
                result.values[end] = rows.values[k] * how.row_scale[i] * how.column_scale[j]
                end += 1
        result.starts[p + 1] = end


@kernel
def _gather(order: Array, scale: Array, B: Array, first: int, Y: Array) -> None:
    for p, i in enumerate(order):
        row = B[i, first:]
        for k in range(Y.shape[1]):
            Y[p, k] = scale[i] * row[k]


@kernel
def _spread(order: Array, scale: Array, Y: Array, first: int, X: Array) -> None:
    for q, j in enumerate(order):
        row = X[j, first:]
        for k in range(Y.shape[1]):
            row[k] = scale[j] * Y[q, k]


@kernel
def _apply(state: _Undone, x: Array, y: Array) -> None:
    how = state.arrangement
    for p, i in enumerate(how.rows):
        y[p] = how.row_scale[i] * x[i]
    apply(state.inverse, y, state.between)
    for q, j in enumerate(how.columns):
        y[j] = how.column_scale[j] * state.between[q]


@kernel
def _bind(handle: Array, state: _Undone, vector: Array) -> None:
    bind(handle, _apply, state, vector)
