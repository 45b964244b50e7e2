"""Where the entries of B's factors lie, and which entry of A each starts from (Davis, 2005).

B is block lower triangular, and only its diagonal blocks are factorised. Their pattern is taken as symmetric, so
L and Uᵀ share their indices. One block may be the *core*, which is left to another factorisation.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arrangement

FILL = NO_CORE = -1
_ROOT = -1


class Lists(NamedTuple):
    starts: Array
    members: Array


class Skeleton(NamedTuple):
    bounds: Array  # of the blocks
    core: int  # which block
    below: Lists  # the rows in each column of L, rising
    before: Lists  # the columns in each row of L, each ahead of those that it updates
    sources: Array  # for each member of `before`, in L and then in U: its place in A's values, or FILL
    diagonal: Array  # likewise
    coupling: Rows  # what lies left of the blocks; its values are places in A's
    absent: Array  # the places of the stored zeros that it does not allow for

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (*self.below, *self.before, self.sources, self.diagonal, *self.coupling))


class _Sorted(NamedTuple):
    """A's entries. Those of the blocks go by the later of their row and column."""

    inside: Rows  # a column is twice the earlier of the two, plus 1 in U; a value is a place in A's
    coupling: Rows
    diagonal: Array
    absent: Array


def skeleton_of(
    rows: Rows, counted: Array, arrangement: Arrangement, bounds: Array, core: int, most: float, budget: Budget
) -> Skeleton | None:
    """For the entries that are `counted`. None if the factors would have more than `most` entries."""
    n, nnz = len(arrangement.rows), len(rows.values)
    budget.require(9 * nnz + 40 * n, "the factors' pattern")
    entries = _sorted(rows, counted, arrangement, bounds, core)
    parent, seen, where = np.full((3, n), _ROOT, np.int32)
    heights, ends = np.zeros(n, np.uint32), np.zeros(n + 1, np.uint32)
    if not _count(entries.inside, parent, seen, heights, ends, int(min(most, 2**31)) // 2):
        return None
    pairs, starts = int(ends[n]), np.zeros(n + 1, np.uint32)
    budget.require(16 * pairs + 9 * nnz + 40 * n, "the factors' pattern")
    np.cumsum(heights, out=starts[1:])
    below, before = Lists(starts, np.empty(pairs, np.uint32)), Lists(ends, np.empty(pairs, np.uint32))
    sources = np.full(2 * pairs, FILL, np.int32)
    _list(entries.inside, parent, seen, where, starts[:-1].copy(), below.members, before, sources)
    budget.spend(work.skeleton(2 * pairs, nnz, n))
    if core == NO_CORE and not len(entries.coupling.values):
        bounds = bounds[[0, -1]]
    absent = np.flatnonzero(entries.absent)
    return Skeleton(bounds, core, below, before, sources, entries.diagonal, entries.coupling, absent)


def _sorted(rows: Rows, counted: Array, arrangement: Arrangement, bounds: Array, core: int) -> _Sorted:
    n = len(arrangement.rows)
    place, (inside, outside) = np.empty(n, np.int32), np.zeros((2, n + 2), np.uint32)
    place[arrangement.columns] = np.arange(n, dtype=np.int32)
    diagonal, absent = np.full(n, FILL, np.int32), np.zeros(len(counted), np.bool_)
    for counting in (True, False):
        lists = (Rows(s, np.empty(s[-1], np.uint32), np.empty(s[-1], np.int32)) for s in (inside, outside))
        found = _Sorted(next(lists), next(lists), diagonal, absent)
        _sort(rows.starts, rows.columns, counted, arrangement.rows, place, bounds, core, found, counting)
    return found


@kernel
def _sort(
    starts: Array,
    columns: Array,
    counted: Array,
    order: Array,
    place: Array,
    bounds: Array,
    core: int,
    found: _Sorted,
    counting: bool,
) -> None:
    """Counts lie two places on. Summed, they serve as cursors, which end as the starts."""
    inside, coupling = found.inside, found.coupling
    for block in range(len(bounds) - 1):
        first, end = signed(bounds[block]), signed(bounds[block + 1])
        for p in range(first, end):
            i = unsigned(order[p])
            for k in range(unsigned(starts[i]), unsigned(starts[i + unsigned(1)])):
                q = signed(place[columns[k]])
                if q >= end or not counted[k]:
                    found.absent[k] = True
                elif q < first:
                    at = coupling.starts[p + 1 + counting]
                    coupling.starts[p + 1 + counting] = at + 1
                    if not counting:
                        coupling.columns[at], coupling.values[at] = q, k
                elif q == p:
                    found.diagonal[p] = k
                elif block != core:
                    cursor = unsigned(max(p, q) + 1 + counting)
                    at = inside.starts[cursor]
                    inside.starts[cursor] = at + 1
                    if not counting:
                        inside.columns[at], inside.values[at] = 2 * min(p, q) + (q > p), k
    for p in range(len(order) + 1 if counting else 0):
        inside.starts[p + 1] += inside.starts[p]
        coupling.starts[p + 1] += coupling.starts[p]


@kernel
def _count(inside: Rows, parent: Array, seen: Array, heights: Array, ends: Array, most: int) -> bool:
    """Row i of L lies on the tree's paths from its entries in B up to i."""
    total = 0
    for i in range(len(parent)):
        seen[i] = i
        for at in range(unsigned(inside.starts[i]), unsigned(inside.starts[i + 1])):
            k = unsigned(inside.columns[at] >> 1)
            while seen[k] != i:
                parent[k] = i if parent[k] == _ROOT else parent[k]
                seen[k], heights[k], total = i, heights[k] + 1, total + 1
                k = unsigned(parent[k])
        if total > most:
            return False
        ends[i + 1] = total
    return True


@kernel
def _list(
    inside: Rows, parent: Array, seen: Array, where: Array, cursor: Array, below: Array, before: Lists, sources: Array
) -> None:
    """Each path is gathered at the front of the row's list, and then put ahead of the earlier ones at its back."""
    members, one = before.members, unsigned(1)
    for i in range(len(parent)):
        seen[i], front, back = i, unsigned(before.starts[i]), unsigned(before.starts[i + 1])
        for at in range(unsigned(inside.starts[i]), unsigned(inside.starts[i + 1])):
            k = own = unsigned(inside.columns[at] >> 1)
            end = front
            while seen[k] != i:
                seen[k], members[end], below[cursor[k]] = i, k, i
                cursor[k] += 1
                k, end = unsigned(parent[k]), end + one
            while end > front:
                end, back = end - one, back - one
                members[back] = members[end]
                where[members[back]] = back
            sources[unsigned(2 * where[own] + (inside.columns[at] & 1))] = inside.values[at]
