"""What a sequence of matrices has shown about the candidates, and what follows for the next. All costs are work."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from precondor.advisor.forecast import FAILURE_PENALTY
from precondor.compiled.jit import Array
from precondor.core.scheduler import (
    CONTAGION,
    MOST_SURPRISE,
    RELUCTANCE,
    TRUST_DROPPED,
    UNFINISHED_SETUP,
    CostEstimate,
    TimeSlice,
)
from precondor.cost import work
from precondor.krylov.equations import Norms
from precondor.matrix.canonical import Matrix

LEAST_RENEWAL = 0.4  # of a factorisation's forecast: what is left once its analysis is kept
# A forecast can be wrong by this factor, so a candidate within it gets a trial. It waits for this many steps, times
# this power of the ratio by which it is forecast to lose. The wait doubles after each trial.
TRIAL_REACH, TRIAL_PATIENCE, TRIAL_POWER = 4.0, 1.5, 3.0
MARGIN = 1.1  # by which measured costs must differ to count
# Advice is sought again once the sequence has cost this multiple of the asking, if the entries have drifted this far.
ADVICE_PATIENCE, ADVICE_DRIFT = 100, 0.002
# After a loss, a stale preconditioner rests for up to so many matrices, unless one has drifted this much less.
LONGEST_REST, LIKE_DRIFT = 32, 0.2
_FEWEST_DIGITS, _MOST_DIGITS = 0.5, 9
_SAMPLED, _NEGLIGIBLE = 2000, 1e-3  # entries; of their mean


class Seen(NamedTuple):
    """A set-up on the kept analysis, and one solve. `forecast` was the iteration's at the time."""

    setup: float
    iteration: float
    forecast: float
    failed: bool = False


class Life(NamedTuple):
    """Of the set-up in use: its work, that of its solves, and their number."""

    setup: float
    iteration: float = 0.0
    solves: int = 0

    @property
    def mean_cost(self) -> float:
        return (self.setup + self.iteration) / max(self.solves, 1)

    def after(self, iteration: float) -> "Life":
        return Life(self.setup, self.iteration + iteration, self.solves + 1)


@dataclass
class Experience:
    """Passed from one matrix's driver to the next."""

    seen: dict[str, Seen] = field(default_factory=dict)
    solves_a_matrix: int = 0  # none until there has been an update
    advised: Array | None = None  # a sample of the matrix that the advice was for
    since_advice: float = 0.0
    since_trial: float = 0.0
    trials: int = 0
    stale_losses: int = 0  # in a row
    stale_rest: int = 0
    losing_drift: float = math.inf  # the least at which one has lost

    def spend(self, cost: float) -> None:
        self.since_advice += cost
        self.since_trial += cost

    def needs_advice(self, matrix: Matrix) -> bool:
        if self.advised is None or self.since_advice < ADVICE_PATIENCE * work.advice(matrix.nnz, matrix.n):
            return False
        return drift_between(self.advised, sample_of(matrix.rows.values)) > ADVICE_DRIFT

    def note_advice(self, matrix: Matrix, lasting: Collection[str]) -> None:
        """What the other candidates once needed says little of a matrix that has drifted so far."""
        self.advised, self.since_advice = sample_of(matrix.rows.values), 0.0
        self.seen = {name: seen for name, seen in self.seen.items() if name in lasting}

    def note_stale(self, drift: float, paid: bool) -> None:
        """Each loss in a row doubles the rest. A win at a far smaller drift says nothing against that."""
        if not paid:
            self.stale_losses, self.losing_drift = self.stale_losses + 1, min(drift, self.losing_drift)
            self.stale_rest = min(2**self.stale_losses - 1, LONGEST_REST)
        elif drift >= LIKE_DRIFT * self.losing_drift:
            self.stale_losses, self.stale_rest, self.losing_drift = 0, 0, math.inf

    def is_stale_resting(self, drift: float) -> bool:
        """Asked once for each matrix."""
        resting = self.stale_rest > 0 and drift >= LIKE_DRIFT * self.losing_drift
        self.stale_rest -= resting
        return resting


def digits_between(start: Norms, end: Norms) -> float:
    gain = max(start.plain, 1e-300) / max(end.plain, 1e-300)
    return min(max(math.log10(gain), _FEWEST_DIGITS), _MOST_DIGITS)


def sample_of(values: Array) -> Array:
    return values[:: len(values) // _SAMPLED | 1].copy()


def drift_between(before: Array, now: Array) -> float:
    """The mean relative change of a matrix's entries, from two samples; at most 1."""
    if before.shape != now.shape or not len(now):
        return 1.0
    sizes = np.abs(now) + np.abs(before)
    return float(np.mean(np.abs(now - before) / (sizes + _NEGLIGIBLE * sizes.mean() + 1e-300)))


def seen_in(slices: Sequence[TimeSlice], estimate: CostEstimate, won: bool) -> Seen | None:
    """What the solve loop has shown of one candidate. Of a loser it shows only the least that was needed."""
    own = [each for each in slices if each.name == estimate.name]
    if not own:
        return None
    last, spent = own[-1], sum(each.iteration for each in own)
    if not last.built:
        return Seen(last.needs or UNFINISHED_SETUP * last.setup, estimate.iteration, estimate.iteration, last.failed)
    needs = 0.0 if last.failed else min(last.needs, TRUST_DROPPED * spent)
    iteration = max(spent + needs, 1.0)  # the scheduler divides by it
    return Seen(max(each.setup for each in own), iteration, estimate.iteration, last.failed and not won)


def revised(estimates: Sequence[CostEstimate], seen: Mapping[str, Seen]) -> list[CostEstimate]:
    """Measured costs take the place of forecasts, and follow them as the matrix drifts."""
    ratios = [
        seen[each.name].iteration / seen[each.name].forecast
        for each in estimates
        if each.name in seen and not (each.exact or seen[each.name].failed)
    ]
    surprise = min(max(ratios, default=1.0), MOST_SURPRISE) ** CONTAGION

    def believed(estimate: CostEstimate) -> CostEstimate:
        if known := seen.get(estimate.name):
            iteration = known.iteration * (1.0 if estimate.exact else estimate.iteration / known.forecast)
            risk = FAILURE_PENALTY if known.failed else 1.0
            return estimate._replace(setup=known.setup, iteration=iteration, risk=risk, analysis=math.inf, hope=1.0)
        if estimate.exact:
            return estimate._replace(setup=max(estimate.setup - estimate.analysis, LEAST_RENEWAL * estimate.setup))
        return estimate._replace(iteration=surprise * estimate.iteration)

    return [believed(estimate) for estimate in estimates]


def challenger(
    estimates: Sequence[CostEstimate], holder: str, holder_cost: float, solves: int, experience: Experience
) -> str | None:
    """A candidate that should have the next matrix: one that is clearly cheaper, or is due for a trial."""
    has_exact = any(each.exact and each.name in experience.seen for each in estimates)
    rivals = {
        each.name: each.cost(solves)
        for each in estimates
        # One factorisation's cost tells that of the others, which leave more fill.
        if each.name != holder and (each.name in experience.seen or not (each.exact and has_exact))
    }
    asked = {name: cost * (MARGIN if name in experience.seen else RELUCTANCE) for name, cost in rivals.items()}
    if asked and asked[best := min(asked, key=asked.__getitem__)] < holder_cost:
        return best
    untried = {name: cost for name, cost in rivals.items() if name not in experience.seen}
    if not untried or (ratio := untried[best := min(untried, key=untried.__getitem__)] / holder_cost) > TRIAL_REACH:
        return None
    wait = TRIAL_PATIENCE * ratio**TRIAL_POWER * 2**experience.trials
    return best if experience.since_trial >= wait * holder_cost else None
