"""What lasts from one right-hand side to the next: the advice, the candidate that won, and its set-up."""

import logging
from collections.abc import Callable

from precondor.advisor.recommendation import Recommendation
from precondor.core import reuse, scheduler
from precondor.core.attempt import RunningAttempt
from precondor.core.backend import Backend, Prepared
from precondor.core.check import by_proof_alone
from precondor.core.experience import Experience, Life, challenger, digits_between, revised, seen_in
from precondor.core.loop import SolveLoop
from precondor.core.remembered import Remembered
from precondor.core.scheduler import CostEstimate, Situation, TimeSlice
from precondor.core.singular import without_null_part
from precondor.core.state import SolveState
from precondor.core.thresholds import UNREACHED
from precondor.core.unreached import reach_every_row
from precondor.core.verdict import Answer, is_final
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status

_LOGGED_RANKS = 3


class Driver:
    """With `prepared`, a factorisation that was quicker to make than advice, it asks for that only if this fails."""

    def __init__(
        self, backend: Backend, solves: int, advice: Recommendation | None = None, prepared: Prepared | None = None
    ) -> None:
        self.backend, self.solves, self.advice, self.prepared = backend, solves, advice, prepared
        self.deferred_advice: Callable[[], Recommendation] | None = None
        self.experience = Experience()
        self.solved = 0  # right-hand sides, with this matrix
        self.drift = 0.0  # of the entries, since a stale preconditioner was built
        self.remembered: Remembered | None = None  # until a solve has been noted in it
        self.falls_back = True  # from tuned settings that fail, to the ranking
        self.estimates: list[CostEstimate] = []
        if prepared:
            self.first = prepared.candidate
        else:
            self._consult()

    def _consult(self) -> None:
        backend, options = self.backend, self.backend.options
        if backend.settings or not options.automatic:
            name = backend.settings.candidate if backend.settings else options.names[0]
            self.estimates = [CostEstimate(backend.candidate(name).name, 0.0, 1.0)]
        else:
            if self.advice is None:
                if options.remember:
                    self.remembered = Remembered(backend.matrix, options, self.solves, backend.threads)
                    self.advice = self.remembered.advice()
                self.advice = self.advice or backend.advise(self.solves)
                _log_advice(self.advice, backend)
            self.estimates = backend.cost_estimates(self.advice, self.solves)
        self.first = backend.candidate(self.estimates[0].name)

    @property
    def is_direct(self) -> bool:
        """Whether the next solve is by a factorisation of this very matrix, which gains nothing from a guess."""
        return self.prepared.is_exact if self.prepared else self.first.preconditioner.exact

    @property
    def trusted(self) -> Prepared | None:
        """A factorisation that is tried before any scheduler exists: one that has succeeded, or came unasked."""
        prepared = self.prepared
        return prepared if prepared and prepared.is_exact and (prepared.life or not self.estimates) else None

    def prepare_first(self, budget: Budget) -> None:
        """Sets the first candidate up ahead of any right-hand side. If that fails, the first solve says why."""
        if self.prepared is None and (action := scheduler.next_action(Situation(self._hopeful(), self.solves))):
            try:
                self.prepared = self.backend.set_up(action.name, budget, action.setup_limit)
            except Halt:
                self.prepared = None

    def in_order(self) -> list[CostEstimate]:
        estimates = revised(self.estimates, self.experience.seen) if self._learns else self.estimates
        return sorted(estimates, key=lambda each: each.name != self.first.name)

    def _hopeful(self) -> list[CostEstimate]:
        return [each.hopeful() for each in self.in_order()]

    def run(self, state: SolveState, begun: RunningAttempt | None = None, note: str = "") -> None:
        """Goes on until x is good enough, or there is shown to be none, or nothing is left to try.

        `begun` is an attempt with the trusted factorisation, in a block that `note` tells of.
        """
        began = state.budget.work
        if not self._by_trusted_factors(state, begun, note):
            self._reconsider()
            self._schedule(state)
        if state.best.found.backward_error >= UNREACHED and state.tolerances.error_limit is not None:
            self.prepared = reach_every_row(state, self.prepared, self.estimates, state.budget.work - began)
            self.first = self.prepared.candidate if self.prepared else self.first
        self.solved += 1
        self.experience.spend(state.budget.work - began)

    def _by_trusted_factors(self, state: SolveState, attempt: RunningAttempt | None, note: str) -> bool:
        """A failure leaves no trace, since the solve loop then starts afresh, and may choose these factors again."""
        prepared = attempt.prepared if attempt else self.trusted
        if prepared and (attempt or not state.budget.is_overdue):
            outcome = (attempt or state.attempt_with(prepared, state.best.found)).advance(state.rules(_give_up))
            is_kept = is_final(outcome.answer, state.tolerances)
            if is_kept or outcome.status == Status.STOPPED:
                state.record(prepared.candidate, outcome, note or prepared.note, preferred=is_kept)
                return True
        if not self.estimates:
            state.budget.logbook.enter(Stage.ADVICE)
            self.prepared, self.deferred_advice = None if prepared and prepared.jittered else self.prepared, None
            self._consult()
        return False

    def _schedule(self, state: SolveState) -> None:
        backend, equations = self.backend, state.equations
        if state.best.found.meets(equations.target):
            state.best = Answer(found := without_null_part(backend, equations, state.best.found))
            if state.tolerances.error_limit is not None:
                state.best = by_proof_alone(backend, equations, state.tolerances, found)
        if not state.is_over and self.prepared and self.prepared.stale:
            reuse.try_stale(self, state, self.prepared)
        if not state.is_over:
            self._loop(state)
        if backend.settings and self.falls_back and not (state.is_over or state.inconsistency):
            LOGGER.info("The tuned settings have failed, so the automatic solver takes over.")
            state.budget.logbook.enter(Stage.ADVICE)
            backend.settings = self.prepared = None
            self._consult()
            self._loop(state)

    def _loop(self, state: SolveState) -> None:
        start = state.best.found
        loop = SolveLoop(state, self._hopeful(), self._solves_ahead, self.prepared)
        self.prepared = None  # so that the loop can free it
        loop.run()
        self.prepared = prepared = loop.prepared
        self._remember(state, loop.slices)
        if not (prepared and state.is_final):
            return
        self.first, spent = prepared.candidate, loop.last_iteration_work
        prepared.work_per_digit = prepared.work_per_digit or spent / digits_between(start.norms, state.best.found.norms)
        renewal = self.backend.renewal_work(prepared)
        prepared.life = (prepared.life or Life(renewal)).after(spent)
        for each in self.estimates:
            won = each.name == self.first.name
            if seen := seen_in(loop.slices, each, won):
                self.experience.seen[each.name] = seen._replace(setup=renewal) if won else seen

    @property
    def _learns(self) -> bool:
        """Under the memory policy the order is not by cost, so what was measured would only upset it."""
        return (
            self.experience.solves_a_matrix > 0 and self.backend.options.policy != "memory" and len(self.estimates) > 1
        )

    @property
    def _solves_ahead(self) -> int:
        """With one set-up. In a sequence, the last matrix tells more than the caller's guess."""
        return max(self.experience.solves_a_matrix, self.solved) if self.experience.solves_a_matrix else self.solves

    def _reconsider(self) -> None:
        """For each matrix of a sequence, and again whenever the solves with it have doubled."""
        experience, count, prepared = self.experience, self.solved, self.prepared
        is_due = count == 0 or (count > experience.solves_a_matrix and count.bit_count() == 1)
        if not (is_due and self._learns and self.first.name in experience.seen):
            return
        estimates, solves = self.in_order(), self._solves_ahead
        cost = estimates[0].cost(solves)
        if prepared and prepared.life:
            cost = min(cost, solves * (prepared.life.mean_cost if prepared.stale else estimates[0].iteration))
        elif prepared:  # lent by the transpose
            return
        if name := challenger(estimates, self.first.name, cost, solves, experience):
            why = "measured to be cheaper" if name in experience.seen else "forecast to be close, or cheaper"
            LOGGER.info("Changing from %s to %s, which was %s.", self.first.name, name, why)
            experience.trials += name not in experience.seen
            self.first, self.prepared, experience.since_trial = self.backend.candidate(name), None, 0.0

    def _remember(self, state: SolveState, slices: list[TimeSlice]) -> None:
        """A limit on time or steps, or a b that has no solution, says nothing against a choice."""
        if not (self.remembered and self.advice) or state.inconsistency or (state.is_cut_short and not state.is_final):
            return
        if state.verdict and state.winner:
            winner = state.attempts[-1].candidate if state.is_final else state.winner.name
            shown = {each.name: seen_in(slices, each, each.name == winner) for each in self.estimates}
            self.remembered.note(winner, self.advice, self.estimates, shown)
        else:
            self.remembered.forget()
        self.remembered = None


def _give_up(steps: float) -> None:
    raise Halt(Status.ABANDONED, "its factors needed an iteration")


def _log_advice(advice: Recommendation, backend: Backend) -> None:
    if LOGGER.isEnabledFor(logging.INFO):
        ranking, reasons = ", ".join(advice.ranking[:_LOGGED_RANKS]), " ".join(advice.reasons)
        LOGGER.info("For %d rows, the ranking begins %s. %s", backend.n, ranking, reasons)
