"""Solutions that are right to the last digit: sparse LU, refined with residuals in double-double arithmetic."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.linalg import splu

Array = NDArray[Any]

_EPSILON = 2.0**-52
_NEGLIGIBLE = 2.0**-70
_MOST_STEPS = 60
_PLAIN_STEPS = 5


class Reference(NamedTuple):
    x: Array  # the solution x*, rounded to double precision
    uncertainty: float  # the last correction relative to x*, in the max-norm; large if refinement did not converge
    lu_x: Array  # what LU gives with refinement in double precision


def error_of(x: Array, x_star: Array) -> float:
    """max|x − x*| / max|x*|, and infinity if x is not finite."""
    with np.errstate(all="ignore"):
        distance = np.abs(x - x_star).max()
        error = float(distance / np.abs(x_star).max()) if distance else 0.0
    return math.inf if math.isnan(error) else error


def reference(A: Any, b: Array) -> Reference | None:
    """The solution of A·x = b for the numbers as they are stored, or None if LU meets a pivot of exactly zero."""
    dtype = np.result_type(A.dtype, b.dtype, np.float64)
    A, b = sp.csr_array(A, dtype=dtype, copy=True), b.astype(dtype)
    A.sum_duplicates()
    scaled, rows, columns = _equilibrated(A)
    try:
        lu = _factorised(scaled)
    except RuntimeError as error:
        if "singular" in str(error):
            return None
        raise
    with np.errstate(all="ignore"):
        x, uncertainty = _refined(scaled, rows * b, lu.solve, columns)
        return Reference(x, uncertainty, _plainly_refined(A, b, lambda r: columns * lu.solve(rows * r)))


def _equilibrated(A: Any) -> tuple[Any, Array, Array]:
    """Ruiz's scaling with its factors for rows and columns. They are powers of two, so nothing is rounded."""
    entries = A.tocoo()
    sizes = np.abs(entries.data)
    rows, columns = np.ones(A.shape[0]), np.ones(A.shape[1])
    for _ in range(8):
        scaled = sizes * rows[entries.row] * columns[entries.col]
        for factors, index in ((rows, entries.row), (columns, entries.col)):
            largest = np.zeros(len(factors))
            np.maximum.at(largest, index, scaled)
            factors *= np.ldexp(1.0, -(np.frexp(largest)[1] // 2))
    values = entries.data * rows[entries.row] * columns[entries.col]
    return sp.csr_array((values, A.indices, A.indptr), shape=A.shape), rows, columns


def _factorised(A: Any) -> Any:
    """Where the diagonal can supply the pivots, a symmetric ordering has far less fill than the default."""
    if np.abs(A.diagonal()).min() >= 0.01:
        return splu(A.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    return splu(A.tocsc())


def _plainly_refined(A: Any, b: Array, solve: Callable[[Array], Array]) -> Array:
    answers = [solve(b)]
    for _ in range(_PLAIN_STEPS):
        answers.append(answers[-1] + solve(b - A @ answers[-1]))
    size = np.abs(b).max() or 1.0
    return min(answers, key=lambda x: float(np.linalg.norm((b - A @ x) / size)))


def _refined(A: Any, b: Array, solve: Callable[[Array], Array], units: Array) -> tuple[Array, float]:
    """The solution times `units`, and its uncertainty in those units."""
    real = _as_real(A)
    high, low = solve(b), np.zeros_like(b)
    size = rate = math.inf
    for _ in range(_MOST_STEPS):
        residual = _residual(real.indptr, real.indices, real.data, *(v.view(np.float64) for v in (b, high, low)))
        correction = solve(residual.view(b.dtype))
        if not np.isfinite(correction).all():
            return units * high, math.inf
        _accumulate(*(v.view(np.float64) for v in (high, low, correction)))
        previous, size = size, float(np.abs(units * correction).max() / (np.abs(units * high).max() or 1.0))
        rate = size / previous
        if size <= _NEGLIGIBLE or rate > 0.9:
            break
    if np.abs(correction).max() > _EPSILON * np.abs(high).max():
        # Corrections that are small but hardly shrink add up to far more than the last of them.
        size = size / (1 - rate) if rate < 1 else math.inf
    return units * high, size


def _as_real(A: Any) -> Any:
    """The real matrix that acts as A does on vectors whose real and imaginary parts alternate."""
    if A.dtype.kind != "c":
        return A
    return sp.csr_array(sp.kron(A.real, np.eye(2), "csr") + sp.kron(A.imag, np.array([[0.0, -1], [1, 0]]), "csr"))


# The kernels recover rounding errors exactly, which fastmath would optimise away.
@numba.njit
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@numba.njit
def _halves(a: float) -> tuple[float, float]:
    spread = 134217729.0 * a  # 2²⁷ + 1
    upper = spread - (spread - a)
    return upper, a - upper


@numba.njit
def _two_product(a: float, b: float) -> tuple[float, float]:
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


@numba.njit
def _residual(indptr: Array, indices: Array, data: Array, b: Array, high: Array, low: Array) -> Array:
    """b − A·(high + low), rounded once at the end."""
    residual = np.empty_like(b)
    for row in range(len(b)):
        total, tail = b[row], 0.0
        for k in range(indptr[row], indptr[row + 1]):
            product, lost_in_product = _two_product(-data[k], high[indices[k]])
            total, lost_in_sum = _two_sum(total, product)
            tail += lost_in_sum + (lost_in_product - data[k] * low[indices[k]])
        residual[row] = total + tail
    return residual


@numba.njit
def _accumulate(high: Array, low: Array, correction: Array) -> None:
    for i in range(len(high)):
        total, lost = _two_sum(high[i], correction[i])
        high[i], low[i] = _two_sum(total, lost + low[i])
