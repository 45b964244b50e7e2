"""Runs one candidate from a start to a checked x. Every solve, label, race and tuning run goes this way."""

import dataclasses
from typing import NamedTuple

from precondor.compiled.jit import Array
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import STOPPED_DETAIL, Iteration, Rules, Run
from precondor.krylov.substitution import substitute
from precondor.matrix.canonical import Matrix
from precondor.solver.accuracy.check import Check
from precondor.solver.accuracy.glance import at_a_glance
from precondor.solver.executor import Executor, Prepared
from precondor.solver.singular import NullSpace
from precondor.solver.verdict import Answer, Demands, Knowledge, demands_for, is_final, verdict

_OWN_GAIN = 1e-5  # of the start's residual: below it, the error that is left is this candidate's own
_FURTHER_STEPS, _FURTHER_GRACE = 2, 10  # to rounding level: a multiple of the steps to the tolerance, and these more


class Task(NamedTuple):
    """`singular` says that A is known to be."""

    equations: MatrixEquations
    demands: Demands
    singular: bool = False
    null_space: NullSpace | None = None

    def verdict(self, answer: Answer) -> Status | None:
        return verdict(answer, self.demands, self.equations.size)

    def is_final(self, answer: Answer) -> bool:
        return is_final(answer, self.demands, self.equations.size)


def plain_task(matrix: Matrix, b: Array, rtol: float) -> Task:
    """Asks about the residuals alone, as for a named preconditioner."""
    equations = MatrixEquations(matrix, b)
    demands = demands_for(equations.size, rtol, 0.0, automatic=False, error_limit=None)
    return Task(equations.aiming_at(demands.stopping_target), demands)


class Outcome(NamedTuple):
    """`status` is the verdict if there is nothing left to ask, and otherwise why the steps ended."""

    answer: Answer
    status: Status
    detail: str
    history: list[float]


def first_look(executor: Executor, task: Task, found: Iterate, steps: int = 0) -> Answer:
    """What can be said without a preconditioner, of an x that meets the tolerance or lies at the floor."""
    off_target = found.norms.plain > task.demands.target.plain
    if off_target and (task.null_space or executor.signs.annihilates_constants):
        # A huge part in the null space would raise the floor to meet any residual.
        null_part = task.null_space.part_of(found.x) if task.null_space else found.x.mean()
        return Answer(task.equations.measure(found.x - null_part), Knowledge.NULL_SPACE)
    if task.singular:
        return Answer(found, Knowledge.NULL_SPACE)
    if executor.singular:
        return _singular(executor, found)
    if off_target or task.demands.error_limit is None:
        return Answer(found)
    demands = task.demands._replace(thorough=True) if executor.doubted else task.demands
    return at_a_glance(found, task.equations.size, demands, executor.signs, steps)


def _singular(executor: Executor, found: Iterate) -> Answer:
    return Answer(found, Knowledge.NULL_SPACE if executor.signs.annihilates_constants else Knowledge.SINGULAR)


class Course:
    """After an outcome that was abandoned, `advance` goes on from that very step."""

    def __init__(self, executor: Executor, prepared: Prepared, task: Task, start: Iterate) -> None:
        self.prepared, self._executor, self._task, self._start = prepared, executor, task, start
        self._reached, self._steps = start, 0
        self._iteration: Iteration | None = None
        self._check: Check | None = None
        self._unchecked = Answer(start)

    @property
    def is_checking(self) -> bool:
        return self._check is not None

    def demand(self, task: Task) -> None:
        """Lets a course that has arrived go on, as if it had had this stricter task from the start."""
        self._task, self._check = task, None

    def advance(self, rules: Rules) -> Outcome:
        task, history = self._task, list[float]()
        logbook, name = rules.budget.logbook, self.prepared.candidate.name
        if self._check is None:
            logbook.enter(Stage.ITERATION, name)
            run = self._iterate(rules)
            logbook.enter(Stage.CHECK, name)
            history = run.history
            if not run.arrived:
                return Outcome(Answer(run.best), run.status, run.detail, history)
            self._steps = steps = self._steps + (self._iteration.steps if self._iteration else 0)
            self._reached, self._iteration = run.best, None
            answer = self._first_look(run.best, steps)
            estimate_due = answer.knowledge == Knowledge.NONE and task.demands.error_limit is not None
            if answer.is_singular or (task.is_final(answer) and not estimate_due):
                return self._judged(answer, history)
            if run.stopped and not self.prepared.is_exact:
                return Outcome(answer, Status.STOPPED, STOPPED_DETAIL, history)
            if not self.prepared.is_exact:
                LOGGER.info("Measuring the error, since with this A a small residual could hide a large one.")
            self._unchecked = answer
            inherited = bool(self._start.largest) and not run.best.norms.plain < _OWN_GAIN * self._start.norms.plain
            self._check = Check(self.prepared, task.equations, task.demands, answer, steps, inherited)
        logbook.enter(Stage.CHECK, name)
        try:
            self._check.run(rules, history)
        except Halt as halt:
            self._executor.doubted |= self.prepared.sensitivity is None
            if not self._task.is_final(self._check.answer):
                # A correction that was cut short may have lost the tolerance.
                lost = task.verdict(self._unchecked) and not task.verdict(self._check.answer)
                return Outcome(self._unchecked if lost else self._check.answer, halt.status, halt.detail, history)
        answer = self._check.answer
        self._reached = answer.found
        if answer.knowledge == Knowledge.SINGULAR:
            self._executor.singular = True
            answer = _singular(self._executor, answer.found)
        return self._judged(answer, history)

    def _first_look(self, found: Iterate, steps: int) -> Answer:
        task = self._task
        # A factorisation's probe costs no more than the signs do, and tells more.
        exact, off_target = self.prepared.is_exact, found.norms.plain > task.demands.target.plain
        if exact and not task.singular and not (off_target and self._executor.signs.annihilates_constants):
            return Answer(found)
        return first_look(self._executor, task, found, 0 if self._start.largest else steps)

    def _judged(self, answer: Answer, history: list[float]) -> Outcome:
        if status := self._task.verdict(answer):
            return Outcome(answer, status, "", history)
        cause = "A is singular to working precision" if answer.is_singular else "x has no correct digit"
        return Outcome(answer, Status.STAGNATION, f"the residual is down to its rounding errors, and {cause}", history)

    def _iterate(self, rules: Rules) -> Run:
        equations, start, history = self._task.equations, self._reached, []
        if self._iteration is None:
            if start.meets(equations.target):
                return Run(start)
            if self.prepared.is_exact and not (rules.on_step or rules.on_iterate):
                run = substitute(equations, self.prepared.system, start, rules)
                if run.arrived:
                    return self._further(run, rules)
                start, history = run.best, run.history
            self._iteration = Iteration(equations, self.prepared.method, start)
        run = self._iteration.run(dataclasses.replace(rules, max_steps=rules.max_steps - len(history)))
        run.history = history + run.history
        return self._further(run, rules)

    def _further(self, run: Run, rules: Rules) -> Run:
        """Goes on to rounding level, where all accuracy is asked for and no estimate will lead there."""
        task = self._task
        if not (task.demands.thorough and run.status == Status.CONVERGED):
            return run
        if task.demands.error_limit is not None and not (task.singular or self._executor.signs.annihilates_constants):
            return run
        self._iteration = None
        steps = min(rules.max_steps - len(run.history), _FURTHER_STEPS * len(run.history) + _FURTHER_GRACE)
        equations = task.equations.aiming_at(Norms(0.0, task.equations.target.scaled))
        further = Iteration(equations, self.prepared.method, run.best)
        last = further.run(dataclasses.replace(rules, watch=None, max_steps=steps))
        best = last.best if last.best.meets(task.equations.target) else run.best
        return Run(best, history=run.history + last.history)
