"""Cholesky's factorisation, as L·D·Lᴴ or L·D·Lᵀ. Where A is not definite, D has 2 × 2 blocks."""

from precondor.factor import route, static
from precondor.factor.analysis import Analysis
from precondor.factor.pairing import scaled_symmetrically
from precondor.factor.route import Route
from precondor.factor.supernodal.factor import Form
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.objections import needs_symmetry


def analyse(setup: Setup, analysis: Analysis) -> Route:
    if objection := needs_symmetry(setup.matrix.traits):
        raise failure(objection)
    return route.shortcut(setup.matrix, analysis, setup.budget) or _in_full(setup, analysis)


def set_up(setup: Setup, plan: Route) -> Preconditioned:
    factors = route.factorise(setup.matrix, plan, setup.budget)
    return setup.factorised(factors) if factors else set_up(setup, _in_full(setup, plan.analysis))


def _in_full(setup: Setup, analysis: Analysis) -> Route:
    matrix = setup.matrix
    form = Form.HERMITIAN if matrix.traits.hermitian else Form.SYMMETRIC
    request = static.Request(scaled_symmetrically(matrix), form, True, setup.threads, setup.rounded_for)
    return route.analyse(matrix, request, analysis, setup.budget)
