"""Dense vector kernels, real and complex, and the diagonal operator."""

import math
from typing import Any, NamedTuple

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, bind

EPSILON = 2.0**-52
# Work is counted in matrix entries read by a sparse product. An entry of a dense vector costs less.
VECTOR_WORK = 0.3


@kernel
def squared(value: Any) -> Any:
    return (value * value.conjugate()).real


@kernel
def dot(x: Array, y: Array) -> Any:
    """xᴴy."""
    total = x.dtype.type(0)
    for i in range(len(x)):
        total += x[i].conjugate() * y[i]
    return total


@kernel
def norm(x: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += squared(x[i])
    return math.sqrt(total)


@kernel
def weighted_norm(x: Array, weights: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += squared(weights[i] * x[i])
    return math.sqrt(total)


@kernel
def copy(x: Array, y: Array) -> None:
    for i in range(len(x)):
        y[i] = x[i]


class _Diagonal(NamedTuple):
    entries: Array


@kernel
def _apply_diagonal(diagonal: _Diagonal, x: Array, y: Array) -> None:
    for i in range(len(x)):
        y[i] = diagonal.entries[i] * x[i]


@kernel
def _bind_diagonal(handle: Array, diagonal: _Diagonal, vector: Array) -> None:
    bind(handle, _apply_diagonal, diagonal, vector)


def diagonal_operator(entries: Array, dtype: Any) -> Operator:
    return Operator(_bind_diagonal, _Diagonal(entries), dtype, 3 * VECTOR_WORK * len(entries))
