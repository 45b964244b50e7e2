"""Compressed rows of small dense blocks, which is how multigrid holds every matrix. A scalar one has 1 × 1 blocks."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.small import Side, invert, side
from precondor.compiled.sparse import Rows

# Unknowns at a node, and modes: scalars, vectors, and solids and shells with their rigid-body modes.
UNROLLED = {(size, size) for size in range(1, 7)} | {(2, 3), (3, 6)}


class Blocks(NamedTuple):
    """Columns may come in any order. A block lies in `values` row by row, and is len(tall) × len(wide)."""

    starts: Array
    columns: Array
    values: Array
    span: int  # the number of block columns
    tall: Side
    wide: Side

    @property
    def nodes(self) -> int:
        return len(self.starts) - 1

    @property
    def area(self) -> int:
        return len(self.tall) * len(self.wide)

    @property
    def bytes(self) -> int:
        return self.starts.nbytes + self.columns.nbytes + self.values.nbytes

    @property
    def stacked(self) -> Array:
        return self.values.reshape(-1, len(self.tall), len(self.wide))

    def trimmed(self) -> "Blocks":
        """Gives back the room that was not filled, without a copy. Nothing else may refer to it."""
        self.columns.resize(int(self.starts[-1]), refcheck=False)
        self.values.resize(int(self.starts[-1]) * self.area, refcheck=False)
        return self


class Diagonal(NamedTuple):
    """An unknown that nothing uses has a one. A singular block's inverse is that of its own diagonal."""

    entries: Array
    inverse_blocks: Array
    scale: Array  # on both sides, it gives entries of size one


def node_side(size: int, modes: int, dtype: Any) -> Side:
    """For a finest level with `size` unknowns at a node, whose coarse levels will have `modes`."""
    return side(size, unrolled=(size, modes) in UNROLLED and (size == 1 or dtype.kind != "c"))


def scalar_blocks(rows: Rows, width: int) -> Blocks:
    return Blocks(*rows, width, side(1), side(1))


def room_for(nodes: int, capacity: int, span: int, tall: Side, wide: Side, dtype: Any) -> Blocks:
    starts, columns = np.zeros(nodes + 1, np.uint32), np.empty(capacity, np.uint32)
    return Blocks(starts, columns, np.empty(capacity * len(tall) * len(wide), dtype), span, tall, wide)


def bsr_of(matrix: Blocks) -> Any:
    """Shares the arrays."""
    parts = matrix.stacked, matrix.columns.view(np.int32), matrix.starts.view(np.int32)
    return sp.bsr_array(parts, shape=(matrix.nodes * len(matrix.tall), matrix.span * len(matrix.wide)))


def adjoint_of(matrix: Blocks) -> Blocks:
    result = room_for(matrix.span, len(matrix.columns), matrix.nodes, matrix.wide, matrix.tall, matrix.values.dtype)
    _mirror(matrix, result)
    return result


def diagonal_of(matrix: Blocks) -> Diagonal:
    size, dtype = len(matrix.tall), matrix.values.dtype
    entries, blocks = np.empty(matrix.nodes * size, dtype), np.zeros(matrix.nodes * size * size, dtype)
    _invert_diagonal(matrix, entries, blocks, np.empty(size * size, dtype))
    return Diagonal(entries, blocks.reshape(-1, size, size), 1 / np.sqrt(np.abs(entries)))


@kernel
def _mirror(matrix: Blocks, result: Blocks) -> None:
    tall, wide, one = unsigned(len(matrix.tall)), unsigned(len(matrix.wide)), unsigned(1)
    ends = result.starts[1:]
    for j in matrix.columns:
        ends[j] += 1
    total = 0
    for j in range(len(ends)):
        total, ends[j] = total + ends[j], total
    for i in range(len(matrix.starts) - 1):
        for k in range(unsigned(matrix.starts[i]), unsigned(matrix.starts[i + 1])):
            at = unsigned(ends[matrix.columns[k]])
            ends[matrix.columns[k]], result.columns[at] = at + one, i
            for a in range(tall):
                for b in range(wide):
                    result.values[(at * wide + b) * tall + a] = matrix.values[(k * tall + a) * wide + b].conjugate()


@kernel
def _invert_diagonal(matrix: Blocks, entries: Array, blocks: Array, scratch: Array) -> None:
    size, area = len(matrix.tall), len(matrix.tall) ** 2
    for i in range(len(matrix.starts) - 1):
        block, found = blocks[i * area :], -1
        for k in range(unsigned(matrix.starts[i]), unsigned(matrix.starts[i + 1])):
            found = signed(k) if matrix.columns[k] == i else found
        for at in range(area if found >= 0 else 0):
            block[at] = matrix.values[found * area + at]
        for a in range(size):
            entries[i * size + a] = block[a * (size + 1)] = block[a * (size + 1)] or 1
        if size == 1 or not invert(block, scratch, size):
            for at in range(area):
                block[at] = 0 if at % (size + 1) else 1 / entries[i * size + at // size]
