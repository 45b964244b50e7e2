"""Breadth-first fronts: a cheap sign of how large a graph's separators are, and on a lattice the best of them."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, unsigned
from precondor.factor.graph import Graph

_UNREACHED = -1


class Fronts(NamedTuple):
    """No edge skips a front."""

    reached: Array  # the nodes, front by front
    front_of: Array  # each node's
    widths: Array  # each front's weight


def fronts_from(graph: Graph, first: int, share: float = 1.0) -> Fronts:
    """Whole fronts, until they hold this share of the weight. Where a component ends, the next follows."""
    n = graph.nodes
    reached, front_of, widths = np.empty(n, np.uint32), np.full(n, _UNREACHED, np.int32), np.zeros(n, np.int64)
    nodes, fronts = _spread(graph, first, share * int(graph.weights.sum()), Fronts(reached, front_of, widths))
    return Fronts(reached[:nodes], front_of, widths[:fronts])


@kernel
def _spread(graph: Graph, first: int, wanted: float, fronts: Fronts) -> tuple[int, int]:
    reached, front_of, widths = fronts
    begin = end = front = unreached = 0
    while wanted > 0:
        last = end
        for i in reached[begin:last]:
            for k in range(unsigned(graph.starts[i]), unsigned(graph.starts[i + 1])):
                j = graph.neighbours[k]
                if front_of[j] == _UNREACHED:
                    front_of[j], reached[end], end = front, j, end + 1
        if end == last:
            while front_of[first] != _UNREACHED:
                first, unreached = unreached, unreached + 1
            front_of[first], reached[end], end = front, first, end + 1
        for i in reached[last:end]:
            widths[front] += graph.weights[i]
        begin, front, wanted = last, front + 1, wanted - widths[front]
    return end, front
