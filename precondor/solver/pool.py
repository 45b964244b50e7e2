"""The candidates that are still worth a turn, and the rule for leaving one for another."""

import math
from dataclasses import dataclass

from precondor.advisor.recommendation import Recommendation
from precondor.cost.budget import WORK_SECONDS
from precondor.errors import Halt, Status
from precondor.krylov.method import Method
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import Candidate, candidate

# A matrix that is harder than forecast for one iteration is so for the others, by this power of the surprise.
_CONTAGION, _MOST_SURPRISE = 0.6, 50.0
# A slow start proves little: what is still needed counts as at most this multiple of what was spent.
_TRUST_MONOTONE, _TRUST_ERRATIC = 8.0, 2.5
_LEAST_STEPS = 5
# Each switch makes the next one need this much more promise, or near equals would take turns for ever.
_RELUCTANCE = 1.25


@dataclass(eq=False)
class Entry:
    """Costs are in work. `measured` says that `iteration` comes from a run, not from a forecast."""

    candidate: Candidate
    setup: float
    iteration: float
    risk: float = 1.0
    measured: bool = False

    def cost(self, solves: int, surprise: float = 1.0) -> float:
        own = self.measured or self.candidate.preconditioner.exact
        return (self.setup + solves * self.iteration * (1.0 if own else surprise**_CONTAGION)) * self.risk


class Pool:
    def __init__(self, entries: list[Entry], solves: int) -> None:
        self.entries, self.solves = entries, solves
        self.ceiling = math.inf  # on any one turn, once little hope is left
        self.switches = 0

    @classmethod
    def following(cls, advice: Recommendation, solves: int) -> "Pool":
        forecasts = ((name, advice.forecasts[name]) for name in advice.ranking)
        entries = [
            Entry(candidate(name), each.setup_seconds / WORK_SECONDS, each.iteration_seconds / WORK_SECONDS, each.risk)
            for name, each in forecasts
        ]
        return cls(entries, solves)

    def favour_small(self, traits: Traits) -> None:
        """Twice the memory must be made up for by sixteen times the speed."""
        for entry in self.entries:
            matrix, vectors = 12 * traits.nnz, 8 * traits.n * (min(entry.candidate.method.vectors, 13) + 6)
            entry.risk *= ((entry.candidate.preconditioner.memory * matrix + vectors) / (matrix + 8 * traits.n)) ** 4
        self.sort()

    def sort(self) -> None:
        self.entries.sort(key=lambda entry: entry.cost(self.solves))

    def rival(self, surprise: float = 1.0) -> float:
        surprise = min(max(surprise, 1.0), _MOST_SURPRISE)
        least = min((entry.cost(self.solves, surprise) for entry in self.entries), default=math.inf)
        return min(self.ceiling, least * _RELUCTANCE**self.switches)

    def learn(self, surprise: float) -> None:
        for entry in self.entries:
            if not (entry.measured or entry.candidate.preconditioner.exact):
                entry.iteration *= min(max(surprise, 1.0), _MOST_SURPRISE) ** _CONTAGION


class Watch:
    """Abandons an iteration once the work that it still needs, at its recent rate, passes the best rival's."""

    def __init__(self, pool: Pool, entry: Entry, method: Method) -> None:
        self._pool, self._entry, self._method = pool, entry, method
        self._seen: list[float] | None = None
        self._least: list[float] = []
        self._rival = 0.0

    def __call__(self, estimates: list[float], target: float) -> None:
        if estimates is not self._seen:
            self._seen, self._least, self._rival = estimates, estimates[:1], self._rival or self._pool.rival()
        least, steps = self._least, len(estimates) - 1
        for estimate in estimates[len(least) :]:
            least.append(min(least[-1], estimate))
        if steps < _LEAST_STEPS or not least[-1] > target:
            return
        spent, gained = steps * self._method.step_work, math.log(least[steps // 2] / least[-1])
        to_gain = math.log(least[-1] / max(target, 1e-20 * least[0]))
        needs = spent / 2 * to_gain / gained if gained > 0 else math.inf
        trusted = min(needs, spent * (_TRUST_MONOTONE if self._method.monotone else _TRUST_ERRATIC))
        staying = trusted + (self._pool.solves - 1) * (spent + trusted)
        if staying > self._rival and staying > self._pool.rival((spent + trusted) / self._entry.iteration):
            outlook = f"about {needs / self._method.step_work:,.0f} more steps" if needs < 1e3 * spent else "far longer"
            raise Halt(Status.ABANDONED, f"at its rate it needed {outlook}", min(needs, 30 * spent) + spent)
