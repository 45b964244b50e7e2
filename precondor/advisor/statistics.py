"""Statistics of a sample of rows, and a second, coarser picture from the same sample. None depends on units."""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows
from precondor.matrix.canonical import Matrix

DETAIL_SIDE = 16
_SAMPLED_ROWS, _SAMPLED_ENTRIES = 256, 3000
_QUANTILES = (0.0, 0.1, 0.5, 0.9, 1.0)
# Each row gets these numbers. Of the first kind the quantiles are kept, and of the second the means.
_SPREADS = (
    "dominance",
    "row sum",
    "row length",
    "row size",
    "bandwidth",
    "strongest coupling",
    "effective neighbours",
    "two-way coupling",
    "asymmetry",
    "size contrast",
)
_SHARES = (
    "weight with the diagonal's sign",
    "mirrored entries",
    "weight below the diagonal",
    "entries below the diagonal",
    "negative diagonals",
    "stored zeros",
    "weight beside the diagonal",
    "shared neighbours",
    "dominant rows",
    "rows of two neighbours or fewer",
    "rows that sum against their diagonal",
    "skew pairs",
)
ROW_STATISTICS = tuple(f"{name}, quantile {q:g}" for name in _SPREADS for q in _QUANTILES) + _SHARES


class Slab(NamedTuple):
    """The rows from `first` on, of a matrix that has `n` and whose largest entry is `largest`."""

    rows: Rows
    diagonal: Array
    row_max: Array
    first: int
    n: int
    largest: float


def sample_rows(matrix: Matrix) -> tuple[Array, Array]:
    """The statistics, and (16, 16, 3) bytes: sign against the diagonal, size relative to it, and asymmetry."""
    largest = float(matrix.row_max[matrix.row_max.argmax()])
    return summarised(*sampled(Slab(matrix.rows, matrix.diagonal, matrix.row_max, 0, matrix.n, largest), matrix.nnz))


def sampled(slab: Slab, nnz: int) -> tuple[Array, Array]:
    """A column of numbers for each sampled row, zero where that lies in another slab; and the picture's sums."""
    count = min(slab.n, _SAMPLED_ROWS, max(32, _SAMPLED_ENTRIES * slab.n // max(nnz, 1)))
    table, sums = np.zeros((len(_SPREADS) + len(_SHARES), count)), np.zeros((DETAIL_SIDE, DETAIL_SIDE, 4))
    _sample(*slab, table, sums)
    return table, sums


def summarised(table: Array, sums: Array) -> tuple[Array, Array]:
    statistics, detail = np.empty(len(ROW_STATISTICS)), np.zeros((DETAIL_SIDE, DETAIL_SIDE, 3), np.uint8)
    table[: len(_SPREADS)].sort()
    _summarise(table, len(_SPREADS), statistics)
    _paint(sums, detail)
    return statistics, detail


@kernel
def _decades(top: float, bottom: float, widest: float) -> float:
    if not (top > 0 and bottom > 0):
        return widest if top > 0 else -widest
    return min(max(math.log10(top / bottom), -widest), widest)


@kernel
def _find(rows: Rows, i: int, j: int) -> int:
    low, high = signed(rows.starts[i]), signed(rows.starts[i + 1])
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if rows.columns[middle] <= j else (low, middle)
    return int(low) if low < high and rows.columns[low] == j else -1


@kernel
def _shared_neighbours(rows: Rows, i: int, j: int) -> float:
    """How much of row j lies within row i, where incomplete elimination would keep it."""
    end = min(signed(rows.starts[j + 1]), rows.starts[j] + 12)
    found = 0
    for k in range(rows.starts[j], end):
        found += _find(rows, i, signed(rows.columns[k])) >= 0
    return float(found / max(end - rows.starts[j], 1))


@kernel
def _sample(
    rows: Rows, diagonal: Array, row_max: Array, offset: int, n: int, largest: float, table: Array, sums: Array
) -> None:
    """i and j count from the slab's first row."""
    count, held = table.shape[1], len(diagonal)
    for place in range(count):
        # The golden ratio keeps the sample from falling in step with a block structure.
        i = (place if count == n else int((place + place * 0.6180339887 % 1) * n / count)) - offset
        if not 0 <= i < held:
            continue
        first, end = signed(rows.starts[i]), signed(rows.starts[i + 1])
        scale = 1 / row_max[i] if row_max[i] > 1e-290 else 0.0
        own = abs(diagonal[i]) * scale
        turn: Any = diagonal[i].conjugate() * scale / own if own > 0 else diagonal.dtype.type(1)
        total = diagonal[i] * scale
        off = top = top_held = strongest = two_way = gaps = pairs = same = below = beside = skew = 0.0
        contrast, reach, seen, mirrored, lower, zeros, partner = 1.0, 0, 0, 0, 0, 0, i
        for k in range(first, end):
            j, value = signed(rows.columns[k]) - offset, rows.values[k] * scale
            if j == i:
                continue
            size = abs(value)
            total, off, reach = total + value, off + size, max(reach, abs(i - j))
            same += size * ((turn * value).real > 0)
            below, beside = below + size * (j < i), beside + size * (abs(i - j) == 1)
            lower, zeros = lower + (j < i), zeros + (size == 0)
            top = size if size > top * (1 + 1e-9) else top
            if not 0 <= j < held:
                continue
            if size > top_held * (1 + 1e-9):
                top_held, partner = size, j
            if size == 0 or (end - first > 64 and k % ((end - first) // 32)):
                continue
            at = _find(rows, j, i + offset)
            mirror = rows.values[at].conjugate() * scale if at >= 0 else 0 * value
            gap, pair, pivots = abs(value - mirror), size + abs(mirror), own * abs(diagonal[j]) * scale
            seen, mirrored, gaps, pairs = seen + 1, mirrored + (mirror != 0), gaps + gap, pairs + pair
            skew += (value * mirror.conjugate()).real < 0
            if pivots > 1e-290:
                strongest, two_way = (max(strongest, size * size / pivots), two_way + size * abs(mirror) / pivots)
            if row_max[j] * scale > 1e-290:
                contrast = max(contrast, row_max[j] * scale, 1 / (row_max[j] * scale))
            cell = sums[(i + offset) * len(sums) // n, (j + offset) * len(sums) // n]
            cell[0] += 1
            cell[1] += (turn * value).real < 0
            cell[2] += size / (size + own)
            cell[3] += gap / pair
        others, whole, looked = max(end - first - 1, 1), max(off, 1e-290), max(seen, 1)
        numbers = (
            math.asinh(20 * _decades(own, off, 6.0)),
            _decades(abs(total), own + off, 8.0),
            math.log10(max(end - first, 1)),
            _decades(row_max[i], largest, 16.0),
            math.log(reach + 1) / math.log(n + 1),
            math.asinh(3 * _decades(strongest, 1.0, 6.0)),
            math.log10(max(off / top, 1.0)) if top > 0 else 0.0,
            math.asinh(3 * _decades(two_way, 1.0, 6.0)),
            math.sqrt(gaps / pairs) if gaps > 1e-10 * pairs else 0.0,
            math.asinh(_decades(contrast, 1.0, 12.0)),
            same / whole,
            mirrored / looked if seen else 1.0,
            below / whole if off > 0 else 0.5,
            min(lower / others, 1.0),
            1.0 * (diagonal[i].real < 0),
            min(zeros / others, 1.0),
            beside / whole,
            _shared_neighbours(rows, i, partner),
            1.0 * (own > off * (1 - 1e-9)),
            1.0 * (end - first - zeros <= 3),
            1.0 * ((turn * total).real < -1e-9),
            skew / looked,
        )
        for kind in range(len(numbers)):
            table[kind, place] = numbers[kind]


@kernel
def _paint(sums: Array, detail: Array) -> None:
    for row in range(len(sums)):
        for column in range(len(sums)):
            for channel in range(3 if sums[row, column, 0] else 0):
                detail[row, column, channel] = 1.499 + 254 * sums[row, column, channel + 1] / sums[row, column, 0]


@kernel
def _summarise(table: Array, spreads: int, statistics: Array) -> None:
    count, place = table.shape[1], 0
    for kind in range(spreads):
        for quantile in _QUANTILES:
            statistics[place] = table[kind, int(quantile * (count - 1) + 0.5)]
            place += 1
    for kind in range(spreads, len(table)):
        total = 0.0
        for value in table[kind]:
            total += value
        statistics[place + kind - spreads] = total / count
    # A matrix and its negative are equally hard.
    statistics[place + 4] = min(statistics[place + 4], 1 - statistics[place + 4])
