"""Approximate minimum degree orders (Amestoy, Davis and Duff, 1996), and the fill and work that they lead to.

The graph under elimination has variables, and elements: cliques of variables. It starts either from the edges
of A + Aᵀ, or with each column of A as an element, which orders A·Aᵀ without forming it.

The lists are short, so mispredicted branches are the main cost. Hence loops write first and count afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.hints import opaque, prefetch
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.factor.graph import Graph
from precondor.factor.tree import ROOT, Estimate, Tree, tree_of
from precondor.lazy import cached_property

_NONE, _ONE = -1, unsigned(1)
_NODE = np.dtype(
    [
        ("start", np.uint64),  # of its list in the pool
        ("mark", np.int64),  # of an element: the stamp, plus its weight outside the pivot's element; else a hash
        ("length", np.uint32),
        ("elements", np.uint32),  # a variable's list begins with this many elements; of a pivot, its element's weight
        ("degree", np.int32),  # of an element: its weight
        ("parent", np.int32),  # the pivot that absorbed an element, or the variable that stands for this one
    ],
    align=True,
)
_LINK = np.dtype([("after", np.uint32), ("before", np.uint32)], align=True)
_PROGRESS = np.dtype(
    [
        ("inner", np.int64),  # later nodes add to degrees, but are never eliminated
        ("by_fill", np.int64),
        # Absorbing the elements that lie within a pivot's spoils the tree. So it begins after this many visits to them.
        ("spare", np.int64),
        ("live", np.int64),  # the weight of the variables that were not set aside
        ("due", np.int64),  # of that, what is to be eliminated
        ("done", np.int64),
        ("pivots", np.int64),
        ("least", np.int64),  # no earlier ring holds a variable
        ("free", np.int64),  # the first unused place in the pool
        ("limit", np.int64),  # the end of the half in use
        ("stamp", np.int64),
        ("entries", np.float64),  # of L
        ("multiplications", np.float64),
        ("last", np.float64),  # the size of the last element
    ]
)
_SLICE_VISITS = SLICE_WORK // (10 * work.VISIT)  # short, so that too much fill is noticed early
_SLOTS, _SLOTS_A_MEMBER = 1 << 16, 16
_SCRAMBLE = 0x2545F491


class _Graph(NamedTuple):
    pool: Array  # every node's list, in one of two halves
    nodes: Array  # of _NODE
    weight: Array  # of a variable: how many it stands for; negated while in the pivot's element
    rings: Array  # of _LINK: the nodes, and then a head for each score. The last ring is never drawn from
    seen: Array
    slots: Array  # the last variable with each hash
    pivots: Array
    progress: Array  # one record of _PROGRESS


def dense_above(n: int) -> int:
    """A row or column with more entries than this is set aside."""
    return int(max(16, 10 * math.sqrt(n)))


class MinimumDegree:
    """Resumable, so that an order which promises too much fill can be left half done."""

    def __init__(self, pattern: Graph | Rows, budget: Budget, by_fill: bool = False, halo: int = 0) -> None:
        """Orders the nodes of a graph but for the last `halo`, or the rows of A for A·Aᵀ.

        `by_fill` prefers the least fill for each unknown (Rothberg and Eisenstat, 1998) to the least degree.
        """
        entries, n = len(pattern[1]), len(pattern.starts) - 1
        self._inner = n - halo
        self._unknowns = int(pattern.weights.sum()) if isinstance(pattern, Graph) else n
        nodes, half = (n, 3 * entries // 2 + 2 * n) if isinstance(pattern, Graph) else (2 * n, 3 * entries + 2 * n)
        budget.require(8 * half + 60 * nodes + 8 * self._unknowns, "the fill-reducing order")
        self._graph = g = _empty_graph(nodes, half, self._unknowns)
        g.progress[0] = (
            self._inner,
            by_fill,
            entries // 2 if by_fill and not halo else 0,
            0,
            0,
            0,
            0,
            nodes,
            0,
            half,
            1,
            0,
            0,
            0,
        )
        if isinstance(pattern, Graph):
            _start_from_edges(pattern, dense_above(n), g)
        else:
            _start_from_columns(pattern.starts, pattern.columns, dense_above(n), g)
        budget.spend(work.elimination_graph(entries, n))

    @property
    def finished(self) -> bool:
        progress = self._graph.progress[0]
        return bool(progress["done"] == progress["due"])

    @property
    def estimate(self) -> Estimate:
        """A lower bound until it is finished: the last element is a dense block still to be factorised."""
        progress, n = self._graph.progress[0], self._unknowns
        entries, multiplications, last = (float(progress[name]) for name in ("entries", "multiplications", "last"))
        aside = n - int(progress["live"])
        entries += last**2 / 2 + aside * n / 2
        return Estimate(2 * entries + n, multiplications + last**3 / 3 + aside * (entries + aside**2 / 3))

    def advance(self, budget: Budget) -> None:
        budget.spend(work.VISIT * _eliminate(self._graph, _SLICE_VISITS))

    @cached_property
    def order_found(self) -> Array:
        g, order = self._graph, np.empty(self._inner, np.int32)
        own, subtree, place = np.zeros((3, len(order)), np.int32)
        _postorder(g.nodes, g.pivots[: g.progress[0]["pivots"]], own, subtree, place, order)
        return order

    def tree(self, graph: Graph) -> Tree:
        """Of the graph that it was given. On a mesh, the search by fill has found it already."""
        progress, order = self._graph.progress[0], self.order_found
        if progress["spare"] <= 0 or progress["done"] < self._unknowns:
            return tree_of(graph, order)
        tree = Tree(order, np.empty_like(order), graph.weights[order], np.empty_like(order))
        _read_tree(self._graph.nodes, tree)
        return tree


def _empty_graph(nodes: int, half: int, unknowns: int) -> _Graph:
    g = _Graph(
        pool=np.empty(2 * half, np.uint32),
        nodes=np.zeros(nodes, _NODE),
        weight=np.zeros(nodes, np.int32),
        rings=np.arange(nodes + unknowns + 2, dtype=np.uint32).repeat(2).view(_LINK),
        seen=np.zeros(nodes, np.int64),
        slots=np.zeros(min(_SLOTS, _SLOTS_A_MEMBER << nodes.bit_length()), np.uint32),
        pivots=np.empty(nodes, np.uint32),
        progress=np.zeros(1, _PROGRESS),
    )
    g.nodes["parent"] = _NONE
    return g


@sparse_kernel
def _link(rings: Array, i: int, ring: int) -> None:
    first = rings[unsigned(ring)].after
    rings[unsigned(i)].after, rings[unsigned(i)].before = first, ring
    rings[unsigned(ring)].after = rings[first].before = i


@sparse_kernel
def _unlink(rings: Array, i: int) -> None:
    after, before = rings[unsigned(i)].after, rings[unsigned(i)].before
    rings[after].before, rings[before].after = before, after


@sparse_kernel
def _score(degree: int, clique: int, weight: int, by_fill: int) -> int:
    """Of the neighbours, `clique` are joined already. The root brings the fill into the range of a degree."""
    return int(math.sqrt((degree - clique) * (degree + clique + 2 * weight) / weight)) if by_fill else degree


@kernel
def _start_from_edges(graph: Graph, dense: int, g: _Graph) -> None:
    """Nodes with more than `dense` neighbours are set aside, and come last."""
    starts, neighbours, weights = graph
    progress, n, free = g.progress[0], len(weights), unsigned(0)
    for i in range(n):
        g.weight[i] = weights[i] * (starts[i + 1] - starts[i] <= dense)
    for i in range(n - 1, -1, -1):
        node, own, degree = g.nodes[i], g.weight[i], signed(0)
        if own:
            node.start = free
            for j in neighbours[starts[i] : starts[i + 1]]:
                g.pool[free], weight = j, g.weight[j] * (j != i)
                free, degree = opaque(free + unsigned(weight > 0)), degree + weight
            node.length, node.degree = free - node.start, degree
            progress.live += own
            if i < progress.inner:
                progress.due += own
                _link(g.rings, i, n + _score(degree, signed(0), signed(own), progress.by_fill))
    progress.free = free


@kernel
def _start_from_columns(starts: Array, columns: Array, dense: int, g: _Graph) -> None:
    """Rows and columns with more than `dense` entries are set aside; such rows come last."""
    n, progress, nodes = len(starts) - 1, g.progress[0], g.nodes
    for i in range(n):
        g.weight[i] = starts[i + 1] - starts[i]
    for j in columns:
        g.weight[n + j] += 1
    for i in range(2 * n):
        nodes[i].start = progress.free
        progress.free += g.weight[i]
        g.weight[i] = g.weight[i] <= dense
    for i in range(n):
        for j in columns[starts[i] : starts[i + 1]]:
            row, column = nodes[i], nodes[n + j]
            if g.weight[i] and g.weight[n + j]:
                g.pool[row.start + row.length], g.pool[column.start + column.length] = n + j, i
                row.elements = row.length = row.length + 1
                column.degree = column.length = column.length + 1
    for i in range(n - 1, -1, -1):
        if g.weight[i]:
            row, degree = nodes[i], 0
            for e in g.pool[row.start : row.start + row.length]:
                degree += nodes[e].degree - 1
            row.degree = min(degree, n - 1)
            progress.due = progress.live = progress.live + 1
            _link(g.rings, i, 2 * n + row.degree)


@kernel
def _move_to_other_half(pool: Array, nodes: Array, free: int) -> int:
    for node in nodes:
        for k in range(node.length):
            pool[free + k] = pool[node.start + k]
        node.start = free
        free += node.length
    return free


@sparse_kernel
def _form_element(g: _Graph, p: int) -> int:
    """Turns the pivot into the union of its elements and neighbours. Returns that element's weight."""
    pool, weight, pivot, size = g.pool, g.weight, g.nodes[p], 0
    first = free = unsigned(g.progress[0].free)
    variables = pivot.start + pivot.elements
    for k in range(pivot.start, variables + _ONE):
        at, end = unsigned(k), pivot.start + pivot.length
        if at < variables:
            element = g.nodes[pool[at]]
            at, end = element.start, element.start + element.length
            element.parent, element.length, element.degree = p, 0, 0
        while at < end:
            pool[free] = i = pool[at]
            own = weight[i]
            weight[i], size, free, at = -abs(own), size + max(own, 0), free + unsigned(own > 0), opaque(at + _ONE)
    pivot.start, pivot.length = first, free - first
    return size


@sparse_kernel
def _weigh_elements(g: _Graph, p: int, members: Array, stamp: int) -> None:
    """Finds what each element has outside the pivot's. The last pivot to do so is the one that absorbs it."""
    for i in members:
        prefetch(g.pool, g.nodes[i].start)
        _unlink(g.rings, i)
    for i in members:
        at, own = g.nodes[i].start, g.weight[i]
        end = at + g.nodes[i].elements
        while at < end:
            element = g.nodes[g.pool[at]]
            mark, fresh = element.mark, stamp + element.degree
            element.mark, element.parent, at = (mark if mark >= stamp else fresh) + own, p, opaque(at + _ONE)


@sparse_kernel
def _prune(g: _Graph, i: int, p: int, stamp: int, absorbing: bool) -> int:
    """Replaces what the pivot's element covers by that element, and bounds the degree outside it. Returns a hash."""
    pool, node, degree, key = g.pool, g.nodes[i], 0, signed(p)
    at = end = node.start
    stop = at + node.elements
    while at < stop:
        pool[end] = e = pool[at]
        outside = g.nodes[e].mark - stamp
        kept = outside >= absorbing
        g.progress[0].spare -= outside == 0
        g.nodes[e].length *= kept
        degree, key, end, at = degree + outside * kept, key + e * kept, end + unsigned(kept), opaque(at + _ONE)
    variables, stop = end, node.start + node.length
    while at < stop:
        pool[end] = j = pool[at]
        weight = g.weight[j]
        kept = weight > 0
        degree, key, end, at = degree + weight * kept, key + j * kept, end + unsigned(kept), opaque(at + _ONE)
    # There is room for p, because p itself or one of its elements has left this list.
    pool[end] = pool[variables]
    pool[variables] = p
    node.degree = min(node.degree, degree)
    node.elements, node.length = variables + _ONE - node.start, end + _ONE - node.start
    return key


@sparse_kernel
def _have_equal_lists(g: _Graph, i: int, j: int, stamp: int) -> bool:
    one, other, shared = g.nodes[i], g.nodes[j], 0
    if one.length != other.length:
        return False
    for k in range(one.length):
        g.seen[g.pool[opaque(one.start + unsigned(k))]] = stamp
    for k in range(one.length):
        shared += g.seen[g.pool[opaque(other.start + unsigned(k))]] == stamp
    return bool(shared == one.length)


@sparse_kernel
def _update_members(g: _Graph, p: int, members: Array, stamp: int) -> tuple[int, int]:
    """Variables with equal lists become one. Returns the weight that can go with the pivot, and the visits."""
    inner, slots, gone, visits = g.progress[0].inner, min(_SLOTS_A_MEMBER * len(members), len(g.slots)), 0, 0
    absorbing = g.progress[0].spare <= 0
    for k, i in enumerate(members):
        node = g.nodes[i]
        visits += 8 + node.elements + node.length
        # Negative, so that it cannot pass for a stamp. Twins whose slot is taken meanwhile meet at a later pivot.
        key = ~signed(np.uint32(_SCRAMBLE * (2 * _prune(g, i, p, stamp, absorbing) + (i < inner))))
        slot = unsigned(~key * slots >> 32)
        twin = g.slots[slot]
        if node.length == 1 and i < inner:
            gone -= g.weight[i]
            node.parent, node.length, g.weight[i] = p, 0, 0
        elif (
            g.nodes[twin].mark == key and g.weight[twin] < 0 and twin != i and _have_equal_lists(g, i, twin, stamp + k)
        ):
            g.weight[twin] += g.weight[i]
            g.nodes[twin].degree = min(g.nodes[twin].degree, node.degree)
            node.parent, node.length, g.weight[i] = twin, 0, 0
        else:
            node.mark, g.slots[slot] = key, i
    return gone, visits


@kernel
def _eliminate(g: _Graph, allowed: int) -> int:
    """Eliminates variables of least score, until `allowed` list entries were visited. Returns the visits."""
    progress, rings, n, visits = g.progress[0], g.rings, len(g.nodes), 0
    while progress.done < progress.due and visits < allowed:
        least = progress.least
        while rings[unsigned(least)].after == least:
            least += 1
        p = rings[unsigned(least)].after
        _unlink(rings, p)
        if progress.free + n >= progress.limit:
            half = len(g.pool) // 2
            progress.free = _move_to_other_half(g.pool, g.nodes, progress.limit % (2 * half))
            progress.limit = 3 * half - progress.limit
        pivot, own, g.weight[p] = g.nodes[p], g.weight[p], 0
        size = _form_element(g, p)
        members = g.pool[pivot.start : pivot.start + pivot.length]
        _weigh_elements(g, p, members, progress.stamp)
        gone, looked = _update_members(g, p, members, progress.stamp)
        own, size, visits, kept = own + gone, size - gone, visits + looked + 10, 0
        progress.stamp += len(rings)
        progress.done += own
        for i in members:
            weight = -signed(g.weight[i])
            if weight:
                g.weight[i], members[unsigned(kept)], kept = weight, i, kept + 1
                g.nodes[i].degree = degree = min(g.nodes[i].degree + size, progress.live - progress.done) - weight
                ring = n + _score(degree, size - weight, weight, progress.by_fill)
                ring = ring if i < progress.inner else len(rings) - 1
                least = min(least, ring)
                _link(rings, signed(i), ring)
        pivot.length, pivot.degree, pivot.elements, g.pivots[progress.pivots] = kept, size, size, p
        progress.least, progress.free, progress.pivots = least, progress.free + kept, progress.pivots + 1
        width, below = float(own), float(size)
        progress.entries += width * below + width * (width - 1) / 2
        progress.multiplications += width * below * (below + width - 1) + (width - 1) * width * (2 * width - 1) / 6
        progress.last = below
    return visits


@kernel
def _postorder(nodes: Array, pivots: Array, own: Array, subtree: Array, place: Array, order: Array) -> None:
    """Gives each subtree of pivots consecutive places, which keeps supernodes together."""
    for p in pivots:
        own[p] = 1
    for i in range(len(order)):
        p = signed(i)
        while not own[p] and nodes[p].parent != _NONE:
            p = nodes[p].parent
        if own[p] and p != i:
            own[p] += 1
        nodes[i].mark = p
    aside = 0
    for p in pivots:
        subtree[p] += own[p]
        aside += own[p]
        if nodes[p].parent != _NONE:
            subtree[nodes[p].parent] += subtree[p]
    root = aside
    for p in pivots[::-1]:
        if nodes[p].parent == _NONE:
            end, root = root, root - subtree[p]
        else:
            end = subtree[nodes[p].parent]
            subtree[nodes[p].parent] -= subtree[p]
        subtree[p] = end - own[p]  # from here on, the end of its children's places
        order[subtree[p]], place[p] = p, subtree[p] + 1
    for i in range(len(order)):
        p = nodes[i].mark
        if not own[p]:
            order[aside] = i
            aside += 1
        elif p != i:
            order[place[p]] = i
            place[p] += 1


@kernel
def _read_tree(nodes: Array, tree: Tree) -> None:
    """After `_postorder`, which marks each node with its pivot. That takes the first of their steps."""
    above = height = 0
    is_last = True
    for step in range(len(tree.order) - 1, -1, -1):
        i = tree.order[step]
        pivot = nodes[nodes[i].mark]
        if is_last:
            above, height = ROOT if pivot.parent == _NONE else signed(nodes[pivot.parent].start), pivot.elements
        height += tree.widths[step]
        tree.parent[step], tree.heights[step], pivot.start = above, height, step
        above, is_last = step, nodes[i].mark == i
