"""A matching of rows to columns with the largest product, and the scaling that it implies (Duff and Koster, 2001).

After scaling, matched entries are near 1 and no entry is much larger. Costs are whole numbers, in sixteenths of
an octave: they add exactly, and their ties shorten the searches.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.heap import pop, push
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.cost.work import greedy_matching
from precondor.matrix.canonical import Matrix

_STEPS_PER_OCTAVE = 16
_ABSENT = 2**30
_FREE = -1
_WIDEST_SCALE = 300  # octaves


class _Search(NamedTuple):
    starts: Array
    columns: Array
    costs: Array
    queue: Array  # columns in the order reached, so that ties are searched breadth first
    heap: Array  # distance << 32 | place in the queue
    row_price: Array
    column_price: Array
    distance: Array
    column_of: Array
    row_of: Array
    came_from: Array
    reached_in: Array  # the search that last reached a column
    settled_in: Array  # likewise; n for a column from which no free one can be reached
    settled: Array


class Matching(NamedTuple):
    column_of: Array  # a permutation; rows that cannot be matched get the columns left over
    row_scale: Array
    column_scale: Array


def _searched(rows: Rows, row_max: Array, budget: Budget) -> _Search:
    n, (starts, columns, values) = len(row_max), rows
    budget.require(24 * len(values) + 80 * n, "the matching")
    search = _Search(
        starts=starts,
        columns=columns,
        costs=np.empty(len(values), np.int32),
        queue=np.empty(len(values), np.int32),
        heap=np.empty(len(values) + 1, np.int64),
        row_price=np.zeros(n, np.int64),
        column_price=np.zeros(n, np.int64),
        distance=np.zeros(n, np.int64),
        column_of=np.full(n, _FREE, np.int32),
        row_of=np.full(n, _FREE, np.int32),
        came_from=np.full(n, _FREE, np.int32),
        reached_in=np.full(n, _FREE, np.int32),
        settled_in=np.full(n, _FREE, np.int32),
        settled=np.full(n, _FREE, np.int32),
    )
    _match_greedily(search, values, row_max)
    budget.spend(greedy_matching(len(values)))
    row = 0
    while row < n:
        row, work = _augment(search, row, SLICE_WORK)
        budget.spend(work)
    return search


def has_full_matching(rows: Rows, budget: Budget) -> bool:
    """SciPy's maximum_bipartite_matching cannot be interrupted, and ran for half an hour on FIDAP/ex40."""
    n = len(rows.starts) - 1
    pattern = rows._replace(values=(rows.values != 0).astype(rows.values.dtype))
    return bool(_searched(pattern, np.ones(n), budget).column_of.min() != _FREE)


def match(matrix: Matrix, budget: Budget) -> Matching:
    search = _searched(matrix.rows, matrix.row_max, budget)
    column_of = search.column_of
    column_of[column_of == _FREE] = np.flatnonzero(search.row_of == _FREE)
    row_scale, column_scale = (
        np.exp2((prices / _STEPS_PER_OCTAVE).clip(-_WIDEST_SCALE, _WIDEST_SCALE))
        for prices in (search.row_price, search.column_price)
    )
    return Matching(column_of, row_scale / np.where(matrix.row_max > 0, matrix.row_max, 1), column_scale)


@kernel
def _match_greedily(s: _Search, values: Array, row_max: Array) -> None:
    """Prices the columns, and matches along entries of no reduced cost, the diagonal first."""
    n = len(row_max)
    for j in range(n):
        s.column_price[j] = _ABSENT
    for i in range(n):
        for k in range(s.starts[i], s.starts[i + 1]):
            ratio = abs(values[k]) / row_max[i]
            s.costs[k] = int(0.37 - _STEPS_PER_OCTAVE * math.log2(ratio)) if ratio > 0 else _ABSENT
            s.column_price[s.columns[k]] = min(s.column_price[s.columns[k]], s.costs[k])
    for j in range(n):
        s.column_price[j] *= s.column_price[j] != _ABSENT
    for diagonal_only in (True, False):
        for i in range(n):
            for k in range(s.starts[i], s.starts[i + 1]):
                j = s.columns[k]
                tight = s.costs[k] == s.column_price[j] and (j == i or not diagonal_only)
                if tight and s.row_of[j] == _FREE and s.column_of[i] == _FREE:
                    s.row_of[j], s.column_of[i] = i, j


@kernel
def _augment(s: _Search, first: int, allowed: int) -> tuple[int, int]:
    """Dijkstra's search from each free row to the nearest free column. Returns the next row, and the work."""
    n, work = len(s.row_of), 0
    for root in range(first, n):
        if work > allowed:
            return root, work
        if s.column_of[root] != _FREE:
            continue
        i, so_far, waiting, queued, count, best, goal = signed(root), 0, 0, 0, 0, 2**31, _FREE
        while i != _FREE:
            work += 40 + 8 * (s.starts[i + 1] - s.starts[i])
            for k in range(s.starts[i], s.starts[i + 1]):
                j = signed(s.columns[k])
                length = so_far + s.costs[k] - s.row_price[i] - s.column_price[j]
                if s.costs[k] == _ABSENT or s.settled_in[j] >= root or length >= best:
                    continue
                if s.reached_in[j] != root or length < s.distance[j]:
                    s.reached_in[j], s.distance[j], s.came_from[j] = root, length, i
                    if s.row_of[j] == _FREE:
                        best, goal = length, j
                    else:
                        push(s.heap, waiting, length << 32 | queued)
                        s.queue[queued] = j
                        waiting, queued = waiting + 1, queued + 1
            i = _FREE
            while waiting > 0 and i == _FREE and s.heap[0] >> 32 < best:
                j = signed(s.queue[pop(s.heap, waiting) & 0xFFFFFFFF])
                waiting -= 1
                if s.settled_in[j] != root:
                    s.settled_in[j], s.settled[count] = root, j
                    i, so_far, count = s.row_of[j], s.distance[j], count + 1
        if goal == _FREE:
            for j in s.settled[:count]:
                s.settled_in[j] = n
            continue
        s.row_price[root] += best
        for j in s.settled[:count]:
            s.row_price[s.row_of[j]] += best - s.distance[j]
            s.column_price[j] -= best - s.distance[j]
        while goal != _FREE:
            i = s.came_from[goal]
            s.row_of[goal], s.column_of[i], goal = i, goal, s.column_of[i]
    return n, work
