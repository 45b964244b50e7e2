"""Threshold ILU after matching, scaling and a fill-reducing order: for zero diagonals and bad scaling."""

import numpy as np

from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arrangement, arranged, undone
from precondor.factor.threshold import factorise
from precondor.factor.triangular import inverse_of
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup

FILL_FACTOR = Parameter("fill_factor", 3, (0.5, 0.7, 1, 1.4, 2, 3, 4, 6, 8, 12))
THRESHOLD = Parameter("threshold", 1e-3, (1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2))
_LEAST_PIVOT = 1e-10


def analyse(setup: Setup, analysis: Analysis) -> Arrangement:
    matrix, budget = setup.matrix, setup.budget
    matched = analysis.strong_diagonal(matrix, budget)
    return analysis.ordered(matrix.rows, matched, budget, symmetric=True, skip_zeros=True)[0]


def set_up(setup: Setup, arrangement: Arrangement) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    rows = arranged(matrix.rows, arrangement, budget)
    lengths = np.maximum(np.diff(rows.starts), matrix.nnz / matrix.n)
    fill = np.minimum(FILL_FACTOR.chosen(setup.choices) * (lengths + 4), matrix.n).astype(np.int32)
    factors = factorise(rows, fill, THRESHOLD.chosen(setup.choices), _LEAST_PIVOT, setup.team, budget)
    return setup.system(undone(arrangement, inverse_of(factors, setup.team)))
