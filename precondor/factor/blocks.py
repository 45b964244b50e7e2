"""The block triangular form of a matrix whose diagonal has been chosen (Tarjan, 1972; Duff and Reid, 1978).

Small blocks need no fill-reducing order. The *core* holds the others, and any small ones that must lie among them.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows, bytes_of, empty_rows, trimmed
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arrangement
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix, matrix_of
from precondor.matrix.traits import is_symmetric

_SMALL = 16  # unknowns
_NEARLY_ALL = 0.95  # a block with this share of them is worth taking out only if it is symmetric
_HEAD, _CORE, _TAIL = range(3)
_UNSEEN = 0


class Blocks(NamedTuple):
    """An unknown is named by its column. Its row uses no unknown of a later block."""

    row_of: Array
    block_of: Array
    bounds: Array
    core: range  # of blocks

    @property
    def in_core(self) -> Array:
        """Rising."""
        return np.flatnonzero((self.block_of >= self.core.start) & (self.block_of < self.core.stop)).astype(np.int32)

    @property
    def estimate_outside_core(self) -> Estimate:
        """As if those blocks were full."""
        sizes = np.diff(self.bounds).astype(float)
        sizes[self.core.start : self.core.stop] = 0
        return Estimate(float(np.square(sizes).sum()), float((sizes * sizes * sizes - sizes).sum()) / 3)

    def merged(self) -> "Blocks":
        """With the core as one block."""
        first, lost = self.core.start, len(self.core) - 1
        block_of = self.block_of - (self.block_of - first).clip(0, lost)
        return Blocks(self.row_of, block_of, np.delete(self.bounds, self.core[1:]), self.core[:1])

    def order(self, of_core: Array) -> Array:
        """Of all the unknowns, given that of the core's."""
        others = np.flatnonzero((self.block_of < self.core.start) | (self.block_of >= self.core.stop))
        unknowns = np.concatenate((of_core, others), dtype=np.int32)
        return unknowns[np.argsort(self.block_of[unknowns], kind="stable")]


class _Search(NamedTuple):
    low: Array  # the earliest visit that an unknown leads to; above every visit once its block is known
    visit: Array
    path: Array
    cursor: Array
    waiting: Array  # from the front; the finished ones fill `found`
    found: Array
    block_of: Array


def blocks_of(matrix: Matrix, nonzero: Array, arrangement: Arrangement, budget: Budget) -> Blocks | None:
    """None if nothing would be gained by them."""
    n, rows = matrix.n, matrix.rows
    budget.require(60 * n, "the block triangular form")
    budget.spend(work.finding_blocks(len(nonzero), n))
    row_of, search = np.empty(n, np.int32), _Search(*np.zeros((7, n), np.uint32))
    row_of[arrangement.columns] = arrangement.rows
    if _find_blocks(rows.starts, rows.columns, nonzero, row_of, search) == 1:
        return None
    block_of = search.block_of.view(np.int32)
    sizes = np.bincount(block_of)
    if sizes.max() > _NEARLY_ALL * n:
        others, conjugations = block_of != sizes.argmax(), (True, False)[: 1 + matrix.traits.is_complex]
        if not any(is_symmetric(rows, matrix.row_max, conjugate, others) for conjugate in conjugations):
            return None
    part = np.where(sizes > _SMALL, _CORE, _HEAD)
    if part.any():
        _place_small_blocks(rows.starts, rows.columns, nonzero, row_of, search, part)
    order, rank = np.argsort(part, kind="stable"), np.empty(len(sizes), np.int32)
    rank[order] = np.arange(len(sizes))
    head, core, _ = np.bincount(part, minlength=3).tolist()
    bounds = np.concatenate(([0], np.cumsum(sizes[order])))
    return Blocks(row_of, rank[block_of], bounds, range(head, head + core))


def core_of(matrix: Matrix, counted: Array, blocks: Blocks, budget: Budget) -> tuple[Matrix, bool]:
    """The diagonal blocks of the core, and whether A has entries between them."""
    unknowns, place = blocks.in_core, np.full(matrix.n, -1, np.int32)
    budget.reserve(bytes_of(matrix.nnz + 8 * matrix.n, matrix.n, matrix.dtype), "the largest blocks")
    budget.spend(2 * work.arranging(matrix.nnz, matrix.n))
    place[unknowns] = np.arange(len(unknowns), dtype=np.int32)
    core = empty_rows(len(unknowns), matrix.nnz, matrix.dtype)
    coupled = _extract(matrix.rows, counted, blocks.row_of, blocks.block_of, unknowns, place, core)
    return matrix_of(trimmed(core), len(unknowns)), coupled


@kernel
def _find_blocks(starts: Array, columns: Array, nonzero: Array, row_of: Array, s: _Search) -> int:
    """Depth first. A block is numbered after all that it uses. Returns how many there are."""
    n = len(row_of)
    visits = waiting = found = blocks = 0
    for root in range(n):
        depth, j = (0 if s.low[root] == _UNSEEN else -1), unsigned(root)
        while depth >= 0:
            if s.low[j] == _UNSEEN:
                visits += 1
                s.low[j] = s.visit[j] = visits
                s.path[depth], s.cursor[depth], s.waiting[waiting] = j, starts[row_of[j]], j
                waiting += 1
            j = unsigned(s.path[depth])
            k, stop, low = unsigned(s.cursor[depth]), unsigned(starts[row_of[j] + 1]), s.low[j]
            while k < stop:
                if nonzero[k]:
                    if s.low[columns[k]] == _UNSEEN:
                        break
                    low = min(low, s.low[columns[k]])
                k += unsigned(1)
            s.low[j], s.cursor[depth] = low, k
            if k < stop:
                depth, j = depth + 1, unsigned(columns[k])
                continue
            depth -= 1
            if low == s.visit[j]:
                while s.low[j] <= n:
                    waiting -= 1
                    member = s.found[found] = s.waiting[waiting]
                    s.low[member], s.block_of[member], found = n + 1, blocks, found + 1
                blocks += 1
    return blocks


@kernel
def _place_small_blocks(starts: Array, columns: Array, nonzero: Array, row_of: Array, s: _Search, part: Array) -> None:
    """One that uses a large block, however indirectly, goes to the tail; unless a large one uses it in turn."""
    n = len(row_of)
    for turn in range(2 * n):
        j = s.found[turn if turn < n else 2 * n - 1 - turn]
        own = s.block_of[j]
        if part[own] == (_HEAD if turn < n else _CORE):
            for k in range(starts[row_of[j]], starts[row_of[j] + 1]):
                used = s.block_of[columns[k]]
                if nonzero[k] and part[used] != _HEAD:
                    part[own if turn < n else used] = _TAIL if turn < n else _CORE


@kernel
def _extract(
    rows: Rows, counted: Array, row_of: Array, block_of: Array, unknowns: Array, place: Array, core: Rows
) -> bool:
    end, coupled = 0, False
    for p, own in enumerate(unknowns):
        for k in range(rows.starts[row_of[own]], rows.starts[row_of[own] + 1]):
            j = rows.columns[k]
            if block_of[j] != block_of[own]:
                coupled |= place[j] >= 0 and rows.values[k] != 0
            elif counted[k]:
                core.columns[end], core.values[end] = place[j], rows.values[k]
                end += 1
        core.starts[p + 1] = signed(end)
    return coupled
