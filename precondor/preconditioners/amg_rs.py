"""Classical algebraic multigrid."""

import functools

from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.multigrid import classical
from precondor.multigrid.coarsening import Scheme
from precondor.multigrid.components import node_by_node
from precondor.preconditioners import multigrid
from precondor.preconditioners.base import Setup, failure, require_nonzero_diagonal

STRENGTH = Parameter("strength", 0.3, (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9))


def set_up(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    require_nonzero_diagonal(matrix)
    if matrix.dtype.kind == "c" and matrix.rows.values.imag.any():
        raise failure("the matrix is complex")
    coarsen = functools.partial(classical.coarsen, STRENGTH.chosen(setup.choices))
    return multigrid.system(
        setup, "amg_rs", lambda: node_by_node(matrix.n, 1), Scheme(coarsen, matrix.traits.hermitian)
    )
