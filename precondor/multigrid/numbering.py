"""Numbers the nodes so that neighbours lie close in memory, and copies A into blocks in that order."""

import functools
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import opaque, prefetch
from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.multigrid.blocks import Blocks, node_side, room_for
from precondor.multigrid.components import Components
from precondor.multigrid.crew import Crew

ABSENT = -1
_SAMPLED = 100
_NEAR = 2.5  # times nodes^⅔, which is how far a row of a cubic grid reaches
_AHEAD = 6  # rows


class Numbering(NamedTuple):
    """`slots` has the place of each unknown, and `unknowns` what lies in each place, or ABSENT."""

    size: int
    slots: Array
    unknowns: Array
    unchanged: bool


def unchanged(n: int) -> Numbering:
    natural = np.arange(n, dtype=np.uint32)
    return Numbering(1, natural, natural.view(np.int32), True)


def numbered(rows: Rows, components: Components, budget: Budget) -> Numbering:
    """Breadth first, unless the present order is as good. A mesh generator's seldom is."""
    (size, slots), nodes, n = components, components.nodes, len(components.slots)
    unknowns = np.full(nodes * size, ABSENT, np.int32)
    unknowns[slots] = np.arange(n, dtype=np.int32)
    node_of = slots // np.uint32(size) if size > 1 else slots
    if _is_local(rows, node_of, nodes):
        return Numbering(size, slots, unknowns, False) if size > 1 else unchanged(n)
    order = np.empty(nodes + 1, np.uint32)
    _breadth_first(rows, node_of, unknowns.reshape(nodes, size).max(axis=1), np.zeros(nodes, np.uint8), order)
    budget.spend(work.breadth_first(len(rows.values) // size, n))
    unknowns = unknowns.reshape(nodes, size)[order[:nodes]].ravel()
    slots = np.empty(n + 1, np.uint32)
    slots[unknowns] = np.arange(len(unknowns), dtype=np.uint32)
    return Numbering(size, slots[:n], unknowns, False)


def _is_local(rows: Rows, node_of: Array, nodes: int) -> bool:
    sample = np.arange(0, len(node_of), len(node_of) // _SAMPLED | 1)
    sample = sample[rows.starts[sample] < rows.starts[sample + 1]]
    ends = node_of[rows.columns[[rows.starts[sample], rows.starts[sample + 1] - 1]]].astype(np.int64)
    return not sample.size or bool(np.abs(ends - node_of[sample]).max(axis=0).mean() <= _NEAR * nodes ** (2 / 3))


def in_blocks(rows: Rows, numbering: Numbering, modes: Array | None, crew: Crew) -> Blocks:
    n, size = len(numbering.slots), numbering.size
    side = node_side(size, size if modes is None else modes.shape[1], rows.values.dtype)
    if numbering.unchanged:
        return Blocks(*rows, n, side, side)
    nodes = len(numbering.unknowns) // size

    def filler() -> Any:
        return functools.partial(_gather, rows, numbering, np.full(nodes * (size > 1), -1, np.int64))

    shape, expected = room_for(0, 0, nodes, side, side, rows.values.dtype), len(rows.values) // size**2
    return crew.build(filler, shape, int(1.15 * expected), np.arange(nodes + 1))


@kernel
def _breadth_first(rows: Rows, node_of: Array, row_of: Array, seen: Array, order: Array) -> None:
    starts, columns, _ = rows
    end, root = unsigned(0), 0
    for step in range(len(seen)):
        if step == signed(end):
            while seen[root]:
                root += 1
            order[end], seen[root], end = root, 1, end + unsigned(1)
        if step + 2 * _AHEAD < signed(end):
            prefetch(starts, row_of[order[step + 2 * _AHEAD]])
            prefetch(columns, starts[row_of[order[step + _AHEAD]]])
        i = row_of[order[step]]
        k, stop = unsigned(starts[i]), unsigned(starts[i + 1])
        while k < stop:
            order[end] = j = node_of[columns[k]]
            end += unsigned(seen[j] == 0)
            seen[j], k = 1, opaque(k + unsigned(1))


@kernel
def _gather(rows: Rows, numbering: Numbering, place: Array, first: int, stop: int, result: Blocks) -> tuple[int, float]:
    starts, columns, values = rows
    size, slots, unknowns = unsigned(len(result.tall)), numbering.slots, numbering.unknowns
    end, one, area = unsigned(0), unsigned(1), size * size
    for node in range(first, stop):
        if signed(end) + result.span > len(result.columns):
            return node - first, work.RENUMBERED_ENTRY * signed(end * area)
        begin = end
        for a in range(size):
            at = unsigned(node) * size + a
            if signed(at) + 2 * _AHEAD < len(unknowns):
                prefetch(starts, unknowns[signed(at) + 2 * _AHEAD])
                later = starts[max(unknowns[signed(at) + _AHEAD], 0)]
                prefetch(columns, later)
                prefetch(values, later)
                prefetch(values, later + 8)
            i = unknowns[at]
            k, last = unsigned(starts[max(i, 0)]), unsigned(starts[i + 1])
            while k < last:
                slot = unsigned(slots[columns[k]])
                if size == one:
                    result.columns[end], result.values[end], end = slot, values[k], end + one
                else:
                    j = slot // size
                    if place[j] < 0:
                        place[j], result.columns[end] = end, j
                        for entry in range(area):
                            result.values[end * area + entry] = 0
                        end += one
                    result.values[unsigned(place[j]) * area + a * size + slot % size] = values[k]
                k = opaque(k + one)
        for k in range(begin, end if size > one else begin):
            place[result.columns[k]] = -1
        result.starts[node - first + 1] = end
    return stop - first, work.RENUMBERED_ENTRY * signed(end * area)
