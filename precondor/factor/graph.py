"""The graph of A + Aᵀ, its subgraphs, and a smaller one in which unknowns with the same neighbours are one node."""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.sparse import Rows

_WORTH_COMPRESSING = 0.9  # of the nodes are left, at most
_NONE = -1
_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[float, None, _Result]  # yields the work of each step, so that it can be left and resumed


class Graph(NamedTuple):
    """Each node lists itself and its neighbours once, in any order. It stands for `weights` unknowns."""

    starts: Array
    neighbours: Array
    weights: Array

    @property
    def nodes(self) -> int:
        return len(self.weights)


class Compressed(NamedTuple):
    graph: Graph
    node_of: Array  # each unknown's

    def expanded(self, order: Array) -> Array:
        """From an order of the nodes, one of the unknowns."""
        if len(order) == len(self.node_of):
            return order
        ends, unknowns = np.empty(len(order), np.int32), np.empty(len(self.node_of), np.int32)
        ends[order] = np.cumsum(self.graph.weights[order])
        _expand(self.node_of, ends, unknowns)
        return unknowns


class Subgraphs:
    """Of one graph, each in time proportional to its own size. For one thread at a time."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._place = graph, np.full(graph.nodes, _NONE, np.int32)

    def of(self, nodes: Array, halo: bool = False) -> Graph:
        """With `halo`, their other neighbours follow them, and list only those among `nodes`."""
        graph, inner = self._graph, len(nodes)
        room = int((graph.starts[nodes + 1] - graph.starts[nodes]).sum())
        names = np.empty(min(room, graph.nodes) if halo else inner, np.uint32)
        names[:inner] = nodes
        starts, neighbours = np.zeros(len(names) + 1, np.uint32), np.empty((1 + halo) * room + 1, np.uint32)
        n = _extract(graph, names, inner, self._place, starts, neighbours)
        return Graph(starts[: n + 1], neighbours[: starts[n]], graph.weights[names[:n]])


def is_graph(pattern: Rows) -> bool:
    """Whether a sorted pattern is symmetric, and has a full diagonal."""
    return _is_graph(pattern.starts, pattern.columns, pattern.starts[:-1].copy())


def graph_of(pattern: Rows) -> Graph:
    """Shares the arrays of a sorted, symmetric pattern with a full diagonal."""
    starts, columns, n = pattern.starts, pattern.columns, len(pattern.starts) - 1
    weights = np.ones(n, np.int32)
    if is_graph(pattern):
        return Graph(starts, columns, weights)
    both = Graph(np.zeros(n + 2, np.uint32), np.empty(2 * len(columns) + n, np.uint32), weights)
    _symmetrise(starts, columns, both, np.full(n, _NONE, np.int32))
    return Graph(both.starts[: n + 1], both.neighbours[: both.starts[n]], weights)


def uncompressed(graph: Graph) -> Compressed:
    return Compressed(graph, np.arange(graph.nodes, dtype=np.int32))


def compressed(graph: Graph) -> Compressed:
    """Such twins are the components at a mesh's node, however they are numbered, or an element's inner unknowns."""
    n = graph.nodes
    node_of, first = np.full(n, _NONE, np.int32), np.empty(n, np.int32)
    nodes = _find_twins(graph, np.empty(n, np.uint32), np.full(n, _NONE, np.int32), node_of, first)
    if nodes > _WORTH_COMPRESSING * n:
        return uncompressed(graph)
    first = first[:nodes]
    room = int((graph.starts[first + 1] - graph.starts[first]).sum())
    weights = np.bincount(node_of).astype(np.int32)
    small = Graph(np.zeros(nodes + 1, np.uint32), np.empty(room + 1, np.uint32), weights)
    _contract(graph, node_of, first, small)
    return Compressed(small._replace(neighbours=small.neighbours[: small.starts[nodes]]), node_of)


@kernel
def _is_graph(starts: Array, columns: Array, cursor: Array) -> bool:
    """Row j is asked for ever later columns, so each must be the next that it holds."""
    for i in range(len(cursor)):
        k, end = unsigned(cursor[i]), unsigned(starts[i + 1])
        if k == end or columns[k] != i:
            return False
        for j in columns[k + unsigned(1) : end]:
            if cursor[j] == starts[j + 1] or columns[cursor[j]] != i:
                return False
            cursor[j] += 1
    return True


@kernel
def _symmetrise(starts: Array, columns: Array, graph: Graph, seen: Array) -> None:
    """Lays the transposed entries out with room before each list, and then merges the rows into that room."""
    n, ends, neighbours = len(seen), graph.starts[1:], graph.neighbours
    for j in columns:
        ends[j + 1] += 1
    for i in range(n):
        ends[i] += starts[i + 1] - starts[i] + 1
        ends[i + 1] += ends[i]
    for i in range(n):
        for j in columns[starts[i] : starts[i + 1]]:
            neighbours[ends[j]] = i
            ends[j] += 1
    free = begin = unsigned(0)
    for i in range(n):
        own = columns[starts[i] : starts[i + 1]]
        neighbours[free], seen[i] = i, i
        free += unsigned(1)
        for part in (own, neighbours[begin + unsigned(len(own) + 1) : ends[i]]):
            for j in part:
                neighbours[free] = j
                free += unsigned(seen[j] != i)
                seen[j] = i
        begin, ends[i] = unsigned(ends[i]), free


@kernel
def _find_twins(graph: Graph, keys: Array, seen: Array, node_of: Array, first: Array) -> int:
    """Twins are neighbours, and have equal sums of hashes. Returns the number of nodes."""
    starts, neighbours, nodes = graph.starts, graph.neighbours, 0
    for i in range(len(keys)):
        key = np.uint32(0)
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            key = np.uint32(key + neighbours[k] * (neighbours[k] + np.uint32(40503)))
        keys[i] = key
    for i in range(len(keys)):
        if node_of[i] != _NONE:
            continue
        node_of[i], first[nodes], marked = nodes, i, False
        own = neighbours[starts[i] : starts[i + 1]]
        for j in own:
            if keys[j] != keys[i] or node_of[j] != _NONE or starts[j + 1] - starts[j] != len(own):
                continue
            for k in own[: 0 if marked else len(own)]:
                seen[k] = i
            marked, shared = True, 0
            for k in neighbours[starts[j] : starts[j + 1]]:
                shared += seen[k] == i
            if shared == len(own):
                node_of[j] = nodes
        nodes += 1
    return nodes


@kernel
def _contract(graph: Graph, node_of: Array, first: Array, small: Graph) -> None:
    """A neighbour's twins are neighbours too, so the first of them stands for all."""
    free = unsigned(0)
    for node, i in enumerate(first):
        for j in graph.neighbours[graph.starts[i] : graph.starts[i + 1]]:
            small.neighbours[free] = other = node_of[j]
            free += unsigned(first[unsigned(other)] == j)
        small.starts[node + 1] = free


@kernel
def _expand(node_of: Array, ends: Array, unknowns: Array) -> None:
    for i in range(len(node_of) - 1, -1, -1):
        ends[node_of[i]] -= 1
        unknowns[ends[node_of[i]]] = i


@kernel
def _extract(graph: Graph, names: Array, inner: int, place: Array, starts: Array, neighbours: Array) -> int:
    """Finds the halo if `names` has room for it. Returns the number of nodes."""
    n, free = inner, unsigned(0)
    for k in range(inner):
        place[names[k]] = k
    for k in range(len(names)):
        if k == n:
            break
        grows, limit = k < inner < len(names), np.uint32(len(names) if k < inner else inner)
        for j in graph.neighbours[graph.starts[names[k]] : graph.starts[names[k] + 1]]:
            if grows and place[j] == _NONE:
                place[j], names[n], n = n, j, n + 1
            neighbours[free] = other = np.uint32(place[j])
            free = opaque(free + unsigned(other < limit))
        starts[k + 1] = free
    for i in names[:n]:
        place[i] = _NONE
    return n
