"""ILU(0): Gaussian elimination kept to A's stored pattern, with no pivoting and no shift."""

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.krylov.budget import SLICE_WORK
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure, require_stored_diagonal
from precondor.preconditioners.triangular import inverse_operator, split


def build(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    require_stored_diagonal(matrix)
    rows = matrix.rows._replace(values=matrix.rows.values.copy())
    place = np.full(matrix.n, -1, np.int32)
    row = 0
    while row < matrix.n:
        row, work, failed = _eliminate(rows, matrix.diagonal_at, place, row, SLICE_WORK)
        if failed:
            raise failure(f"the pivot of row {row} is zero")
        setup.budget.spend(work)
    return setup.system(inverse_operator(split(matrix, rows.values, rows.values[matrix.diagonal_at])))


@kernel
def _eliminate(rows: Rows, diagonal_at: Array, place: Array, first: int, allowed: int) -> tuple[int, int, bool]:
    """Factorises rows in place, from `first` on. Returns the next row, the work done, and if that row failed."""
    starts, columns, values = rows
    work = 0
    for i in range(first, len(place)):
        if work > allowed:
            return i, work, False
        for k in range(starts[i], starts[i + 1]):
            place[columns[k]] = k
        for k in range(starts[i], diagonal_at[i]):
            j = columns[k]
            values[k] = factor = values[k] / values[diagonal_at[j]]
            for at in range(diagonal_at[j] + 1, starts[j + 1]):
                if place[columns[at]] >= starts[i]:
                    values[place[columns[at]]] -= factor * values[at]
            work += 2 * (starts[j + 1] - diagonal_at[j]) + 10
        if values[diagonal_at[i]] == 0:
            return i, work, True
    return len(place), work, False
