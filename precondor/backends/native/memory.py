"""How many bytes a solve needs, beside the caller's arrays."""

from precondor.compiled.sparse import bytes_of
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import Candidate

_OWN_VECTORS, _CHECK_VECTORS = 15, 8


def own_bytes(matrix: Matrix, is_checked: bool) -> float:
    """With any candidate."""
    return (_OWN_VECTORS + is_checked * _CHECK_VECTORS) * matrix.n * matrix.dtype.itemsize + matrix.copied_bytes


def limit_for(chosen: Candidate, matrix: Matrix, is_checked: bool, least: float) -> float:
    """For a set-up that was stopped when it asked for `least` in all, and so may have had more to ask for.

    A factorisation has no usual size, but its count comes first.
    """
    copies = 1.0 if chosen.preconditioner.exact else chosen.preconditioner.memory
    usual = copies * bytes_of(matrix.nnz, matrix.n, matrix.dtype)
    basis = chosen.method.vectors * matrix.n * matrix.dtype.itemsize
    return max(least, own_bytes(matrix, is_checked) + usual + basis)
