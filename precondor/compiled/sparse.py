"""Compressed rows as kernels see them, and the sparse product."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, bind


class Rows(NamedTuple):
    """CSR with unsigned indices, which spare numba a test for negative ones at every access."""

    starts: Array
    columns: Array
    values: Array


def rows_of(csr: Any) -> Rows:
    """Shares the arrays of a SciPy CSR matrix where their types allow."""
    starts, columns = (np.require(part, np.int32, "CW").view(np.uint32) for part in (csr.indptr, csr.indices))
    return Rows(starts, columns, np.require(csr.data, requirements="CW"))


@kernel
def multiply(rows: Rows, x: Array, y: Array) -> None:
    starts, columns, values = rows
    for i in range(len(y)):
        total = x.dtype.type(0)
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total


@kernel
def _bind_product(handle: Array, rows: Rows, vector: Array) -> None:
    bind(handle, multiply, rows, vector)


def product_operator(rows: Rows) -> Operator:
    return Operator(_bind_product, rows, rows.values.dtype, len(rows.values) + len(rows.starts))
