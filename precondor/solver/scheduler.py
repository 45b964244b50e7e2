"""Decides which candidate works next. Forecasts and the turns so far go in, an action comes out; all costs are work.

Each candidate has a *cost*: what it is believed to need from here. The cheapest goes next, and the one at work
stays until another is clearly cheaper. Three rules bound the regret, however wrong forecasts and rates may be:

- A rate proves little, so an iteration's cost counts as at most TRUST times what it has spent, and at least
  1 / PATIENCE_TO_STAY of that. It is never left for a set-up that is far dearer, nor kept for ever.
- A factorisation is sure, so once PATIENCE_TO_START times its cost has been spent no iteration is begun or
  resumed, and at PATIENCE_TO_STAY times the one at work is left too.
- Analysing a factorisation gives its true cost, so once PATIENCE_TO_ANALYSE times the analysis has been spent, a
  high forecast is no longer believed.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

TRUST_MONOTONE, TRUST_ERRATIC = 8.0, 2.5  # GMRES's rate foretells the rest better than CG's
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
DEARER = 1.5  # an LU, beside a symmetric factorisation of the same matrix
UNFINISHED_SETUP = 3.0  # one that was cut off is believed to need this multiple of what it spent
# Once A seems singular, a turn may take this multiple of the factorisation that showed it.
SINGULAR_CEILING, LEAST_SINGULAR_CEILING = 5.0, 1e8
# Once only the error is in doubt, a turn may take this multiple of what meeting the tolerance took.
DOUBT_CEILING, LEAST_DOUBT_CEILING = 10.0, 1e10
CEILING_TURNS = 6.0  # all further turns together, in ceilings


class Outlook(NamedTuple):
    """The forecast for one candidate. `exact` marks a complete factorisation, whose cost holds no surprise."""

    name: str
    setup: float
    iteration: float
    risk: float = 1.0
    exact: bool = False
    monotone: bool = True
    analysis: float = math.inf  # what it costs to learn the true set-up, where that is worth asking
    dearer_than: str = ""  # a candidate whose set-up is known to cost less

    def cost(self, solves: int) -> float:
        """Before anything has been tried."""
        return (self.setup + solves * self.iteration) * self.risk


class Turn(NamedTuple):
    """What a candidate spent in one stretch, and what it then seemed to need for the stage that it was in."""

    name: str
    setup: float
    iteration: float = 0.0
    needs: float = 0.0  # of a set-up: its count, or 0 if unknown
    built: bool = True
    failed: bool = False


class Ceiling(NamedTuple):
    """From turn number `since` on, little hope is left: no turn may take more than `work`."""

    work: float
    since: int


@dataclass(frozen=True)
class Situation:
    outlooks: Sequence[Outlook]  # the first is taken first
    solves: int = 1
    turns: Sequence[Turn] = ()
    waiting: Collection[str] = ()  # set aside, and able to resume where they stood
    ceiling: Ceiling | None = None

    @property
    def spent(self) -> float:
        return sum(turn.setup + turn.iteration for turn in self.turns)


class Action(NamedTuple):
    """Run `name`. Its set-up may not be counted above `setup_limit`.

    It surely stays while its cost is below `rival`, and all that was spent below `review_at`.
    """

    name: str
    setup_limit: float
    rival: float
    review_at: float


def next_action(situation: Situation) -> Action | None:
    """None if nothing is worth another turn."""
    costs = _costs(situation)
    if situation.ceiling:
        tried = {turn.name for turn in situation.turns[situation.ceiling.since :]}
        spent = {o.name for o in situation.outlooks if o.name in tried and costs.get(o.name, 0) > _limit(situation, o)}
        costs = {name: cost for name, cost in costs.items() if name not in spent}
    if not costs or _ceiling_left(situation) <= 0:
        return None
    name = min(costs, key=costs.__getitem__) if situation.turns else situation.outlooks[0].name
    outlook = next(outlook for outlook in situation.outlooks if outlook.name == name)
    rival, limit = _rival(situation, costs, name), _limit(situation, outlook)
    setup_limit = SETUP_MARGIN * min(max(rival, _setup_needs(outlook, situation)), limit)
    exact = [each for each in situation.outlooks if each.exact and each.name != name and each.name in costs]
    reviews = [PATIENCE_TO_STAY * costs[each.name] for each in exact]
    reviews += [PATIENCE_TO_ANALYSE * each.analysis for each in exact]
    review_at = min((each for each in reviews if each >= situation.spent), default=math.inf)
    return Action(name, setup_limit, min(rival, limit), review_at)


def should_leave(situation: Situation, action: Action, progress: Turn) -> bool:
    """Whether the candidate at work, with `progress` in its present turn, should make way."""
    outlook = next(outlook for outlook in situation.outlooks if outlook.name == action.name)
    now = Situation(
        situation.outlooks, situation.solves, [*situation.turns, progress], {*situation.waiting, action.name}
    )
    own, waste = _cost_of_begun(outlook, now), now.spent / PATIENCE_TO_STAY
    if now.spent <= action.review_at and max(own, progress.iteration if situation.ceiling else 0) <= action.rival:
        return False
    if max(own, progress.iteration) > _limit(situation, outlook):
        return True
    costs = _costs(now)
    return own > _rival(situation, costs, action.name) or (not outlook.exact and waste > _sure_cost(now, costs))


def singular_ceiling(turns: Sequence[Turn]) -> Ceiling:
    return Ceiling(max(SINGULAR_CEILING * (turns[-1].setup + turns[-1].iteration), LEAST_SINGULAR_CEILING), len(turns))


def doubt_ceiling(situation: Situation) -> Ceiling:
    return Ceiling(max(DOUBT_CEILING * situation.spent, LEAST_DOUBT_CEILING), len(situation.turns))


def _costs(situation: Situation) -> dict[str, float]:
    """Of the candidates that are still open."""
    turns = situation.turns
    if not turns:
        return {each.name: each.cost(situation.solves) for each in situation.outlooks}
    closed = {turn.name for turn in turns if turn.failed}
    contagion, begun = _surprise(situation) ** CONTAGION, {turn.name for turn in turns if turn.built}
    open_outlooks = [outlook for outlook in situation.outlooks if outlook.name not in closed]
    costs = {
        outlook.name: _cost_of_begun(outlook, situation)
        if outlook.name in begun
        else _cost_of_new(outlook, situation, contagion)
        for outlook in open_outlooks
    }
    if (waste := situation.spent / PATIENCE_TO_START) > _sure_cost(situation, costs):
        costs |= {outlook.name: max(costs[outlook.name], waste) for outlook in open_outlooks if not outlook.exact}
    return costs


def _sure_cost(situation: Situation, costs: dict[str, float]) -> float:
    return min((costs.get(each.name, math.inf) for each in situation.outlooks if each.exact), default=math.inf)


def _cost_of_new(outlook: Outlook, situation: Situation, contagion: float) -> float:
    setup = _setup_needs(outlook, situation)
    if setup < outlook.setup:
        return setup * (1 + situation.solves * outlook.iteration / outlook.setup)
    return (setup + situation.solves * outlook.iteration * (1.0 if outlook.exact else contagion)) * outlook.risk


def _own_turns(outlook: Outlook, situation: Situation) -> list[Turn]:
    return [turn for turn in situation.turns if turn.name == outlook.name]


def _setup_needs(outlook: Outlook, situation: Situation) -> float:
    own = _own_turns(outlook, situation)
    if any(turn.built for turn in own):
        return max(turn.setup for turn in own)
    least = max((turn.needs or UNFINISHED_SETUP * turn.setup for turn in own), default=0.0)
    cheaper = (
        turn.needs if not turn.built else turn.setup for turn in situation.turns if turn.name == outlook.dearer_than
    )
    least = max(least, DEARER * max(cheaper, default=0.0))
    if outlook.analysis == math.inf or situation.spent <= PATIENCE_TO_ANALYSE * outlook.analysis:
        return max(outlook.setup, least)
    # An analysis that was cut off gives only a lower bound.
    return max(min(outlook.setup, UNFINISHED_SETUP * least if own else OPTIMISM * outlook.analysis), least)


def _cost_of_begun(outlook: Outlook, situation: Situation) -> float:
    own = _own_turns(outlook, situation)
    spent = sum(turn.iteration for turn in own)
    if outlook.name in situation.waiting:
        trust = TRUST_MONOTONE if outlook.monotone else TRUST_ERRATIC
        needs = min(max(own[-1].needs, spent / PATIENCE_TO_STAY), trust * spent)
        return needs + (situation.solves - 1) * (spent + needs)
    return _setup_needs(outlook, situation) + situation.solves * (spent + min(own[-1].needs, TRUST_DROPPED * spent))


def _surprise(situation: Situation) -> float:
    """By how much the iterations so far have passed their forecasts, taken together."""
    surprise = 1.0
    for outlook in situation.outlooks:
        own = [turn for turn in _own_turns(outlook, situation) if turn.built]
        if own and not outlook.exact:
            spent = sum(turn.iteration for turn in own)
            needs = 0.0 if own[-1].failed else min(own[-1].needs, spent * TRUST_MONOTONE)
            surprise *= max((spent + needs) / outlook.iteration / surprise**CONTAGION, 1.0)
    return min(surprise, MOST_SURPRISE)


def _rival(situation: Situation, costs: dict[str, float], name: str) -> float:
    switches = sum(not turn.failed for turn in situation.turns)
    reluctance = min(RELUCTANCE ** min(switches, 10), MOST_RELUCTANCE)
    return reluctance * min((cost for other, cost in costs.items() if other != name), default=math.inf)


def _limit(situation: Situation, outlook: Outlook) -> float:
    """On one turn."""
    if situation.ceiling is None:
        return math.inf
    return _ceiling_left(situation) if outlook.exact else situation.ceiling.work


def _ceiling_left(situation: Situation) -> float:
    if (ceiling := situation.ceiling) is None:
        return math.inf
    return CEILING_TURNS * ceiling.work - sum(turn.setup + turn.iteration for turn in situation.turns[ceiling.since :])
