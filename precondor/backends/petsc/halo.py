"""This rank's rows, over its own columns and then the others that they touch, so that our kernels can read them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from precondor.backends.petsc.ranks import MpiRanks
from precondor.compiled.jit import Array
from precondor.compiled.sparse import csr_of
from precondor.core.blocks import Blocks
from precondor.core.structure import Lines, Structure, structure_of, survey
from precondor.matrix.canonical import Matrix

_MARKS_AN_ENTRY = 8


class Halo:
    """`matrix` comes with the whole's column numbers, and is given local ones."""

    def __init__(self, matrix: Matrix, aij: Any, ranks: MpiRanks) -> None:
        (first, _), count, rows = aij.getOwnershipRange(), matrix.n, matrix.rows
        columns = rows.columns - np.uint32(first)  # those below wrap round
        outside = np.flatnonzero(columns >= count)
        ghosts, places = _distinct(rows.columns[outside], aij.getSize()[1])
        columns[outside] = count + places
        self.matrix, matrix.rows, self._ranks = matrix, rows._replace(columns=columns), ranks
        self.width = count + len(ghosts)
        self._extended = np.zeros(self.width, matrix.dtype)
        self._own = PETSc.Vec().createWithArray(self._extended[:count], aij.getSizes()[0], comm=aij.comm)
        self._ghosts = PETSc.Vec().createWithArray(self._extended[count:], comm=PETSc.COMM_SELF)
        wanted = PETSc.IS().createGeneral(ghosts.astype(PETSc.IntType), PETSc.COMM_SELF)
        self._scatter = PETSc.Scatter().create(self._own, wanted, self._ghosts, None)

    def extended(self, x: Array) -> Array:
        """Valid until the next call."""
        self._extended[: len(x)] = x
        self._scatter.scatter(self._own, self._ghosts)
        return self._extended

    def transpose_times(self, x: Array) -> Array:
        """From the entries, since PETSc would trust a flag that says A is symmetric."""
        return self._added_up(csr_of(self.matrix.rows, self.width).T @ x)

    def structure(self) -> Structure:
        found = survey(self.matrix, self.width)
        columns = Lines(self._added_up(found.columns.sums), self._added_up(found.columns.sizes).real)
        blocks = self._blocks(found.labels, found.block_count, found.columns.sizes[self.matrix.n :] > 0)
        return structure_of(found._replace(columns=columns), blocks, self.matrix)

    def _blocks(self, labels: Array, count: int, is_touched: Array) -> Blocks:
        """Joins the ranks' own components, by the few links between them that are not alike."""
        from scipy.sparse.csgraph import connected_components

        n, ranks = self.matrix.n, self._ranks
        offset = ranks.mpi.exscan(count) or 0
        theirs = self.extended(labels[:n] + float(offset))[n:].real.astype(np.int64)
        keys = np.unique((labels[n:].astype(np.int64) << 32 | theirs)[is_touched])
        own_links = np.column_stack([(keys >> 32) + offset, keys & 0xFFFFFFFF])
        linked, ends = np.unique(np.concatenate(ranks.gathered([own_links])), return_inverse=True)
        graph = sp.coo_array((np.ones(ends.size // 2), tuple(ends.reshape(-1, 2).T)), shape=(len(linked) + 1,) * 2)
        shared, joined = connected_components(graph, directed=False)
        numbers, is_own = np.full(count, -1), (offset <= linked) & (linked < offset + count)
        numbers[linked[is_own] - offset] = joined[:-1][is_own]
        alone = (numbers < 0) & (np.bincount(labels[:n], minlength=count) > 0)
        numbers[alone] = shared - 1 + np.arange(np.count_nonzero(alone))
        whole = shared - 1 + int(np.count_nonzero(alone))
        return Blocks(numbers[labels[:n]], whole, whole if ranks.size == 1 else shared - 1, ranks)

    def _added_up(self, parts: Array) -> Array:
        self._extended[:] = parts
        self._scatter.scatter(self._ghosts, self._own, addv=True, mode=True)
        return self._extended[: self.matrix.n].copy()


def _distinct(columns: Array, n: int) -> tuple[Array, Array]:
    """The distinct ones, and each one's place among them. Sorting is slow, but marking takes memory for all n."""
    if n > _MARKS_AN_ENTRY * len(columns):
        return np.unique(columns, return_inverse=True)
    is_used = np.zeros(n, bool)
    is_used[columns] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[columns]
