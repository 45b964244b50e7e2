"""Which couplings are strong enough to coarsen along."""

from typing import Any

import numpy as np

from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.sparse import Rows, csr_of, empty_rows, rows_of, trimmed


def strong_part(A: Any, diagonal: Array, threshold: float, weights: Array, signed: bool) -> tuple[Any, Array]:
    """The off-diagonal entries whose size is at least `threshold` times the largest in their row.

    An entry's size is its column's weight times its magnitude; if `signed`, times its part that opposes the
    diagonal. Also returns each row's sum over the diagonal and the weak entries.
    """
    n = A.shape[0]
    strong, lumped = empty_rows(n, A.nnz, A.dtype), np.empty(n, A.dtype)
    _select(rows_of(A), diagonal, threshold, weights, signed, strong, lumped)
    return csr_of(trimmed(strong), n), lumped


@kernel
def _select(
    rows: Rows, diagonal: Array, threshold: float, weights: Array, signed: bool, strong: Rows, lumped: Array
) -> None:
    starts, columns, values = rows
    end = unsigned(0)
    for i in range(len(diagonal)):
        opposite = -diagonal[i].conjugate() / abs(diagonal[i])
        largest = 0.0
        for k in range(starts[i], starts[i + 1]):
            size = (opposite * values[k]).real if signed else abs(values[k])
            if columns[k] != i:
                largest = max(largest, size * weights[columns[k]])
        # The margin keeps rounding from deciding the exact ties that stencils have.
        least, rest = threshold * largest * (1 + 1e-7), values.dtype.type(0)
        for k in range(starts[i], starts[i + 1]):
            size = (opposite * values[k]).real if signed else abs(values[k])
            if size * weights[columns[k]] > least and columns[k] != i:
                strong.columns[end], strong.values[end] = columns[k], values[k]
                end += unsigned(1)
            else:
                rest += values[k]
        strong.starts[i + 1], lumped[i] = end, rest
