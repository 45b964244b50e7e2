"""The 64 × 64 picture of a matrix that the network sees. docs/models.md gives the formulas."""

import io
import math

import numpy as np

from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.matrix.canonical import Matrix

SIDE = 64
_DENSITY_DECADES = 8
_ORDER_DECADES = 8


def feature_image(matrix: Matrix) -> Array:
    """(64, 64, 3) bytes: red for magnitude, green for density, blue for order; black where a block is empty."""
    side = min(matrix.n, SIDE)
    image = np.zeros((side, side, 3), np.uint8)
    _draw(matrix.rows, np.empty(matrix.n, np.uint8), np.zeros(side), np.zeros((side, side, 2)), image)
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
def _draw(rows: Rows, block_of: Array, lengths: Array, blocks: Array, image: Array) -> None:
    """`blocks` gathers each block's count of nonzeros, and the sum of their magnitudes."""
    n, side = len(block_of), len(lengths)
    for block in range(side):
        first, end = -(-block * n // side), -(-(block + 1) * n // side)
        lengths[block] = end - first
        for i in range(first, end):
            block_of[i] = block
    for row in range(side):
        gathered = blocks[row]
        first, end = rows.starts[-(-row * n // side)], rows.starts[-(-(row + 1) * n // side)]
        current, count, total = 0, 0, 0.0
        for k in range(unsigned(first), unsigned(end)):
            column = block_of[rows.columns[k]]
            if column != current:
                gathered[current, 0] += count
                gathered[current, 1] += total
                current, count, total = column, 0, 0.0
            count, total = count + (rows.values[k] != 0), total + abs(rows.values[k])
        gathered[current, 0] += count
        gathered[current, 1] += total
    least, greatest = math.inf, -math.inf
    for row in range(side):
        for column in range(side):
            if blocks[row, column, 0]:
                blocks[row, column, 1] = magnitude = math.log10(blocks[row, column, 1] / blocks[row, column, 0])
                least, greatest = min(least, magnitude), max(greatest, magnitude)
    for row in range(side):
        for column in range(side):
            if blocks[row, column, 0]:
                density = math.log10(blocks[row, column, 0] / (lengths[row] * lengths[column]))
                # At least a decade is spanned, so that rounding errors are not stretched into contrast.
                image[row, column, 0] = _level(1 + (blocks[row, column, 1] - greatest) / max(greatest - least, 1.0))
                image[row, column, 1] = _level(1 + density / _DENSITY_DECADES)
                image[row, column, 2] = _level(math.log10(n) / _ORDER_DECADES)
