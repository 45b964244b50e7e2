"""Solves with a supernodal factor, either way round. The vectors are in double precision, whatever the factor's."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import prefetch
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at, lane_count, lane_sum, load, minus_product, store, zero_lanes
from precondor.compiled.operator import Operator, bind
from precondor.compiled.team import SOLO, Team, share
from precondor.cost import work
from precondor.factor.adjoint import TwoWay
from precondor.factor.supernodal import many
from precondor.factor.supernodal.factor import INVERSE_BELOW, INVERSE_DIAGONAL, OVERHANG, Factor
from precondor.factor.supernodal.panels import Layout
from precondor.factor.supernodal.tasks import Shares, shares_for, unshared

_AHEAD = 1024  # entries
_TEAM_FROM = 2_000_000  # entries; with fewer, starting the threads costs what they give
MOST_PARTS = 8  # each needs a vector of its own, and more would wait for memory


class _Sweeps(NamedTuple):
    factor: Factor
    adjoint: bool
    fronts: Array  # one for each part
    between: Array  # the sweeps, by slot; empty if no panel has moved, since x then serves
    shares: Shares
    sums: Array  # for each part, what its subtrees add to the rows above them
    board: Array


def inverse_of(factor: Factor, layout: Layout, dtype: Any, team: Team) -> TwoWay:
    """Of B, for vectors of `dtype`. Threads share the subtrees, unless a delayed pivot has left its own."""
    tallest, rounded, slots = int(factor.panels["height"].max()), factor.values.dtype != dtype, factor.names.shape[1]
    n, shares = layout.n, unshared(len(factor.panels))
    cost = work.supernodal_solve(len(factor.values) // factor.halves, factor.values.itemsize, n)
    if team.size > 1 and slots == n and layout.entries >= _TEAM_FROM:
        parent, sizes = layout.panels["parent"][:-1].copy(), np.diff(layout.panels["values"]).astype(float)
        shares = shares_for(parent, sizes, min(team.size, MOST_PARTS))[0]
    parts = len(shares.cuts) - 1

    def operator(adjoint: bool) -> Operator:
        fronts, between = np.zeros((parts + 1, tallest + 2 * OVERHANG), dtype), np.zeros(slots * (slots > n), dtype)
        sums, board = np.empty((parts, n), dtype), (team if parts else SOLO).board
        state = _Sweeps(factor, adjoint and not factor.hermitian, fronts, between, shares, sums, board)
        return Operator(_bind, state, dtype, cost)

    def solve_in_place(X: Array, adjoint: bool) -> Array:
        conjugated = adjoint and dtype.kind == "c" and not factor.hermitian
        if conjugated:
            np.conjugate(X, out=X)
        many.substitute(factor, adjoint, X, np.zeros((slots, X.shape[1]), dtype) if slots > n else X)
        return np.conjugate(X, out=X) if conjugated or factor.hermitian else X

    by_blocks = None if rounded else solve_in_place
    return TwoWay(operator(False), lambda: operator(True), by_blocks, rounded, threaded=parts > 0)


@kernel
def _forward(f: Factor, half: int, x: Any, y: Any, front: Any, first: int, end: int) -> None:
    """Four columns at a time. What a last vector takes from beyond a column's end lands beyond the front's."""
    lanes = lane_count(front)
    for p in range(first, end):
        panel = f.panels[p]
        width, summed, height = signed(panel.width), signed(panel.summed), signed(panel.height)
        a, rows = at(f.values, panel.upper if half else panel.lower), at(f.rows, panel.rows)
        names = at(f.names, half * f.names.shape[1] + panel.slot)
        for i in range(width, height + lanes, lanes):
            store(front, i, zero_lanes(front), lanes)
        for t in range(width):
            front[t] = x[signed(names[t])]
        for t in range(0, width - 3, 4):
            b, c, d, ahead = at(a, height), at(a, 2 * height), at(a, 3 * height), at(a, max(4 * height, _AHEAD))
            u = front[t]
            v = front[t + 1] = front[t + 1] - u * a[t + 1]
            w = front[t + 2] = front[t + 2] - u * a[t + 2] - v * b[t + 2]
            z = front[t + 3] = front[t + 3] - u * a[t + 3] - v * b[t + 3] - w * c[t + 3]
            for i in range(t + 4, height, lanes):
                for k in range(4):
                    prefetch(ahead, k * height + i)
                total = minus_product(minus_product(load(front, i, x), load(a, i, x), u), load(b, i, x), v)
                store(front, i, minus_product(minus_product(total, load(c, i, x), w), load(d, i, x), z), lanes)
            a = at(a, 4 * height)
        for t in range(width & ~3, width):
            u = front[t]
            for i in range(t + 1, width):
                front[i] -= u * a[i]
            for i in range(width, height, lanes):
                prefetch(a, i + _AHEAD)
                store(front, i, minus_product(load(front, i, x), load(a, i, x), u), lanes)
            a = at(a, height)
        for t in range(width):
            y[panel.slot + t] = front[t]
        for i in range(width, summed):
            x[signed(names[i])] += front[i]
        for i in range(summed, height):
            x[signed(rows[i])] += front[i]


@kernel
def _backward(f: Factor, half: int, x: Any, y: Any, front: Any, first: int, end: int) -> None:
    """Zeros beyond the front's end cancel what a last vector takes from beyond a column's."""
    lanes = lane_count(front)
    for p in range(end - 1, first - 1, -1):
        panel = f.panels[p]
        width, summed, height = signed(panel.width), signed(panel.summed), signed(panel.height)
        values, rows = at(f.values, panel.upper if half else panel.lower), at(f.rows, panel.rows)
        names = at(f.names, half * f.names.shape[1] + panel.slot)
        for t in range(width):
            front[t] = y[panel.slot + t]
        for i in range(width, summed):
            front[i] = x[signed(names[i])]
        for i in range(summed, height):
            front[i] = x[signed(rows[i])]
        store(front, height, zero_lanes(front), lanes)
        for t in range(width - 1, (width & ~3) - 1, -1):
            a, total = at(values, t * height), zero_lanes(front)
            for i in range(width, height, lanes):
                prefetch(a, i - _AHEAD)
                total = minus_product(total, load(a, i, x), load(front, i, x))
            u = front[t] + lane_sum(total)
            for i in range(t + 1, width):
                u -= a[i] * front[i]
            front[t] = u
        for t in range((width & ~3) - 4, -1, -4):
            a = at(values, t * height)
            b, c, d, ahead = at(a, height), at(a, 2 * height), at(a, 3 * height), at(a, -max(4 * height, _AHEAD))
            sum_a = sum_b = sum_c = sum_d = zero_lanes(front)
            for i in range(t + 4, height, lanes):
                for k in range(4):
                    prefetch(ahead, k * height + i)
                known = load(front, i, x)
                sum_a, sum_b = minus_product(sum_a, load(a, i, x), known), minus_product(sum_b, load(b, i, x), known)
                sum_c, sum_d = minus_product(sum_c, load(c, i, x), known), minus_product(sum_d, load(d, i, x), known)
            z = front[t + 3] = front[t + 3] + lane_sum(sum_d)
            w = front[t + 2] = front[t + 2] + lane_sum(sum_c) - z * c[t + 3]
            v = front[t + 1] = front[t + 1] + lane_sum(sum_b) - z * b[t + 3] - w * b[t + 2]
            front[t] += lane_sum(sum_a) - z * a[t + 3] - w * a[t + 2] - v * a[t + 1]
        for t in range(width):
            x[signed(names[t])] = front[t]


@kernel
def _slots(f: Factor, tasks: Array, task: int) -> range:
    last = f.panels[tasks[task, 1] - 1]
    return range(signed(f.panels[tasks[task, 0]].slot), signed(last.slot + last.summed))


@kernel
def _forward_part(state: _Sweeps, half: int, x: Array, part: int, parts: int) -> None:
    f, (tasks, cuts) = state.factor, state.shares
    if part >= len(state.sums):
        return
    own = state.sums[part]
    for task in range(cuts[-1], len(tasks)):
        for i in _slots(f, tasks, task):
            own[i] = 0
    for task in range(cuts[part], cuts[part + 1]):
        for i in _slots(f, tasks, task):
            own[i] = x[i]
        _forward(f, half, at(own, 0), at(x, 0), at(state.fronts[part], 0), tasks[task, 0], tasks[task, 1])


@kernel
def _backward_part(state: _Sweeps, half: int, x: Array, part: int, parts: int) -> None:
    tasks, cuts = state.shares
    if part >= len(state.sums):
        return
    for task in range(cuts[part], cuts[part + 1]):
        _backward(state.factor, half, at(x, 0), at(x, 0), at(state.fronts[part], 0), tasks[task, 0], tasks[task, 1])


@kernel
def _conjugate(x: Array, wanted: bool) -> None:
    for i in range(len(x) if wanted else 0):
        x[i] = x[i].conjugate()


@kernel
def _apply(state: _Sweeps, b: Array, x: Array) -> None:
    """B⁻ᴴb is the conjugate of B⁻ᵀ·conj(b), and Bᵀ has the two halves exchanged."""
    f = state.factor
    half, d, e = (f.halves - 1) * state.adjoint, f.pivots[INVERSE_DIAGONAL], f.pivots[INVERSE_BELOW]
    for i in range(len(x)):
        x[i] = b[i].conjugate() if state.adjoint else b[i]
    y = state.between if len(state.between) else x
    for i in range(len(state.between)):
        y[i] = 0
    tasks, above, front = state.shares.tasks, state.shares.cuts[-1], at(state.fronts[-1], 0)
    share(state.board, _forward_part, (state, half, x))
    for task in range(above, len(tasks)):
        for part in range(len(state.sums)):
            for i in _slots(f, tasks, task):
                x[i] += state.sums[part, i]
        _forward(f, half, at(x, 0), at(y, 0), front, tasks[task, 0], tasks[task, 1])
    carried = x.dtype.type(0)
    for i in range(len(y)):
        own, beside = y[i], y[min(i + 1, len(y) - 1)]
        y[i] = carried + d[i] * own + (e[i].conjugate() if f.hermitian else e[i]) * beside
        carried = e[i] * own
    _conjugate(y, f.hermitian)
    for i in range(len(x) if len(state.between) else 0):
        x[i] = 0  # stays so for the unknowns of a Schur complement
    for task in range(len(tasks) - 1, above - 1, -1):
        _backward(f, f.halves - 1 - half, at(x, 0), at(y, 0), front, tasks[task, 0], tasks[task, 1])
    share(state.board, _backward_part, (state, f.halves - 1 - half, x))
    _conjugate(x, f.hermitian or state.adjoint)


@kernel
def _bind(handle: Array, state: _Sweeps, vector: Array) -> None:
    bind(handle, _apply, state, vector)
