"""Checks a caller's null vectors, and searches for a part of b outside A's range."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm
from precondor.core.null_space import Inconsistency
from precondor.core.thresholds import DAMPING, DATA_NOISE, FOUND_NULL, GIVEN_NULL, LEFT_NULL
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError
from precondor.matrix.canonical import Matrix, as_columns, as_matrix
from precondor.preconditioners import lu

_DEPENDENT = 1e-10  # of the largest singular value of the caller's vectors
_REPEATS = 3


def given_null_spaces(matrix: Matrix, vectors: Any) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """An orthonormal basis; and the same again if it serves for the transpose too."""
    basis = null_basis(matrix, vectors, lambda vector: _annihilates(matrix.csr, vector, GIVEN_NULL))
    return basis, basis * all(_annihilates(matrix.csr.T, vector.conj(), LEFT_NULL) for vector in basis)


def null_basis(matrix: Matrix, vectors: Any, is_null: Callable[[Array], bool]) -> tuple[Array, ...]:
    """`is_null` is asked about each vector, scaled to a largest entry of 1."""
    given = as_columns(vectors, "null_space", matrix.n).reshape(matrix.n, -1)
    given = given / np.abs(given).max(axis=0).clip(1e-300)
    for k, vector in enumerate(given.T):
        if not (vector.any() and is_null(vector)):
            raise InputError(f"Vector {k} of null_space is not a null vector of A.")
    if given.dtype.kind == "c" != matrix.dtype.kind:
        given = np.hstack([given.real, given.imag])
    columns, sizes, _ = np.linalg.svd(given, full_matrices=False)
    return tuple(np.ascontiguousarray(columns[:, sizes > _DEPENDENT * sizes[0]].T))


def by_least_squares(matrix: Matrix, b: Array, noise: float, budget: Budget) -> Inconsistency | None:
    """Damped least squares by an LU of [[δI, A], [Aᴴ, -δI]], repeated to bring the residual into Aᴴ's null space.

    `noise` is the relative rounding that A's entries are known to have.
    """
    n, A = matrix.n, matrix.csr
    damping = max(DAMPING, DATA_NOISE * noise) * (matrix.row_max.max() or 1.0)
    shift = damping * sp.eye_array(n)
    try:
        augmented = as_matrix(sp.block_array([[shift, A], [A.conj().T, -shift]], format="csr"))
        inverse = lu.pivoted_inverse(augmented, budget)
    except Halt:
        return None
    x, y = np.zeros_like(b), b
    for _ in range(_REPEATS):
        step = inverse(np.concatenate([y, np.zeros_like(b)])) * 2.0**-augmented.exponent
        x, y = x + step[n:], damping * step[:n]
    if not (np.isfinite(x).all() and y.any() and _annihilates(A.T, y.conj(), max(FOUND_NULL, DATA_NOISE * noise))):
        return None
    why = f"A is singular to working precision, and b lies outside its range, most of all in row {np.abs(y).argmax()}"
    return Inconsistency(y * (np.vdot(y, b) / norm(y) ** 2), why, x)


def _annihilates(A: Any, vector: Array, tolerance: float) -> bool:
    """Each row is judged by its own size, so that a small row does not pass for a zero one."""
    sizes = abs(A)
    rows = sizes.max(axis=1).toarray().ravel().clip(1e-300)
    columns = (sp.diags_array(1 / rows) @ sizes).max(axis=0).toarray().ravel()
    weighted = np.where(columns > 0, columns, 1) * vector
    return bool(np.abs((A @ vector) / rows).max() <= tolerance * np.abs(weighted).max())
