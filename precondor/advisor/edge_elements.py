"""Puts `ams` into a ranking, which no model can do yet: their labels hold no edge elements that large."""

import dataclasses

from precondor.advisor.forecast import prior
from precondor.advisor.recommendation import Recommendation
from precondor.matrix.canonical import Matrix
from precondor.multigrid.gradient import has_edge_elements
from precondor.preconditioners.candidates import candidate

_LEAST_ROWS = 20_000  # below this, a factorisation is the faster
_MORE_FILL = 2.5  # a factorisation's counted work, over what the models foresee for such a matrix
_OTHER_ITERATIONS = 2  # times the forecast of `ams`, at least: they do nothing about the gradients


def with_ams(advice: Recommendation, matrix: Matrix, solves: int, has_gradient: bool) -> Recommendation:
    own = candidate("ams+cg" if matrix.traits.hermitian and not matrix.traits.is_complex else "ams")
    if matrix.n < _LEAST_ROWS or own.objection(matrix.traits) or not (has_gradient or has_edge_elements(matrix)):
        return advice
    forecasts = {own.name: prior(own.name, matrix.traits)}
    least = _OTHER_ITERATIONS * forecasts[own.name].expected_seconds(solves) / solves
    for name, forecast in advice.forecasts.items():
        slowed = forecast._replace(iteration_seconds=max(forecast.iteration_seconds, least))
        dearer = forecast._replace(setup_seconds=_MORE_FILL * forecast.setup_seconds)
        forecasts[name] = dearer if candidate(name).preconditioner.exact else slowed
    ranking = sorted([own.name, *advice.ranking], key=lambda name: forecasts[name].expected_seconds(solves))
    reason = f"The unknowns are edge elements, which only {own.name} and the factorisations solve quickly."
    reasons = [reason, *advice.reasons[1:]]
    return dataclasses.replace(
        advice, ranking=ranking, forecasts=forecasts, reasons=reasons, confidence=None, _fill_is_known=True
    )
