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
_LEAN_VECTORS, _COMMON_VECTORS = 13, 6


def cost_estimates(
    advice: Recommendation, traits: Traits, rtol: float, threads: int, solves: int
) -> list[CostEstimate]:
    factor, estimates = tolerance_factor(rtol) / team_speed(threads), []
    for name in advice.ranking:
        forecast, chosen = advice.forecasts[name], candidate(name)
        exact = chosen.preconditioner.exact
        iteration = forecast.iteration_seconds * (1.0 if exact else factor) / WORK_SECONDS
        setup = forecast.setup_seconds / WORK_SECONDS / (team_speed(threads) if chosen.preconditioner.threaded else 1.0)
        estimates.append(CostEstimate(name, setup, iteration, forecast.risk, exact, chosen.method.monotone))
    # A ranking is made for 1e-8 on one thread. One that does not go by its forecasts has its own reasons.
    if (factor != 1 or threads > 1) and advice.confidence is not None:
        costs = [advice.forecasts[name].expected_seconds(solves) for name in advice.ranking]
        if costs == sorted(costs):
            estimates.sort(key=lambda each: each.cost(solves))
    # The other factorisations leave more fill, so only the first is worth analysing unasked.
    if (first := next((k for k, estimate in enumerate(estimates) if estimate.exact), None)) is not None:
        analysis = max(work.ordering(traits.nnz, traits.n), _LEAST_ANALYSIS * estimates[first].setup)
        estimates[first] = estimates[first]._replace(analysis=math.inf if advice._fill_is_known else analysis)
        if candidate(name := estimates[first].name).preconditioner.halves_the_work:
            estimates = [
                each._replace(costs_more_than=name) if each.exact and each.name != name else each for each in estimates
            ]
    return estimates


def favouring_small(estimates: list[CostEstimate], traits: Traits, solves: int) -> list[CostEstimate]:
    def weighed(estimate: CostEstimate) -> CostEstimate:
        chosen, matrix, vector = candidate(estimate.name), 12 * traits.nnz, 8 * traits.n
        vectors = vector * (min(chosen.method.vectors, _LEAN_VECTORS) + _COMMON_VECTORS)
        size = (chosen.preconditioner.memory * matrix + vectors) / (matrix + vector)
        return estimate._replace(risk=estimate.risk * size**_MEMORY_POWER, analysis=math.inf)

    return sorted(map(weighed, estimates), key=lambda each: each.cost(solves))
