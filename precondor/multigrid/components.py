"""Finds which unknowns belong to one node, and which component each is, however they are numbered."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.sparse import Rows, csr_of
from precondor.matrix.traits import LARGEST_BLOCK

_SAMPLED, _LONGEST = 200, 15  # rows; the longest of them lie at vertices, which have one unknown of each component
_FIELDS, _SAMPLED_NODES, _SAME_NEIGHBOURS = (3, 2), 12, 0.8
_GUESSES = 3  # the first heeds only the neighbours whose nodes are whole
_LEAST_FILL = 0.8  # of the places in all nodes


class Components(NamedTuple):
    """Unknown i is component slots[i] % size of node slots[i] // size. A constrained node lacks some."""

    size: int
    slots: Array

    @property
    def nodes(self) -> int:
        return int(self.slots.max()) // self.size + 1


def node_by_node(n: int, size: int) -> Components:
    return Components(size, np.arange(n, dtype=np.uint32))


def components_of(rows: Rows, block_size: int) -> Components:
    """`block_size` is what the diagonal's dense blocks suggest. The columns must be sorted."""
    n = len(rows.starts) - 1
    found = _by_pattern(rows, block_size) or (_field_by_field(rows) if block_size == 1 else None)
    return found if found and _are_coupled(rows, found) else node_by_node(n, block_size)


def _by_pattern(rows: Rows, block_size: int) -> Components | None:
    """The unknowns of a node have the same neighbours, if no zero was dropped. None if `block_size` says as much."""
    n = len(rows.starts) - 1
    sample = np.arange(0, n, n // _SAMPLED | 1)
    longest = sample[np.argsort(rows.starts[sample + 1] - rows.starts[sample], kind="stable")[-_LONGEST:]]
    group, rank, sizes = np.full(n, -1, np.int32), np.empty(n, np.int32), np.empty(n, np.int32)
    size = int(np.bincount(sizes[: _group(rows, longest, group, rank, sizes)]).argmax())
    if size == block_size or not 1 < size <= min(LARGEST_BLOCK, n // 4):
        return None
    group[:] = -1
    sizes = sizes[: _group(rows, np.arange(n), group, rank, sizes)]
    # An edge or a face of a high order has several nodes with one pattern.
    shares = -(-sizes // size)
    node, own = (np.cumsum(shares) - shares)[group], shares[group]
    if np.mean(np.diff(group) == 0) > 0.9 * (1 - 1 / size):
        slots = node * size + rank
    else:
        slots = (node + rank % own) * size + rank // own
    if (lacking := np.flatnonzero(sizes[group] % size)).size:
        slots = _placed(rows, slots, lacking, size)
    found = Components(size, slots.astype(np.uint32))
    return found if n >= _LEAST_FILL * size * found.nodes else None


def _are_coupled(rows: Rows, components: Components) -> bool:
    """Fields that only stored zeros join are better coarsened one by one."""
    size, slots = components
    entries = ((i, slice(*rows.starts[i : i + 2])) for i in range(0, len(slots), len(slots) // _SAMPLED_NODES | 1))
    return any(rows.values[at][slots[rows.columns[at]] % size != slots[i] % size].any() for i, at in entries)


def _placed(rows: Rows, slots: Array, lacking: Array, size: int) -> Array:
    """Where a node lacks a component, each unknown is the one that its neighbours pull on most."""
    A, known, component = csr_of(rows, len(slots)), np.ones(len(slots)), slots % size
    known[lacking], own, pivots = 0, A[lacking], A.diagonal()[lacking]
    for _ in range(_GUESSES):
        pulls = (own @ sp.csr_array((known, component, np.arange(len(slots) + 1)), shape=(len(slots), size))).toarray()
        pulls[np.arange(len(lacking)), component[lacking]] -= known[lacking] * pivots
        component[lacking], known[:] = (pulls * pivots[:, None].conj()).real.argmin(axis=1), 1
    component = component[lacking]
    wanted = slots[lacking] // size * size + component
    refused = np.ones(len(wanted), np.bool_)
    refused[np.unique(wanted, return_index=True)[1]] = False
    wanted[refused] = (slots.max() // size + 1 + np.arange(refused.sum())) * size + component[refused]
    slots[lacking] = wanted
    placed: Array = np.unique(slots // size, return_inverse=True)[1] * size + slots % size
    return placed


def _field_by_field(rows: Rows) -> Components | None:
    """Equal fields, one after the other, that are coupled and have nearly the same neighbours at each node."""
    n, (starts, columns, _) = len(rows.starts) - 1, rows
    for size in _FIELDS:
        count, votes = n // size, 0
        if n % size or count < _SAMPLED_NODES:
            continue
        for node in np.linspace(0, count - 1, _SAMPLED_NODES + 2, dtype=int)[1:-1]:
            own = [columns[starts[i] : starts[i + 1]] for i in range(node, n, count)]
            if (own[0] < count).all():
                continue
            reached = [set((each % count).tolist()) for each in own]
            everywhere = len(set.union(*reached))
            alike = min(map(len, reached)) >= _SAME_NEIGHBOURS * everywhere
            votes += alike and len(own[0]) > everywhere
        if votes >= _SAME_NEIGHBOURS * _SAMPLED_NODES:
            return Components(size, np.arange(n, dtype=np.uint32).reshape(count, size).T.ravel())
    return None


@kernel
def _group(rows: Rows, leaders: Array, group: Array, rank: Array, sizes: Array) -> int:
    """Gathers around each leader its neighbours of the same pattern. Returns the number of groups."""
    starts, columns, count = rows.starts, rows.columns, 0
    for i in leaders:
        if group[i] >= 0:
            continue
        first, length, size = unsigned(starts[i]), unsigned(starts[i + 1] - starts[i]), 0
        for k in range(first, first + length):
            j = columns[k]
            if group[j] >= 0 or starts[j + 1] - starts[j] != length:
                continue
            at = unsigned(0)
            while at < length and columns[first + at] == columns[starts[j] + at]:
                at += unsigned(1)
            if at == length:
                group[j], rank[j], size = count, size, size + 1
        if group[i] < 0:  # it has no diagonal entry
            group[i], rank[i], size = count, size, size + 1
        sizes[count], count = size, count + 1
    return count
