"""B - AX and its sizes for many columns, in one pass over A."""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, strict_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON
from precondor.krylov.equations import Iterate, Norms
from precondor.matrix.canonical import Matrix


class _Sums(NamedTuple):
    """A number for each column. All but the last two are sums of squares; `scaled` has each row times its scale."""

    b_plain: Array
    b_scaled: Array
    plain: Array
    scaled: Array
    terms_plain: Array
    terms_scaled: Array
    backward_error: Array
    largest_x: Array


class Measured(NamedTuple):
    size: Norms  # of b
    found: Iterate


def by_rows(block: Array) -> Array:
    """The layout in which a sweep over A serves all columns at once."""
    return np.require(block, requirements=["C", "W"])


def measure_columns(matrix: Matrix, b: Array, x: Array, r: Array | None = None) -> list[Measured]:
    """As `MatrixEquations.measure` does for one. The arrays lie `by_rows`, and r gets the residuals."""
    width = b.shape[1]
    sums = np.zeros((len(_Sums._fields), width))
    residuals = np.empty((1, width), b.dtype) if r is None else r
    _sweep(matrix.rows, matrix.row_scale, b, x, residuals, np.empty(width), _Sums(*sums))
    if matrix.given is not None:
        _as_the_caller_would(matrix, b, x, _Sums(*sums))
    sums[:-2] **= 0.5
    return [_measured(x[:, k], _Sums._make(column)) for k, column in enumerate(sums.T.tolist())]


def _as_the_caller_would(matrix: Matrix, b: Array, x: Array, sums: _Sums) -> None:
    """So near to rounding level, the order of a row's terms shows in the residual."""
    with np.errstate(all="ignore"):
        r = matrix.given @ x
        r -= b
        squares = np.square(r, out=r) if r.dtype.kind != "c" else np.abs(r) ** 2
        sums.plain[:], sums.scaled[:] = np.einsum("ik->k", squares), np.einsum("i,ik", matrix.row_scale**2, squares)


def _measured(x: Array, sizes: Any) -> Measured:
    size = Norms(sizes.b_plain, sizes.b_scaled)
    if not math.isfinite(sizes.largest_x + sizes.plain + sizes.terms_plain + sizes.terms_scaled):
        return Measured(size, Iterate(x, Norms(math.inf, math.inf)))
    rounding = Norms(EPSILON * sizes.terms_plain, EPSILON * sizes.terms_scaled)
    return Measured(size, Iterate(x, Norms(sizes.plain, sizes.scaled), rounding, sizes.backward_error, sizes.largest_x))


@strict_kernel
def _magnitude(value: Any) -> Any:
    return abs(value.real) if value.imag == 0 else math.sqrt(value.real**2 + value.imag**2)


@strict_kernel
def _sweep(rows: Rows, row_scale: Array, b: Array, x: Array, r: Array, terms: Array, sums: _Sums) -> None:
    """Rounds as SciPy's `B - A @ X` does. An r of one row serves as scratch space.

    Each loop over the columns touches few arrays, or the compiler would not vectorise it.
    """
    starts, columns, values = rows
    width = unsigned(len(terms))
    for i in range(len(b)):
        total, own_b, own_x, scale = r[min(i, len(r) - 1)], b[i], x[i], row_scale[i]
        for j in range(width):
            total[j], terms[j] = 0, _magnitude(own_b[j])
        _add_squares(terms, scale, sums.b_plain, sums.b_scaled)
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            value, other = values[k], x[columns[k]]
            for j in range(width):
                term = value * other[j]
                total[j] += term
                terms[j] += _magnitude(term)
        _add_squares(terms, scale, sums.terms_plain, sums.terms_scaled)
        for j in range(width):
            total[j] = own_b[j] - total[j]
        for j in range(width):
            size = _magnitude(total[j])
            ratio, worst = size / terms[j], sums.backward_error[j]
            sums.backward_error[j], terms[j] = ratio if ratio > worst else worst, size  # 0 / 0 is passed over
        _add_squares(terms, scale, sums.plain, sums.scaled)
        for j in range(width):
            size, largest = _magnitude(own_x[j]), sums.largest_x[j]
            sums.largest_x[j] = size if size > largest else largest


@strict_kernel
def _add_squares(sizes: Array, scale: float, plain: Array, scaled: Array) -> None:
    for j in range(unsigned(len(sizes))):
        size = sizes[j]
        plain[j] += size * size
        scaled[j] += (scale * size) * (scale * size)
