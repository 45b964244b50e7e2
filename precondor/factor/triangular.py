"""Applies M⁻¹ for M = E·(I + L)·(I + U), with L and U strictly triangular and E diagonal."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, sparse_kernel
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import LONG_ROW, ROW_WORK, Rows, bytes_of
from precondor.compiled.team import Team, share, span
from precondor.compiled.triangle import Triangle, row_product, substitute
from precondor.errors import Halt, Status
from precondor.factor.levels import NO_CHUNKS, scheduled
from precondor.krylov.budget import Budget

_ENTRY_WORK = 1.2  # a substitution waits on its own results, where a product does not
_SPLIT_WORK = 5


class Factors(NamedTuple):
    lower: Triangle
    upper: Triangle
    inverse_pivots: Array

    @property
    def work(self) -> float:
        entries = len(self.lower.values) + len(self.upper.values)
        return _ENTRY_WORK * (entries + 2 * (ROW_WORK + 1) * len(self.inverse_pivots))


def split(lower: Rows, upper: Rows, pivots: Array, team: Team, budget: Budget) -> Factors:
    """(E + L)·E⁻¹·(E + U), from what lies below the diagonal in `lower`, and above it in `upper`."""
    with np.errstate(all="ignore"):
        inverse = 1 / pivots
    return Factors(
        triangle_of(lower, inverse, False, team, budget), triangle_of(upper, inverse, True, team, budget), inverse
    )


def triangle_of(rows: Rows, scale: Array, upper: bool, team: Team, budget: Budget) -> Triangle:
    """One side of `rows`, each row times its scale."""
    n, dtype = len(scale), rows.values.dtype
    count = _count(rows, upper)
    budget.reserve(bytes_of(count + 2 * n, n, dtype), "the factors")
    budget.spend(_SPLIT_WORK * (count + 2 * n))
    arrays = np.empty(n + 1, np.uint32), np.empty(count, np.uint32), np.empty(count, dtype), np.empty(n, dtype)
    triangle = Triangle(*arrays, upper, count > LONG_ROW * n, NO_CHUNKS, team.board, team.board)
    if not _gather(rows, scale, triangle):
        raise Halt(Status.SETUP_FAILED, "the factors overflowed")
    return scheduled(triangle) if team.size > 1 else triangle


def inverse_operator(factors: Factors) -> Operator:
    return Operator(_bind_inverse, factors, factors.inverse_pivots.dtype, factors.work)


class _Eisenstat(NamedTuple):
    factors: Factors
    pivots: Array
    diagonal: Array
    t: Array
    z: Array


def eisenstat_product(factors: Factors, pivots: Array, diagonal: Array) -> Operator:
    """A·M⁻¹ without a product with U, where A = D + E·L + E·U (Eisenstat, 1981).

    With t = (I + L)⁻¹E⁻¹v and z = (I + U)⁻¹t, it is Az = E·(t - z + Lz) + Dz.
    """
    state = _Eisenstat(factors, pivots, diagonal, np.empty_like(pivots), np.empty_like(pivots))
    work = factors.work + len(factors.lower.values) + (ROW_WORK + 2) * len(pivots)
    return Operator(_bind_eisenstat, state, pivots.dtype, work)


@kernel
def _count(rows: Rows, upper: bool) -> int:
    count, side = 0, 1 if upper else -1
    for i in range(len(rows.starts) - 1):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            count += side * (rows.columns[k] - i) > 1 and rows.values[k] != 0
    return count


@kernel
def _gather(rows: Rows, scale: Array, triangle: Triangle) -> bool:
    """Far entries come first, because the near unknowns are the last to be ready. False on an overflow."""
    n, side = len(scale), 1 if triangle.upper else -1
    end, size = 0, 0.0
    triangle.starts[0] = 0
    for step in range(n):
        i = n - 1 - step if triangle.upper else step
        first, last = np.int64(rows.starts[i]), np.int64(rows.starts[i + 1]) - 1
        near = scale.dtype.type(0)
        for offset in range(last - first + 1):
            k = np.uint64(last - offset if triangle.upper else first + offset)
            distance = side * (rows.columns[k] - i)
            if distance == 1:
                near = rows.values[k] * scale[i]
            elif distance > 1 and rows.values[k] != 0:
                triangle.columns[end] = rows.columns[k]
                triangle.values[end] = value = rows.values[k] * scale[i]
                size += abs(value.real) + abs(value.imag)
                end += 1
        triangle.near[step], triangle.starts[step + 1] = near, end
        size += abs(near.real) + abs(near.imag) + abs(scale[i].real) + abs(scale[i].imag)
    return size < np.inf


@kernel
def _apply_inverse(factors: Factors, x: Array, y: Array) -> None:
    substitute(factors.lower, factors.inverse_pivots, x, y)
    substitute(factors.upper, factors.inverse_pivots[:0], y, y)


@kernel
def _bind_inverse(handle: Array, factors: Factors, vector: Array) -> None:
    bind(handle, _apply_inverse, factors, vector)


@sparse_kernel
def _combine(state: _Eisenstat, y: Array, part: int, parts: int) -> None:
    mine, t, z = span(len(y), part, parts), state.t, state.z
    neighbour: Any = z[mine.start - 1] if mine.start else z.dtype.type(0)
    for i in range(np.uint64(mine.start), np.uint64(mine.stop)):
        below = row_product(state.factors.lower, z, i, neighbour)
        neighbour = z[i]
        y[i] = state.pivots[i] * (t[i] - neighbour + below) + state.diagonal[i] * neighbour


@kernel
def _apply_eisenstat(state: _Eisenstat, x: Array, y: Array) -> None:
    lower, upper, inverse_pivots = state.factors
    substitute(lower, inverse_pivots, x, state.t)
    substitute(upper, inverse_pivots[:0], state.t, state.z)
    share(lower.board, _combine, (state, y))


@kernel
def _bind_eisenstat(handle: Array, state: _Eisenstat, vector: Array) -> None:
    bind(handle, _apply_eisenstat, state, vector)
