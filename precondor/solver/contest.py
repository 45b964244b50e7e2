"""Carries out the scheduler's actions for one right-hand side, and tells it how each went."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from precondor.compiled.vectors import norm
from precondor.cost.budget import DEFAULT_STEPS, WORK_SECONDS, Budget
from precondor.cost.logbook import LOGGER, Stage
from precondor.cost.scaling import team_speed
from precondor.errors import Halt, Status
from precondor.krylov.equations import FLOOR
from precondor.krylov.iteration import FLOOR_DETAIL, Rules, Watch
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.solver import scheduler
from precondor.solver.course import Course, Outcome
from precondor.solver.executor import Executor, Prepared
from precondor.solver.scheduler import Action, Outlook, Situation, Turn
from precondor.solver.settings import Settings
from precondor.solver.singular import Obstacle, least_squares, unbalanced_sums
from precondor.solver.story import Story
from precondor.solver.verdict import Answer

_MOST_WAITING, _WAITING_SHARE = 2, 0.25  # courses that are kept to be resumed, and their share of the memory
_COURSE_VECTORS = 7
_TUNED_PATIENCE, _TUNED_GRACE = 10, 50  # settings have failed after this multiple of their usual steps, and these more
_LEAST_SQUARES_CEILINGS = 20
_NEAR_ENOUGH = 1e-11  # of b: a residual at which a singular system needs no other candidate
HOPELESS_AFTER, HOPELESS_STEPS = 1000, 30 * DEFAULT_STEPS
_MOST_REFINING_STEPS = 100
_LONG_WAIT = 20 / WORK_SECONDS
SINGULAR = "a complete factorisation gave no correct digit, so A is singular to working precision"
TOO_SLOW = "no candidate converged at a useful rate"


def steps_allowed(tuned: Settings | None) -> int | None:
    """Before tuned settings count as failed. None where they do not say what is usual."""
    return None if tuned is None or tuned.iterations is None else _TUNED_PATIENCE * tuned.iterations + _TUNED_GRACE


def rules_for(story: Story, executor: Executor, watch: Watch | None = None, taken: int = 0) -> Rules:
    """For a candidate that has `taken` steps in earlier turns."""
    callback, done = executor.options.callback, len(story.history)
    steps = DEFAULT_STEPS - taken if story.max_steps is None else story.max_steps - done
    steps = min(steps, steps_allowed(executor.settings) or steps)

    def on_step(residual: float) -> bool:
        nonlocal done
        done += 1
        answer = callback and callback(done, residual)
        return isinstance(answer, bool | np.bool_) and bool(answer)

    return Rules(steps, story.budget, watch, on_step if callback else None, story.on_iterate)


class Contest:
    """`prepared` is the latest set-up: one that was given at the start, and at the end the one to keep."""

    def __init__(
        self, executor: Executor, story: Story, outlooks: Sequence[Outlook], solves: int, prepared: Prepared | None
    ) -> None:
        self._executor, self._story, self.prepared = executor, story, prepared
        self._origin = story.best.found
        self.turns: list[Turn] = []
        self._waiting: dict[str, Course] = {}
        self._situation = Situation(outlooks, solves, self.turns, self._waiting)
        self._steps: Counter[str] = Counter()
        self._needs = math.inf
        self._searched = self._announced = False

    def run(self) -> None:
        story = self._story
        self._follow_scheduler()
        if self._searched and not (story.is_over or story.obstacle or story.task.verdict(story.best)):
            self._factorise_carefully()
        if self._searched and not story.is_cut_short:
            story.status, story.detail = Status.STAGNATION, SINGULAR
        elif story.status == Status.ABANDONED:
            story.status, story.detail = Status.STAGNATION, TOO_SLOW

    def _factorise_carefully(self) -> None:
        """A last resort: at the edge of double precision, the choice of pivots decides whether a digit is left."""
        earlier, executor = self._situation, self._executor
        if earlier.ceiling and executor.options.automatic:
            self.turns, self.prepared, executor.careful = [], None, True
            self._waiting.clear()
            exact = [outlook for outlook in earlier.outlooks if outlook.exact]
            self._situation = Situation(exact, 1, self.turns, self._waiting, earlier.ceiling._replace(since=0))
            self._follow_scheduler()
            # The next b has not been searched for a part outside A's range.
            executor.careful = False
            self.prepared = self.prepared and dataclasses.replace(self.prepared, careful=False)

    def _follow_scheduler(self) -> None:
        story = self._story
        while action := scheduler.next_action(self._situation):
            chosen = candidate(action.name)
            outcome = self._take(chosen, action)
            story.record(chosen, outcome)
            if story.is_cut_short or self._is_unbalanced() or story.is_over or self._is_hopeless(chosen, outcome):
                break

    @property
    def last_iteration_work(self) -> float:
        return self.turns[-1].iteration * self._speed(self.prepared) if self.prepared and self.turns else 0.0

    def _take(self, chosen: Candidate, action: Action) -> Outcome:
        budget, name = self._story.budget, action.name
        began, resumed = budget.work, name in self._waiting
        LOGGER.info("%s %s: %s.", "Resuming" if resumed else "Trying", name, self._why(name))
        try:
            budget.spend(0)
            course = self._resume(name) if resumed else self._begin(chosen, action)
        except Halt as halt:
            failed = halt.status != Status.ABANDONED
            self.turns.append(Turn(name, budget.work - began, needs=halt.needs, built=False, failed=failed))
            return Outcome(Answer(self._story.best.found), halt.status, halt.detail, [])
        self.prepared, ready = course.prepared, budget.work
        progress = Turn(name, ready - began)
        watch = self._watch(course.prepared, action, progress)
        outcome = course.advance(rules_for(self._story, self._executor, watch, self._steps[name]))
        self._steps[name] += len(outcome.history)
        failed, work = outcome.status != Status.ABANDONED, (budget.work - ready) / self._speed(course.prepared)
        self.turns.append(progress._replace(iteration=work, needs=self._needs, failed=failed))
        if not failed:
            self._set_aside(name, course)
        return outcome._replace(detail="; ".join(filter(None, ("resumed" * resumed, outcome.detail))))

    def _why(self, name: str) -> str:
        if self._executor.careful:
            return "as a last resort, with pivots chosen for accuracy"
        if self.turns:
            return "by the forecasts and the work so far, it is now the cheapest"
        if self.prepared and self.prepared.candidate.name == name:
            return "it is set up already"
        return "it is the first choice" if self._executor.options.automatic else "it was named"

    def _resume(self, name: str) -> Course:
        course, story = self._waiting.pop(name), self._story
        if self._executor.options.memory_limit is not None:
            self._waiting.clear()  # its GMRES may grow into all the room that it once had
        if course.is_checking or not story.best.found.at_floor(story.task.equations.target):
            return course
        # Another candidate has found an x meanwhile, and only its check is left to do.
        return Course(self._executor, course.prepared, story.task, story.best.found)

    def _begin(self, chosen: Candidate, action: Action) -> Course:
        story, executor = self._story, self._executor
        if not (self.prepared and self.prepared.candidate.name == chosen.name):
            self.prepared = None
            self.prepared = self._set_up(chosen, action)
        best = story.best.found
        # A huge iterate, as a singular matrix can give, would bury the next one in its rounding errors.
        spoiled = FLOOR * best.rounding.plain > story.task.demands.target.plain
        afresh = bool(story.attempts) and (self.prepared.is_exact or (spoiled and not story.task.verdict(story.best)))
        return Course(executor, self.prepared, story.task, self._origin if afresh else best)

    def _set_up(self, chosen: Candidate, action: Action) -> Prepared:
        budget, held = self._story.budget, sum(map(self._bytes, self._waiting.values()))
        solves = self._situation.solves
        try:
            return self._executor.set_up(chosen, budget, action.setup_limit, held, solves)
        except Halt as halt:
            if not (held and halt.status == Status.MEMORY_LIMIT):
                raise
        self._waiting.clear()
        return self._executor.set_up(chosen, budget, action.setup_limit, solves=solves)

    def _set_aside(self, name: str, course: Course) -> None:
        """Keeps the courses that are nearest to their end, as far as memory allows."""
        if self._executor.options.policy == "memory":
            return
        self._waiting[name] = course
        needs = {turn.name: turn.needs for turn in self.turns}
        room = _WAITING_SHARE * self._executor.memory
        while len(self._waiting) > _MOST_WAITING or sum(map(self._bytes, self._waiting.values())) > room:
            del self._waiting[max(self._waiting, key=needs.__getitem__)]

    def _bytes(self, course: Course) -> float:
        matrix, prepared = self._executor.matrix, course.prepared
        return prepared.memory + prepared.method.memory + _COURSE_VECTORS * matrix.n * matrix.dtype.itemsize

    def _speed(self, prepared: Prepared) -> float:
        return 1.0 if prepared.system.exact else team_speed(self._executor.iterating_threads)

    def _watch(self, prepared: Prepared, action: Action, progress: Turn) -> Watch | None:
        options, budget = self._executor.options, self._story.budget
        if not options.automatic:
            return None
        method, speed, began = prepared.method, self._speed(prepared), budget.work
        may_leave = action.rival < math.inf and (options.policy != "stable" or self._situation.ceiling is not None)

        def watch(steps: float) -> None:
            self._needs = steps * method.step_work / speed
            now = progress._replace(iteration=(budget.work - began) / speed, needs=self._needs)
            outlook = f"about {steps:,.0f} more steps" if steps < HOPELESS_STEPS else "far longer"
            if may_leave and scheduler.should_leave(self._situation, action, now):
                raise Halt(Status.ABANDONED, f"at its rate it needed {outlook}")
            patient = budget.work - began < HOPELESS_AFTER * method.step_work
            if may_leave and method.monotone and not patient and steps > HOPELESS_STEPS:
                raise Halt(Status.STAGNATION, f"at its rate it needed over {HOPELESS_STEPS:,} steps")
            if prepared.is_exact and budget.work - began > _MOST_REFINING_STEPS * method.step_work < self._needs:
                raise Halt(Status.STAGNATION, f"its factors were far from exact, and at its rate it needed {outlook}")
            if not self._announced and min(budget.work, self._needs) > _LONG_WAIT:
                self._announced = True
                message = "Precondor is still solving a hard system: at its rate, %s needs %s. time_limit bounds that."
                LOGGER.warning(message, action.name, outlook)

        return watch

    def _is_unbalanced(self) -> bool:
        equations = self._story.task.equations
        due = len(self.turns) == 1 and self._story.best.found.norms.plain > equations.target.plain
        return due and self._blocks(unbalanced_sums(equations.matrix, equations.b))

    def _is_hopeless(self, chosen: Candidate, outcome: Outcome) -> bool:
        """Looks for the cause of a turn that fell short. True if no other candidate can do better."""
        story, situation = self._story, self._situation
        task, best = story.task, story.best
        if task.verdict(best):
            if situation.ceiling is None and not task.demands.thorough:
                self._situation = dataclasses.replace(situation, ceiling=scheduler.doubt_ceiling(situation))
            return False
        singular = outcome.answer.is_singular
        found = outcome.answer.found
        if singular and max(found.norms.plain, found.rounding.plain) <= _NEAR_ENOUGH * task.equations.size.plain:
            story.status, story.detail = Status.STAGNATION, FLOOR_DETAIL
            return True
        # Only a singular or nearly singular matrix defeats a pivoted LU.
        defeated = chosen.preconditioner.pivots_freely and outcome.status in (Status.STAGNATION, Status.BREAKDOWN)
        if self._searched or story.obstacle or not (defeated or (singular and chosen.preconditioner.exact)):
            return False
        self._searched, ceiling = True, scheduler.singular_ceiling(self.turns)
        self._situation, self.prepared = dataclasses.replace(situation, ceiling=ceiling), None
        self._waiting.clear()
        LOGGER.info("A seems singular, so b is searched for a part that lies outside its range.")
        story.budget.logbook.enter(Stage.CHECK)
        budget = Budget(story.budget.deadline, self._executor.memory, _LEAST_SQUARES_CEILINGS * ceiling.work)
        return self._blocks(least_squares(self._executor.matrix, task.equations.b, budget))

    def _blocks(self, obstacle: Obstacle | None) -> bool:
        story = self._story
        if story.obstacle is None and obstacle and norm(obstacle.part) > story.task.demands.target.plain:
            story.obstacle = obstacle
            return True
        return False
