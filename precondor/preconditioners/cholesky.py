"""Cholesky's factorisation, as L·D·Lᴴ or L·D·Lᵀ. Where A is not definite, D has 2 × 2 blocks."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import get_lapack_funcs

from precondor.factor import route, static
from precondor.factor.analysis import Analysis
from precondor.factor.factors import Factors
from precondor.factor.pairing import scaled_symmetrically
from precondor.factor.route import Route
from precondor.factor.supernodal.factor import Form
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.objections import needs_symmetry


def analyse(setup: Setup, analysis: Analysis) -> Route:
    if objection := needs_symmetry(setup.matrix.traits):
        raise failure(objection)
    return route.shortcut(setup.matrix, analysis, setup.budget) or _in_full(setup, analysis)


def set_up(setup: Setup, plan: Route) -> Preconditioned:
    factors = route.factorise(setup.matrix, plan, setup.budget)
    return setup.factorised(factors) if factors else set_up(setup, _in_full(setup, plan.analysis))


def is_indefinite(matrix: Matrix, factors: Factors) -> bool:
    """Whether A is Hermitian but not positive definite. A band's LU does not show that if it has exchanged rows."""
    if not matrix.traits.hermitian or matrix.diagonal.real.min() <= 0:
        return matrix.traits.hermitian
    if inertia := factors.inertia():
        return inertia.positive < matrix.n
    upper = sp.triu(matrix.csr, format="dia")
    band = np.zeros((upper.offsets.max() + 1, matrix.n), matrix.dtype)
    band[-1 - upper.offsets, : upper.data.shape[1]] = upper.data
    return bool(get_lapack_funcs("pbtrf", (band,))(band)[1])


def _in_full(setup: Setup, analysis: Analysis) -> Route:
    matrix = setup.matrix
    form = Form.HERMITIAN if matrix.traits.hermitian else Form.SYMMETRIC
    request = static.Request(scaled_symmetrically(matrix), form, True, setup.threads, setup.rounded_for)
    return route.analyse(matrix, request, analysis, setup.budget)
