"""Symmetric matrices of which a file holds one triangle."""

from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.doubts import Doubt
from precondor.files.request import FileLimits, Request
from precondor.files.stored import from_entries

ROUNDING = 1e-10


def mirrored(symmetry: str, lines: Array, rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    """Both triangles from one, where a header declares the symmetry."""
    off = rows != columns
    # A diagonal entry has no mirror image, so a Hermitian file's is taken as written, as other readers do.
    if symmetry == "skew-symmetric" and (wrong := ~off & (values != 0)).any():
        k = np.argmax(wrong)
        raise InputError(f"line {lines[k]}: a {symmetry} matrix cannot have {values[k]} on its diagonal.")
    lower, upper = rows > columns, rows < columns
    if lower.any() and upper.any():
        pairs = np.maximum(rows, columns).astype(np.int64) << 32 | np.minimum(rows, columns)
        if (twice := upper & np.isin(pairs, pairs[lower])).any():
            k = np.argmax(twice)
            raise InputError(
                f"line {lines[k]}: entry ({rows[k] + 1}, {columns[k] + 1}) is listed in both triangles, but the "
                f"header says {symmetry}. Keep one triangle, or declare the matrix general."
            )
    return _with_images(symmetry, off, rows, columns, values)


def is_one_triangle(A: Any) -> bool:
    """Or one triangle of symmetric blocks, as PETSc's SBAIJ keeps them."""
    return _unpaired(A.tocoo()) is not None


def one_triangle(cause: str, A: Any) -> Doubt:
    choices = {"symmetric": "fills in the other triangle", "hermitian": "fills it in with conjugates"}
    if A.dtype.kind != "c":
        del choices["hermitian"]
    return Doubt(cause, "symmetry", choices | {"general": "leaves it triangular"})


def refuse_one_triangle(A: Any, cause: str, request: Request) -> None:
    """For a format that does not say whether the other triangle is zero or left out."""
    if request.rows is None and request.hints.symmetry is None and is_one_triangle(A):
        raise one_triangle(cause, A).refusal()


def completed(A: Any, symmetry: str, limits: FileLimits) -> Any:
    """The whole of a matrix that the caller says is symmetric or Hermitian."""
    entries = A.tocoo()
    if (unpaired := _unpaired(entries)) is not None:
        rows, columns, values = _with_images(symmetry, unpaired, entries.row, entries.col, entries.data)
        return from_entries(values, rows, columns, A.shape, limits)
    if A.shape[0] != A.shape[1] or not _agree(A, A.T.conj() if symmetry == "hermitian" else A.T):
        raise neither_symmetric_nor_half(symmetry)
    return A


def neither_symmetric_nor_half(symmetry: str) -> InputError:
    return InputError(f"the option symmetry says {symmetry}, but the matrix is neither that nor one triangle.")


def _with_images(
    symmetry: str, chosen: Array, rows: Array, columns: Array, values: Array
) -> tuple[Array, Array, Array]:
    images = values[chosen]
    images = -images if symmetry == "skew-symmetric" else images.conj() if symmetry == "hermitian" else images
    return np.r_[rows, columns[chosen]], np.r_[columns, rows[chosen]], np.r_[values, images]


def _unpaired(entries: Any) -> Array | None:
    """The entries off the diagonal blocks, if all lie on one side of them and those blocks are symmetric."""
    (rows, columns), n = entries.coords, entries.shape[0]
    if n != entries.shape[1] or not entries.nnz:
        return None
    # Diagonal blocks are stored whole, so their size shows in how far they reach into the other triangle.
    size = 1 + max(min(int((rows - columns).max()), int((columns - rows).max())), 0)
    if n % size:
        return None
    above, below = rows // size < columns // size, rows // size > columns // size
    outside: Array = above | below
    if above.any() == below.any() or not entries.data[outside].any():
        return None
    if size == 1:
        return outside
    blocks = type(entries)((entries.data[~outside], (rows[~outside], columns[~outside])), shape=entries.shape)
    is_whole = blocks.nnz == size**2 * len(np.unique(blocks.coords[0] // size))
    return outside if is_whole and (_agree(blocks, blocks.T) or _agree(blocks, blocks.T.conj())) else None


def _agree(A: Any, B: Any) -> bool:
    return bool(abs(A - B).max() <= ROUNDING * abs(A).max())
