"""Turns advice into the scheduler's forecasts, for this tolerance, these threads and this policy."""

import math

from precondor.advisor.recommendation import Recommendation
from precondor.cost import work
from precondor.cost.budget import WORK_SECONDS
from precondor.cost.scaling import team_speed, tolerance_factor
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate
from precondor.solver.scheduler import Outlook

_MEMORY_POWER = 4  # under the memory policy, twice the memory must be made up for by sixteen times the speed
_LEAST_ANALYSIS = 0.01  # of the forecast: one that is far beyond all else is seldom wrong enough to matter
_LEAN_VECTORS, _COMMON_VECTORS = 13, 6


def outlooks_of(advice: Recommendation, traits: Traits, rtol: float, threads: int, solves: int) -> list[Outlook]:
    factor, outlooks = tolerance_factor(rtol) / team_speed(threads), []
    for name in advice.ranking:
        forecast, chosen = advice.forecasts[name], candidate(name)
        exact = chosen.preconditioner.exact
        iteration = forecast.iteration_seconds * (1.0 if exact else factor) / WORK_SECONDS
        setup = forecast.setup_seconds / WORK_SECONDS / (team_speed(threads) if chosen.preconditioner.threaded else 1.0)
        outlooks.append(Outlook(name, setup, iteration, forecast.risk, exact, chosen.method.monotone))
    # A ranking is made for 1e-8 on one thread. One that does not go by its forecasts has its own reasons.
    if (factor != 1 or threads > 1) and advice.confidence is not None:
        costs = [advice.forecasts[name].expected_seconds(solves) for name in advice.ranking]
        if costs == sorted(costs):
            outlooks.sort(key=lambda each: each.cost(solves))
    # The other factorisations leave more fill, so only the first is worth analysing unasked.
    if (first := next((k for k, outlook in enumerate(outlooks) if outlook.exact), None)) is not None:
        analysis = max(work.ordering(traits.nnz, traits.n), _LEAST_ANALYSIS * outlooks[first].setup)
        outlooks[first] = outlooks[first]._replace(analysis=analysis)
        if candidate(name := outlooks[first].name).preconditioner.halves_the_work:
            outlooks = [
                each._replace(dearer_than=name) if each.exact and each.name != name else each for each in outlooks
            ]
    return outlooks


def favouring_small(outlooks: list[Outlook], traits: Traits, solves: int) -> list[Outlook]:
    def weighed(outlook: Outlook) -> Outlook:
        chosen, matrix, vector = candidate(outlook.name), 12 * traits.nnz, 8 * traits.n
        vectors = vector * (min(chosen.method.vectors, _LEAN_VECTORS) + _COMMON_VECTORS)
        size = (chosen.preconditioner.memory * matrix + vectors) / (matrix + vector)
        return outlook._replace(risk=outlook.risk * size**_MEMORY_POWER, analysis=math.inf)

    return sorted(map(weighed, outlooks), key=lambda each: each.cost(solves))
