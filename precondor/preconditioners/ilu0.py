"""ILU(0): Gaussian elimination kept to A's stored pattern, with no pivoting and no shift."""

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost.budget import SLICE_WORK
from precondor.factor.triangular import inverse_of, split
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure


def set_up(setup: Setup) -> Preconditioned:
    matrix = setup.with_stored_diagonal()
    setup.budget.require(3 * matrix.rows.values.nbytes, "the factors")
    factors, (pivots, w) = np.empty_like(matrix.rows.values), np.zeros((2, matrix.n), matrix.dtype)
    row, altered = 0, False
    while row < matrix.n:
        row, work, changes = _eliminate(matrix.rows, matrix.diagonal_at, factors, pivots, w, row)
        if changes < 0:
            raise failure(f"the pivot of row {row} is zero")
        setup.budget.spend(work)
        altered |= changes > 0
    if not altered:
        del factors
        return setup.relaxation(pivots)
    triangles = split(matrix.rows._replace(values=factors), pivots, setup.team, setup.budget)
    return setup.system(inverse_of(triangles, setup.team))


@sparse_kernel
def _eliminate(
    rows: Rows, diagonal_at: Array, factors: Array, pivots: Array, w: Array, first: int
) -> tuple[int, int, int]:
    """Factorises rows from `first` on, leaving L times the pivots, and U, in `factors`.

    Fill lands in w like any update and is never read, which spares a test that the processor cannot predict.
    Returns the next row, the work done, and how many entries off the diagonal changed, or -1 if that row failed.
    """
    starts, columns, values = rows
    one, work, changes = unsigned(1), 0, 0
    for i in range(first, len(w)):
        if work > SLICE_WORK:
            return i, work, changes
        start, middle, end = unsigned(starts[i]), unsigned(diagonal_at[i]), unsigned(starts[i + 1])
        k = start
        while k < end:
            w[columns[k]], k = values[k], opaque(k + one)
        for k in range(start, middle):
            j = unsigned(columns[k])
            factor, at, stop = w[j] / pivots[j], unsigned(diagonal_at[j]) + one, unsigned(starts[j + one])
            work += 2 * (starts[j + one] - diagonal_at[j]) + 6
            while at < stop:
                w[columns[at]] -= factor * factors[at]
                at = opaque(at + one)
        k = start
        while k < end:
            factors[k] = w[columns[k]]
            changes += (factors[k] != values[k]) & (k != middle)
            k = opaque(k + one)
        pivots[i] = w[i]
        if w[i] == 0:
            return i, work, -1
    return len(w), work, changes
