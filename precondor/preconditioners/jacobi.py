"""M = D, the diagonal of A."""

from precondor.factor import adjoint
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, require_nonzero_diagonal


def set_up(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    setup.budget.reserve(setup.matrix.diagonal.nbytes, "the diagonal")
    return setup.system(adjoint.diagonal(1 / setup.matrix.diagonal, setup.team))
