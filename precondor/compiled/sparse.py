"""Compressed rows as kernels see them, and the sparse product."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.hints import opaque, prefetch
from precondor.compiled.jit import Array, kernel, plain_array, sparse_kernel, unsigned
from precondor.compiled.operator import Operator, bind
from precondor.compiled.team import SOLO, Team, even_cuts, share

ROW_WORK = 2.0  # what a row costs beside its entries
_LONG_ROW, _OUT_OF_CACHE = 18, 1_000_000  # entries
_AHEAD = 384


class Rows(NamedTuple):
    """CSR with unsigned indices, which spare numba a test for negative ones at every access."""

    starts: Array
    columns: Array
    values: Array


def rows_of(csr: Any) -> Rows:
    """Shares the arrays of a SciPy CSR matrix where their types allow."""
    return Rows(
        plain_array(csr.indptr, np.int32).view(np.uint32),
        plain_array(csr.indices, np.int32).view(np.uint32),
        plain_array(csr.data, csr.data.dtype),
    )


def csr_of(rows: Rows, width: int) -> Any:
    """Shares the arrays."""
    starts, columns, values = rows
    return sp.csr_array((values, columns.view(np.int32), starts.view(np.int32)), shape=(len(starts) - 1, width))


def empty_rows(n: int, capacity: int, dtype: Any) -> Rows:
    return Rows(np.zeros(n + 1, np.uint32), np.empty(capacity, np.uint32), np.empty(capacity, dtype))


def trimmed(rows: Rows) -> Rows:
    starts, columns, values = rows
    return Rows(starts, columns[: starts[-1]], values[: starts[-1]])


def work_of(rows: Rows) -> float:
    return len(rows.values) + ROW_WORK * len(rows.starts)


def bytes_of(entries: float, n: int, dtype: Any) -> float:
    return float(entries * (4 + np.dtype(dtype).itemsize) + 4 * n)


def has_long_rows(entries: int, n: int) -> bool:
    return entries > min(_LONG_ROW * n, max(_OUT_OF_CACHE, 4 * n))


class _Product(NamedTuple):
    rows: Rows
    cuts: Array  # part k has rows cuts[k] to cuts[k + 1], and an equal share of the work
    long_rows: bool
    board: Array


def product_operator(rows: Rows, team: Team = SOLO, dtype: Any = None) -> Operator:
    n = len(rows.starts) - 1
    cuts = even_cuts(rows.starts + ROW_WORK * np.arange(n + 1), team.size) if team.size > 1 else np.array([0, n])
    state = _Product(rows, cuts, has_long_rows(len(rows.values), n), team.board)
    return Operator(_bind_product, state, rows.values.dtype if dtype is None else dtype, work_of(rows))


@sparse_kernel
def short_sum(columns: Array, values: Array, x: Array, k: Any, end: Any) -> Any:
    """Σ values[k]·x[columns[k]], in two sums, so that each addition need not wait for the last."""
    one = unsigned(1)
    a = b = x.dtype.type(0)
    prefetch(values, k + unsigned(_AHEAD))
    while k + one < end:
        a += values[k] * x[columns[k]]
        b += values[k + one] * x[columns[k + one]]
        k = opaque(k + unsigned(2))
    a += b
    if k < end:
        a += values[k] * x[columns[k]]
    return a


@sparse_kernel
def long_sum(columns: Array, values: Array, x: Array, k: Any, end: Any) -> Any:
    """The same in four sums, for long rows or a matrix that is out of cache."""
    one, two, three = unsigned(1), unsigned(2), unsigned(3)
    a = b = c = d = x.dtype.type(0)
    prefetch(columns, k + unsigned(_AHEAD))
    prefetch(values, k + unsigned(_AHEAD))
    if (end - k) & one:
        a = values[k] * x[columns[k]]
        k += one
    if (end - k) & two:
        b, c = values[k] * x[columns[k]], values[k + one] * x[columns[k + one]]
        k += two
    while k < end:
        prefetch(values, k + unsigned(_AHEAD))
        d += values[k] * x[columns[k]]
        c += values[k + one] * x[columns[k + one]]
        b += values[k + two] * x[columns[k + two]]
        a += values[k + three] * x[columns[k + three]]
        k = opaque(k + unsigned(4))
    return (c + d) + b + a


@sparse_kernel
def _multiply_part(product: _Product, x: Array, y: Array, part: int, parts: int) -> None:
    starts, columns, values = product.rows
    first, last = unsigned(product.cuts[part]), unsigned(product.cuts[part + 1])
    if product.long_rows:
        for i in range(first, last):
            y[i] = long_sum(columns, values, x, unsigned(starts[i]), unsigned(starts[i + unsigned(1)]))
    else:
        for i in range(first, last):
            y[i] = short_sum(columns, values, x, unsigned(starts[i]), unsigned(starts[i + unsigned(1)]))


@kernel
def _multiply(product: _Product, x: Array, y: Array) -> None:
    share(product.board, _multiply_part, (product, x, y))


@kernel
def _bind_product(handle: Array, product: _Product, vector: Array) -> None:
    bind(handle, _multiply, product, vector)
