"""The solve loop: carries out the scheduler's actions for one right-hand side, and tells it how each went."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence

from precondor.core import scheduler
from precondor.core.attempt import Outcome, RunningAttempt
from precondor.core.backend import Prepared
from precondor.core.check import UNDETERMINED, needs_probe
from precondor.core.condition import FAILURES
from precondor.core.scheduler import Action, CostEstimate, Situation, TimeSlice
from precondor.core.state import SolveState
from precondor.cost.budget import DEFAULT_STEPS, WORK_SECONDS
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import FLOOR
from precondor.krylov.iteration import Watch
from precondor.preconditioners.candidates import Candidate

_WAITING_SHARE = 0.25  # of the memory, for attempts that are kept to be resumed
_ATTEMPT_VECTORS = 7
_SEARCH_CEILINGS = 20  # for a part of b outside the range
_HOPELESS_AFTER, _HOPELESS_STEPS = 1000, 30 * DEFAULT_STEPS
_CHECK_SHARE = 0.7  # what the check of the error usually adds to an iteration
_MOST_REFINING_STEPS = 100
_LONG_WAIT = 20 / WORK_SECONDS
SINGULAR = "a complete factorisation gave no correct digit, so A is singular to working precision"
_TOO_SLOW = "no candidate converged at a useful rate"


class SolveLoop:
    """`prepared` is the latest set-up: one that was given at the start, and at the end the one to keep."""

    def __init__(
        self, state: SolveState, estimates: Sequence[CostEstimate], solves: int, prepared: Prepared | None
    ) -> None:
        self._backend, self._state, self.prepared = state.backend, state, prepared
        self._origin = state.best.found
        self.slices: list[TimeSlice] = []
        self._waiting: dict[str, RunningAttempt] = {}
        self._situation = Situation(estimates, solves, self.slices, self._waiting)
        self._steps: Counter[str] = Counter()
        self._needs = math.inf
        self._searched = self._announced = False

    def run(self) -> None:
        state = self._state
        self._follow_scheduler()
        if self._searched and not (state.is_over or state.inconsistency or state.best.has_digits):
            self._factorise_carefully()
        if self._searched and not state.is_cut_short:
            state.status, state.detail = Status.STAGNATION, SINGULAR
        elif state.status == Status.ABANDONED:
            state.status, state.detail = Status.STAGNATION, _TOO_SLOW

    @property
    def last_iteration_work(self) -> float:
        return self.slices[-1].iteration * self.prepared.speed if self.prepared and self.slices else 0.0

    def _follow_scheduler(self) -> None:
        state, backend = self._state, self._backend
        while action := scheduler.next_action(self._situation):
            chosen, note = backend.candidate(action.name), "resumed" * (action.name in self._waiting)
            outcome = self._take(chosen, action)
            state.record(chosen, outcome, note)
            if state.is_over or self._is_hopeless(chosen, outcome):
                break
            rest = [each for each in self._situation.estimates if each.name not in backend.ruled_out]
            if outcome.detail == UNDETERMINED and backend.amplification:  # no other iteration would know more
                rest = [each for each in rest if each.exact]
            self._situation = dataclasses.replace(self._situation, estimates=rest)

    def _factorise_carefully(self) -> None:
        """A last resort: at the edge of double precision, the choice of pivots decides whether a digit is left."""
        earlier, backend = self._situation, self._backend
        if earlier.ceiling and backend.options.automatic and backend.pivot_carefully(True):
            self.slices, self.prepared = [], None
            self._waiting.clear()
            exact = [each for each in earlier.estimates if each.exact]
            self._situation = Situation(exact, 1, self.slices, self._waiting, earlier.ceiling._replace(since=0))
            self._follow_scheduler()
            backend.pivot_carefully(False)

    def _take(self, chosen: Candidate, action: Action) -> Outcome:
        state, name = self._state, action.name
        budget, began, resumed = state.budget, state.budget.work, name in self._waiting
        LOGGER.info("%s %s: %s.", "Resuming" if resumed else "Trying", name, self._why(name))
        try:
            budget.spend(0)
            attempt = self._resume(name) if resumed else self._begin(action)
        except Halt as halt:
            failed = halt.status != Status.ABANDONED
            self.slices.append(TimeSlice(name, budget.work - began, needs=halt.needs, built=False, failed=failed))
            return Outcome(state.best, halt.status, halt.detail, [])
        self.prepared, ready = attempt.prepared, budget.work
        progress = TimeSlice(name, ready - began)
        outcome = attempt.advance(state.rules(self._watch(attempt, action, progress), self._steps[name]))
        if attempt.prepared.rounded and outcome.status in (*FAILURES, Status.INACCURATE):
            LOGGER.info("Factorising again in double precision, since refinement converged too slowly.")
            self._backend.needs_double, self.prepared = True, None
            del attempt
            return self._take(chosen, action._replace(setup_limit=math.inf))
        self._steps[name] += len(outcome.history)
        failed, work = outcome.status != Status.ABANDONED, (budget.work - ready) / attempt.prepared.speed
        self.slices.append(progress._replace(iteration=work, needs=self._needs, failed=failed))
        if not failed:
            self._set_aside(name, attempt)
        return outcome

    def _why(self, name: str) -> str:
        if self._backend.careful:
            return "as a last resort, with pivots chosen for accuracy"
        if self.slices:
            return "by the forecasts and the work so far, it is now the cheapest"
        if self.prepared and self.prepared.candidate.name == name:
            return "it is set up already"
        return "it is the first choice" if self._backend.options.automatic else "it was named"

    def _resume(self, name: str) -> RunningAttempt:
        attempt, state = self._waiting.pop(name), self._state
        if self._backend.options.memory_limit is not None:
            self._waiting.clear()  # its GMRES may grow into all the room that it once had
        if attempt.refinement.is_checking or not state.best.found.at_floor(state.equations.target):
            return attempt
        # Another candidate has found an x meanwhile, and only its check is left to do.
        return state.attempt_with(attempt.prepared, state.best.found)

    def _begin(self, action: Action) -> RunningAttempt:
        state = self._state
        if not (self.prepared and self.prepared.candidate.name == action.name):
            self.prepared = None
            self.prepared = self._set_up(action)
        best = state.best.found
        # A huge iterate, as a singular matrix can give, would bury the next one in its rounding errors.
        spoiled = FLOOR * best.rounding.plain > state.tolerances.target.plain
        afresh = bool(state.attempts) and (self.prepared.is_exact or (spoiled and not state.verdict))
        return state.attempt_with(self.prepared, self._origin if afresh else best)

    def _set_up(self, action: Action) -> Prepared:
        budget, held, solves = self._state.budget, self._waiting_bytes(), self._situation.solves
        try:
            return self._backend.set_up(action.name, budget, action.setup_limit, held, solves)
        except Halt as halt:
            if not (held and halt.status == Status.MEMORY_LIMIT):
                raise
        self._waiting.clear()
        return self._backend.set_up(action.name, budget, action.setup_limit, solves=solves)

    def _set_aside(self, name: str, attempt: RunningAttempt) -> None:
        """Keeps the attempts that are nearest to their end, as far as memory allows."""
        if self._backend.options.policy == "memory":
            return
        self._waiting[name] = attempt
        needs = {each.name: each.needs for each in self.slices}
        while (
            len(self._waiting) > self._backend.most_waiting
            or self._waiting_bytes() > _WAITING_SHARE * self._backend.memory
        ):
            del self._waiting[max(self._waiting, key=needs.__getitem__)]

    def _waiting_bytes(self) -> float:
        vectors = _ATTEMPT_VECTORS * self._backend.n * self._backend.matrix.dtype.itemsize
        return sum(attempt.prepared.held_bytes + vectors for attempt in self._waiting.values())

    def _watch(self, attempt: RunningAttempt, action: Action, progress: TimeSlice) -> Watch | None:
        prepared, refinement = attempt.prepared, attempt.refinement
        options, budget, began = self._backend.options, self._state.budget, self._state.budget.work
        if not options.automatic:
            return None
        may_leave = action.rival < math.inf and (options.policy != "stable" or self._situation.ceiling is not None)

        def watch(steps: float) -> None:
            step_work, spent = prepared.step_work, budget.work - began
            is_check_ahead = not (refinement.is_checking or prepared.is_exact) and needs_probe(self._backend)
            check = _CHECK_SHARE * (spent + steps * step_work) if is_check_ahead else 0.0
            self._needs = (steps * step_work + check) / prepared.speed
            now = progress._replace(iteration=spent / prepared.speed, needs=self._needs)
            ahead = f"about {steps:,.0f} more steps" if steps < _HOPELESS_STEPS else "far longer"
            if may_leave and scheduler.should_leave(self._situation, action, now):
                raise Halt(Status.ABANDONED, f"at its rate it needed {ahead}")
            is_hopeless = spent >= _HOPELESS_AFTER * step_work and steps > _HOPELESS_STEPS
            if may_leave and prepared.candidate.method.monotone and is_hopeless:
                raise Halt(Status.STAGNATION, f"at its rate it needed over {_HOPELESS_STEPS:,} steps")
            if prepared.is_exact and spent > _MOST_REFINING_STEPS * step_work < self._needs:
                raise Halt(Status.STAGNATION, f"its factors were far from exact, and at its rate it needed {ahead}")
            if not self._announced and min(budget.work, self._needs) > _LONG_WAIT:
                self._announced = True
                self._announce(action.name, ahead)

        return watch

    def _announce(self, name: str, ahead: str) -> None:
        refused = [each.detail for each in self._state.attempts if each.status == Status.MEMORY_LIMIT]
        why = f" A quicker way did not fit: {refused[0]}." if refused else ""
        message = "Precondor is still solving a hard system: at its rate, %s needs %s. time_limit bounds that.%s"
        LOGGER.warning(message, name, ahead, why)

    def _is_hopeless(self, chosen: Candidate, outcome: Outcome) -> bool:
        """Looks for the cause of a time slice that fell short. True if no other candidate can do better."""
        state, situation = self._state, self._situation
        is_own = chosen.preconditioner.exact and self._backend.has_entries
        # Only a singular or nearly singular matrix defeats a pivoted LU.
        defeated = is_own and chosen.preconditioner.pivots_freely and outcome.status in FAILURES and not state.verdict
        seems_singular = outcome.answer.singular and is_own and outcome.status in FAILURES
        if (defeated or seems_singular) and not (self._searched or state.inconsistency or state.best.has_digits):
            return self._is_inconsistent()
        if state.verdict and situation.ceiling is None and not state.tolerances.thorough:
            self._situation = dataclasses.replace(situation, ceiling=scheduler.doubt_ceiling(situation))
        return False

    def _is_inconsistent(self) -> bool:
        state, ceiling = self._state, scheduler.singular_ceiling(self.slices)
        self._situation = dataclasses.replace(self._situation, ceiling=ceiling)
        self._searched, self.prepared = True, None
        self._waiting.clear()
        LOGGER.info("A seems singular, so b is searched for a part that lies outside its range.")
        state.budget.logbook.enter(Stage.CHECK)
        budget = dataclasses.replace(state.budget, memory=self._backend.memory, rival=_SEARCH_CEILINGS * ceiling.work)
        found = self._backend.inconsistency(state.equations.b, budget)
        if found and state.equations.norms_of(found.part).plain > state.tolerances.target.plain:
            state.inconsistency = found
        return state.inconsistency is not None
