"""What lasts from one right-hand side to the next: the advice, the candidate that won, and its set-up."""

import logging
import math
from functools import cached_property

from precondor.advisor.recommendation import Recommendation
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.device.choice import counterparts, for_a_device
from precondor.errors import Halt, Status
from precondor.krylov.equations import Norms
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import candidate
from precondor.solver import scheduler
from precondor.solver.accuracy.check import is_calibrated
from precondor.solver.contest import Contest, rules_for
from precondor.solver.course import Course, first_look
from precondor.solver.executor import Executor, Prepared
from precondor.solver.experience import MARGIN, Experience, Life, challenger, drift_between, revised, sample_of, seen_in
from precondor.solver.memory import Memory
from precondor.solver.options import Options
from precondor.solver.outlooks import favouring_small, outlooks_of
from precondor.solver.scheduler import Outlook, Situation, Turn
from precondor.solver.singular import NullSpace, empty_lines
from precondor.solver.story import Story

_FEWEST_DIGITS, _MOST_DIGITS = 0.5, 9
_LOGGED_RANKS = 3
_STALE_STEPS = 12  # what an earlier matrix's factors seldom beat, with the probe of their error


class Driver:
    def __init__(self, matrix: Matrix, options: Options, solves: int, advice: Recommendation | None = None) -> None:
        self.matrix, self.options, self.solves, self.advice = matrix, options, solves, advice
        self.executor = Executor(matrix, options)
        self.null_space = None if options.null_space is None else NullSpace(matrix, options.null_space)
        self.prepared: Prepared | None = None
        self.experience = Experience()
        self._solved = 0  # right-hand sides, with this matrix
        self._drift = 0.0  # since a stale preconditioner was built
        self._memory: Memory | None = None  # until a solve has been noted in it
        tuned = options.tuned
        # Advice is sought only once the settings have failed.
        if tuned and tuned.candidate != "auto" and advice is None:
            self.executor.settings = tuned
            self._outlooks = [Outlook(candidate(tuned.candidate).name, 0.0, 1.0)]
        else:
            self._outlooks = self._consult()
        self.first = candidate(self._outlooks[0].name)

    def _consult(self) -> list[Outlook]:
        options = self.options
        if not options.automatic:
            return [Outlook(options.names[0], 0.0, 1.0)]
        if self.advice is None:
            if options.remember:
                self._memory = Memory(self.matrix, options, self.solves, self.executor.threads)
                self.advice = self._memory.advice()
            self.advice = self.advice or self._fresh_advice()
            _log_advice(self.advice, self.matrix)
        traits = self.matrix.traits
        outlooks = outlooks_of(self.advice, traits, options.rtol, self.executor.iterating_threads, self.solves)
        return favouring_small(outlooks, traits, self.solves) if options.policy == "memory" else outlooks

    def _fresh_advice(self) -> Recommendation:
        options, matrix, solves = self.options, self.matrix, self.solves
        if not options.device:
            return options.advisor.advise(matrix, options.names, solves, options.block_size, hurry=True)
        advice = options.advisor.advise(matrix, counterparts(options.names), solves, options.block_size)
        return for_a_device(advice, options.names, matrix.traits, solves)

    @cached_property
    def empty_lines(self) -> str:
        return empty_lines(self.matrix)

    @property
    def is_direct(self) -> bool:
        """Whether the next solve is by a factorisation of this very matrix, which gains nothing from a guess."""
        return self.prepared.is_exact if self.prepared else self.first.preconditioner.exact

    @property
    def routine(self) -> Prepared | None:
        """A factorisation whose answers can be judged by their residuals, without a contest."""
        prepared, options = self.prepared, self.options
        if not (prepared and prepared.is_exact) or options.callback:
            return None
        if self.null_space or self.empty_lines or self.executor.singular:
            return None
        return prepared if (is_calibrated(prepared) if options.automatic else options.policy != "accuracy") else None

    def in_complex(self, matrix: Matrix | None = None) -> "Driver":
        """For a complex b with a real A. `matrix` is its complex copy, if there is one already."""
        driver = Driver(matrix or self.matrix.as_complex(), self.options, self.solves, self.advice)
        driver._memory = self._memory
        return driver

    def prepare_first(self, budget: Budget) -> None:
        """Sets the first candidate up ahead of any right-hand side. If that fails, the first solve says why."""
        if self.prepared is None and (action := scheduler.next_action(Situation(self._in_order(), self.solves))):
            try:
                self.prepared = self.executor.set_up(self.first, budget, action.setup_limit)
            except Halt:
                self.prepared = None

    def inherit(self, earlier: "Driver") -> None:
        """Takes over what was learnt on a matrix of the same kind."""
        self.first, self.executor.analyses = earlier.first, earlier.executor.analyses
        # The next run looks the first matrix up. Later ones have their analysis for free, so their costs would mislead.
        self._memory = earlier._memory
        self.experience = experience = earlier.experience
        experience.solves_a_matrix = earlier._solved or experience.solves_a_matrix
        if self.advice is not earlier.advice:
            factorisations = {each.name for each in self._outlooks if each.exact}
            experience.note_advice(self.matrix, lasting=factorisations | {self.first.name})
        elif experience.advised is None:
            experience.advised = sample_of(earlier.matrix.rows.values)
        prepared, earlier.prepared = earlier.prepared, None
        if prepared and (analysis := self.executor.analyses.get(prepared.candidate.preconditioner_name)):
            # The order, which may have been most of the first set-up, is not sought again.
            prepared.setup_work = min(prepared.setup_work, analysis.renewal)
            if analysis.renewal < _STALE_STEPS * prepared.method.step_work:
                LOGGER.info("Factorising anew in the same order, which costs less than iterating with old factors.")
                prepared = None
        if prepared:
            prepared.sample = sample_of(earlier.matrix.rows.values) if prepared.sample is None else prepared.sample
            self._drift = drift_between(prepared.sample, sample_of(self.matrix.rows.values))
            if experience.is_stale_resting(self._drift):
                LOGGER.info("Setting up anew, since an old preconditioner lately did not pay.")
            else:
                self.prepared = self.executor.adopt(prepared)

    @property
    def has_old_advice(self) -> bool:
        """Whether it is time to ask again. A service is asked only once."""
        return not self.options.advisor.url and self.experience.needs_advice(self.matrix)

    def run(self, story: Story) -> None:
        """Goes on until the story's x is good enough, or there is shown to be none, or nothing is left to try."""
        began = story.budget.work
        self._reconsider()
        self._pursue(story)
        self.count_solve(story.budget.work - began)

    def count_solve(self, work: float) -> None:
        self._solved += 1
        self.experience.spend(work)

    @property
    def _learns(self) -> bool:
        """Under the memory policy the order is not by cost, so what was measured would only upset it."""
        return self.experience.solves_a_matrix > 0 and self.options.policy != "memory" and len(self._outlooks) > 1

    @property
    def _solves_ahead(self) -> int:
        """With one set-up. In a sequence, the last matrix tells more than the caller's guess."""
        return max(self.experience.solves_a_matrix, self._solved) if self.experience.solves_a_matrix else self.solves

    def _reconsider(self) -> None:
        """For each matrix of a sequence, and again whenever the solves with it have doubled."""
        experience, count, prepared = self.experience, self._solved, self.prepared
        is_due = count == 0 or (count > experience.solves_a_matrix and count.bit_count() == 1)
        if not (is_due and self._learns and self.first.name in experience.seen):
            return
        outlooks, solves = self._in_order(), self._solves_ahead
        cost = outlooks[0].cost(solves)
        if prepared and prepared.life:
            cost = min(cost, solves * (prepared.life.mean_cost if prepared.stale else outlooks[0].iteration))
        elif prepared:  # lent by the other side
            return
        if name := challenger(outlooks, self.first.name, cost, solves, experience):
            why = "measured to be cheaper" if name in experience.seen else "forecast to be close, or cheaper"
            LOGGER.info("Changing from %s to %s, which was %s.", self.first.name, name, why)
            experience.trials += name not in experience.seen
            self.first, self.prepared, experience.since_trial = candidate(name), None, 0.0

    def _pursue(self, story: Story) -> None:
        if story.best.found.meets(story.task.equations.target):
            story.best = first_look(self.executor, story.task, story.best.found)
        if not story.is_over and self.prepared and self.prepared.stale:
            self._reuse(story, self.prepared)
        if not story.is_over:
            self._contest(story)
        if self.executor.settings and not story.is_over and not story.obstacle:
            LOGGER.info("The tuned settings have failed, so the automatic solver takes over.")
            story.budget.logbook.enter(Stage.ADVICE)
            self.executor.settings = self.prepared = None
            self._outlooks = self._consult()
            self.first = candidate(self._outlooks[0].name)
            self._contest(story)

    def _in_order(self) -> list[Outlook]:
        outlooks = revised(self._outlooks, self.experience.seen) if self._learns else self._outlooks
        return sorted(outlooks, key=lambda outlook: outlook.name != self.first.name)

    def _contest(self, story: Story) -> None:
        start = story.best.found
        contest = Contest(self.executor, story, self._in_order(), self._solves_ahead, self.prepared)
        self.prepared = None  # so that the contest can free it
        contest.run()
        self.prepared = prepared = contest.prepared
        self._remember(story, contest)
        if not (prepared and story.task.is_final(story.best)):
            return
        self.first, spent = prepared.candidate, contest.last_iteration_work
        prepared.work_per_digit = prepared.work_per_digit or spent / _digits(start.norms, story.best.found.norms)
        analysis = self.executor.analyses.get(self.first.preconditioner_name)
        renewal = min(prepared.setup_work, analysis.renewal if analysis else math.inf)
        prepared.life = (prepared.life or Life(renewal)).after(spent)
        for outlook in self._outlooks:
            won = outlook.name == self.first.name
            if seen := seen_in(contest.turns, outlook, won):
                self.experience.seen[outlook.name] = seen._replace(setup=renewal) if won else seen

    def _remember(self, story: Story, contest: Contest) -> None:
        """A limit on time or steps, or a b that has no solution, says nothing against a choice."""
        if not (self._memory and self.advice) or story.obstacle:
            return
        final = story.task.is_final(story.best)
        if story.is_cut_short and not final:
            return
        if story.task.verdict(story.best):
            winner = story.attempts[-1].candidate if final else story.winner.name
            shown = {each.name: seen_in(contest.turns, each, each.name == winner) for each in self._outlooks}
            self._memory.note(winner, self.advice, self._outlooks, shown)
        else:
            self._memory.forget()
        self._memory = None

    def _reuse(self, story: Story, prepared: Prepared) -> None:
        """Tries the earlier matrix's preconditioner, for as long as that is cheaper than building anew."""
        start, budget, began = story.best.found, story.budget, story.budget.work
        usual = prepared.work_per_digit * _digits(start.norms, story.task.demands.target)
        usual = usual or self._in_order()[0].iteration
        stale = Outlook("stale", 0.0, usual, monotone=prepared.method.monotone)
        situation = Situation([stale, Outlook("fresh", prepared.setup_work, usual, exact=True)])
        action = scheduler.next_action(situation)
        assert action

        def watch(steps: float) -> None:
            spent, needs = budget.work - began, steps * prepared.method.step_work
            # Fresh factors check x in a step or two. Old ones iterate for that, as long again.
            check = spent + needs if prepared.system.exact and self.options.automatic and not course.is_checking else 0
            progress = Turn(stale.name, 0.0, spent, needs + check)
            if scheduler.should_leave(situation, action, progress):
                raise Halt(Status.ABANDONED, "a new set-up was cheaper")

        LOGGER.info("Trying the last matrix's %s, while that costs less than a new set-up.", prepared.candidate.name)
        course = Course(self.executor, prepared, story.task, start)
        outcome = course.advance(rules_for(story, self.executor, watch))
        spent, life = budget.work - began, prepared.life or Life(prepared.setup_work, usual, 1)
        solved = story.task.is_final(outcome.answer)
        if not self._solved:
            self.experience.note_stale(self._drift, paid=solved and spent < prepared.setup_work + usual)
        # The mean cost of a solve, with the set-up shared out, is least if it is renewed once a solve costs more.
        prepared.life = life.after(spent)
        if not solved or spent > MARGIN * life.mean_cost:
            self.prepared = None
        detail = "; ".join(filter(None, ("reused from an earlier matrix", outcome.detail)))
        story.record(prepared.candidate, outcome._replace(detail=detail))


def _log_advice(advice: Recommendation, matrix: Matrix) -> None:
    if LOGGER.isEnabledFor(logging.INFO):
        ranking, reasons = ", ".join(advice.ranking[:_LOGGED_RANKS]), " ".join(advice.reasons)
        LOGGER.info("For %d rows and %d entries, the ranking begins %s. %s", matrix.n, matrix.nnz, ranking, reasons)


def _digits(start: Norms, end: Norms) -> float:
    gain = max(start.plain, 1e-300) / max(end.plain, 1e-300)
    return min(max(math.log10(gain), _FEWEST_DIGITS), _MOST_DIGITS)
