"""Complete LU that orders on A + Aᵀ and keeps to diagonal pivots, which leaves far less fill than free pivoting.

A weak diagonal is first strengthened by a matching. That would spoil a saddle point's symmetric pattern, so
its zero block gets a small diagonal instead; refinement makes up for it.
"""

import numpy as np
import scipy.sparse as sp

from precondor.compiled.sparse import bytes_of, rows_of
from precondor.factor.arrangement import Arrangement, with_strong_diagonal
from precondor.factor.complete import Analysis, Pivoting
from precondor.krylov.method import Preconditioned
from precondor.matrix.traits import zero_diagonal
from precondor.preconditioners.base import Setup

_PIVOTING = Pivoting(symmetric=True, threshold=1e-6, negligible=1e-14)
_STATIC = Pivoting(symmetric=True, threshold=1e-13, negligible=1e-15)
_REGULARISATION = 1e-9  # relative to the Schur complement's diagonal


def build(setup: Setup) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    if __name__ not in setup.notes:
        if matrix.traits.saddle and matrix.traits.hermitian:
            setup.notes[__name__] = _regularised(setup)
        else:
            arrangement, singular = with_strong_diagonal(matrix, budget), not matrix.row_max.all()
            setup.notes[__name__] = Analysis(matrix.rows, arrangement, _PIVOTING, budget, singular)
    inverse = setup.notes[__name__].factorise(budget)
    del setup.notes[__name__]
    return setup.system(inverse, exact=True)


def _regularised(setup: Setup) -> Analysis:
    """[[F, Bᴴ], [B, -δ·diag(B·diag(F)⁻¹·Bᴴ)]] has an LU in any symmetric order if F is definite."""
    matrix = setup.matrix
    setup.budget.reserve(2 * bytes_of(matrix.nnz + 3 * matrix.n, matrix.n, matrix.dtype), "the shifted matrix")
    setup.budget.spend(10 * matrix.nnz + 3e5)
    zero, size = zero_diagonal(matrix.diagonal, matrix.row_max), np.abs(matrix.diagonal)
    squares = sp.csr_array((np.abs(matrix.rows.values) ** 2, matrix.csr.indices, matrix.csr.indptr), matrix.csr.shape)
    floor = np.maximum(size, 1e-8 * matrix.row_max)
    schur = np.where(zero, squares @ np.divide(1, floor, out=np.zeros(matrix.n), where=~zero), 0)
    sign = 1 if matrix.diagonal.real.sum() >= 0 else -1
    shifted = matrix.csr - sp.diags_array(sign * _REGULARISATION * schur, format="csr")
    size = np.where(zero, schur, floor)
    natural, scale = np.arange(matrix.n, dtype=np.int32), np.where(size > 0, size, 1) ** -0.5
    return Analysis(rows_of(shifted), Arrangement(natural, natural, scale, scale), _STATIC, setup.budget)
