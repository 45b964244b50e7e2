"""Dense vector kernels, real and complex, and the diagonal operator."""

import math
from typing import Any, NamedTuple

from precondor.compiled.jit import Array, kernel, sparse_kernel
from precondor.compiled.operator import Operator, bind
from precondor.compiled.team import SOLO, Team, share, span

EPSILON = 2.0**-52
# Work is counted in matrix entries read by a sparse product. An entry of a dense vector costs less.
VECTOR_WORK = 0.3


@kernel
def squared(value: Any) -> Any:
    return (value * value.conjugate()).real


@sparse_kernel
def magnitude(value: Any) -> Any:
    """abs(value). For a complex one that takes five times as long, to guard against overflow."""
    if value.imag == 0:
        return abs(value.real)
    square = value.real * value.real + value.imag * value.imag
    return math.sqrt(square) if 1e-290 < square < math.inf else abs(value)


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


@kernel
def total(partial: Array, column: int) -> Any:
    """Adds up what each part of a team left in its own row, in a fixed order."""
    result = partial[0, column]
    for part in range(1, len(partial)):
        result += partial[part, column]
    return result


@kernel
def _dot_part(x: Array, y: Array, partial: Array, part: int, parts: int) -> None:
    mine = span(len(x), part, parts)
    partial[part, 0] = dot(x[mine], y[mine])


@kernel
def shared_dot(board: Array, partial: Array, x: Array, y: Array) -> Any:
    share(board, _dot_part, (x, y, partial))
    return total(partial, 0)


class _Diagonal(NamedTuple):
    entries: Array
    board: Array


@kernel
def _scale_part(entries: Array, x: Array, y: Array, part: int, parts: int) -> None:
    mine = span(len(x), part, parts)
    entries, x, y = entries[mine], x[mine], y[mine]
    for i in range(len(x)):
        y[i] = entries[i] * x[i]


@kernel
def _apply_diagonal(diagonal: _Diagonal, x: Array, y: Array) -> None:
    share(diagonal.board, _scale_part, (diagonal.entries, x, y))


@kernel
def _bind_diagonal(handle: Array, diagonal: _Diagonal, vector: Array) -> None:
    bind(handle, _apply_diagonal, diagonal, vector)


def diagonal_operator(entries: Array, dtype: Any, team: Team = SOLO) -> Operator:
    return Operator(_bind_diagonal, _Diagonal(entries, team.board), dtype, 3 * VECTOR_WORK * len(entries))


@kernel
def _step_part(
    alpha: Any, p: Array, q: Array, x: Array, r: Array, weights: Array, partial: Array, part: int, parts: int
) -> None:
    mine = span(len(r), part, parts)
    p, q, x, r = p[mine], q[mine], x[mine], r[mine]
    size = 0.0
    for i in range(len(r)):
        x[i] += alpha * p[i]
        r[i] = left = r[i] - alpha * q[i]
        size += squared(left)
    partial[part, 0] = weighted_norm(r, weights[mine]) ** 2 if len(weights) else size


@kernel
def take_step(state: Any, alpha: Any, p: Array, q: Array) -> float:
    """On a short recurrence's state: correction += α·p and r -= α·q, in one sweep. Returns the norm of r."""
    share(state.board, _step_part, (alpha, p, q, state.correction, state.r, state.weights, state.sums))
    return math.sqrt(total(state.sums, 0).real)
