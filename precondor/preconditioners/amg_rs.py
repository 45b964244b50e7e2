"""Classical algebraic multigrid (Ruge and Stüben, 1987), with pyamg's splitting into coarse and fine points."""

from typing import Any

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows, csr_of, empty_rows, rows_of, trimmed
from precondor.cost import work
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup, failure, require_nonzero_diagonal
from precondor.preconditioners.multigrid import cycle, product_size
from precondor.preconditioners.strength import strong_part

STRENGTH = Parameter("strength", 0.3, (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9))


def set_up(setup: Setup) -> Preconditioned:
    from pyamg.classical.split import RS

    require_nonzero_diagonal(setup.matrix)
    if setup.matrix.dtype.kind == "c" and setup.matrix.rows.values.imag.any():
        raise failure("the matrix is complex")

    def coarsen(A: Any, diagonal: Array) -> Any:
        n = A.shape[0]
        strong, lumped = strong_part(A, diagonal, STRENGTH.chosen(setup.choices), np.ones(n), signed=True)
        # Splitting and interpolation both visit the neighbours of neighbours, which beside a hub is most of A.
        paths = product_size(rows_of(strong), rows_of(strong).starts, n)[0]
        setup.budget.commit(work.classical_coarsening(paths), "coarsening")
        is_coarse = RS(strong) == 1
        P = empty_rows(n, strong.nnz + n, A.dtype)
        number = np.where(is_coarse, np.cumsum(is_coarse) - 1, -1)
        _interpolate(rows_of(strong), lumped, number, np.full(n, -1, np.int64), P)
        return csr_of(trimmed(P), int(is_coarse.sum()))

    return setup.system(cycle(setup.matrix.csr, coarsen, setup))


@kernel
def _interpolate(strong: Rows, lumped: Array, number: Array, place: Array, P: Rows) -> None:
    """A fine point takes its strong coarse neighbours.

    A strong fine neighbour is shared out among those that it depends on too, or else joins the diagonal.
    """
    starts, columns, values = strong
    end = 0
    for i in range(len(number)):
        first, pivot = end, lumped[i]
        if number[i] >= 0:
            P.columns[end], P.values[end] = number[i], 1
            P.starts[i + 1] = end = end + 1
            continue
        for k in range(starts[i], starts[i + 1]):
            if number[columns[k]] >= 0:
                P.columns[end], P.values[end], place[columns[k]] = number[columns[k]], values[k], end
                end += 1
        for k in range(starts[i], starts[i + 1]):
            j, shared = columns[k], values.dtype.type(0)
            if number[j] >= 0:
                continue
            for at in range(starts[j], starts[j + 1]):
                if place[columns[at]] >= first:
                    shared += values[at]
            if shared == 0:
                pivot += values[k]
                continue
            for at in range(starts[j], starts[j + 1]):
                if place[columns[at]] >= first:
                    P.values[place[columns[at]]] += values[k] / shared * values[at]
        for at in range(first, end):
            P.values[at] *= -1 / pivot if pivot != 0 else 0
        P.starts[i + 1] = end
