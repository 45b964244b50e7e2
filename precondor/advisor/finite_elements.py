"""Ranks the methods that suit one kind of finite element, which no model can do yet: their labels lack such systems."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from precondor.advisor.forecast import Forecast, prior, product_seconds
from precondor.advisor.recommendation import Recommendation
from precondor.matrix.canonical import Matrix
from precondor.multigrid.gradient import has_edge_elements
from precondor.multigrid.low_order import has_higher_order
from precondor.preconditioners.candidates import candidate

_LEAST_EDGES, _LEAST_ROWS = 20_000, 50_000  # below these, a factorisation is the faster
_MORE_FILL = 2.5  # a factorisation's counted work on these elements, over what the models foresee
_OTHER_ITERATIONS = 2  # times the forecast of the method that suits, at least
_SETUP, _ITERATION = 100, 300  # on elements of a higher order, in products with A, the check included
_SEEDS, _RADIUS = 5, 2
_SOLID_GROWTH = 5.2  # of a neighbourhood whose radius doubles. In a plane or a thin wall it is 4.5 at most


class Suited(NamedTuple):
    name: str
    forecast: Forecast
    reason: str


def for_finite_elements(advice: Recommendation, matrix: Matrix, solves: int, has_gradient: bool) -> Recommendation:
    first = advice.ranking[0]
    sure = advice.forecasts[first].expected_seconds(solves) if candidate(first).preconditioner.exact else math.inf
    suited = _for_edges(matrix, has_gradient, _MORE_FILL * sure, solves)
    suited = suited or _for_higher_order(matrix, advice._indefinite)
    if suited is None:
        return advice
    forecasts = {suited.name: suited.forecast}
    least = _OTHER_ITERATIONS * suited.forecast.expected_seconds(solves) / solves
    for name, forecast in advice.forecasts.items():
        slowed = forecast._replace(iteration_seconds=max(forecast.iteration_seconds, least))
        dearer = forecast._replace(setup_seconds=_MORE_FILL * forecast.setup_seconds)
        forecasts.setdefault(name, dearer if candidate(name).preconditioner.exact else slowed)
    names = dict.fromkeys([suited.name, *advice.ranking])
    ranking = sorted(names, key=lambda name: forecasts[name].expected_seconds(solves))
    reasons = [suited.reason, *advice.reasons[1:]]
    return dataclasses.replace(
        advice, ranking=ranking, forecasts=forecasts, reasons=reasons, confidence=None, _is_by_rule=True
    )


def _for_edges(matrix: Matrix, has_gradient: bool, rival: float, solves: int) -> Suited | None:
    """The search is spared where a factorisation, in `rival` seconds, would be the faster anyway."""
    name = "ams+cg" if matrix.traits.hermitian and not matrix.traits.is_complex else "ams"
    if matrix.n < _LEAST_EDGES or candidate(name).objection(matrix.traits):
        return None
    forecast = prior(name, matrix.traits)
    if not (has_gradient or (forecast.expected_seconds(solves) < rival and has_edge_elements(matrix))):
        return None
    reason = f"The unknowns are edge elements, which only {name} and the factorisations solve quickly."
    return Suited(name, forecast, reason)


def _for_higher_order(matrix: Matrix, seems_indefinite: bool) -> Suited | None:
    """The models know definite systems well enough, and in a plane a factorisation stays cheap."""
    traits = matrix.traits
    if traits.saddle:
        name, kind = "schur", "a saddle point"
    elif traits.hermitian and not traits.definite_diagonal:
        name, kind = "amg_sa", "coupled fields"
    elif traits.complex_symmetric or (traits.hermitian and seems_indefinite):
        name, kind = "two_level", "waves"
    else:
        return None
    if matrix.n < _LEAST_ROWS or candidate(name).objection(traits):
        return None
    if not (has_higher_order(matrix.rows) and _is_solid(matrix)):
        return None
    product = product_seconds(traits) * (2 if traits.is_complex else 1)
    reason = f"This looks like {kind} on 3-D elements of a higher order, for which {name} is made."
    return Suited(name, Forecast(_SETUP * product, _ITERATION * product, 0.0), reason)


def _is_solid(matrix: Matrix) -> bool:
    """Whether the mesh extends in three dimensions round any of a few vertices."""
    for part in np.array_split(np.arange(matrix.n), _SEEDS):
        patch, sizes = part[[np.diff(matrix.rows.starts[part]).argmax()]], []
        for _ in range(2 * _RADIUS):
            is_reached = np.zeros(matrix.n, np.bool_)
            is_reached[matrix.csr[patch].indices] = True
            sizes.append(len(patch := np.flatnonzero(is_reached)))
        if sizes[-1] > _SOLID_GROWTH * sizes[_RADIUS - 1]:
            return True
    return False
