"""Cholesky's factorisation, as L·D·Lᴴ or L·D·Lᵀ. Where A is not definite, D has 2 × 2 blocks."""

from precondor.factor import static
from precondor.factor.analysis import Analysis
from precondor.factor.pairing import scaled_symmetrically
from precondor.factor.supernodal.factor import Form
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.objections import needs_symmetry


def analyse(setup: Setup, analysis: Analysis) -> static.Plan:
    matrix = setup.matrix
    if objection := needs_symmetry(matrix.traits):
        raise failure(objection)
    form = Form.HERMITIAN if matrix.traits.hermitian else Form.SYMMETRIC
    request = static.Request(scaled_symmetrically(matrix), form, True, setup.threads, setup.rounded_for)
    return static.analyse(matrix, request, analysis, setup.budget)


def set_up(setup: Setup, plan: static.Plan) -> Preconditioned:
    return setup.system(static.factorise(setup.matrix, plan, setup.budget), exact=True)
