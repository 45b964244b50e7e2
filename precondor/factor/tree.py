"""The elimination tree of an order (Liu, 1986), and its factor's column counts (Gilbert, Ng and Peyton, 1994)."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.factor.graph import Graph

ROOT = -1


class Estimate(NamedTuple):
    """Of an LU. A symmetric factorisation has half of each."""

    entries: float
    multiplications: float


class Tree(NamedTuple):
    """Step k eliminates the node order[k]. The steps of a subtree are consecutive, and end with its root."""

    order: Array
    parent: Array
    widths: Array  # the unknowns of each step
    heights: Array  # the entries in its first column of L, with the diagonal

    @property
    def estimate(self) -> Estimate:
        return Estimate(*_totals(self.widths, self.heights))


def tree_of(graph: Graph, order: Array) -> Tree:
    """Its order leaves the same fill as the given one. A child that came just before its parent still does."""
    n = graph.nodes
    tree, spare = Tree(*np.empty((4, n), np.int32)), np.empty((5, n), np.int32)
    parent, step_of = spare[0], spare[1]
    _find_parents(graph, order, parent, step_of, spare[2])
    _postorder(order, parent, tree, step_of, spare[2], spare[3], spare[4])
    np.take(graph.weights, tree.order, out=tree.widths)
    _count(graph, tree, step_of, spare[0], spare[2], spare[3], spare[4])
    return tree


@kernel
def _totals(widths: Array, heights: Array) -> tuple[float, float]:
    entries = multiplications = 0.0
    for k in range(len(widths)):
        width, below = float(widths[k]), float(heights[k] - widths[k])
        entries += width * (2 * below + width)
        multiplications += width * (below * (below + width - 1) + (width - 1) * (2 * width - 1) / 6)
    return entries, multiplications


@kernel
def _find_parents(graph: Graph, order: Array, parent: Array, step_of: Array, ancestor: Array) -> None:
    for k, i in enumerate(order):
        step_of[i] = k
    for k, i in enumerate(order):
        parent[k], ancestor[k] = ROOT, k
        for j in graph.neighbours[graph.starts[i] : graph.starts[i + 1]]:
            step = signed(step_of[j])
            while step < k:
                above, ancestor[unsigned(step)] = ancestor[unsigned(step)], k
                if above == step:
                    parent[step] = above = k
                step = above


@kernel
def _postorder(order: Array, parent: Array, tree: Tree, step_of: Array, size: Array, end: Array, first: Array) -> None:
    """Also leaves the first step of each subtree in `first`."""
    n = roots_end = len(order)
    for k in range(n):
        size[k] = 1
    for k in range(n):
        if parent[k] != ROOT:
            size[parent[k]] += size[k]
    for k in range(n - 1, -1, -1):
        if parent[k] == ROOT:
            step, above, roots_end = roots_end - 1, ROOT, roots_end - size[k]
        else:
            step, above = end[parent[k]] - 1, step_of[order[parent[k]]]
            end[parent[k]] -= size[k]
        end[k] = step_of[order[k]] = step
        tree.order[step], tree.parent[step], first[step] = order[k], above, step + 1 - size[k]


@kernel
def _count(graph: Graph, tree: Tree, step_of: Array, ancestor: Array, leaf: Array, seen: Array, first: Array) -> None:
    """Row i of L is a subtree. Its weight is added at each leaf, and taken away where two leaves' paths meet."""
    order, parent, widths, heights = tree
    for k in range(len(order)):
        ancestor[k], leaf[k], seen[k], heights[k] = k, ROOT, ROOT, 0
    for k, node in enumerate(order):
        for j in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
            i = unsigned(step_of[j])
            if signed(i) < k:
                continue
            if seen[i] < first[k]:
                heights[k] += widths[i]
                meeting, leaf[i] = leaf[i], k
                if meeting != ROOT:
                    while ancestor[meeting] != meeting:
                        ancestor[meeting] = ancestor[ancestor[meeting]]
                        meeting = ancestor[meeting]
                    heights[meeting] -= widths[i]
            seen[i] = k
        if parent[k] != ROOT:
            ancestor[k] = parent[k]
    for k in range(len(order)):
        if parent[k] != ROOT:
            heights[parent[k]] += heights[k] - widths[k]
