"""Applies M⁻¹ for M = E·(I + L)·(I + U), with L and U strictly triangular and E diagonal."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.operator import Operator, bind, chain
from precondor.compiled.sparse import ROW_WORK, Rows, bytes_of, csr_of, has_long_rows, rows_of
from precondor.compiled.team import Team, share, span
from precondor.compiled.triangle import Triangle, row_product, substitute
from precondor.compiled.vectors import diagonal_operator
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
from precondor.factor.levels import NO_CHUNKS, scheduled


class Factors(NamedTuple):
    lower: Triangle
    upper: Triangle
    inverse_pivots: Array

    @property
    def work(self) -> float:
        entries = len(self.lower.values) + len(self.upper.values)
        return work.substitutions(entries, len(self.inverse_pivots), ROW_WORK)


def split(rows: Rows, pivots: Array, team: Team, budget: Budget) -> Factors:
    """(E + L)·E⁻¹·(E + U), from what lies below and above the diagonal of `rows`, whose columns are sorted."""
    with np.errstate(all="ignore"):
        inverse = 1 / pivots
    _reserve(rows, budget)
    return Factors(_triangle(rows, inverse, False, True, team), _triangle(rows, inverse, True, True, team), inverse)


def triangle_of(rows: Rows, scale: Array, upper: bool, team: Team, budget: Budget) -> Triangle:
    """One side of `rows`, each row times its scale."""
    _reserve(rows, budget)
    return _triangle(rows, scale, upper, False, team)


def _reserve(rows: Rows, budget: Budget) -> None:
    entries, n = len(rows.values) + 1, len(rows.starts)
    budget.reserve(bytes_of(entries + 3 * n, n, rows.values.dtype), "the factors")
    budget.spend(work.splitting_into_triangles(entries, n))


def _triangle(rows: Rows, scale: Array, upper: bool, ordered: bool, team: Team) -> Triangle:
    columns, values = np.empty_like(rows.columns), np.empty_like(rows.values)
    starts, near = np.empty(len(scale) + 1, np.uint32), np.empty(len(scale), values.dtype)
    count = _gather(rows, scale, upper, ordered, Rows(starts, columns, values), near)
    if count < 0:
        raise Halt(Status.SETUP_FAILED, "the factors overflowed")
    for part in (columns, values):
        part.resize(count, refcheck=False)  # gives the unused end back, without a copy
    long_rows = has_long_rows(count, len(scale))
    triangle = Triangle(starts, columns, values, near, upper, long_rows, NO_CHUNKS, team.board, team.board)
    return scheduled(triangle) if team.size > 1 else triangle


def adjoint_triangle(triangle: Triangle, team: Team, pivots: Array | None = None) -> Triangle:
    """Tᴴ; or with `pivots` E, E⁻ᴴ·(E·T)ᴴ, which is to Aᴴ what T is to A in a relaxation."""
    n, upper = len(triangle.near), triangle.upper
    far = csr_of(Rows(triangle.starts, triangle.columns, triangle.values), n)
    near = triangle.near[:0:-1] if upper else triangle.near[1:]
    whole = (far[::-1] if upper else far) + sp.diags_array(near, offsets=1 if upper else -1, shape=(n, n), format="csr")
    if pivots is not None:
        whole = sp.diags_array(pivots, format="csr") @ whole
    scale = np.ones(n, whole.dtype) if pivots is None else 1 / pivots.conj()
    return _triangle(rows_of(whole.conj().T.tocsr()), scale, not upper, True, team)


def inverse_of(factors: Factors, team: Team) -> TwoWay:
    def adjoint() -> Operator:
        # E⁻ᴴ comes last, by itself: it cannot be moved to the front, since a dependent row has a zero in it.
        lower, upper, scale = factors
        unit = Factors(adjoint_triangle(upper, team), adjoint_triangle(lower, team), np.ones_like(scale))
        return chain(diagonal_operator(scale.conj(), scale.dtype, team), _substitutions(unit), len(scale))

    return TwoWay(_substitutions(factors), adjoint)


def _substitutions(factors: Factors) -> Operator:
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
    cost = factors.work + work.eisenstat_combination(len(factors.lower.values), len(pivots), ROW_WORK)
    return Operator(_bind_eisenstat, state, pivots.dtype, cost)


@sparse_kernel
def _gather(rows: Rows, scale: Array, upper: bool, ordered: bool, far: Rows, near: Array) -> int:
    """Far entries come first, because the near unknowns are the last to be ready. Their count, or -1 on overflow."""
    n, side = len(scale), 1 if upper else -1
    end, finite = unsigned(0), True
    far.starts[0] = 0
    for step in range(n):
        i = n - 1 - step if upper else step
        first, stop = signed(rows.starts[i]), signed(rows.starts[i + 1])
        k, stop = (stop - 1, first - 1) if upper else (first, stop)
        factor, beside = scale[i], scale.dtype.type(0)
        while k != stop:
            j = rows.columns[unsigned(k)]
            distance = side * (j - i)
            if distance > 0:
                value = rows.values[unsigned(k)] * factor
                finite &= value - value == 0
                if distance == 1:
                    beside = value
                elif value != 0:
                    far.columns[end], far.values[end] = j, value
                    end += unsigned(1)
            elif ordered:
                break
            k = opaque(k - side)
        near[step], far.starts[step + 1] = beside, end
        finite &= factor - factor == 0
    return signed(end) if finite else -1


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
    for i in range(unsigned(mine.start), unsigned(mine.stop)):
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
