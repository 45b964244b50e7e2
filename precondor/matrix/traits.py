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
_PRODUCT_ASYMMETRY = 1e-13  # so far below it that an asymmetry is most unlikely to cancel that well
_MANY_ENTRIES, _LONG_ROW, _FIRST_SHARE = 300_000, 10, 50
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
        block_size=block_size_of(rows, n, np.zeros(n, np.int32)),
        complex_symmetric=is_complex and is_symmetric(rows, row_max, False),
    )


def is_symmetric(rows: Rows, row_max: Array, conjugate: bool, ignored: Array | None = None) -> bool:
    """Apart from the rows and columns that are `ignored`."""
    n, ignored = len(row_max), np.zeros(len(row_max), np.bool_) if ignored is None else ignored
    if len(rows.values) > max(_MANY_ENTRIES, _LONG_ROW * n):
        if not _is_symmetric(rows, row_max, conjugate, ignored, rows.starts[:-1].copy(), n // _FIRST_SHARE):
            return False
        if _multiplies_like_its_mirror_image(rows, row_max, conjugate):
            return True
    return _is_symmetric(rows, row_max, conjugate, ignored, rows.starts[:-1].copy(), n)


def _multiplies_like_its_mirror_image(rows: Rows, row_max: Array, conjugate: bool) -> bool:
    """On a fixed random vector. For long rows that is several times faster than looking each entry's image up."""
    gaps = np.zeros(len(row_max), rows.values.dtype)
    _subtract_mirrored(rows, conjugate, np.random.default_rng(0).uniform(1, 2, len(row_max)), gaps)
    return bool((np.abs(gaps) <= _PRODUCT_ASYMMETRY * row_max).all())


def zero_diagonal(diagonal: Array, row_max: Array) -> Array:
    zero: Array = np.abs(diagonal) <= EPSILON * row_max
    return zero


@kernel
def _is_symmetric(rows: Rows, row_max: Array, conjugate: bool, ignored: Array, cursor: Array, count: int) -> bool:
    """Row j is asked for ever later columns, so its cursor only advances. What it passes over has no mirror image."""
    starts, columns, values = rows
    for i in range(count):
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
def _subtract_mirrored(rows: Rows, conjugate: bool, x: Array, gaps: Array) -> None:
    starts, columns, values = rows
    for i in range(len(x)):
        own, total = x[i], values.dtype.type(0)
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            j, value = columns[k], values[k]
            total += value * x[j]
            gaps[j] -= (value.conjugate() if conjugate else value) * own
        gaps[i] += total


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
def block_size_of(rows: Rows, whole: int, seen: Array) -> int:
    """The largest size at which the rows of a block touch the same blocks, and fill them at least half.

    `rows` may be a part of the `whole` that begins with a block. `seen` has a zero for each of their columns.
    """
    n, stamp = len(rows.starts) - 1, 0
    best, best_fill = 1, 0.0
    for size in range(2, min(LARGEST_BLOCK, n // 4) + 1):
        if whole % size:
            continue
        entries = blocks = touches = 0
        inverse = 1 / size  # a division would take most of the time
        for block_row in range(0, n // size, n // size // _SAMPLED_BLOCKS | 1):
            first_stamp = stamp + 1
            for i in range(block_row * size, (block_row + 1) * size):
                stamp += 1
                for k in range(unsigned(rows.starts[i]), unsigned(rows.starts[i + 1])):
                    block = np.uint32((rows.columns[k] + 0.5) * inverse)
                    blocks += seen[block] < first_stamp
                    touches += seen[block] < stamp
                    seen[block] = stamp
                    entries += 1
        fill = entries / max(blocks * size * size, 1)
        if touches >= 0.95 * blocks * size and fill >= max(0.5, 0.95 * best_fill) and blocks > 0:
            best, best_fill = size, fill
    return best
