"""A polynomial in D⁻¹A, from Chebyshev's of the fourth kind (Lottes, 2023), which need no least eigenvalue."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.sparse import product_operator
from precondor.compiled.team import Team
from precondor.compiled.vectors import VECTOR_WORK
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup, require_nonzero_diagonal

TERMS = Parameter("terms", 4, (2, 3, 4, 6, 8, 12))
_LANCZOS_STEPS, _LANCZOS_MARGIN = 12, 1.08
_JACOBI_WEIGHT = 1.5


class Term(NamedTuple):
    """z ← keep·z + take·D⁻¹(b - Ax), and then x ← x + z."""

    keep: float
    take: float


def terms_for(count: int, radius: float, real_spectrum: bool) -> list[Term]:
    """Off the real axis Chebyshev's polynomials grow, so damped Jacobi sweeps stand in."""
    if not real_spectrum:
        return [Term(0.0, min(_JACOBI_WEIGHT / radius, 1.0))] * count
    return [Term((2 * i - 1) / (2 * i + 3), (8 * i + 4) / (2 * i + 3) / radius) for i in range(count)]


def radius_of(product: Callable[[Any], Any], weigh: Callable[[Any], Any], v: Any, bound: float) -> float:
    """Just above the spectral radius of an operator that is Hermitian in the inner product uᴴ·weigh(v).

    By Lanczos's method from v, an array or a tensor. `bound` is certain, and stands if that product is not definite.
    """

    def dot(u: Any, w: Any) -> float:
        return float((u.conj() * weigh(w)).sum().real)

    diagonal, beside, last, size = list[float](), list[float](), 0 * v, dot(v, v)
    sign = math.copysign(1.0, size)
    while len(diagonal) < _LANCZOS_STEPS and 0 < sign * size < math.inf:
        beside.append(math.sqrt(sign * size))
        v = v / beside[-1]
        w = product(v)
        diagonal.append(sign * dot(v, w))
        last, v = v, w - diagonal[-1] * v - beside[-1] * last
        size = dot(v, v)
    if not (diagonal and sign * size >= 0 and math.isfinite(sum(diagonal))):
        return bound
    return min(_LANCZOS_MARGIN * float(np.abs(eigvalsh_tridiagonal(diagonal, beside[1:])).max()), bound)


def lanczos_start(n: int, dtype: Any) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, n).astype(dtype)


def row_bound(matrix: Matrix) -> float:
    """Gershgorin's, for D⁻¹A scaled symmetrically."""
    scale = 1 / np.sqrt(np.abs(matrix.diagonal))
    return float((scale * (abs(matrix.csr) @ scale)).max())


def set_up(setup: Setup) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    require_nonzero_diagonal(matrix)
    budget.require(matrix.rows.values.nbytes + 5 * matrix.diagonal.nbytes, "the polynomial")
    budget.reserve(3 * matrix.diagonal.nbytes, "the polynomial")
    budget.spend(_LANCZOS_STEPS * (matrix.nnz + 20 * VECTOR_WORK * matrix.n))
    radius, D, hermitian = row_bound(matrix), matrix.diagonal, matrix.traits.hermitian
    if hermitian:
        start = lanczos_start(matrix.n, matrix.dtype) / np.sqrt(np.abs(D))
        radius = radius_of(lambda v: matrix.csr @ v / D, lambda v: D * v, start, radius)
    terms = np.array(terms_for(int(TERMS.chosen(setup.choices)), radius, hermitian))
    forward = _polynomial(matrix, terms, setup.team)
    return setup.system(TwoWay(forward, lambda: _polynomial(matrix.adjoint(), terms, setup.team)))


class _Polynomial(NamedTuple):
    matrix: Any
    inverse_diagonal: Array
    terms: Array
    z: Array
    product: Array


def _polynomial(matrix: Matrix, terms: Array, team: Team) -> Operator:
    A = product_operator(matrix.rows, team)
    state = _Polynomial(A, 1 / matrix.diagonal, terms.ravel(), *np.empty((2, matrix.n), matrix.dtype))
    return Operator(_bind, state, matrix.dtype, (len(terms) - 1) * A.work + len(terms) * 6 * VECTOR_WORK * matrix.n)


@kernel
def _apply(state: _Polynomial, b: Array, x: Array) -> None:
    z, product, inverse, terms = state.z, state.product, state.inverse_diagonal, state.terms
    for i in range(len(x)):
        x[i] = z[i] = terms[1] * inverse[i] * b[i]
    for k in range(2, len(terms), 2):
        apply(state.matrix, x, product)
        keep, take = terms[k], terms[k + 1]
        for i in range(len(x)):
            z[i] = keep * z[i] + take * inverse[i] * (b[i] - product[i])
            x[i] += z[i]


@kernel
def _bind(handle: Array, state: _Polynomial, vector: Array) -> None:
    bind(handle, _apply, state, vector)
