"""Solves with (E + L)·(I + U), both stored by rows. The adjoint reads the same arrays, as columns."""

from typing import NamedTuple

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.lanes import at
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import ROW_WORK, Rows, short_sum
from precondor.cost import work
from precondor.factor.adjoint import TwoWay
from precondor.factor.factors import Determinant, Inertia, product_of, signs_of


class RowFactors(NamedTuple):
    lower: Rows
    upper: Rows
    inverse_pivots: Array  # zero for a dependent row

    def inverse(self) -> TwoWay:
        n, dtype = len(self.inverse_pivots), self.inverse_pivots.dtype
        cost = work.substitutions(len(self.lower.values) + len(self.upper.values), n, ROW_WORK)

        def solve_in_place(X: Array, adjoint: bool) -> Array:
            (_adjoint_many if adjoint else _plain_many)(self, X)
            return X

        plain = Operator(_bind_plain, self, dtype, cost)
        return TwoWay(plain, lambda: Operator(_bind_adjoint, self, dtype, cost), solve_in_place)

    def determinant(self) -> Determinant:
        return product_of(self.inverse_pivots).reciprocal()

    def inertia(self) -> Inertia:
        return signs_of(self.inverse_pivots)


@sparse_kernel
def _plain(f: RowFactors, x: Array, y: Array) -> None:
    starts, columns, values = f.lower
    for i in range(len(y)):
        y[i] = f.inverse_pivots[i] * (
            x[i] - short_sum(columns, values, y, unsigned(starts[i]), unsigned(starts[i + 1]))
        )
    starts, columns, values = f.upper
    for i in range(len(y) - 1, -1, -1):
        y[i] -= short_sum(columns, values, y, unsigned(starts[i]), unsigned(starts[i + 1]))


@sparse_kernel
def _scatter(rows: Rows, i: int, y: Array) -> None:
    own, k, stop = y[i], unsigned(rows.starts[i]), unsigned(rows.starts[i + 1])
    while k < stop:
        y[rows.columns[k]] -= rows.values[k].conjugate() * own
        k = opaque(k + unsigned(1))


@sparse_kernel
def _adjoint(f: RowFactors, x: Array, y: Array) -> None:
    for i in range(len(y)):
        y[i] = x[i]
    for i in range(len(y)):
        _scatter(f.upper, i, y)
    for i in range(len(y) - 1, -1, -1):
        y[i] *= f.inverse_pivots[i].conjugate()
        _scatter(f.lower, i, y)


@kernel
def _bind_plain(handle: Array, factors: RowFactors, vector: Array) -> None:
    bind(handle, _plain, factors, vector)


@kernel
def _bind_adjoint(handle: Array, factors: RowFactors, vector: Array) -> None:
    bind(handle, _adjoint, factors, vector)


@sparse_kernel
def _subtract_row(rows: Rows, i: int, adjoint: bool, X: Array) -> None:
    count = X.shape[1]
    for k in range(rows.starts[i], rows.starts[i + 1]):
        own, other = at(X, i * count), at(X, signed(rows.columns[k]) * count)
        changed, source = (other, own) if adjoint else (own, other)
        factor = rows.values[k].conjugate() if adjoint else rows.values[k]
        for c in range(count):
            changed[c] -= factor * source[c]


@kernel
def _plain_many(f: RowFactors, X: Array) -> None:
    for i in range(len(X)):
        _subtract_row(f.lower, i, False, X)
        inverse = f.inverse_pivots[i]
        for c in range(X.shape[1]):
            X[i, c] *= inverse
    for i in range(len(X) - 1, -1, -1):
        _subtract_row(f.upper, i, False, X)


@kernel
def _adjoint_many(f: RowFactors, X: Array) -> None:
    for i in range(len(X)):
        _subtract_row(f.upper, i, True, X)
    for i in range(len(X) - 1, -1, -1):
        inverse = f.inverse_pivots[i].conjugate()
        for c in range(X.shape[1]):
            X[i, c] *= inverse
        _subtract_row(f.lower, i, True, X)
