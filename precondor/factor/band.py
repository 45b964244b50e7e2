"""LU of a narrow band that is nearly full, by LAPACK, with partial pivoting and in the caller's order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from precondor.compiled.blas import fortran
from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.lanes import at
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arranged, Arrangement, equilibrated
from precondor.factor.factors import Determinant, Inertia, product_of, signs_of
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


class _Factors(NamedTuple):
    """Entry (i, j), of B and then of the factors, is values[origin + i·down + j·across]."""

    band: Band
    values: Array
    origin: int
    down: int
    across: int
    exchanges: Array  # counted from 1

    def inverse(self) -> TwoWay:
        def operator(binder: Callable[..., None]) -> Operator:
            return Operator(binder, self, self.values.dtype, work.band_solve(self.band.height, len(self.exchanges)))

        def solve_in_place(X: Array, adjoint: bool) -> Array:
            _many(self, adjoint, X)
            return X

        return TwoWay(operator(_bind_plain), lambda: operator(_bind_adjoint), solve_in_place)

    def determinant(self) -> Determinant:
        return product_of(self._inverse_pivots()).reciprocal().times(Determinant((-1) ** self._exchanged(), 0.0))

    def inertia(self) -> Inertia | None:
        return None if self._exchanged() else signs_of(self._inverse_pivots())

    def _inverse_pivots(self) -> Array:
        return self.values[self.origin :: self.down + self.across][: len(self.exchanges)]

    def _exchanged(self) -> int:
        return int(np.count_nonzero(self.exchanges != np.arange(1, len(self.exchanges) + 1)))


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


def factorise(matrix: Matrix, band: Band, budget: Budget) -> Arranged | None:
    """None if A may be singular."""
    n, dtype, tridiagonal = matrix.n, matrix.dtype, band.is_tridiagonal
    budget.require(bytes_of(band, matrix), "the factors")
    budget.commit(cost_of(band, matrix), "the factorisation")
    # gttrf takes the diagonals one after another, and gbtrf the columns.
    origin, down, across = (n, 1 - n, n) if tridiagonal else (sum(band), 1, band.height - 1)
    factors = _Factors(band, np.zeros(band.height * n, dtype), origin, down, across, np.empty(n, np.int32))
    arrangement = equilibrated(matrix)
    if not _factorise(matrix.rows, arrangement, factors, tridiagonal, _routine(tridiagonal, dtype.kind == "c")):
        return None
    budget.reserve(bytes_of(band, matrix), "the factors")
    return Arranged(arrangement, factors)


@functools.cache
def _routine(tridiagonal: bool, is_complex: bool) -> int:
    name = ("z" if is_complex else "d") + ("gttrf" if tridiagonal else "gbtrf")
    return int(get_cython_function_address("scipy.linalg.cython_lapack", name))


@sparse_kernel
def _place(f: _Factors, i: int, j: int) -> int:
    return unsigned(f.origin + i * f.down + j * f.across)


@kernel
def _factorise(rows: Rows, scales: Arrangement, f: _Factors, tridiagonal: bool, routine: int) -> bool:
    """Leaves the pivots inverted, if none is negligible."""
    n, (below, above), a, exchanges = len(f.exchanges), f.band, at(f.values, 0), at(f.exchanges, 0)
    for i in range(n):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[k]
            f.values[_place(f, i, signed(j))] = rows.values[k] * scales.row_scale[i] * scales.column_scale[j]
    if tridiagonal:
        fortran(routine, (n, at(a, 1), at(a, n), at(a, 2 * n), at(a, 3 * n), exchanges, 0))
    else:
        fortran(routine, (n, n, below, above, a, 2 * below + above + 1, exchanges, 0))
    for i in range(n):
        pivot = f.values[_place(f, i, i)]
        if not _NEGLIGIBLE < abs(pivot) < 1 / _NEGLIGIBLE:
            return False
        f.values[_place(f, i, i)] = 1 / pivot
    return True


# LAPACK's own substitution divides, or calls the BLAS, for every row, and takes right-hand sides one by one.
# Here `count` of them lie side by side. Where that is the constant 1, the loops over them are compiled away.


@sparse_kernel
def _subtract(x: Any, count: int, target: int, factor: Any, source: int) -> None:
    for c in range(count):
        x[target * count + c] -= factor * x[source * count + c]


@sparse_kernel
def _scale(x: Any, count: int, i: int, factor: Any) -> None:
    for c in range(count):
        x[i * count + c] *= factor


@sparse_kernel
def _exchange(x: Any, count: int, i: int, j: int) -> None:
    for c in range(count if i != j else 0):
        x[i * count + c], x[j * count + c] = x[j * count + c], x[i * count + c]


@sparse_kernel
def _plain(f: _Factors, x: Any, count: int) -> None:
    n, (below, above) = len(f.exchanges), f.band
    for j in range(n):
        _exchange(x, count, j, f.exchanges[j] - 1)
        i = j + 1
        while i < min(j + below + 1, n):
            _subtract(x, count, i, f.values[_place(f, i, j)], j)
            i = opaque(i + 1)
    for j in range(n - 1, -1, -1):
        _scale(x, count, j, f.values[_place(f, j, j)])
        i = j - 1
        while i >= max(j - below - above, 0):
            _subtract(x, count, i, f.values[_place(f, i, j)], j)
            i = opaque(i - 1)


@sparse_kernel
def _adjoint(f: _Factors, x: Any, count: int) -> None:
    n, (below, above) = len(f.exchanges), f.band
    for j in range(n):
        for i in range(max(j - below - above, 0), j):
            _subtract(x, count, j, f.values[_place(f, i, j)].conjugate(), i)
        _scale(x, count, j, f.values[_place(f, j, j)].conjugate())
    for j in range(n - 1, -1, -1):
        for i in range(j + 1, min(j + below + 1, n)):
            _subtract(x, count, j, f.values[_place(f, i, j)].conjugate(), i)
        _exchange(x, count, j, f.exchanges[j] - 1)


@kernel
def _many(f: _Factors, adjoint: bool, X: Array) -> None:
    if adjoint:
        _adjoint(f, at(X, 0), X.shape[1])
    else:
        _plain(f, at(X, 0), X.shape[1])


@kernel
def _apply_plain(f: _Factors, x: Array, y: Array) -> None:
    for i in range(len(y)):
        y[i] = x[i]
    _plain(f, at(y, 0), signed(1))


@kernel
def _apply_adjoint(f: _Factors, x: Array, y: Array) -> None:
    for i in range(len(y)):
        y[i] = x[i]
    _adjoint(f, at(y, 0), signed(1))


@kernel
def _bind_plain(handle: Array, factors: _Factors, vector: Array) -> None:
    bind(handle, _apply_plain, factors, vector)


@kernel
def _bind_adjoint(handle: Array, factors: _Factors, vector: Array) -> None:
    bind(handle, _apply_adjoint, factors, vector)
