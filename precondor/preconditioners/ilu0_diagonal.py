"""D-ILU: M = (E + L)·E⁻¹·(E + U), with A's own L and U, and eᵢ = aᵢᵢ - Σⱼ₍ⱼ<ᵢ₎ aᵢⱼ·aⱼᵢ/eⱼ."""

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure

_LEAST_PIVOT = 1e-8  # relative to the diagonal entry that it replaces


def set_up(setup: Setup) -> Preconditioned:
    matrix = setup.with_stored_diagonal()
    pivots = matrix.diagonal.copy()
    row = _eliminate(matrix.rows, matrix.diagonal_at, matrix.diagonal_at.copy(), pivots)
    if row < matrix.n:
        raise failure(f"the pivot of row {row} vanished")
    setup.budget.spend(work.diagonal_elimination(matrix.nnz))
    return setup.relaxation(pivots)


@kernel
def _eliminate(rows: Rows, diagonal_at: Array, cursor: Array, pivots: Array) -> int:
    """Returns the first row that fails, or n. Row j is asked for ever later columns, so its cursor only advances."""
    starts, columns, values = rows
    for i in range(len(pivots)):
        pivot = pivots[i]
        for k in range(starts[i], diagonal_at[i]):
            j = columns[k]
            at = cursor[j]
            while at < starts[j + 1] and columns[at] < i:
                at += 1
            cursor[j] = at
            if at < starts[j + 1] and columns[at] == i:
                pivot -= values[k] * (values[at] / pivots[j])
        if not abs(pivot) > _LEAST_PIVOT * abs(pivots[i]):
            return i
        pivots[i] = pivot
    return len(pivots)
