"""Symmetric Gauss-Seidel, M = (D + L)·D⁻¹·(D + U); with a weight ω, SSOR, in which D/ω stands for D."""

from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup, require_nonzero_diagonal

WEIGHT = Parameter("weight", 1.0, (0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6, 1.7, 1.8, 1.9, 1.95))


def set_up(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    return setup.relaxation(setup.matrix.diagonal / WEIGHT.chosen(setup.choices))
