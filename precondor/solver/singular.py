"""Evidence that a matrix is singular, and that a system has no solution.

A system is called inconsistent only on finding a part y of b with Aᴴy = 0 to working precision: no x can
bring the residual below ‖y‖.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON, norm
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError
from precondor.matrix.canonical import Matrix, as_columns, as_matrix
from precondor.preconditioners import lu
from precondor.solver.accuracy.signs import sum_columns

_NULL = 1e-13
_GIVEN_NULL = 1e-6  # a caller's vectors may come from an eigensolver
_DAMPING = 1e-9


class Obstacle(NamedTuple):
    part: Array
    why: str
    x: Array | None = None  # the least-squares solution, if it came for free


def empty_lines(matrix: Matrix) -> str:
    """Names the first empty row or column, if there is one."""
    if matrix.diagonal.all():
        return ""
    used = np.zeros(matrix.n, np.bool_)
    used[matrix.rows.columns if matrix.rows.values.all() else matrix.rows.columns[matrix.rows.values != 0]] = True
    found = []
    for line, filled in (("row", matrix.row_max > 0), ("column", used)):
        if not filled.all():
            others = matrix.n - int(filled.sum()) - 1
            found.append(f"{line} {filled.argmin()} is empty" + (f" (as are {others:,} more)" if others else ""))
    return " and ".join(found)


class NullSpace:
    """The caller's null vectors, made orthonormal."""

    def __init__(self, matrix: Matrix, vectors: Any) -> None:
        given = as_columns(vectors, "null_space", matrix.n).reshape(matrix.n, -1)
        given = given / np.abs(given).max(axis=0).clip(1e-300)
        for k, vector in enumerate(given.T):
            if not (vector.any() and _annihilates(matrix.csr, vector, _GIVEN_NULL)):
                raise InputError(f"Vector {k} of null_space is not a null vector of A.")
        basis, sizes, _ = np.linalg.svd(given, full_matrices=False)
        self._basis = basis[:, sizes > 1e-10 * sizes[0]]
        self.also_left = all(_annihilates(matrix.csr.T, vector.conj(), 1e-10) for vector in self._basis.T)

    def part_of(self, x: Array) -> Array:
        part: Array = self._basis @ (self._basis.conj().T @ x)
        return part if x.dtype.kind == "c" else part.real


def known_obstacle(matrix: Matrix, b: Array, null_space: NullSpace | None) -> Obstacle | None:
    if not matrix.row_max.all() and (part := np.where(matrix.row_max == 0, b, 0)).any():
        row = np.abs(part).argmax()
        return Obstacle(part, f"row {row} of A is empty, but b[{row}] is not zero")
    if null_space and null_space.also_left:
        return Obstacle(null_space.part_of(b), "b has a part along null_space")
    return None


def unbalanced_sums(matrix: Matrix, b: Array) -> Obstacle | None:
    """Where the columns of a connected piece sum to zero, as with pure Neumann boundaries, so must b."""
    sums, magnitudes = np.zeros(matrix.n, matrix.dtype), np.zeros(matrix.n)
    sum_columns(matrix.rows, sums, magnitudes)
    leaking = np.abs(sums) > _NULL * magnitudes
    if not _may_hold_a_closed_piece(matrix.rows, leaking):
        return None
    from scipy.sparse.csgraph import connected_components

    sizes = abs(matrix.csr)
    sizes.eliminate_zeros()
    count, piece = connected_components(sizes, directed=False)
    members = sp.csr_array((np.ones(matrix.n), (piece, np.arange(matrix.n))), shape=(count, matrix.n))
    # Rounding errors cancel over a piece, where a small shift of the diagonal adds up.
    closed = (np.bincount(piece, leaking, count) == 0) & (np.abs(members @ sums) <= EPSILON * (members @ magnitudes))
    part = (closed * (members @ b) / np.bincount(piece))[piece]
    return Obstacle(part, "the columns of A sum to zero, but b does not") if closed.any() else None


@kernel
def _may_hold_a_closed_piece(rows: Rows, leaking: Array) -> bool:
    """Spreads the leaks along the rows, by a sweep each way. That settles most matrices."""
    n = len(leaking)
    for step in range(2 * n):
        i = step if step < n else 2 * n - 1 - step
        for k in range(rows.starts[i], rows.starts[i + 1]):
            if leaking[i]:
                break
            leaking[i] = leaking[rows.columns[k]] and rows.values[k] != 0
    return not leaking.all()


def least_squares(matrix: Matrix, b: Array, budget: Budget) -> Obstacle | None:
    """Damped least squares by an LU of [[δI, A], [Aᴴ, -δI]], repeated to bring the residual into Aᴴ's null space."""
    n, A = matrix.n, matrix.csr
    damping = _DAMPING * (matrix.row_max.max() or 1.0)
    shift = damping * sp.eye_array(n)
    try:
        augmented = as_matrix(sp.block_array([[shift, A], [A.conj().T, -shift]], format="csr"))
        inverse = lu.pivoted_inverse(augmented, budget)
    except Halt:
        return None
    x, y = np.zeros_like(b), b
    for _ in range(3):
        step = inverse(np.concatenate([y, np.zeros_like(b)])) * 2.0**-augmented.exponent
        x, y = x + step[n:], damping * step[:n]
    if not (np.isfinite(x).all() and y.any() and _annihilates(A.T, y.conj(), _NULL)):
        return None
    why = f"A is singular to working precision, and b lies outside its range, most of all in row {np.abs(y).argmax()}"
    return Obstacle(y * (np.vdot(y, b) / norm(y) ** 2), why, x)


def _annihilates(A: Any, vector: Array, tolerance: float) -> bool:
    """Each row is judged by its own size, so that a small row does not pass for a zero one."""
    sizes = abs(A)
    rows = sizes.max(axis=1).toarray().ravel().clip(1e-300)
    columns = (sp.diags_array(1 / rows) @ sizes).max(axis=0).toarray().ravel()
    weighted = np.where(columns > 0, columns, 1) * vector
    return bool(np.abs((A @ vector) / rows).max() <= tolerance * 10 * np.abs(weighted).max())
