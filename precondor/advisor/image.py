"""The 64 × 64 picture of a matrix that the network sees. docs/internals/models.md gives the formulas."""

import io
import math

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import magnitude
from precondor.matrix.canonical import Matrix

SIDE = 64
_DENSITY_DECADES = 8
_ORDER_DECADES = 8
_TALLIES = 4  # for each block, so that one addition need not wait for the last


def feature_image(matrix: Matrix) -> Array:
    """(64, 64, 3) bytes: red for magnitude, green for density, blue for order; black where a block is empty."""
    return painted(gathered(matrix.rows, 0, matrix.n), matrix.n)


def gathered(rows: Rows, first: int, n: int) -> Array:
    """Each block's count of nonzeros and the sum of their magnitudes, over the rows from `first` on."""
    side = min(n, SIDE)
    blocks = np.zeros((side, side, 2))
    _gather(rows, first, n, np.zeros((side, _TALLIES, 2)), blocks)
    return blocks


def painted(blocks: Array, n: int) -> Array:
    """Overwrites `blocks`."""
    side = len(blocks)
    image = np.zeros((side, side, 3), np.uint8)
    _paint(blocks, n, np.zeros(side), image)
    if side == SIDE:
        return image
    pixel_block = np.arange(SIDE) * side // SIDE
    return np.ascontiguousarray(image[pixel_block][:, pixel_block])


def as_png(image: Array, zoom: int = 1) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(image).resize((SIDE * zoom, SIDE * zoom), Image.Resampling.NEAREST).save(file, "PNG")
    return file.getvalue()


@kernel
def _level(fraction: float) -> int:
    # The offset moves the steps off the round ratios that real matrices hit exactly.
    return 1 + int(254 * min(max(fraction, 0.0), 1.0) + 0.499)


@kernel
def _gather(rows: Rows, first: int, n: int, tallies: Array, blocks: Array) -> None:
    side, own, inverse = len(blocks), len(rows.starts) - 1, 1 / n
    for row in range(side):
        top, bottom = min(max(-(-row * n // side) - first, 0), own), min(max(-(-(row + 1) * n // side) - first, 0), own)
        for k in range(unsigned(rows.starts[top]), unsigned(rows.starts[bottom])):
            column, turn = unsigned(int((signed(rows.columns[k]) * side + 0.5) * inverse)), k % unsigned(_TALLIES)
            tallies[column, turn, 0] += rows.values[k] != 0
            tallies[column, turn, 1] += magnitude(rows.values[k])
        for column in range(side):
            for place in range(2 * _TALLIES):
                blocks[row, column, place % 2] += tallies[column, place // 2, place % 2]
                tallies[column, place // 2, place % 2] = 0


@kernel
def _paint(blocks: Array, n: int, lengths: Array, image: Array) -> None:
    side = len(lengths)
    for block in range(side):
        lengths[block] = -(-(block + 1) * n // side) + (-block * n // side)
    least, greatest = math.inf, -math.inf
    for row in range(side):
        for column in range(side):
            if blocks[row, column, 0]:
                blocks[row, column, 1] = size = math.log10(blocks[row, column, 1] / blocks[row, column, 0])
                least, greatest = min(least, size), max(greatest, size)
    for row in range(side):
        for column in range(side):
            if blocks[row, column, 0]:
                density = math.log10(blocks[row, column, 0] / (lengths[row] * lengths[column]))
                # At least a decade is spanned, so that rounding errors are not stretched into contrast.
                image[row, column, 0] = _level(1 + (blocks[row, column, 1] - greatest) / max(greatest - least, 1.0))
                image[row, column, 1] = _level(1 + density / _DENSITY_DECADES)
                image[row, column, 2] = _level(math.log10(n) / _ORDER_DECADES)
