"""Divides the tree of panels among threads. A task is a range of panels: whole subtrees, or one panel above them."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.cost.budget import SLICE_WORK
from precondor.factor.tree import ROOT

_TASKS_A_THREAD = 16
_SUBTREES_A_PART = 0.9, 1.3, 2, 3, 5, 8  # that are tried: more of them share more evenly, but leave more above them


class Shares(NamedTuple):
    """Part k takes tasks[cuts[k]:cuts[k + 1]]. The rest lie above all those, in the order of elimination."""

    tasks: Array
    cuts: Array


def tasks_for(parent: Array, costs: Array, threads: int) -> tuple[Array, Array]:
    """Small subtrees, the dearest first, and then the panels above them, the deepest first. Also their costs."""
    before = np.concatenate(([0], np.cumsum(costs)))
    if threads == 1:
        ends = np.unique(np.append(np.searchsorted(before, np.arange(0, before[-1], SLICE_WORK / 4)), len(costs)))
        tasks = np.column_stack((ends[:-1], ends[1:]))
        return tasks, np.diff(before[ends])
    tasks, depth = _divided(parent, before, min(before[-1] / (_TASKS_A_THREAD * threads), SLICE_WORK / 4))
    tasks = tasks[np.argsort(-depth, kind="stable")]
    return tasks, before[tasks[:, 1]] - before[tasks[:, 0]]


def unshared(panels: int) -> Shares:
    return Shares(np.array([[0, panels]]), np.zeros(1, np.int64))


def shares_for(parent: Array, costs: Array, parts: int) -> tuple[Shares, float]:
    """Fixed shares of subtrees, which need not wait for each other. Also the cost of the largest and of the rest."""
    before = np.concatenate(([0], np.cumsum(costs)))
    best, least = unshared(len(costs)), float(before[-1])
    for count in _SUBTREES_A_PART if parts > 1 else ():
        tasks, depth = _divided(parent, before, before[-1] / (count * parts))
        sizes, loads, owners = (
            before[tasks[:, 1]] - before[tasks[:, 0]],
            np.zeros(parts + 1),
            np.full(len(tasks), parts),
        )
        for task in sorted(np.flatnonzero(depth > before[-1]), key=lambda task: -sizes[task]):
            owners[task] = loads[:parts].argmin()
            loads[owners[task]] += sizes[task]
        if (cost := float(loads.max() + sizes[owners == parts].sum())) < least:
            order = np.lexsort((tasks[:, 0], owners))
            best, least = Shares(tasks[order], np.searchsorted(owners[order], np.arange(parts + 1))), cost
    return best, least


def _divided(parent: Array, before: Array, most: float) -> tuple[Array, Array]:
    tasks, depth = np.empty((len(parent), 2), np.int64), np.zeros(len(parent))
    count = _divide(parent, before, most, np.arange(len(parent)), np.empty(len(parent)), tasks, depth)
    return tasks[:count], depth[:count]


@kernel
def _divide(parent: Array, before: Array, most: float, first: Array, path: Array, tasks: Array, depth: Array) -> int:
    """A task's depth is the work from it to the root, so it exceeds that of any task that waits for it."""
    for p in range(len(parent)):
        if parent[p] != ROOT:
            first[parent[p]] = min(first[parent[p]], first[p])
    p, count = len(parent) - 1, 0
    while p >= 0:
        above, begin = 0.0 if parent[p] == ROOT else path[parent[p]], p
        if before[p + 1] - before[first[p]] > most:
            depth[count] = path[p] = above + before[p + 1] - before[p]
        else:
            begin = first[p]
            while begin and parent[begin - 1] == parent[p] and before[p + 1] - before[first[begin - 1]] <= most:
                begin = first[begin - 1]
            depth[count] = before[-1] + before[p + 1] - before[begin]
        tasks[count, 0], tasks[count, 1] = begin, p + 1
        p, count = begin - 1, count + 1
    return count
