"""The Schur complement of a sparse matrix on some of its unknowns."""

from typing import Any

import numpy as np

from precondor.api.recovery import recovers
from precondor.compiled.jit import Array
from precondor.core.options import checked_options
from precondor.cost.machine import allowed_threads
from precondor.errors import Halt, InputError
from precondor.factor.complement import complement_of
from precondor.matrix.canonical import as_matrix, times_power_of_two

_SINGULAR = "The block of A that is to be eliminated is singular to working precision. Keep more of its unknowns."


def schur_complement(A: Any, keep: Any, *, threads: int | None = None) -> Array:
    """A[k, k] - A[k, e]·A[e, e]⁻¹·A[e, k] as a dense array, for the unknowns k that are kept and the others e.

    `keep` lists them, in the order of the result's rows and columns, or is a mask. A itself may be singular.

    Raises:
        numpy.linalg.LinAlgError: if A[e, e] is singular to working precision.
    """
    matrix, threads = as_matrix(A), allowed_threads(checked_options({"threads": threads}).threads)
    kept = _unknowns(keep, matrix.n)
    if len(kept) in (0, matrix.n):
        return times_power_of_two(matrix.csr[kept][:, kept].toarray(), matrix.exponent)
    try:
        dense, factors = complement_of(matrix, kept, threads)
    except Halt as halt:
        raise np.linalg.LinAlgError(f"The other unknowns cannot be eliminated: {halt.detail}.") from None
    if not recovers(matrix, factors, ignored=kept):
        raise np.linalg.LinAlgError(_SINGULAR)
    return times_power_of_two(dense, matrix.exponent) if matrix.exponent else dense


def _unknowns(keep: Any, n: int) -> Array:
    given = np.asarray(keep)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "biu"):
        raise InputError(f"keep must be a list of whole numbers or a mask, not {given.dtype} of shape {given.shape}.")
    try:
        kept: Array = np.arange(n, dtype=np.int32)[given if given.size else []]
    except IndexError as error:
        raise InputError(f"keep does not fit the {n:,} unknowns of A: {error}.") from None
    if (counts := np.bincount(kept, minlength=1)).max() > 1:
        raise InputError(f"keep names unknown {counts.argmax()} more than once.")
    return kept
