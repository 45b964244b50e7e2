"""ILUT(p, τ) as Xabclib has it: no scaling, reordering or pivoting."""

import numpy as np

from precondor.factor.threshold import factorise
from precondor.factor.triangular import inverse_of
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup, failure

FILL = Parameter("fill", 5, (2, 3, 4, 5, 7, 10, 14, 20, 28, 40, 56, 80))
THRESHOLD = Parameter("threshold", 1e-8, (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2))


def set_up(setup: Setup) -> Preconditioned:
    matrix = setup.matrix
    if not matrix.row_max.all():
        raise failure(f"row {matrix.row_max.argmin()} is all zeros")
    fill = np.full(matrix.n, FILL.chosen(setup.choices), np.int32)
    factors = factorise(matrix.rows, fill, THRESHOLD.chosen(setup.choices), 0.0, setup.team, setup.budget)
    return setup.system(inverse_of(factors, setup.team))
