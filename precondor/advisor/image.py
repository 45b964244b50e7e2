"""The 64 × 64 picture of a matrix that the network sees. docs/models.md gives the formulas."""

import io
import math

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.matrix.canonical import Matrix

SIDE = 64
_DENSITY_DECADES = 8
_ORDER_DECADES = 8


def feature_image(matrix: Matrix) -> Array:
    """(64, 64, 3) bytes: red for magnitude, green for density, blue for order; black where a block is empty."""
    side = min(matrix.n, SIDE)
    block_of = (np.arange(matrix.n) * side // matrix.n).astype(np.uint8)
    counts, sums = np.zeros((2, side, side))
    _accumulate(matrix.rows, block_of, counts, sums)
    image = np.zeros((side, side, 3), np.uint8)
    if (filled := counts > 0).any():
        lengths = np.bincount(block_of)
        magnitude = np.log10(sums[filled] / counts[filled])
        density = np.log10(counts[filled] / np.outer(lengths, lengths)[filled])
        # At least a decade is spanned, so that rounding errors are not stretched into contrast.
        image[filled, 0] = _level(1 + (magnitude - magnitude.max()) / max(np.ptp(magnitude), 1))
        image[filled, 1] = _level(1 + density / _DENSITY_DECADES)
        image[filled, 2] = _level(np.array(math.log10(matrix.n) / _ORDER_DECADES))
    pixel_block = np.arange(SIDE) * side // SIDE
    return image if side == SIDE else np.ascontiguousarray(image[pixel_block][:, pixel_block])


def as_png(image: Array, zoom: int = 1) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(image).resize((SIDE * zoom, SIDE * zoom), Image.Resampling.NEAREST).save(file, "PNG")
    return file.getvalue()


def _level(fraction: Array) -> Array:
    # The offset moves the steps off the round ratios that real matrices hit exactly.
    levels: Array = 1 + np.floor(254 * np.clip(fraction, 0, 1) + 0.499)
    return levels


@kernel
def _accumulate(rows: Rows, block_of: Array, counts: Array, sums: Array) -> None:
    for i in range(len(block_of)):
        count_row, sum_row = counts[block_of[i]], sums[block_of[i]]
        for k in range(rows.starts[i], rows.starts[i + 1]):
            block = block_of[rows.columns[k]]
            count_row[block] += rows.values[k] != 0
            sum_row[block] += abs(rows.values[k])
