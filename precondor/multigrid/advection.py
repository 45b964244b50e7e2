"""What a flow asks of the coarse levels.

Smoothing both transfers gives coarse matrices like central differences, on which Gauss-Seidel diverges. Plain sums
over the aggregates keep them upwind, and the few rows that still lose their dominance are mended.
"""

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows, csr_of
from precondor.multigrid.blocks import Blocks

_SAMPLED = 40
_SKEW, _LEAST_SKEWED = 1e-3, 0.5  # between a row's largest coupling and its mirror image; the share of rows
_LEAST_DOMINANCE = 0.75  # of the diagonal over the rest of its row


def flow_sign(rows: Rows, diagonal: Array) -> float:
    """The diagonal's sign, if it has one and most rows of a real A differ from their columns. Otherwise zero."""
    (starts, columns, values), n = rows, len(diagonal)
    sign, sample = float(np.sign(diagonal[0].real)), np.arange(0, n, n // _SAMPLED | 1)
    if (sign * diagonal.real).min() <= 0 or (values.dtype.kind == "c" and values.imag.any()):
        return 0.0
    largest = [starts[i] + np.argmin(sign * values[starts[i] : starts[i + 1]].real) for i in sample]
    mirrored = csr_of(rows, n)[columns[largest].astype(np.int32), sample]
    return sign * bool(np.mean(np.abs(values[largest] - mirrored) > _SKEW * np.abs(values[largest])) >= _LEAST_SKEWED)


@kernel
def keep_upwind(matrix: Blocks, sign: float) -> None:
    """In a row whose diagonal is weak, the entries of its sign join it. If that is not enough, it is raised."""
    starts, columns, values = matrix.starts, matrix.columns, matrix.values
    for i in range(len(starts) - 1):
        diagonal_at, rest, pull = -1, 0.0, 0.0
        for k in range(signed(starts[i]), signed(starts[i + 1])):
            if columns[k] == i:
                diagonal_at = k
            else:
                rest, pull = rest + abs(values[k].real), pull + max(-sign * values[k].real, 0.0)
        if diagonal_at < 0 or sign * values[diagonal_at].real >= _LEAST_DOMINANCE * rest:
            continue
        pivot = sign * values[diagonal_at].real + rest - pull
        for k in range(signed(starts[i]), signed(starts[i + 1])):
            values[k] *= sign * values[k].real < 0
        values[diagonal_at] = sign * (pivot if pivot >= _LEAST_DOMINANCE**2 * pull else pull)
