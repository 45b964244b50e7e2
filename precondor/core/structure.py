"""What one pass over A proves: its independent blocks, its diagonal dominance, and the blocks that float."""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, signed, sparse_kernel, unsigned
from precondor.compiled.vectors import EPSILON, magnitude
from precondor.core.blocks import Blocks
from precondor.core.thresholds import ASSEMBLED_SUM, FINELY_ROUNDED, ONE_SIGNED, ROUNDED_DATA, ROUNDED_SUM, SIGNIFICANT
from precondor.matrix.canonical import Matrix

_SAMPLED = 200  # entries
_SINGLE = 1e-6  # what assembly in single precision leaves of a zero


class Lines(NamedTuple):
    """For each row, or for each column: the sum of its entries, and that of their magnitudes."""

    sums: Array
    sizes: Array


class Survey(NamedTuple):
    """Of one rank's rows. `labels` and `columns` cover the other ranks' columns that those touch, too."""

    rows: Lines
    columns: Lines
    labels: Array
    block_count: int
    margin: float
    widest: float
    agreeing: bool  # whether some diagonal entry is zero, or has the sign of another in its row


class Floating(NamedTuple):
    """Blocks whose lines all sum to zero, but for rounding of up to `noise` times their size; and empty lines."""

    blocks: Array
    noise: float
    empty: Array


class Structure(NamedTuple):
    """Rows are scaled by their largest entries."""

    blocks: Blocks
    margin: float  # the least by which a diagonal entry outweighs the rest of its row
    widest: float  # the largest sum of a row's magnitudes
    may_be_m_matrix: bool  # up to the signs of its rows
    by_rows: Floating | None  # which gives null vectors of A
    by_columns: Floating | None  # and of its transpose

    def without_proofs(self) -> "Structure":
        """For an A that the surveyed matrix only resembles."""
        return Structure(self.blocks.as_one(), -math.inf, self.widest, False, None, None)


def survey(matrix: Matrix, width: int) -> Survey:
    """Of rows over `width` columns."""
    rows, columns = (Lines(np.zeros(n, matrix.dtype), np.zeros(n)) for n in (matrix.n, width))
    labels = np.arange(width, dtype=np.int32)
    return Survey(
        rows, columns, labels, *survey_lines(*matrix.rows, matrix.diagonal, matrix.row_scale, *rows, *columns, labels)
    )


def structure_of(found: Survey, blocks: Blocks, matrix: Matrix) -> Structure:
    """`found` speaks of this rank's own rows and columns, with all ranks' entries summed."""
    least, widest, agreeing = blocks.ranks.max((-found.margin, found.widest, found.agreeing))
    margin, rows, columns, diagonal = -float(least), found.rows, found.columns, matrix.diagonal
    # An M-matrix need not be dominant by rows or by columns, but a matrix of its signs that is neither seldom is one.
    m_like = not agreeing and diagonal.dtype.kind != "c"
    if m_like and margin < -ROUNDED_DATA:
        m_like = not blocks.ranks.any((2 * np.abs(diagonal) < (1 - ROUNDED_DATA) * columns.sizes).any())
    if margin > ROUNDED_DATA * widest:
        return Structure(blocks, margin, widest, m_like, None, None)
    by_rows, by_columns = (
        _floating(*each, blocks, matrix, not agreeing) for each in ((rows, columns), (columns, rows))
    )
    return Structure(blocks, margin, widest, m_like, by_rows, by_columns)


def _floating(lines: Lines, crossing: Lines, blocks: Blocks, matrix: Matrix, is_network: bool) -> Floating | None:
    """Sums that are tiny and of both signs are rounding, as in a file of few digits. A real leak has one sign.

    Unless A has a network's signs, a large penalty can leave such sums too, so the entries must be that short.
    """
    diagonal, leaks = matrix.diagonal, np.divide(lines.sums, lines.sizes, out=lines.sums, where=lines.sizes > 0)
    anchored = blocks.maxima(np.abs(leaks)) > ROUNDED_DATA
    if not blocks.ranks.any(not (anchored.all() and crossing.sizes.all())):
        return None
    leaks *= np.exp(-1j * np.angle(diagonal)) if diagonal.dtype.kind == "c" else np.copysign(1, diagonal)
    floats, noise = ~anchored & (blocks.maxima(lines.sizes) > 0), np.zeros(blocks.count)
    for part in (leaks.real, leaks.imag) if leaks.dtype.kind == "c" else (leaks,):
        gains, losses = blocks.maxima(part), blocks.maxima(-part)
        larger = np.maximum(gains, losses)
        floats &= larger <= np.maximum(ONE_SIGNED * np.minimum(gains, losses), ROUNDED_SUM)
        if blocks.worst(larger * floats) > FINELY_ROUNDED:
            floats &= (larger <= FINELY_ROUNDED) | (blocks.sums(part) <= SIGNIFICANT * blocks.norms(part))
        noise = np.maximum(noise, larger)
    if not is_network:
        floats &= noise <= -blocks.ranks.max(-_precision_of(matrix.rows.values))
    empty = crossing.sizes == 0
    if not blocks.ranks.any(floats.any() or empty.any()):
        return None
    return Floating(floats, max(blocks.worst(noise * floats), EPSILON), empty)


def _precision_of(values: Array) -> float:
    """The share of a row's size that the digits of the entries may have lost, from a sample."""
    sample = values[:: len(values) // _SAMPLED | 1]
    sample = np.concatenate([sample.real, sample.imag])
    with np.errstate(over="ignore"):
        precision = _SINGLE if (sample.astype(np.float32) == sample).all() else ASSEMBLED_SUM
    unit, parts = ROUNDED_DATA, sample.tolist()
    while unit > precision and not all(float(f"{each:.{round(-math.log10(unit))}e}") == each for each in parts):
        unit /= 10
    return max(unit, precision)


@sparse_kernel
def _root(parents: Array, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = signed(parents[i])
    return i


@sparse_kernel
def survey_lines(
    starts: Array,
    columns: Array,
    values: Array,
    diagonal: Array,
    scale: Array,
    row_sums: Array,
    row_sizes: Array,
    column_sums: Array,
    column_sizes: Array,
    labels: Array,
) -> tuple[int, float, float, bool]:
    """`labels` starts as the identity, serves as a union-find forest, and ends as each unknown's block."""
    margin, widest, agreeing = math.inf, 0.0, 0
    for i in range(len(scale)):
        k, end, own = unsigned(starts[i]), unsigned(starts[i + 1]), _root(labels, signed(i))
        total, size, sign, alike = values.dtype.type(0), 0.0, math.copysign(1.0, diagonal[i].real), 0
        while k < end:
            j, value = columns[k], values[k]
            entry = magnitude(value)
            total, size, alike = total + value, size + entry, alike + (sign * value.real > 0)
            column_sums[j] += value
            column_sizes[j] += entry
            if labels[j] != own and entry != 0:
                other = _root(labels, signed(j))
                own, later = min(own, other), max(own, other)
                labels[later] = labels[j] = own
            k = opaque(k + unsigned(1))
        row_sums[i], row_sizes[i], agreeing = total, size, agreeing + (alike != 1)
        margin, widest = min(margin, (2 * abs(diagonal[i]) - size) * scale[i]), max(widest, size * scale[i])
    count = 0
    for i in range(len(labels)):  # a parent comes before its children
        is_root = labels[i] == i
        labels[i] = count if is_root else labels[labels[i]]
        count += is_root
    return count, margin, widest, agreeing > 0
