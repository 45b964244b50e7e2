"""Classical coarsening and interpolation (Ruge and Stüben, 1987), for real numbers."""

import functools
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, sparse_kernel
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK
from precondor.multigrid.blocks import Blocks, adjoint_of
from precondor.multigrid.coarsening import Grid, Transfer
from precondor.multigrid.crew import Crew
from precondor.multigrid.strength import strong_part

_OPEN, _FINE, _COARSE = range(3)
_NONE = -1
_SPLITTING_BYTES = 24  # for each node


class _Queue(NamedTuple):
    """The open nodes, in one doubly linked list for each merit. The oldest comes first."""

    merits: Array
    before: Array
    after: Array
    heads: Array
    tails: Array


def coarsen(threshold: float, grid: Grid, numbers: Array | None, crew: Crew) -> Transfer:
    """The choice has each node's number on the coarse level, or -1."""
    matrix, n = grid.matrix, grid.matrix.nodes
    strong = strong_part(matrix, grid.diagonal.entries, threshold, np.ones(n), crew)
    if numbers is None:
        crew.budget.require(2 * strong.bytes + _SPLITTING_BYTES * n, "splitting the nodes")
        numbers = _numbers(strong)
        crew.budget.spend(work.classical_splitting(len(strong.columns), n))

    def filler() -> Any:
        return functools.partial(_interpolate, strong, numbers, np.full(n, _NONE, np.int32))

    shape = strong._replace(span=int(numbers.max()) + 1)
    with crew.budget.holding(strong.bytes + 4 * (crew.threads + 1) * n, "interpolation"):
        return Transfer(crew.build(filler, shape, len(strong.columns), strong.starts), None, numbers)


def _numbers(strong: Blocks) -> Array:
    dependants, n = adjoint_of(strong), strong.nodes
    merits, states = np.diff(dependants.starts).astype(np.int32) - 1, np.zeros(n, np.uint8)
    states[np.diff(strong.starts) == 1] = _FINE
    ends = np.full((2, 2 * int(merits.max()) + 1), _NONE, np.int32)
    _split(strong, dependants, _Queue(merits, *np.empty((2, n), np.int32), *ends), states)
    return np.where(states == _COARSE, np.cumsum(states == _COARSE, dtype=np.int32) - 1, np.int32(_NONE))


@sparse_kernel
def _append(queue: _Queue, i: int) -> None:
    merit = queue.merits[i]
    queue.before[i], queue.after[i] = queue.tails[merit], _NONE
    if queue.tails[merit] == _NONE:
        queue.heads[merit] = i
    else:
        queue.after[queue.tails[merit]] = i
    queue.tails[merit] = i


@sparse_kernel
def _remove(queue: _Queue, i: int) -> None:
    before, after = queue.before[i], queue.after[i]
    if before == _NONE:
        queue.heads[queue.merits[i]] = after
    else:
        queue.after[before] = after
    if after == _NONE:
        queue.tails[queue.merits[i]] = before
    else:
        queue.before[after] = before


@kernel
def _reweigh(strong: Blocks, i: int, change: int, queue: _Queue, states: Array) -> int:
    """Changes the merit of the open nodes that i depends on. Returns the highest."""
    best = 0
    for j in strong.columns[strong.starts[i] : strong.starts[i + 1]]:
        if states[j] == _OPEN:
            _remove(queue, signed(j))
            queue.merits[j] += change
            _append(queue, signed(j))
            best = max(best, queue.merits[j])
    return best


@kernel
def _split(strong: Blocks, dependants: Blocks, queue: _Queue, states: Array) -> None:
    """The node that most others need is kept, and they become fine. A fine one counts twice."""
    for i in range(len(states)):
        if states[i] == _OPEN:
            _append(queue, i)
    best = len(queue.heads) - 1
    while best >= 0:
        i = signed(queue.heads[best])
        if i == _NONE:
            best -= 1
            continue
        _remove(queue, i)
        states[i] = _COARSE if best else _FINE
        for j in dependants.columns[dependants.starts[i] : dependants.starts[i + 1]]:
            if states[j] == _OPEN:
                _remove(queue, signed(j))
                states[j] = _FINE
                best = max(best, _reweigh(strong, signed(j), signed(1), queue, states))
        if states[i] == _COARSE:
            _reweigh(strong, i, signed(-1), queue, states)


@kernel
def _interpolate(strong: Blocks, numbers: Array, place: Array, first: int, stop: int, P: Blocks) -> tuple[int, float]:
    """A fine point takes its strong coarse neighbours.

    A strong fine neighbour is shared out among those that it depends on too, or else joins the diagonal.
    """
    starts, columns, values = strong.starts, strong.columns, strong.values
    end, paths = 0, 0.0
    for i in range(first, stop):
        if paths > SLICE_WORK or end + P.span > len(P.columns):
            return i - first, paths
        begin, last = end, signed(starts[i + 1]) - 1
        if numbers[i] >= 0:
            P.columns[end], P.values[end] = numbers[i], 1
            P.starts[i - first + 1] = end = end + 1
            continue
        pivot = values[last]
        for k in range(signed(starts[i]), last):
            if numbers[columns[k]] >= 0:
                P.columns[end], P.values[end], place[columns[k]] = numbers[columns[k]], values[k], end
                end += 1
        for k in range(signed(starts[i]), last):
            j, shared = columns[k], values.dtype.type(0)
            if numbers[j] >= 0:
                continue
            paths += work.INTERPOLATION_PATH * (starts[j + 1] - starts[j])
            for at in range(starts[j], starts[j + 1]):
                shared += values[at] * (place[columns[at]] >= 0)
            if shared == 0:
                pivot += values[k]
                continue
            for at in range(starts[j], starts[j + 1]):
                if place[columns[at]] >= 0:
                    P.values[place[columns[at]]] += values[k] / shared * values[at]
        for k in range(signed(starts[i]), last):
            place[columns[k]] = _NONE
        for at in range(begin, end):
            P.values[at] *= -1 / pivot if pivot != 0 else 0
        P.starts[i - first + 1] = end
    return stop - first, paths
