"""Carries out the scheduler's actions with PETSc's solvers. All that it goes by is the same on every rank."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from precondor.cost import clock
from precondor.cost.budget import DEFAULT_STEPS, WORK_SECONDS
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.krylov.iteration import STOPPED_DETAIL
from precondor.petsc import costs
from precondor.petsc.course import Course, Step, Watch
from precondor.petsc.krylov import INDEFINITE, Krylov
from precondor.petsc.operand import Operand
from precondor.petsc.plans import Plan
from precondor.petsc.preparation import Allowance, Preparer
from precondor.solver import scheduler
from precondor.solver.contest import HOPELESS_AFTER, HOPELESS_STEPS, SINGULAR, TOO_SLOW
from precondor.solver.course import Outcome
from precondor.solver.options import Options
from precondor.solver.scheduler import Action, Outlook, Situation, Turn
from precondor.solver.story import Story
from precondor.solver.verdict import Answer


@dataclasses.dataclass(frozen=True)
class Field:
    """Who takes part, and what they work with."""

    operand: Operand
    preparer: Preparer
    plans: Mapping[str, Plan]
    outlooks: Sequence[Outlook]
    options: Options
    most_steps: int = DEFAULT_STEPS  # of each


class Contest:
    """`krylov` is the latest set-up: one that was given at the start, and at the end the one to keep."""

    def __init__(self, field: Field, story: Story, krylov: Krylov | None) -> None:
        self._field, self._story, self.krylov = field, story, krylov
        self._ranks, self._origin = field.operand.ranks, story.best.found
        self._turns: list[Turn] = []
        self._waiting: dict[str, Course] = {}
        self._situation = Situation(field.outlooks, 1, self._turns, self._waiting)
        self._steps: Counter[str] = Counter()
        self._progress, self._is_overdue, self._seems_singular = Turn("", 0.0), False, False

    def run(self) -> None:
        story = self._story
        while action := scheduler.next_action(self._situation):
            plan = self._field.plans[action.name]
            outcome = self._take(plan, action)
            story.record(plan.candidate, outcome)
            if self._is_overdue or outcome.status == Status.STOPPED or len(story.history) == story.max_steps:
                story.status, story.detail = outcome.status, outcome.detail
                return
            if story.task.is_final(story.best):
                return
            self._learn(plan, outcome)
        if self._seems_singular:
            story.status, story.detail = Status.STAGNATION, SINGULAR
        elif story.status == Status.ABANDONED:
            story.status, story.detail = Status.STAGNATION, TOO_SLOW

    def _take(self, plan: Plan, action: Action) -> Outcome:
        name, preparer = action.name, self._field.preparer
        LOGGER.info("%s %s.", "Resuming" if name in self._waiting else "Trying", name)
        counted, is_ready = preparer.work, name in self._waiting or self._is_kept(name)
        try:
            self._look_at_clock()
            course = self._waiting.pop(name, None) or self._begin(plan, action)
        except Halt as halt:
            failed = halt.status != Status.ABANDONED
            self._turns.append(Turn(name, preparer.work - counted, needs=halt.needs, built=False, failed=failed))
            return Outcome(Answer(self._story.best.found), halt.status, halt.detail, [])
        # PETSc does not count the work of a set-up, except in MUMPS.
        forecast = next(each.setup for each in self._field.outlooks if each.name == name)
        self.krylov, self._progress = (
            course.krylov,
            Turn(name, 0.0 if is_ready else preparer.work - counted or forecast),
        )
        outcome = course.advance(self._watch(plan, action))
        self._turns.append(self._progress._replace(failed=outcome.status != Status.ABANDONED))
        if outcome.status == Status.ABANDONED:
            self._waiting.clear()  # a set-up may be as large as A several times, so only one waits
            self._waiting[name] = course
        return outcome

    def _is_kept(self, name: str) -> bool:
        return bool(self.krylov and self.krylov.plan.candidate.name == name)

    def _begin(self, plan: Plan, action: Action) -> Course:
        story = self._story
        story.budget.logbook.enter(Stage.SETUP, action.name)
        if not (self.krylov and self._is_kept(action.name)):
            self.krylov = None
            self.krylov = self._field.preparer.set_up(plan, self._allowance(action))
        # A huge iterate, as a singular matrix can give, would bury the next one in its rounding errors.
        best = story.best.found
        spoiled = best.rounding.plain > story.task.demands.target.plain and not story.task.verdict(story.best)
        afresh = bool(story.attempts) and (plan.exact or spoiled)
        return Course(self.krylov, story.task, self._origin if afresh else best, story.budget.logbook)

    def _allowance(self, action: Action) -> Allowance:
        memory = self._field.options.memory_limit
        seconds = -float(self._ranks.max(clock.now() - self._story.budget.deadline))
        in_time = seconds / WORK_SECONDS * self._ranks.size / costs.LABELLED_RANKS
        status = Status.TIME_LIMIT if in_time < action.setup_limit else Status.ABANDONED
        return Allowance(
            max(min(in_time, action.setup_limit), 0.0), status, math.inf if memory is None else memory / 2**20
        )

    def _look_at_clock(self) -> None:
        if self._field.options.time_limit is not None and self._ranks.any(self._story.budget.is_overdue):
            self._is_overdue = True
            raise Halt(Status.TIME_LIMIT, "the time limit passed")

    def _watch(self, plan: Plan, action: Action) -> Watch:
        story, field, name = self._story, self._field, action.name
        work, done = costs.step_work(plan, field.operand.traits), len(story.history)

        def watch(step: Step) -> None:
            nonlocal done
            self._steps[name] += 1
            self._progress = self._progress._replace(iteration=self._progress.iteration + work)
            if step.residual is not None:
                done += 1
                self._call_back(done, step.residual)
            if done == story.max_steps or (story.max_steps is None and self._steps[name] >= field.most_steps):
                raise Halt(Status.ITERATION_LIMIT, "it used up its steps")
            self._look_at_clock()
            if step.needs is None:
                return
            self._progress = self._progress._replace(needs=step.needs * work)
            if action.rival < math.inf and scheduler.should_leave(self._situation, action, self._progress):
                raise Halt(Status.ABANDONED, f"at its rate it needed {min(step.needs, HOPELESS_STEPS):,.0f} more steps")
            if plan.candidate.method.monotone and self._steps[name] > HOPELESS_AFTER and step.needs > HOPELESS_STEPS:
                raise Halt(Status.STAGNATION, f"at its rate it needed over {HOPELESS_STEPS:,} steps")

        return watch

    def _call_back(self, step: int, residual: float) -> None:
        if callback := self._field.options.callback:
            with self._ranks.sharing_errors():
                answer = callback(step, residual)
            if self._ranks.any(isinstance(answer, bool | np.bool_) and answer):
                raise Halt(Status.STOPPED, STOPPED_DETAIL)

    def _learn(self, plan: Plan, outcome: Outcome) -> None:
        """From a turn that fell short."""
        situation = self._situation
        if outcome.detail == INDEFINITE:
            plans = self._field.plans
            others = [each for each in situation.outlooks if not plans[each.name].candidate.method.symmetric]
            self._situation = dataclasses.replace(situation, outlooks=others)
        elif self._story.task.verdict(self._story.best):
            if situation.ceiling is None:
                self._situation = dataclasses.replace(situation, ceiling=scheduler.doubt_ceiling(situation))
        elif plan.exact and not self._seems_singular and _is_defeated(plan, outcome):
            self._seems_singular = True
            self._situation = dataclasses.replace(situation, ceiling=scheduler.singular_ceiling(self._turns))


def _is_defeated(plan: Plan, outcome: Outcome) -> bool:
    """Only a singular or nearly singular matrix defeats a pivoted LU."""
    stalled = outcome.status in (Status.STAGNATION, Status.BREAKDOWN) or "ZEROPIVOT" in outcome.detail
    return outcome.answer.is_singular or (stalled and plan.candidate.preconditioner.pivots_freely)
