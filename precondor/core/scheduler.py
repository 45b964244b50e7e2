"""Decides which candidate works next. Forecasts and past time slices go in, an action comes out; costs are work.

Each candidate has a *cost*: what it is believed to need from here. The cheapest goes next, and the one at work
stays until another is clearly cheaper. Three rules bound the regret, however wrong forecasts and rates may be:

- A rate proves little, so an iteration's cost counts as at most TRUST times what it has spent, and at least
  1 / PATIENCE_TO_STAY of that. It is never left for a set-up that is far more expensive, nor kept for ever.
- A factorisation is sure, so once PATIENCE_TO_START times its cost has been spent no iteration is begun or
  resumed, and at PATIENCE_TO_STAY times the one at work is left too.
- Analysing a factorisation gives its true cost, so once PATIENCE_TO_ANALYSE times the analysis has been spent, a
  high forecast is no longer believed.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

TRUST_MONOTONE, TRUST_ERRATIC = 8.0, 5.0  # GMRES's rate foretells the rest better than CG's
TRUST_DROPPED = 30.0  # one that must start afresh has to promise more
PATIENCE_TO_START, PATIENCE_TO_STAY = 1.0, 4.0
PATIENCE_TO_ANALYSE = 5.0
OPTIMISM = 2.5  # a factorisation is then taken for this multiple of its analysis, until its count says more
# Each switch makes the next need this much more promise, or near equals would take turns for ever.
RELUCTANCE, MOST_RELUCTANCE = 1.25, 2.0
# A matrix that is harder than forecast for one iteration is so for the others, by this power of the surprise.
CONTAGION, MOST_SURPRISE = 0.8, 50.0
# A set-up is refused if its count passes the rival's cost by this margin, and cut off at a multiple of that.
SETUP_MARGIN, SETUP_OVERRUN = 1.2, 2.0
LU_OVER_CHOLESKY = 1.5  # an LU, beside a symmetric factorisation of the same matrix
UNFINISHED_SETUP = 3.0  # one that was cut off is believed to need this multiple of what it spent
# Once A seems singular, a time slice may take this multiple of the factorisation that showed it.
SINGULAR_CEILING, LEAST_SINGULAR_CEILING = 5.0, 1e8
# Once only the error is in doubt, a time slice may take this multiple of what meeting the tolerance took.
DOUBT_CEILING, LEAST_DOUBT_CEILING = 10.0, 1e10
CEILING_SLICES = 6.0  # all further slices together, in ceilings


class CostEstimate(NamedTuple):
    """The forecast for one candidate. `exact` marks a complete factorisation, whose cost holds no surprise."""

    name: str
    setup: float
    iteration: float
    risk: float = 1.0
    exact: bool = False
    monotone: bool = True
    analysis: float = math.inf  # what it costs to learn the true set-up, where that is worth asking
    costs_more_than: str = ""  # a candidate whose set-up is known to cost less
    hope: float = 1.0  # the share at which a forecast counts, where a cheap test comes before most of the cost

    def hopeful(self) -> "CostEstimate":
        """An order tests a factorisation's set-up, and a few steps test an iteration."""
        if self.exact:
            return self._replace(setup=self.hope * self.setup, hope=1.0)
        return self._replace(iteration=self.hope * self.iteration, hope=1.0)

    def cost(self, solves: int) -> float:
        """Before anything has been tried."""
        return (self.setup + solves * self.iteration) * self.risk


class TimeSlice(NamedTuple):
    """What a candidate spent in one stretch, and what it then seemed to need for the stage that it was in."""

    name: str
    setup: float
    iteration: float = 0.0
    needs: float = 0.0  # of a set-up: its count, or 0 if unknown
    built: bool = True
    failed: bool = False


class Ceiling(NamedTuple):
    """From slice number `since` on, little hope is left: no slice may take more than `work`."""

    work: float
    since: int


@dataclass(frozen=True)
class Situation:
    estimates: Sequence[CostEstimate]  # the first is taken first
    solves: int = 1
    slices: Sequence[TimeSlice] = ()
    waiting: Collection[str] = ()  # set aside, and able to resume where they stood
    ceiling: Ceiling | None = None

    @property
    def spent(self) -> float:
        return sum(each.setup + each.iteration for each in self.slices)


class Action(NamedTuple):
    """Run `name`. Its set-up may not be counted above `setup_limit`.

    It surely stays while its cost is below `rival`, and all that was spent below `review_at`.
    """

    name: str
    setup_limit: float
    rival: float
    review_at: float


def next_action(situation: Situation) -> Action | None:
    """None if nothing is worth another time slice."""
    costs = _costs(situation)
    if situation.ceiling:
        tried = {each.name for each in situation.slices[situation.ceiling.since :]}
        spent = {o.name for o in situation.estimates if o.name in tried and costs.get(o.name, 0) > _limit(situation, o)}
        costs = {name: cost for name, cost in costs.items() if name not in spent}
    if not costs or _ceiling_left(situation) <= 0:
        return None
    name = min(costs, key=costs.__getitem__) if situation.slices else situation.estimates[0].name
    estimate = next(estimate for estimate in situation.estimates if estimate.name == name)
    rival, limit = _rival(situation, costs, name), _limit(situation, estimate)
    setup_limit = SETUP_MARGIN * min(max(rival, _setup_needs(estimate, situation)), limit)
    exact = [each for each in situation.estimates if each.exact and each.name != name and each.name in costs]
    reviews = [PATIENCE_TO_STAY * costs[each.name] for each in exact]
    reviews += [PATIENCE_TO_ANALYSE * each.analysis for each in exact]
    review_at = min((each for each in reviews if each >= situation.spent), default=math.inf)
    return Action(name, setup_limit, min(rival, limit), review_at)


def should_leave(situation: Situation, action: Action, progress: TimeSlice) -> bool:
    """Whether the candidate at work, with `progress` in its present time slice, should make way."""
    estimate = next(estimate for estimate in situation.estimates if estimate.name == action.name)
    now = Situation(
        situation.estimates, situation.solves, [*situation.slices, progress], {*situation.waiting, action.name}
    )
    own, waste = _cost_of_begun(estimate, now), now.spent / PATIENCE_TO_STAY
    if now.spent <= action.review_at and max(own, progress.iteration if situation.ceiling else 0) <= action.rival:
        return False
    if max(own, progress.iteration) > _limit(situation, estimate):
        return True
    costs = _costs(now)
    return own > _rival(situation, costs, action.name) or (not estimate.exact and waste > _sure_cost(now, costs))


def singular_ceiling(slices: Sequence[TimeSlice]) -> Ceiling:
    return Ceiling(
        max(SINGULAR_CEILING * (slices[-1].setup + slices[-1].iteration), LEAST_SINGULAR_CEILING), len(slices)
    )


def doubt_ceiling(situation: Situation) -> Ceiling:
    return Ceiling(max(DOUBT_CEILING * situation.spent, LEAST_DOUBT_CEILING), len(situation.slices))


def _costs(situation: Situation) -> dict[str, float]:
    """Of the candidates that are still open."""
    slices = situation.slices
    if not slices:
        return {each.name: each.cost(situation.solves) for each in situation.estimates}
    closed = {each.name for each in slices if each.failed}
    contagion, begun = _surprise(situation) ** CONTAGION, {each.name for each in slices if each.built}
    open_estimates = [estimate for estimate in situation.estimates if estimate.name not in closed]
    costs = {
        estimate.name: _cost_of_begun(estimate, situation)
        if estimate.name in begun
        else _cost_of_new(estimate, situation, contagion)
        for estimate in open_estimates
    }
    if (waste := situation.spent / PATIENCE_TO_START) > _sure_cost(situation, costs):
        costs |= {estimate.name: max(costs[estimate.name], waste) for estimate in open_estimates if not estimate.exact}
    return costs


def _sure_cost(situation: Situation, costs: dict[str, float]) -> float:
    return min((costs.get(each.name, math.inf) for each in situation.estimates if each.exact), default=math.inf)


def _cost_of_new(estimate: CostEstimate, situation: Situation, contagion: float) -> float:
    setup = _setup_needs(estimate, situation)
    if setup < estimate.setup:
        return setup * (1 + situation.solves * estimate.iteration / estimate.setup)
    return (setup + situation.solves * estimate.iteration * (1.0 if estimate.exact else contagion)) * estimate.risk


def _own_slices(estimate: CostEstimate, situation: Situation) -> list[TimeSlice]:
    return [each for each in situation.slices if each.name == estimate.name]


def _setup_needs(estimate: CostEstimate, situation: Situation) -> float:
    own = _own_slices(estimate, situation)
    if any(each.built for each in own):
        return max(each.setup for each in own)
    least = max((each.needs or UNFINISHED_SETUP * each.setup for each in own), default=0.0)
    cheaper = (
        each.needs if not each.built else each.setup
        for each in situation.slices
        if each.name == estimate.costs_more_than
    )
    least = max(least, LU_OVER_CHOLESKY * max(cheaper, default=0.0))
    if estimate.analysis == math.inf or situation.spent <= PATIENCE_TO_ANALYSE * estimate.analysis:
        return max(estimate.setup, least)
    # An analysis that was cut off gives only a lower bound.
    return max(min(estimate.setup, UNFINISHED_SETUP * least if own else OPTIMISM * estimate.analysis), least)


def _cost_of_begun(estimate: CostEstimate, situation: Situation) -> float:
    own = _own_slices(estimate, situation)
    spent = sum(each.iteration for each in own)
    if estimate.name in situation.waiting:
        trust = TRUST_MONOTONE if estimate.monotone else TRUST_ERRATIC
        needs = min(max(own[-1].needs, spent / PATIENCE_TO_STAY), trust * spent)
        return needs + (situation.solves - 1) * (spent + needs)
    return _setup_needs(estimate, situation) + situation.solves * (spent + min(own[-1].needs, TRUST_DROPPED * spent))


def _surprise(situation: Situation) -> float:
    """By how much the iterations so far have passed their forecasts, taken together."""
    surprise = 1.0
    for estimate in situation.estimates:
        own = [each for each in _own_slices(estimate, situation) if each.built]
        if own and not estimate.exact:
            spent = sum(each.iteration for each in own)
            needs = 0.0 if own[-1].failed else min(own[-1].needs, spent * TRUST_MONOTONE)
            surprise *= max((spent + needs) / estimate.iteration / surprise**CONTAGION, 1.0)
    return min(surprise, MOST_SURPRISE)


def _rival(situation: Situation, costs: dict[str, float], name: str) -> float:
    switches = sum(not each.failed for each in situation.slices)
    reluctance = min(RELUCTANCE ** min(switches, 10), MOST_RELUCTANCE)
    return reluctance * min((cost for other, cost in costs.items() if other != name), default=math.inf)


def _limit(situation: Situation, estimate: CostEstimate) -> float:
    """On one time slice."""
    if situation.ceiling is None:
        return math.inf
    return _ceiling_left(situation) if estimate.exact else situation.ceiling.work


def _ceiling_left(situation: Situation) -> float:
    if (ceiling := situation.ceiling) is None:
        return math.inf
    return CEILING_SLICES * ceiling.work - sum(
        each.setup + each.iteration for each in situation.slices[ceiling.since :]
    )
