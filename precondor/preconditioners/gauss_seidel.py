"""Symmetric Gauss-Seidel: M = (D + L)·D⁻¹·(D + U)."""

from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, require_nonzero_diagonal
from precondor.preconditioners.triangular import inverse_operator, relaxation_factors


def build(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    return setup.system(inverse_operator(relaxation_factors(setup.matrix, setup.matrix.diagonal)))
