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
_NONE = -1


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


class _Chains(NamedTuple):
    """The blocks' entries, chained by the later of their row and column. An entry is named by its place in A."""

    heads: Array
    links: Array  # for each: the next, and then twice the earlier of its row and column, plus 1 in U


class _Others(NamedTuple):
    diagonal: Array
    coupling: Rows  # filled from the back
    absent: Array


def skeleton_of(
    rows: Rows, counted: Array, arrangement: Arrangement, bounds: Array, core: int, budget: Budget
) -> Skeleton:
    """For the entries that are `counted`."""
    n, nnz = len(arrangement.rows), len(rows.values)
    budget.require(20 * nnz + 40 * n, "the factors' pattern")
    chains, (diagonal, coupling, absent) = _sorted(rows, counted, arrangement, bounds, core)
    parent, seen, where = np.full((3, n), _NONE, np.int32)
    starts, ends = np.zeros((2, n + 1), np.uint32)
    _count(chains, parent, seen, starts, ends)
    pairs = int(ends[n])
    budget.require(16 * pairs + 8 * nnz + 40 * n, "the factors' pattern")
    below, before = Lists(starts, np.empty(pairs, np.uint32)), Lists(ends, np.empty(pairs, np.uint32))
    sources = np.full(2 * pairs, FILL, np.int32)
    _list(chains, parent, seen, where, starts[:-1].copy(), below.members, before, sources)
    budget.spend(work.skeleton(2 * pairs, nnz, n))
    if core == NO_CORE and not len(coupling.values) and len(bounds) > 2:
        bounds = bounds[[0, -1]]
    return Skeleton(bounds, core, below, before, sources, diagonal, coupling, absent)


def _sorted(rows: Rows, counted: Array, arrangement: Arrangement, bounds: Array, core: int) -> tuple[_Chains, _Others]:
    n, nnz = len(arrangement.rows), len(counted)
    chains = _Chains(np.empty(n, np.int32), np.empty((nnz, 2), np.int32))
    coupling = Rows(np.empty(n + 1, np.uint32), np.empty(nnz, np.uint32), np.empty(nnz, np.int32))
    others, place = _Others(np.empty(n, np.int32), coupling, np.empty(nnz, np.int32)), np.empty(n, np.int32)
    absent = _sort(rows.starts, rows.columns, counted, arrangement, place, bounds, core, chains, others)
    first = coupling.starts[0]
    coupling = Rows(coupling.starts - first, coupling.columns[first:].copy(), coupling.values[first:].copy())
    return chains, _Others(others.diagonal, coupling, others.absent[:absent].copy())


@kernel
def _sort(
    starts: Array,
    columns: Array,
    counted: Array,
    how: Arrangement,
    place: Array,
    bounds: Array,
    core: int,
    chains: _Chains,
    others: _Others,
) -> int:
    """Backwards, so that a chain rises, which keeps like columns side by side. Returns how many are absent."""
    (heads, links), coupling, coupled, absent = chains, others.coupling, len(counted), 0
    for q, j in enumerate(how.columns):
        place[j], heads[q] = q, _NONE
    coupling.starts[len(place)] = coupled
    for block in range(len(bounds) - 2, -1, -1):
        first, end = signed(bounds[block]), signed(bounds[block + 1])
        for p in range(end - 1, first - 1, -1):
            i, diagonal = unsigned(how.rows[p]), FILL
            for k in range(unsigned(starts[i]), unsigned(starts[i + unsigned(1)])):
                q = signed(place[columns[k]])
                if q >= end or not counted[k]:
                    others.absent[absent] = k
                    absent += 1
                elif q < first:
                    coupled -= 1
                    coupling.columns[coupled], coupling.values[coupled] = q, k
                elif block != core:
                    later = unsigned(max(p, q))
                    links[k, 0], links[k, 1] = heads[later], 2 * min(p, q) + (q > p)
                    heads[later] = heads[later] if q == p else signed(k)
                    diagonal = signed(k) if q == p else diagonal
            others.diagonal[p], coupling.starts[p] = diagonal, coupled
    return absent


@kernel
def _count(chains: _Chains, parent: Array, seen: Array, starts: Array, ends: Array) -> None:
    """Row i of L lies on the tree's paths from its entries in B up to i."""
    total, one = 0, unsigned(1)
    for i in range(len(parent)):
        seen[i], entry = i, chains.heads[i]
        while entry != _NONE:
            entry, k = chains.links[unsigned(entry), 0], unsigned(chains.links[unsigned(entry), 1]) >> one
            while seen[k] != i:
                parent[k] = i if parent[k] == _NONE else parent[k]
                seen[k], starts[k + one], total = i, starts[k + one] + 1, total + 1
                k = unsigned(parent[k])
        ends[i + 1] = total
    for i in range(len(parent)):
        starts[i + 1] += starts[i]


@kernel
def _list(
    chains: _Chains,
    parent: Array,
    seen: Array,
    where: Array,
    cursor: Array,
    below: Array,
    before: Lists,
    sources: Array,
) -> None:
    """Each path is gathered at the front of the row's list, and then put ahead of the earlier ones at its back."""
    members, one = before.members, unsigned(1)
    for i in range(len(parent)):
        seen[i], entry, front, back = i, chains.heads[i], unsigned(before.starts[i]), unsigned(before.starts[i + 1])
        while entry != _NONE:
            code = unsigned(chains.links[unsigned(entry), 1])
            k, end = code >> one, front
            while seen[k] != i:
                seen[k], members[end], below[cursor[k]] = i, k, i
                cursor[k] += 1
                k, end = unsigned(parent[k]), end + one
            while end > front:
                end, back = end - one, back - one
                members[back] = members[end]
                where[members[back]] = back
            sources[unsigned(2 * where[code >> one]) + (code & one)] = entry
            entry = chains.links[unsigned(entry), 0]
