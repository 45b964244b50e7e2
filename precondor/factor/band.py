"""LU of a narrow band that is nearly full, by LAPACK, with partial pivoting and in the caller's order."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from precondor.compiled.blas import CONJUGATED, PLAIN, fortran
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arrangement, equilibrated, undone
from precondor.matrix.canonical import Matrix

_WIDEST = 64  # diagonals; LAPACK cannot be interrupted, and beyond this it would start threads
_STORED = 2.0  # places in the band, for each entry of A
_LENGTH = 4  # times the width, at least
_MOST_PLACES = 2**31 - 1  # LAPACK's indices have 32 bits
_NEGLIGIBLE = 1e-11  # a smaller pivot is left to the codes that can pass over dependent rows


class Band(NamedTuple):
    """The diagonals on either side of the main one."""

    below: int
    above: int

    @property
    def is_tridiagonal(self) -> bool:
        return self == (1, 1)

    @property
    def height(self) -> int:
        """Row exchanges widen U."""
        return 2 * self.below + self.above + 1


class _Solve(NamedTuple):
    band: Band
    tridiagonal: bool
    values: Array  # LAPACK's band; or the four diagonals one after another, each n long
    exchanges: Array
    how: int
    routine: int


def band_of(matrix: Matrix) -> Band | None:
    """None unless A is a band that is worth treating as one. A triangle needs no factors at all."""
    n, (starts, columns, _) = matrix.n, matrix.rows
    widest = min(_WIDEST, _STORED * matrix.nnz / n, n / _LENGTH)
    if not matrix.row_max.all() or columns[starts[1] - 1] >= widest:
        return None
    steps, columns = np.arange(n, dtype=np.int32), columns.view(np.int32)
    band = Band(int((steps - columns.take(starts[:-1])).max()), int((columns.take(starts[1:] - 1) - steps).max()))
    return band if min(band) > 0 and sum(band) + 1 <= widest and band.height * n <= _MOST_PLACES else None


def bytes_of(band: Band, matrix: Matrix) -> float:
    return float(matrix.n * ((band.height + 1) * matrix.dtype.itemsize + 24))


def cost_of(band: Band, matrix: Matrix) -> float:
    return work.band_lu(*band, matrix.n, matrix.dtype.kind == "c")


def factorise(matrix: Matrix, band: Band, budget: Budget) -> TwoWay | None:
    """The inverse. None if A may be singular."""
    n, dtype, tridiagonal = matrix.n, matrix.dtype, band.is_tridiagonal
    budget.require(bytes_of(band, matrix), "the factors")
    budget.commit(cost_of(band, matrix), "the factorisation")
    arrangement, values, exchanges = equilibrated(matrix), np.zeros(band.height * n, dtype), np.empty(n, np.int32)
    factorising, solving = _routines(tridiagonal, dtype.kind == "c")
    _factorise(matrix.rows, arrangement, _Solve(band, tridiagonal, values, exchanges, PLAIN, factorising))
    pivots = np.abs(values[n : 2 * n] if tridiagonal else values[sum(band) :: band.height])
    if not _NEGLIGIBLE < pivots.min() <= pivots.max() < 1 / _NEGLIGIBLE:
        return None
    budget.reserve(bytes_of(band, matrix), "the factors")
    states = [_Solve(band, tridiagonal, values, exchanges, how, solving) for how in (PLAIN, CONJUGATED)]

    def operator(adjoint: bool) -> Operator:
        return Operator(_bind, states[adjoint], dtype, work.band_solve(band.height, n))

    def solve_in_place(X: Array, adjoint: bool) -> Array:
        (_adjoint_many if adjoint else _plain_many)(states[adjoint], X)
        return X

    return undone(arrangement, TwoWay(operator(False), lambda: operator(True), solve_in_place))


@functools.cache
def _routines(tridiagonal: bool, is_complex: bool) -> tuple[int, ...]:
    prefix = ("z" if is_complex else "d") + ("gt" if tridiagonal else "gb")
    return tuple(get_cython_function_address("scipy.linalg.cython_lapack", prefix + job) for job in ("trf", "trs"))


@kernel
def _place(s: _Solve, i: int, j: int) -> int:
    """Of entry (i, j), in B and then in the factors."""
    below, above = s.band
    if s.tridiagonal:
        return (1 + j - i) * len(s.exchanges) + min(i, j)
    return j * (2 * below + above + 1) + below + above + i - j


@kernel
def _factorise(rows: Rows, scales: Arrangement, s: _Solve) -> None:
    n, (below, above), a, exchanges = len(s.exchanges), s.band, at(s.values, 0), at(s.exchanges, 0)
    for i in range(n):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[k]
            a[_place(s, i, signed(j))] = rows.values[k] * scales.row_scale[i] * scales.column_scale[j]
    if s.tridiagonal:
        fortran(s.routine, (n, a, at(a, n), at(a, 2 * n), at(a, 3 * n), exchanges, 0))
    else:
        fortran(s.routine, (n, n, below, above, a, 2 * below + above + 1, exchanges, 0))


@kernel
def _apply(s: _Solve, x: Array, y: Array) -> None:
    n, (below, above), a, exchanges = len(y), s.band, at(s.values, 0), at(s.exchanges, 0)
    for i in range(n):
        y[i] = x[i]
    if s.tridiagonal:
        fortran(s.routine, (s.how, n, 1, a, at(a, n), at(a, 2 * n), at(a, 3 * n), exchanges, at(y, 0), n, 0))
    else:
        fortran(s.routine, (s.how, n, below, above, 1, a, 2 * below + above + 1, exchanges, at(y, 0), n, 0))


@kernel
def _bind(handle: Array, state: _Solve, vector: Array) -> None:
    bind(handle, _apply, state, vector)


# LAPACK would take many right-hand sides one after another. Side by side, their steps need not wait for each other.


@kernel
def _subtract(X: Array, target: int, factor: Any, source: int) -> None:
    changed, other = at(X, target * X.shape[1]), at(X, source * X.shape[1])
    for c in range(X.shape[1] if factor != 0 else 0):
        changed[c] -= factor * other[c]


@kernel
def _divide(X: Array, i: int, pivot: Any) -> None:
    inverse = 1 / pivot
    for c in range(X.shape[1]):
        X[i, c] *= inverse


@kernel
def _exchange(X: Array, i: int, j: int) -> None:
    for c in range(X.shape[1] if i != j else 0):
        X[i, c], X[j, c] = X[j, c], X[i, c]


@kernel
def _plain_many(s: _Solve, X: Array) -> None:
    n, (below, above) = len(X), s.band
    for j in range(n):
        _exchange(X, j, s.exchanges[j] - 1)
        for i in range(j + 1, min(j + below + 1, n)):
            _subtract(X, i, s.values[_place(s, i, j)], j)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, min(i + below + above + 1, n)):
            _subtract(X, i, s.values[_place(s, i, j)], j)
        _divide(X, i, s.values[_place(s, i, i)])


@kernel
def _adjoint_many(s: _Solve, X: Array) -> None:
    n, (below, above) = len(X), s.band
    for j in range(n):
        for i in range(max(j - below - above, 0), j):
            _subtract(X, j, s.values[_place(s, i, j)].conjugate(), i)
        _divide(X, j, s.values[_place(s, j, j)].conjugate())
    for j in range(n - 1, -1, -1):
        for i in range(j + 1, min(j + below + 1, n)):
            _subtract(X, j, s.values[_place(s, i, j)].conjugate(), i)
        _exchange(X, j, s.exchanges[j] - 1)
