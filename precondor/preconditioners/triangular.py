"""Applies M⁻¹ for M = (I + L)(E + U), with L and U strictly triangular and E diagonal."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import Rows
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import failure

_ENTRY_WORK = 1.5  # a substitution waits on its own results, where a product does not


class Factors(NamedTuple):
    lower: Rows
    upper: Rows
    inverse_pivots: Array


def split(matrix: Matrix, values: Array, pivots: Array) -> Factors:
    """Factors from values that lie on A's pattern."""
    lower_count = int((matrix.diagonal_at - matrix.rows.starts[:-1]).sum())
    lower, upper = (
        Rows(np.zeros(matrix.n + 1, np.uint32), np.empty(count, np.uint32), np.empty(count, matrix.dtype))
        for count in (lower_count, matrix.nnz - matrix.n - lower_count)
    )
    _split(matrix.rows._replace(values=values), matrix.diagonal_at, lower, upper)
    with np.errstate(over="ignore", invalid="ignore"):
        return Factors(lower, upper, 1 / pivots)


def relaxation_factors(matrix: Matrix, pivots: Array) -> Factors:
    """M = (E + L)·E⁻¹·(E + U), with A's own L and U."""
    factors = split(matrix, matrix.rows.values, pivots)
    np.multiply(factors.lower.values, factors.inverse_pivots[factors.lower.columns], out=factors.lower.values)
    return factors


def inverse_operator(factors: Factors) -> Operator:
    lower, upper, pivots = factors
    if not all(np.isfinite(part).all() for part in (lower.values, upper.values, pivots)):
        raise failure("the factors overflowed")
    work = _ENTRY_WORK * (len(lower.values) + len(upper.values) + 4 * len(pivots))
    return Operator(_bind, factors, pivots.dtype, work)


@kernel
def _split(rows: Rows, diagonal_at: Array, lower: Rows, upper: Rows) -> None:
    below = above = 0
    for i in range(len(diagonal_at)):
        for k in range(rows.starts[i], diagonal_at[i]):
            lower.columns[below], lower.values[below] = rows.columns[k], rows.values[k]
            below += 1
        for k in range(diagonal_at[i] + 1, rows.starts[i + 1]):
            upper.columns[above], upper.values[above] = rows.columns[k], rows.values[k]
            above += 1
        lower.starts[i + 1], upper.starts[i + 1] = below, above


@kernel
def _substitute(factors: Factors, x: Array, y: Array) -> None:
    lower, upper, inverse_pivots = factors
    for i in range(len(x)):
        total = x[i]
        for k in range(lower.starts[i], lower.starts[i + 1]):
            total -= lower.values[k] * y[lower.columns[k]]
        y[i] = total
    for i in range(len(x) - 1, -1, -1):
        total = y[i]
        for k in range(upper.starts[i], upper.starts[i + 1]):
            total -= upper.values[k] * y[upper.columns[k]]
        y[i] = total * inverse_pivots[i]


@kernel
def _bind(handle: Array, factors: Factors, vector: Array) -> None:
    bind(handle, _substitute, factors, vector)
