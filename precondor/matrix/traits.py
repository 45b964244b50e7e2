"""Facts about a matrix that decide which candidates apply. None depends on its units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from precondor.compiled.jit import Array, kernel, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON

NO_ENTRY = -1
LARGEST_BLOCK = 8
_ASYMMETRY = 1e-10  # what assembly in floating point may leave, relative to the two rows
_SAMPLED_BLOCKS = 100


@dataclass(frozen=True)
class Traits:
    n: int
    nnz: int
    missing_diagonals: int  # rows that store no diagonal entry
    zero_diagonals: int  # those, and rows where it is negligible
    empty_rows: int
    is_complex: bool
    hermitian: bool
    definite_diagonal: bool  # no two diagonal entries differ in sign
    saddle: bool  # the rows with zero diagonals meet their columns in a zero block, and are at most half
    block_size: int
    complex_symmetric: bool = False  # A = Aᵀ, and not real


def traits_of(rows: Rows, diagonal_at: Array, diagonal: Array, row_max: Array) -> Traits:
    n = len(diagonal)
    zero = zero_diagonal(diagonal, row_max)
    zeros = int(np.count_nonzero(zero))
    is_complex = diagonal.dtype.kind == "c"
    return Traits(
        n=n,
        nnz=len(rows.values),
        missing_diagonals=int(np.count_nonzero(diagonal_at == NO_ENTRY)) if zeros else 0,
        zero_diagonals=zeros,
        empty_rows=n - int(np.count_nonzero(row_max)),
        is_complex=is_complex,
        hermitian=is_symmetric(rows, row_max, True),
        definite_diagonal=bool(diagonal.real.min() >= 0 or diagonal.real.max() <= 0),
        saddle=0 < 2 * zeros <= n and _is_zero_block(rows, row_max, zero),
        block_size=_block_size(rows, np.zeros(n, np.int32)),
        complex_symmetric=is_complex and is_symmetric(rows, row_max, False),
    )


def is_symmetric(rows: Rows, row_max: Array, conjugate: bool, ignored: Array | None = None) -> bool:
    """Apart from the rows and columns that are `ignored`."""
    ignored = np.zeros(len(row_max), np.bool_) if ignored is None else ignored
    return _is_symmetric(rows, row_max, conjugate, ignored, rows.starts[:-1].copy())


def zero_diagonal(diagonal: Array, row_max: Array) -> Array:
    zero: Array = np.abs(diagonal) <= EPSILON * row_max
    return zero


@kernel
def _is_symmetric(rows: Rows, row_max: Array, conjugate: bool, ignored: Array, cursor: Array) -> bool:
    """Row j is asked for ever later columns, so its cursor only advances. What it passes over has no mirror image."""
    starts, columns, values = rows
    for i in range(len(cursor)):
        uneven = False
        for k in range(unsigned(cursor[i]), unsigned(starts[i + 1])):
            j, gap = columns[k], values[k]
            at, end = unsigned(cursor[j]), unsigned(starts[j + 1] if j > i else 0)
            while at < end and columns[at] < i:
                uneven |= _matters(values[at], row_max, ignored, j, columns[at])
                at += unsigned(1)
            if j == i:
                gap -= gap.conjugate() if conjugate else gap
            elif at < end and columns[at] == i:
                gap -= values[at].conjugate() if conjugate else values[at]
                at += unsigned(1)
            cursor[j] = at
            uneven |= _matters(gap, row_max, ignored, np.uint32(i), j)
        if uneven:
            return False
    return True


@sparse_kernel
def _matters(gap: Any, row_max: Array, ignored: Array, i: Any, j: Any) -> Any:
    return abs(gap) > _ASYMMETRY * min(row_max[i], row_max[j]) and not (ignored[i] or ignored[j])


@kernel
def _is_zero_block(rows: Rows, row_max: Array, zero: Array) -> bool:
    coupled = False
    for i in range(len(zero)):
        if zero[i]:
            coupled |= row_max[i] > 0
            for k in range(rows.starts[i], rows.starts[i + 1]):
                if zero[rows.columns[k]] and abs(rows.values[k]) > EPSILON * row_max[i]:
                    return False
    return coupled


@kernel
def _block_size(rows: Rows, seen: Array) -> int:
    """The largest size at which the rows of a block touch the same blocks, and fill them at least half."""
    n, stamp = len(seen), 0
    best, best_fill = 1, 0.0
    for size in range(2, min(LARGEST_BLOCK, n // 4) + 1):
        if n % size:
            continue
        entries = blocks = touches = 0
        for block_row in range(0, n // size, n // size // _SAMPLED_BLOCKS | 1):
            first_stamp = stamp + 1
            for i in range(block_row * size, (block_row + 1) * size):
                stamp += 1
                for k in range(rows.starts[i], rows.starts[i + 1]):
                    block = rows.columns[k] // size
                    blocks += seen[block] < first_stamp
                    touches += seen[block] < stamp
                    seen[block] = stamp
                    entries += 1
        fill = entries / max(blocks * size * size, 1)
        if touches >= 0.95 * blocks * size and fill >= max(0.5, 0.95 * best_fill) and blocks > 0:
            best, best_fill = size, fill
    return best
