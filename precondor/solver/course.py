"""Runs one candidate from a start to a checked x. Every solve, label, race and tuning run goes this way."""

import dataclasses
from typing import NamedTuple

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration, Rules, Run, arrival
from precondor.solver.check import Check, at_a_glance
from precondor.solver.executor import Executor, Prepared
from precondor.solver.verdict import Answer, Demands, Knowledge, is_final, verdict

_MOST_SUBSTITUTIONS, _USEFUL_GAIN = 4, 0.1
_OWN_GAIN = 1e-5  # of the start's residual: below it, the error that is left is this candidate's own
_PROBE_SHARE, _POLISH_SHARE = 1.0, 0.5  # what each usually takes, of the steps that led to x
_FURTHER_STEPS, _FURTHER_GRACE = 2, 10  # to rounding level: a multiple of the steps to the tolerance, and these more


class Task(NamedTuple):
    """`singular` says that A is known to be."""

    equations: MatrixEquations
    demands: Demands
    singular: bool = False

    def verdict(self, answer: Answer) -> Status | None:
        return verdict(answer, self.demands, self.equations.size)

    def is_final(self, answer: Answer) -> bool:
        return is_final(answer, self.demands, self.equations.size)


class Outcome(NamedTuple):
    """`status` is the verdict if there is nothing left to ask, and otherwise why the steps ended."""

    answer: Answer
    status: Status
    detail: str
    history: list[float]


def first_look(executor: Executor, task: Task, found: Iterate, steps: int = 0) -> Answer:
    """What can be said without a preconditioner, of an x that meets the tolerance or lies at the floor."""
    if task.singular:
        return Answer(found, Knowledge.NULL_SPACE)
    if executor.singular:
        return _singular(executor, found)
    if found.norms.plain > task.demands.target.plain:
        return Answer(found, Knowledge.NULL_SPACE if executor.signs.annihilates_constants else Knowledge.NONE)
    if task.demands.error_limit is None:
        return Answer(found)
    return at_a_glance(found, task.equations.size, task.demands, executor.signs, steps)


def _singular(executor: Executor, found: Iterate) -> Answer:
    return Answer(found, Knowledge.NULL_SPACE if executor.signs.annihilates_constants else Knowledge.SINGULAR)


class Course:
    """After an outcome that was abandoned, `advance` goes on from that very step."""

    def __init__(self, executor: Executor, prepared: Prepared, task: Task, start: Iterate) -> None:
        self.prepared, self._executor, self._task, self._start = prepared, executor, task, start
        self._iteration: Iteration | None = None
        self._check: Check | None = None

    @property
    def is_checking(self) -> bool:
        return self._check is not None

    def advance(self, rules: Rules) -> Outcome:
        history: list[float] = []
        ahead = 0.0
        if self._check is None:
            run = self._iterate(rules)
            history = run.history
            if not run.arrived:
                return Outcome(Answer(run.best), run.status, run.detail, history)
            steps, self._iteration = self._iteration.steps if self._iteration else 0, None
            answer = self._first_look(run.best, steps)
            estimate_due = answer.knowledge == Knowledge.NONE and self._task.demands.error_limit is not None
            if answer.is_singular or (self._task.is_final(answer) and not estimate_due):
                return self._judged(answer, history)
            inherited = bool(self._start.largest) and not run.best.norms.plain < _OWN_GAIN * self._start.norms.plain
            self._check = Check(self.prepared, self._task.equations, self._task.demands, answer, inherited)
            probing = self.prepared.sensitivity is None and not self.prepared.is_exact
            ahead = steps * (probing * _PROBE_SHARE + (run.status != Status.CONVERGED) * _POLISH_SHARE)
        try:
            if ahead and rules.watch:
                rules.watch(ahead)
            self._check.run(rules, history)
        except Halt as halt:
            if not self._task.is_final(self._check.answer):
                return Outcome(self._check.answer, halt.status, halt.detail, history)
        answer = self._check.answer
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
        equations, start, history = self._task.equations, self._start, []
        if self._iteration is None:
            if start.meets(equations.target):
                return Run(start)
            if self.prepared.is_exact and not (rules.on_step or rules.on_iterate):
                run = self._substitute(rules)
                if run.arrived:
                    return self._further(run, rules)
                start, history = run.best, run.history
            self._iteration = Iteration(equations, self.prepared.method, start)
        run = self._iteration.run(dataclasses.replace(rules, max_steps=rules.max_steps - len(history)))
        run.history = history + run.history
        return self._further(run, rules)

    def _substitute(self, rules: Rules) -> Run:
        """Applies an exact inverse, and refines while that gains well. A step of GMRES would apply it twice."""
        equations, start, system = self._task.equations, self._start, self.prepared.system
        found, r, history = start, equations.b.copy(), list[float]()
        if start.largest:
            equations.measure(start.x, r)
        while len(history) < min(rules.max_steps, _MOST_SUBSTITUTIONS):
            rules.budget.work += system.product.work
            x = system.inverse(r)
            raise_pending()
            if found.largest:
                with np.errstate(all="ignore"):
                    x += found.x
            latest = equations.measure(x, r)
            if not (latest.meets(equations.target) or latest.above_floor < _USEFUL_GAIN * found.above_floor):
                break
            found = latest
            history.append(found.norms.plain / equations.size.plain)
            if run := arrival(found, equations.target):
                return dataclasses.replace(run, history=history)
        # Near the floor, the true x may leave more than x = 0 does, and no Krylov method would go there.
        if history and found.at_floor(equations.target, WIDE_FLOOR) and not found.beats(start, equations.target):
            return Run(found, Status.ROUNDING_LIMIT, history=history)
        return Run(found if found.beats(start, equations.target) else start, Status.STAGNATION, history=history)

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
        return Run(
            last.best if last.best.meets(task.equations.target) else run.best, history=run.history + last.history
        )
