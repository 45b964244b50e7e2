"""The lightest set of nodes that separates two sides, within a band around their border, by a maximum flow.

Each node has as many units as its weight, and at first holds them itself. A flow runs along a chain in which each
node takes units of a neighbour from their holder, which must then take others, until a node at the far edge of
the band is left short. Chains are found in phases, shortest first (Dinitz, 1970).
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.cost import work
from precondor.factor.graph import Graph, Steps, Subgraphs

SEPARATOR = 2  # beside the sides 0 and 1
_CORE_SHARE = 0.25  # of the weight stays out of the band, on either side
_FAR, _ONE = np.int32(1 << 30), unsigned(1)


class _Flow(NamedTuple):
    edge: Array  # 1 at the band's edge on side 0, 2 on side 1
    holders: Array  # of each node's units, where the graph has its neighbours
    units: Array
    ends: Array  # of those lists
    asked: Array  # after how many steps of a chain a node's units are asked for
    short: Array  # and after how many it is left short
    cursor: Array
    queue: Array
    path: Array


def separate(graph: Graph, sides: Array, depth: int) -> Steps[None]:
    """Moves the border in `sides` by at most `depth` edges, and makes it a separator."""
    nodes, edge = np.empty(graph.nodes, np.uint32), np.zeros(graph.nodes, np.int8)
    np.minimum(sides, 1, out=sides)
    n = _find_band(
        graph, sides, depth, _CORE_SHARE * int(graph.weights.sum()), nodes, edge, np.zeros(graph.nodes, np.bool_)
    )
    band = Subgraphs(graph).of(nodes := nodes[:n])
    entries, firsts = len(band.neighbours), band.starts[:-1]
    lists = np.empty(entries, np.uint32), np.empty(entries, np.int32), firsts + np.uint32(1)
    flow = _Flow(edge[nodes], *lists, *np.empty((2, n), np.int32), *np.empty((3, n), np.uint32))
    flow.holders[firsts], flow.units[firsts] = np.arange(n), band.weights
    yield work.graph_pass(len(graph.neighbours) + entries, n)
    while _measure_chains(band, flow):
        _follow_chains(band, flow)
        yield work.graph_pass(entries, n)
    sides[nodes] = np.where(flow.short < _FAR, 0, np.where(flow.asked < _FAR, SEPARATOR, 1))


@kernel
def _find_band(graph: Graph, sides: Array, depth: int, core: float, nodes: Array, edge: Array, inside: Array) -> int:
    """Nodes whose neighbours may lie beyond the band are its edge."""
    starts, neighbours, weights = graph
    end = 0
    for side in range(2):
        at, room = end, -core
        for i in range(len(sides)):
            if sides[i] == side:
                room, across = room + weights[i], 0
                for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                    across |= sides[neighbours[k]] ^ side
                if across:
                    nodes[end], inside[i], end, room = i, True, end + 1, room - weights[i]
        for _ in range(depth - 1):
            layer_end = end
            while at < layer_end and room > 0:
                for j in neighbours[starts[nodes[at]] : starts[nodes[at] + 1]]:
                    if not inside[j] and sides[j] == side:
                        nodes[end], inside[j], end, room = j, True, end + 1, room - weights[j]
                at += 1
        for i in nodes[at:end]:
            edge[i] = 1 + side
    return end


@kernel
def _measure_chains(band: Graph, flow: _Flow) -> bool:
    """Breadth first from side 0. Returns whether a chain reaches side 1."""
    starts, neighbours, asked, short, queue = band.starts, band.neighbours, flow.asked, flow.short, flow.queue
    at = end = unsigned(0)
    reached = False
    for i in range(len(asked)):
        asked[i], short[i], flow.cursor[i] = _FAR, _FAR, starts[i]
        if flow.edge[i] == 1:
            asked[i], queue[end], end = 0, i, end + _ONE
    while at < end:
        i, at = queue[at], at + _ONE
        steps = asked[i]
        for place in range(unsigned(starts[i]), unsigned(flow.ends[i])):
            holder = flow.holders[opaque(place)]
            if short[holder] != _FAR:
                continue
            short[holder] = steps
            if flow.edge[holder] == 2:
                reached = True
                continue
            k, stop = unsigned(starts[holder]), unsigned(starts[holder + _ONE])
            while k < stop:
                j, k = neighbours[k], opaque(k + _ONE)
                if asked[j] == _FAR:
                    asked[j], queue[end], end = steps + 1, j, end + _ONE
    return reached


@kernel
def _follow_chains(band: Graph, flow: _Flow) -> None:
    """Depth first. `queue` has the nodes that are asked, and `path` the places of the holders that give way."""
    starts, neighbours, holders, units, ends = band.starts, band.neighbours, flow.holders, flow.units, flow.ends
    asked, short, chain, path = flow.asked, flow.short, flow.queue, flow.path
    for first in range(len(asked)):
        steps, chain[0] = 0, first
        while asked[first] == 0:
            i = chain[unsigned(steps)]
            place = unsigned(starts[i])
            while place < ends[i] and short[holders[place]] != steps:
                place += _ONE
            if place == ends[i]:
                asked[i], steps = _FAR, steps - 1
                continue
            holder, path[unsigned(steps)] = holders[place], place
            if flow.edge[holder] == 2:
                _hand_over(starts, holders, units, ends, chain, path, steps + 1)
                steps = 0
                continue
            k, stop = unsigned(flow.cursor[holder]), unsigned(starts[holder + _ONE])
            while k < stop and asked[neighbours[k]] != steps + 1:
                k += _ONE
            flow.cursor[holder] = k
            if k == stop:
                short[holder] = _FAR
            else:
                steps += 1
                chain[unsigned(steps)] = neighbours[k]


@kernel
def _hand_over(starts: Array, holders: Array, units: Array, ends: Array, chain: Array, path: Array, steps: int) -> None:
    amount, taker = units[path[0]], -1
    for step in range(steps):
        amount = min(amount, units[path[step]])
    for step in range(steps):
        i, place, holder = chain[step], path[step], signed(holders[path[step]])
        units[place] -= amount
        if units[place] == 0:
            ends[i] -= 1
            holders[place], units[place] = holders[ends[i]], units[ends[i]]
        if step:
            at = signed(starts[i])
            while at < ends[i] and holders[at] != taker:
                at += 1
            if at == ends[i]:
                holders[at], units[at], ends[i] = taker, 0, at + 1
            units[at] += amount
        taker = holder
