"""M = D, the diagonal of A."""

from precondor.compiled.vectors import diagonal_operator
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, require_nonzero_diagonal


def build(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    setup.budget.reserve(setup.matrix.diagonal.nbytes, "the diagonal")
    return setup.system(diagonal_operator(1 / setup.matrix.diagonal, setup.matrix.dtype, setup.team))
