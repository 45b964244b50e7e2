"""What lasts from one right-hand side to the next: the advice, the candidate that won, and its set-up."""

import math
from functools import cached_property

from precondor.advisor.recommendation import Recommendation
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import Norms
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import candidate
from precondor.solver import scheduler
from precondor.solver.contest import Contest, rules_for
from precondor.solver.course import Course, first_look
from precondor.solver.executor import Executor, Prepared
from precondor.solver.options import Options
from precondor.solver.outlooks import favouring_small, outlooks_of
from precondor.solver.scheduler import Outlook, Situation, Turn
from precondor.solver.singular import NullSpace, empty_lines
from precondor.solver.story import Story

_FEWEST_DIGITS, _MOST_DIGITS = 0.5, 9
_STALE_STEPS = 12  # what an earlier matrix's factors seldom beat, with the probe of their error


class Driver:
    def __init__(self, matrix: Matrix, options: Options, solves: int, advice: Recommendation | None = None) -> None:
        self.matrix, self.options, self.solves, self.advice = matrix, options, solves, advice
        self.executor = Executor(matrix, options)
        self.null_space = None if options.null_space is None else NullSpace(matrix, options.null_space)
        self.prepared: Prepared | None = None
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
            advise = options.advisor.advise
            self.advice = advise(self.matrix, options.names, self.solves, options.block_size, hurry=True)
        outlooks = outlooks_of(self.advice, self.matrix.traits, options.rtol, self.executor.team.size)
        return favouring_small(outlooks, self.matrix.traits, self.solves) if options.policy == "memory" else outlooks

    @cached_property
    def empty_lines(self) -> str:
        return empty_lines(self.matrix)

    @property
    def is_direct(self) -> bool:
        """Whether the next solve is by a factorisation of this very matrix, which gains nothing from a guess."""
        return self.prepared.is_exact if self.prepared else self.first.preconditioner.exact

    def in_complex(self) -> "Driver":
        """For a complex b with a real A."""
        return Driver(self.matrix.as_complex(), self.options, self.solves, self.advice)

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
        prepared, earlier.prepared = earlier.prepared, None
        if prepared and (analysis := self.executor.analyses.get(prepared.candidate.preconditioner_name)):
            # The order, which may have been most of the first set-up, is not sought again.
            prepared.setup_work = min(prepared.setup_work, analysis.renewal)
            if analysis.renewal < _STALE_STEPS * prepared.method.step_work:
                prepared = None
        self.prepared = prepared and self.executor.adopt(prepared)

    def run(self, story: Story) -> None:
        """Goes on until the story's x is good enough, or there is shown to be none, or nothing is left to try."""
        if story.best.found.meets(story.task.equations.target):
            story.best = first_look(self.executor, story.task, story.best.found)
        if not story.is_over and self.prepared and self.prepared.stale:
            self._reuse(story, self.prepared)
        if not story.is_over:
            self._contest(story)
        if self.executor.settings and not story.is_over and not story.obstacle:
            self.executor.settings = self.prepared = None
            self._outlooks = self._consult()
            self.first = candidate(self._outlooks[0].name)
            self._contest(story)

    def _in_order(self) -> list[Outlook]:
        return sorted(self._outlooks, key=lambda outlook: outlook.name != self.first.name)

    def _contest(self, story: Story) -> None:
        start = story.best.found
        contest = Contest(self.executor, story, self._in_order(), self.solves, self.prepared)
        self.prepared = None  # so that the contest can free it
        contest.run()
        self.prepared = prepared = contest.prepared
        if prepared and story.task.is_final(story.best):
            self.first, work = prepared.candidate, contest.last_iteration_work
            prepared.work_per_digit = prepared.work_per_digit or work / _digits(start.norms, story.best.found.norms)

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
            progress = Turn(stale.name, 0.0, budget.work - began, steps * prepared.method.step_work)
            if scheduler.should_leave(situation, action, progress):
                raise Halt(Status.ABANDONED, "a new set-up was cheaper")

        outcome = Course(self.executor, prepared, story.task, start).advance(rules_for(story, self.executor, watch))
        gained = _digits(start.norms, outcome.answer.found.norms)
        prepared.wasted += max(budget.work - began - prepared.work_per_digit * gained, 0)
        if not story.task.is_final(outcome.answer) or prepared.wasted > prepared.setup_work:
            self.prepared = None
        detail = "; ".join(filter(None, ("reused from an earlier matrix", outcome.detail)))
        story.record(prepared.candidate, outcome._replace(detail=detail))


def _digits(start: Norms, end: Norms) -> float:
    gain = max(start.plain, 1e-300) / max(end.plain, 1e-300)
    return min(max(math.log10(gain), _FEWEST_DIGITS), _MOST_DIGITS)
