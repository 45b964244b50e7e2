"""What every file reader shares: limits, and the form of its result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.errors import InputError, TooLargeError
from precondor.matrix.canonical import MAX_INDEX, working_dtype


@dataclass(frozen=True)
class FileLimits:
    rows: int = 250_000_000
    decompressed_bytes: float = float("inf")


def check_shape(shape: tuple[int, ...], limits: FileLimits) -> None:
    if len(shape) != 2 or min(shape) < 0:
        raise InputError(f"the shape {shape} is not that of a matrix.")
    if max(shape) > limits.rows:
        raise TooLargeError(f"{shape[0]:,} x {shape[1]:,} passes the limit of {limits.rows:,} rows or columns.")


def as_stored(values: Any, limits: FileLimits) -> Any:
    """A finite csr_array of float64 or complex128, sorted and without repeats. A vector becomes a column."""
    values = values[:, None] if values.ndim == 1 else values
    check_shape(values.shape, limits)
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
