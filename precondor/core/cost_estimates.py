"""Turns advice into the scheduler's forecasts, for this tolerance, these threads and this policy."""

import math

from precondor.advisor.recommendation import Recommendation
from precondor.core.scheduler import CostEstimate
from precondor.cost import work
from precondor.cost.budget import WORK_SECONDS
from precondor.cost.scaling import team_speed, tolerance_factor
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate

_MEMORY_POWER = 4  # under the memory policy, twice the memory must be made up for by sixteen times the speed
_LEAST_ANALYSIS = 0.01  # of the forecast: one that is far beyond all else is seldom wrong enough to matter
# Forecasts are typically off by a factor of 1.8. These shares did best when the labels were replayed.
_FACTORISATION_HOPE, _ITERATION_HOPE = 0.4, 0.65
_LEAN_VECTORS, _COMMON_VECTORS = 13, 6


def cost_estimates(
    advice: Recommendation, traits: Traits, rtol: float, threads: int, solves: int, may_test: bool = False
) -> list[CostEstimate]:
    """With `may_test`, a candidate that may be better than forecast goes first, if finding out is cheap."""
    factor, estimates = tolerance_factor(rtol) / team_speed(threads), []
    for name in advice.ranking:
        forecast, chosen = advice.forecasts[name], candidate(name)
        exact = chosen.preconditioner.exact
        iteration = forecast.iteration_seconds * (1.0 if exact else factor) / WORK_SECONDS
        setup = forecast.setup_seconds / WORK_SECONDS / (team_speed(threads) if chosen.preconditioner.threaded else 1.0)
        estimates.append(CostEstimate(name, setup, iteration, forecast.risk, exact, chosen.method.monotone))
    # A ranking that does not go by its forecasts has its own reasons, and a remembered one needs no test.
    costs = [advice.forecasts[name].expected_seconds(solves) for name in advice.ranking]
    is_forecast = (advice.confidence is not None or advice._is_by_rule) and costs == sorted(costs)
    if is_forecast:
        estimates.sort(key=lambda each: each.cost(solves))
    if is_forecast and may_test:
        estimates = [each if each.exact else each._replace(hope=_ITERATION_HOPE) for each in estimates]
    # The other factorisations leave more fill, so only the first is worth analysing unasked.
    if (first := next((k for k, estimate in enumerate(estimates) if estimate.exact), None)) is not None:
        name, setup = estimates[first][:2]
        analysis = max(work.ordering(traits.nnz, traits.n), _LEAST_ANALYSIS * setup)
        hope = _FACTORISATION_HOPE + analysis / max(setup, analysis) if is_forecast and may_test else 1.0
        # A rule's method is known to suit, so no order is made just because it takes long.
        estimates[first] = estimates[first]._replace(
            analysis=math.inf if advice._is_by_rule else analysis, hope=min(hope, 1.0)
        )
        if candidate(name).preconditioner.halves_the_work:
            estimates = [
                each._replace(costs_more_than=name) if each.exact and each.name != name else each for each in estimates
            ]
    return sorted(estimates, key=lambda each: each.hopeful().cost(solves)) if is_forecast else estimates


def favouring_small(estimates: list[CostEstimate], traits: Traits, solves: int) -> list[CostEstimate]:
    def weighed(estimate: CostEstimate) -> CostEstimate:
        chosen, matrix, vector = candidate(estimate.name), 12 * traits.nnz, 8 * traits.n
        vectors = vector * (min(chosen.method.vectors, _LEAN_VECTORS) + _COMMON_VECTORS)
        size = (chosen.preconditioner.memory * matrix + vectors) / (matrix + vector)
        return estimate._replace(risk=estimate.risk * size**_MEMORY_POWER, analysis=math.inf)

    return sorted(map(weighed, estimates), key=lambda each: each.cost(solves))
