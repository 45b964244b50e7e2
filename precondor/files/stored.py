"""What every reader returns."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.request import FileLimits
from precondor.matrix.canonical import MAX_INDEX, working_dtype


class Stored(NamedTuple):
    """A and b as `as_stored` gives them. A file that holds only a vector has it as A."""

    A: Any
    b: Any = None
    labels: Array | None = None  # node · 2¹⁶ + degree of freedom, for each row of a matrix from Abaqus


def as_stored(values: Any, limits: FileLimits) -> Any:
    """A finite csr_array of float64 or complex128, sorted and without repeats. A vector becomes a column."""
    if sp.issparse(values):
        values = values.reshape((-1, 1)) if values.ndim == 1 else values
        limits.check_shape(values.shape, values.data.size)
    else:
        limits.check_dense(values.shape)
        values = values[:, None] if values.ndim == 1 else values
    dtype = working_dtype(values.dtype, "the matrix")
    if hasattr(values, "check_format"):
        values.check_format(full_check=True)
        if (np.diff(values.indptr) < 0).any():
            raise InputError("the index pointers decrease.")
    with np.errstate(invalid="ignore", over="ignore"):
        matrix = sp.csr_array(values.astype(dtype, copy=False))
    matrix.sum_duplicates()
    if max(*matrix.shape, matrix.nnz) <= MAX_INDEX:
        matrix.indices, matrix.indptr = (part.astype(np.int32, copy=False) for part in (matrix.indices, matrix.indptr))
    if not np.isfinite(matrix.data).all():
        k = np.argmin(np.isfinite(matrix.data))
        row, column = np.searchsorted(matrix.indptr, k, "right"), matrix.indices[k] + 1
        raise InputError(f"entry ({row}, {column}) is {matrix.data[k]}; infinite and NaN values are refused.")
    return matrix


def from_entries(values: Array, rows: Array, columns: Array, shape: tuple[int, int], limits: FileLimits) -> Any:
    limits.check_shape(shape, len(values))
    places = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return as_stored(sp.coo_array((values, places), shape=shape), limits)
