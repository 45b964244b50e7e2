"""Which couplings are strong enough to coarsen along."""

import functools
from typing import Any

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.small import on_stack
from precondor.compiled.vectors import squared
from precondor.cost.work import STRENGTH_ENTRY
from precondor.multigrid.blocks import Blocks
from precondor.multigrid.crew import Crew

_MARGIN = 1 + 1e-7  # keeps rounding from deciding the exact ties that stencils have


def strong_part(matrix: Blocks, diagonal: Array, threshold: float, weights: Array, crew: Crew) -> Blocks:
    """The blocks whose size is at least `threshold` times the largest beside the diagonal in their row.

    Each row ends with its diagonal block, to which the weak ones are added. A number's size is its part that opposes
    the diagonal, times its column's weight. A block's is its norm, with the weights on both sides.
    """
    longest, least = int(np.diff(matrix.starts).max()), threshold * _MARGIN

    def filler() -> Any:
        return functools.partial(_select, matrix, diagonal, least, weights, np.empty(longest))

    return crew.build(filler, matrix, len(matrix.columns) + matrix.nodes, matrix.starts)


@sparse_kernel
def _block_norm(matrix: Blocks, k: Any, i: Any, weights: Array) -> float:
    size, total = unsigned(len(matrix.tall)), 0.0
    for a in range(size):
        for b in range(size):
            scale = weights[i * size + a] * weights[matrix.columns[k] * size + b]
            total += squared(matrix.values[(k * size + a) * size + b] * scale)
    return float(np.sqrt(total))


@kernel
def _select(
    matrix: Blocks, diagonal: Array, threshold: float, weights: Array, sizes: Array, first: int, stop: int, out: Blocks
) -> tuple[int, float]:
    starts, columns, values = matrix.starts, matrix.columns, matrix.values
    size, area, one, end = unsigned(len(out.tall)), unsigned(len(out.tall) ** 2), unsigned(1), unsigned(0)
    lumped = on_stack(values, out.tall)
    for i in range(unsigned(first), unsigned(stop)):
        begin, last, largest = unsigned(starts[i]), unsigned(starts[i + one]), 0.0
        if end + last - begin >= len(out.columns):
            stop = signed(i)
            break
        k, opposite = begin, -diagonal[i * size].conjugate() / abs(diagonal[i * size])
        while k < last:
            j = columns[k]
            own = (opposite * values[k]).real * weights[j] if size == one else _block_norm(matrix, k, i, weights)
            sizes[k - begin] = own = own * (j != i)
            largest, k = max(largest, own), opaque(k + one)
        k, least, rest = begin, threshold * largest, end + last - begin
        for at in range(area):
            out.values[rest * area + at] = 0
        lumped[0] = 0
        while k < last:
            strong = sizes[k - begin] > least
            out.columns[end] = columns[k]
            if size == one:
                out.values[end], lumped[0] = values[k], lumped[0] + values[k] * (not strong)
            else:
                for at in range(area):
                    if strong:
                        out.values[end * area + at] = values[k * area + at]
                    else:
                        out.values[rest * area + at] += values[k * area + at]
            end, k = end + unsigned(strong), opaque(k + one)
        out.columns[end] = i
        for at in range(area):
            out.values[end * area + at] = lumped[0] if size == one else out.values[rest * area + at]
        out.starts[signed(i) - first + 1] = end = end + one
    return stop - first, STRENGTH_ENTRY * signed(area) * (signed(starts[stop]) - signed(starts[first]))
