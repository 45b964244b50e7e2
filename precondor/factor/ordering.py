"""Approximate minimum degree orders (Amestoy, Davis and Duff, 1996), and the fill and work that they lead to.

The graph under elimination has variables, and elements: cliques of variables. It starts either from the edges
of A + Aᵀ, or with each column of A as an element, which orders A·Aᵀ without forming it.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.factor.graph import Graph
from precondor.factor.tree import Estimate

_NONE = -1
_PROGRESS = np.dtype(
    [
        ("live", np.int64),  # variables that were not set aside
        ("done", np.int64),  # of those
        ("pivots", np.int64),
        ("least", np.int64),  # no degree is smaller
        ("free", np.int64),  # the first unused place in the pool
        ("limit", np.int64),  # the end of the half in use
        ("stamp", np.int64),
        ("entries", np.float64),  # of L
        ("multiplications", np.float64),
        ("last", np.float64),  # the size of the last element
    ]
)
_SLICE_VISITS = SLICE_WORK // (10 * work.VISIT)  # short, so that too much fill is noticed early


class _Graph(NamedTuple):
    pool: Array  # every node's list, in one of two halves
    start: Array
    outside: Array  # of an element: the stamp, plus its weight outside the pivot's element
    seen: Array
    length: Array
    elements: Array  # a variable's list begins with this many elements
    weight: Array  # of a variable: how many it stands for; negated while in the pivot's element
    degree: Array  # of an element: its weight
    parent: Array  # of an element: the pivot that absorbed it
    leader: Array  # of a variable: the one that stands for it
    own: Array  # of a pivot: the variables that went with it
    pivots: Array
    head: Array
    bucket: Array
    after: Array
    before: Array
    progress: Array  # one record of _PROGRESS


def dense_above(n: int) -> int:
    """A row or column with more entries than this is set aside."""
    return int(max(16, 10 * math.sqrt(n)))


class MinimumDegree:
    """Resumable, so that an order which promises too much fill can be left half done."""

    def __init__(self, pattern: Graph | Rows, budget: Budget) -> None:
        """Orders the nodes of a graph, or the rows of A for A·Aᵀ."""
        entries, purpose = len(pattern[1]), "the fill-reducing order"
        self._variables = n = len(pattern.starts) - 1
        self.n = int(pattern.weights.sum()) if isinstance(pattern, Graph) else n
        nodes, half = (n, 3 * entries // 2 + 2 * n) if isinstance(pattern, Graph) else (2 * n, 3 * entries + 2 * n)
        budget.require(8 * half + 80 * nodes, purpose)
        self._graph = _empty_graph(nodes, half, self.n)
        if isinstance(pattern, Graph):
            _start_from_edges(pattern, dense_above(n), self._graph)
        else:
            _start_from_columns(pattern.starts, pattern.columns, dense_above(n), self._graph)
        budget.spend(work.elimination_graph(entries, n))

    @property
    def finished(self) -> bool:
        progress = self._graph.progress[0]
        return bool(progress["done"] == progress["live"])

    @property
    def estimate(self) -> Estimate:
        """A lower bound until it is finished: the last element is a dense block still to be factorised."""
        progress = self._graph.progress[0]
        entries, multiplications, last = (float(progress[name]) for name in ("entries", "multiplications", "last"))
        aside = self.n - int(progress["live"])
        entries += last**2 / 2 + aside * self.n / 2
        return Estimate(2 * entries + self.n, multiplications + last**3 / 3 + aside * (entries + aside**2 / 3))

    def advance(self, budget: Budget) -> None:
        budget.spend(work.VISIT * _eliminate(self._graph, self.n, _SLICE_VISITS))

    @cached_property
    def order_found(self) -> Array:
        order = np.empty(self._variables, np.int32)
        _postorder(self._graph, order)
        return order


def _empty_graph(nodes: int, half: int, unknowns: int) -> _Graph:
    def zeros(dtype: type = np.int32) -> Array:
        return np.zeros(nodes + 1, dtype)

    def nones(size: int = nodes) -> Array:
        return np.full(size + 1, _NONE, np.int32)

    return _Graph(
        pool=np.empty(2 * half, np.int32),
        start=zeros(np.int64),
        outside=zeros(np.int64),
        seen=zeros(np.int64),
        length=zeros(),
        elements=zeros(),
        weight=zeros(),
        degree=zeros(),
        parent=nones(),
        leader=nones(),
        own=zeros(),
        pivots=zeros(),
        head=nones(unknowns),
        bucket=nones(),
        after=zeros(),
        before=zeros(),
        progress=np.zeros(1, _PROGRESS),
    )


@kernel
def _link(g: _Graph, i: int) -> None:
    first = g.head[g.degree[i]]
    g.after[i], g.before[i], g.head[g.degree[i]] = first, _NONE, i
    if first != _NONE:
        g.before[first] = i


@kernel
def _unlink(g: _Graph, i: int) -> None:
    if g.after[i] != _NONE:
        g.before[g.after[i]] = g.before[i]
    if g.before[i] != _NONE:
        g.after[g.before[i]] = g.after[i]
    else:
        g.head[g.degree[i]] = g.after[i]


@kernel
def _start_from_edges(graph: Graph, dense: int, g: _Graph) -> None:
    """Nodes with more than `dense` neighbours are set aside, and come last."""
    progress, free = g.progress[0], 0
    for i in range(len(graph.weights)):
        g.weight[i] = graph.weights[i] * (graph.starts[i + 1] - graph.starts[i] <= dense)
    for i in range(len(graph.weights) - 1, -1, -1):
        if g.weight[i]:
            g.start[i], degree = free, 0
            for j in graph.neighbours[graph.starts[i] : graph.starts[i + 1]]:
                if g.weight[j] and j != i:
                    g.pool[free], free, degree = j, free + 1, degree + g.weight[j]
            g.length[i], g.degree[i] = free - g.start[i], degree
            progress.live += g.weight[i]
            _link(g, i)
    progress.free, progress.limit, progress.stamp = free, len(g.pool) // 2, 1


@kernel
def _start_from_columns(starts: Array, columns: Array, dense: int, g: _Graph) -> None:
    """Rows and columns with more than `dense` entries are set aside; such rows come last."""
    n, progress = len(starts) - 1, g.progress[0]
    for i in range(n):
        g.length[i] = starts[i + 1] - starts[i]
    for j in columns:
        g.length[n + j] += 1
    for i in range(2 * n):
        g.start[i + 1], g.weight[i], g.length[i] = g.start[i] + g.length[i], g.length[i] <= dense, 0
    for i in range(n):
        for j in columns[starts[i] : starts[i + 1]]:
            e = n + j
            if g.weight[i] and g.weight[e]:
                g.pool[g.start[i] + g.length[i]], g.pool[g.start[e] + g.length[e]] = e, i
                g.length[i] += 1
                g.degree[e] = g.length[e] = g.length[e] + 1
    for i in range(n - 1, -1, -1):
        if g.weight[i]:
            g.elements[i], degree = g.length[i], 0
            for at in range(g.start[i], g.start[i] + g.length[i]):
                degree += g.length[g.pool[at]] - 1
            g.degree[i] = min(degree, n - 1)
            progress.live += 1
            _link(g, i)
    progress.free, progress.limit, progress.stamp = g.start[2 * n], len(g.pool) // 2, 1


@kernel
def _move_to_other_half(g: _Graph) -> None:
    progress, half = g.progress[0], len(g.pool) // 2
    free = half if progress.limit == half else 0
    progress.limit = free + half
    for i in range(len(g.start) - 1):
        for k in range(g.length[i]):
            g.pool[free + k] = g.pool[g.start[i] + k]
        g.start[i] = free
        free += g.length[i]
    progress.free = free


@kernel
def _form_element(g: _Graph, p: int) -> int:
    """Turns the pivot into the union of its elements and neighbours. Returns that element's weight."""
    pool, size = g.pool, 0
    first = free = g.progress[0].free
    for k in range(g.elements[p] + 1):
        begin, end = g.start[p] + k, g.start[p] + g.length[p]
        if k < g.elements[p]:
            e = pool[begin]
            begin, end = g.start[e], g.start[e] + g.length[e]
            g.parent[e], g.length[e] = p, 0
        for i in pool[begin:end]:
            if g.weight[i] > 0:
                size += g.weight[i]
                g.weight[i], pool[free] = -g.weight[i], i
                free += 1
                _unlink(g, i)
    g.start[p], g.length[p] = first, free - first
    return size


@kernel
def _update_lists(g: _Graph, p: int, members: Array, stamp: int) -> tuple[int, int]:
    """Prunes each member's list and bounds its degree. Returns the weight that can go with p, and the visits."""
    pool, outside, weight = g.pool, g.outside, g.weight
    gone = visits = 0
    for i in members:
        for e in pool[g.start[i] : g.start[i] + g.elements[i]]:
            outside[e] = (outside[e] if outside[e] >= stamp else stamp + g.degree[e]) + weight[i]
    for i in members:
        begin = end = g.start[i]
        degree = key = 0
        visits += 8 + g.elements[i] + g.length[i]
        for e in pool[begin : begin + g.elements[i]]:
            if g.parent[e] != _NONE:
                continue
            if outside[e] > stamp:
                degree, key, pool[end] = degree + outside[e] - stamp, key + e, e
                end += 1
            else:
                g.parent[e], g.length[e] = p, 0
        first_variable = end
        for j in pool[begin + g.elements[i] : begin + g.length[i]]:
            if weight[j] > 0:
                degree, key, pool[end] = degree + weight[j], key + j, j
                end += 1
        if end == begin:
            gone -= weight[i]
            g.leader[i], weight[i], g.length[i] = p, 0, 0
        else:
            # There is room for p, because p itself or one of its elements has left this list.
            pool[end] = pool[first_variable]
            pool[first_variable] = p
            g.degree[i], g.elements[i] = min(g.degree[i], degree), first_variable + 1 - begin
            g.length[i], g.before[i] = end + 1 - begin, np.uint32(key) % np.uint32(len(g.bucket))
            g.after[i], g.bucket[g.before[i]] = g.bucket[g.before[i]], i
    return gone, visits


@kernel
def _merge_twins(g: _Graph, members: Array, stamp: int) -> None:
    """Variables with equal lists become one. `before` holds their hash, and `after` chains a bucket."""
    for member in members:
        if g.weight[member] == 0:
            continue
        i, g.bucket[g.before[member]] = g.bucket[g.before[member]], _NONE
        while i != _NONE and g.after[i] != _NONE:
            stamp += 1
            for node in g.pool[g.start[i] : g.start[i] + g.length[i]]:
                g.seen[node] = stamp
            previous, j = i, g.after[i]
            while j != _NONE:
                at, end = g.start[j], g.start[j] + g.length[j]
                while g.length[j] == g.length[i] and at < end and g.seen[g.pool[at]] == stamp:
                    at += 1
                if at == end:
                    g.weight[i] += g.weight[j]
                    g.leader[j], g.weight[j], g.length[j], g.after[previous] = i, 0, 0, g.after[j]
                else:
                    previous = j
                j = g.after[j]
            i = g.after[i]


@kernel
def _eliminate(g: _Graph, n: int, allowed: int) -> int:
    """Eliminates variables of least degree, until `allowed` list entries were visited. Returns the visits."""
    progress, visits = g.progress[0], 0
    while progress.done < progress.live and visits < allowed:
        while g.head[progress.least] == _NONE:
            progress.least += 1
        p = signed(g.head[progress.least])
        _unlink(g, p)
        if progress.free + min(n, len(g.start)) > progress.limit:
            _move_to_other_half(g)
        own, g.weight[p] = g.weight[p], 0
        size = _form_element(g, p)
        members = g.pool[g.start[p] : g.start[p] + g.length[p]]
        gone, looked = _update_lists(g, p, members, progress.stamp)
        _merge_twins(g, members, progress.stamp)
        own, size, visits = own + gone, size - gone, visits + looked + 10
        progress.stamp += n + 1
        progress.done += own
        kept = 0
        for i in members:
            if g.weight[i] != 0:
                g.weight[i], members[kept] = -g.weight[i], i
                kept += 1
                g.degree[i] = min(g.degree[i] + size, progress.live - progress.done) - g.weight[i]
                progress.least = min(progress.least, g.degree[i])
                _link(g, signed(i))
        g.length[p], g.degree[p], g.pivots[progress.pivots] = kept, size, p
        progress.free += kept
        progress.pivots += 1
        width, below = float(own), float(size)
        progress.entries += width * below + width * (width - 1) / 2
        progress.multiplications += width * below * (below + width - 1) + (width - 1) * width * (2 * width - 1) / 6
        progress.last = below
    return visits


@kernel
def _postorder(g: _Graph, order: Array) -> None:
    """Gives each subtree of pivots consecutive places, which keeps supernodes together."""
    progress = g.progress[0]
    pivots, subtree, cursor, place = g.pivots[: progress.pivots], g.outside, g.start, g.seen
    aside = 0
    for p in pivots:
        g.own[p] = 1
    for i in range(len(order)):
        p = signed(i)
        while g.leader[p] != _NONE:
            p = g.leader[p]
        g.after[i] = p
        g.own[p] += g.own[p] > 0 and p != i
    for p in pivots:
        subtree[p] = g.own[p]
        aside += g.own[p]
    for p in pivots:
        if g.parent[p] != _NONE:
            subtree[g.parent[p]] += subtree[p]
    root = aside
    for p in pivots[::-1]:
        if g.parent[p] == _NONE:
            end, root = root, root - subtree[p]
        else:
            end = cursor[g.parent[p]]
            cursor[g.parent[p]] -= subtree[p]
        cursor[p] = place[p] = end - g.own[p]
    for i in range(len(order)):
        p = g.after[i]
        if g.own[p]:
            order[place[p]] = i
            place[p] += 1
        else:
            order[aside] = i
            aside += 1
