"""ILU(0): Gaussian elimination kept to A's stored pattern, with no pivoting and no shift."""

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows
from precondor.factor.triangular import inverse_operator, split
from precondor.krylov.budget import SLICE_WORK
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure, require_stored_diagonal


def build(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    require_stored_diagonal(matrix)
    setup.budget.require(3 * matrix.rows.values.nbytes, "the factors")
    rows = matrix.rows._replace(values=matrix.rows.values.copy())
    place = np.full(matrix.n, -1, np.int32)
    row, off_diagonal = 0, 0
    while row < matrix.n:
        row, work, updates = _eliminate(rows, matrix.diagonal_at, place, row)
        if updates < 0:
            raise failure(f"the pivot of row {row} is zero")
        setup.budget.spend(work)
        off_diagonal += updates
    pivots = rows.values[matrix.diagonal_at]
    if not off_diagonal:
        del rows
        return setup.relaxation(pivots)
    return setup.system(inverse_operator(split(rows, pivots, setup.team, setup.budget)))


@kernel
def _eliminate(rows: Rows, diagonal_at: Array, place: Array, first: int) -> tuple[int, int, int]:
    """Factorises rows in place from `first` on, leaving L times the pivots.

    Returns the next row, the work done, and the updates off the diagonal, or -1 if that row failed.
    """
    starts, columns, values = rows
    work = updates = 0
    for i in range(first, len(place)):
        if work > SLICE_WORK:
            return i, work, updates
        start = signed(starts[i])
        for k in range(starts[i], starts[i + 1]):
            place[columns[k]] = k
        for k in range(unsigned(start), unsigned(diagonal_at[i])):
            j = columns[k]
            factor = values[k] / values[unsigned(diagonal_at[j])]
            for at in range(unsigned(diagonal_at[j] + 1), unsigned(starts[j + 1])):
                target = place[columns[at]]
                if target >= start:
                    values[unsigned(target)] -= factor * values[at]
                    updates += columns[at] != i
            work += 2 * (starts[j + 1] - diagonal_at[j]) + 6
        if values[diagonal_at[i]] == 0:
            return i, work, -1
    return len(place), work, updates
