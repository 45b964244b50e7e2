"""Complete LU that orders on A + Aᵀ and keeps to diagonal pivots, which leaves far less fill than free pivoting.

A weak diagonal is first strengthened by a matching. That would spoil a saddle point's symmetric pattern, so
its zero block gets a small diagonal instead; refinement makes up for it.
"""

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, bytes_of, rows_of
from precondor.cost import work
from precondor.factor import complete
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arrangement
from precondor.factor.complete import Elimination, Pivoting
from precondor.krylov.method import Preconditioned
from precondor.matrix.traits import zero_diagonal
from precondor.preconditioners.base import Setup

_PIVOTING = Pivoting(symmetric=True, threshold=1e-6, negligible=1e-14)
_CAREFUL = Pivoting(symmetric=True, threshold=0.1, negligible=0.0)
_STATIC = Pivoting(symmetric=True, threshold=1e-13, negligible=1e-15, skip_zeros=True)
_REGULARISATION = 1e-9  # relative to the Schur complement's diagonal


def analyse(setup: Setup, analysis: Analysis) -> Elimination:
    matrix, budget = setup.matrix, setup.budget
    if matrix.traits.saddle and matrix.traits.hermitian and not setup.careful:
        # The order ignores the diagonal, so the shift and its scaling can wait.
        natural, ones = np.arange(matrix.n, dtype=np.int32), np.ones(matrix.n)
        return complete.analyse(matrix.rows, Arrangement(natural, natural, ones, ones), _STATIC, analysis, budget)
    arrangement, singular = analysis.strong_diagonal(matrix, budget), not matrix.row_max.all()
    pivoting = _CAREFUL if setup.careful else _PIVOTING
    return complete.analyse(matrix.rows, arrangement, pivoting, analysis, budget, singular)


def set_up(setup: Setup, elimination: Elimination) -> Preconditioned:
    rows = setup.matrix.rows
    if elimination.pivoting is _STATIC:
        rows, scale = _regularised(setup)
        scaled = elimination.arrangement._replace(row_scale=scale, column_scale=scale)
        elimination = elimination._replace(arrangement=scaled)
    return setup.system(complete.factorise(rows, elimination, setup.budget), exact=True)


def _regularised(setup: Setup) -> tuple[Rows, Array]:
    """[[F, Bᴴ], [B, -δ·diag(B·diag(F)⁻¹·Bᴴ)]] has an LU in any symmetric order if F is definite. Also its scaling."""
    matrix = setup.matrix
    setup.budget.reserve(2 * bytes_of(matrix.nnz + 3 * matrix.n, matrix.n, matrix.dtype), "the shifted matrix")
    setup.budget.spend(work.regularising(matrix.nnz))
    zero, size = zero_diagonal(matrix.diagonal, matrix.row_max), np.abs(matrix.diagonal)
    squares = sp.csr_array((np.abs(matrix.rows.values) ** 2, matrix.csr.indices, matrix.csr.indptr), matrix.csr.shape)
    floor = np.maximum(size, 1e-8 * matrix.row_max)
    schur = np.where(zero, squares @ np.divide(1, floor, out=np.zeros(matrix.n), where=~zero), 0)
    sign = 1 if matrix.diagonal.real.sum() >= 0 else -1
    shifted = matrix.csr - sp.diags_array(sign * _REGULARISATION * schur, format="csr")
    size = np.where(zero, schur, floor)
    return rows_of(shifted), np.where(size > 0, size, 1) ** -0.5
