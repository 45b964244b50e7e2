"""Cuts a graph in two across few edges: coarsens it, cuts the coarsest graph, and improves that on the way back.

The cut need only lie in the right place. It is left ragged on the graph itself, where a flow will do better.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.heap import pop, push
from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.cost import work
from precondor.factor.graph import Graph, Steps

LEAST_SHARE = 0.25  # of the weight, on either side
_NONE = -1
_COARSEST, _LEAST_CLUSTERS = 150, 60
_STALLED = 0.8  # of the nodes are left after coarsening
_SEEDS, _TURNS = 6, 6
_PATIENCE = 5  # moves without a better cut, for each root of the number of nodes


class _Level(NamedTuple):
    starts: Array
    neighbours: Array
    strengths: Array  # how many of the graph's edges each stands for
    weights: Array


def bisect(graph: Graph) -> Steps[Array | None]:
    """Each node's side, 0 or 1. None if no cut is even enough."""
    level = _Level(graph.starts, graph.neighbours, np.ones(len(graph.neighbours), np.int32), graph.weights)
    heaviest = int(graph.weights.sum()) // _LEAST_CLUSTERS
    finer: list[tuple[_Level, Array]] = []
    while (n := len(level.weights)) > _COARSEST:
        cluster_of, weights = np.full(n, _NONE, np.int32), np.zeros(n, np.int32)
        clusters = _cluster(level, heaviest, cluster_of, weights)
        if clusters > _STALLED * n:
            break
        finer.append((level, cluster_of))
        level = _coarsened(level, cluster_of, weights[:clusters])
        yield work.coarsening(len(finer[-1][0].neighbours), n)
    best, sides = math.inf, None
    for seed in range(0, n, n // _SEEDS + 1):
        trial = (np.arange(n) == seed).astype(np.int8)
        if (cost := (yield from _improve(level, trial))) < best:
            best, sides = cost, trial
    while finer and sides is not None:
        level, cluster_of = finer.pop()
        sides = np.append(sides, np.int8(0))[cluster_of]  # nodes without neighbours are in no cluster
        if finer:
            yield from _improve(level, sides)
    return sides


def _coarsened(level: _Level, cluster_of: Array, weights: Array) -> _Level:
    n, room = len(weights), len(level.neighbours)
    coarse = _Level(np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room, np.int32), weights)
    first, after, sums = np.full(n + 1, _NONE, np.int32), np.empty_like(cluster_of), np.zeros(n, np.int32)
    _contract(level, cluster_of, first, after, sums, coarse)
    end = coarse.starts[n]
    return coarse._replace(neighbours=coarse.neighbours[:end], strengths=coarse.strengths[:end])


def _improve(level: _Level, sides: Array) -> Steps[float]:
    n, entries = len(sides), len(level.neighbours)
    heap, gains, moves = np.empty(entries + n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    cost = _shift(level, sides, gains, heap, moves, _PATIENCE * math.isqrt(n))
    yield work.improving_a_cut(entries)
    return cost


@kernel
def _cluster(level: _Level, heaviest: int, cluster_of: Array, weights: Array) -> int:
    """A node founds a cluster with its strong neighbours if most are free, and else joins the strongest's."""
    starts, neighbours, strengths, own = level
    clusters = 0
    for i in range(len(own)):
        if cluster_of[i] != _NONE:
            continue
        free = taken = strongest = bond = 0
        host = _NONE
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            cluster, strength = cluster_of[neighbours[k]], strengths[k] * (neighbours[k] != i)
            if cluster == _NONE:
                free, strongest = free + strength, max(strongest, strength)
            else:
                taken += strength
                better = strength > bond or (strength == bond and weights[cluster] < weights[host])
                if better and weights[cluster] + own[i] <= heaviest:
                    host, bond = cluster, strength
        if host != _NONE and free < taken:
            cluster_of[i] = host
            weights[host] += own[i]
        elif free + taken:
            cluster_of[i], weight = clusters, own[i]
            for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                j = neighbours[k]
                if cluster_of[j] == _NONE and 2 * strengths[k] >= strongest and weight + own[j] <= heaviest:
                    cluster_of[j], weight = clusters, weight + own[j]
            weights[clusters] = weight
            clusters += 1
    return clusters


@kernel
def _contract(level: _Level, cluster_of: Array, first: Array, after: Array, sums: Array, coarse: _Level) -> None:
    for i in range(len(cluster_of) - 1, -1, -1):
        after[i], first[cluster_of[i]] = first[cluster_of[i]], i
    free = unsigned(0)
    for cluster in range(len(sums)):
        i, begin, sums[cluster] = first[cluster], free, 1  # so that it is never listed as its own neighbour
        while i != _NONE:
            for k in range(unsigned(level.starts[i]), unsigned(level.starts[i + 1])):
                other = np.uint32(cluster_of[level.neighbours[k]])
                if sums[other] == 0:
                    coarse.neighbours[free], free = other, free + unsigned(1)
                sums[other] += level.strengths[k]
            i = after[i]
        for k in range(begin, free):
            coarse.strengths[k], sums[coarse.neighbours[k]] = sums[coarse.neighbours[k]], 0
        coarse.starts[cluster + 1], sums[cluster] = free, 0


@kernel
def _move(level: _Level, sides: Array, gains: Array, i: int) -> None:
    sides[i], gains[i] = 1 - sides[i], -gains[i]
    for k in range(unsigned(level.starts[i]), unsigned(level.starts[i + 1])):
        j = level.neighbours[k]
        gains[j] += level.strengths[k] * (2 - 4 * (sides[j] == sides[i])) * (j != i)


@kernel
def _shift(level: _Level, sides: Array, gains: Array, heap: Array, moves: Array, patience: int) -> float:
    """Moves nodes out of each side in turn, best first, and takes back the moves after the best cut.

    Returns that cut's cost: its edges, over the product of the sides' weights (Fiduccia and Mattheyses, 1982).
    """
    starts, neighbours, strengths, weights = level
    cut = total = staying = 0
    for i in range(len(sides)):
        across = every = 0
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            across += strengths[k] * (sides[neighbours[k]] != sides[i])
            every += strengths[k] * (neighbours[k] != i)
        gains[i], cut = 2 * across - every, cut + across * sides[i]
        total, staying = total + weights[i], staying + weights[i] * (1 - sides[i])
    least, best, idle = LEAST_SHARE * total, math.inf, 0
    for turn in range(_TURNS):
        side, size, made, kept, unmoved = turn % 2, signed(0), 0, 0, 0
        for i in range(len(sides)):
            if sides[i] == side:
                for j in neighbours[starts[i] : starts[i + 1]]:
                    if sides[j] != side:
                        push(heap, size, (-gains[i] << 32) + i)
                        size += 1
                        break
        while staying >= least and (made - kept < patience or best == math.inf):
            cost = (cut + 1) / (float(staying) * (total - staying))
            if total - staying >= least and cost < best:
                best, kept = cost, made
            if size:
                item, size = pop(heap, size), size - 1
                i = item & 0xFFFFFFFF
                if sides[i] != side or item >> 32 != -gains[i]:
                    continue
            else:
                while sides[unmoved] != side:
                    unmoved += 1
                i = unmoved
            cut, staying, moves[made], made = cut - gains[i], staying - weights[i], i, made + 1
            _move(level, sides, gains, signed(i))
            for j in neighbours[starts[i] : starts[i + 1]]:
                if sides[j] == side:
                    push(heap, size, (-gains[j] << 32) + j)
                    size += 1
        for i in moves[kept:made]:
            cut, staying = cut - gains[i], staying + weights[i]
            _move(level, sides, gains, signed(i))
        staying, idle = total - staying, 0 if kept else idle + 1
        if idle == 2:
            break
    return best
