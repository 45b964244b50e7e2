"""Runs one of PETSc's solvers from a start to a checked x. Every solve, label and tuning run goes this way.

PETSc only ever solves for a correction. The residual that counts is recomputed from A and b after each.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.cost.logbook import Logbook, Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import ROUNDED_SOLUTION, WIDE_FLOOR, Iterate
from precondor.krylov.pace import Pace
from precondor.petsc.equations import SharedEquations
from precondor.petsc.krylov import Krylov, Run
from precondor.solver.accuracy.glance import at_a_glance
from precondor.solver.accuracy.probe import scaled_residual
from precondor.solver.course import Outcome, Task
from precondor.solver.verdict import Answer, Knowledge

_GAIN = 0.5  # that a correction must bring, of the residual or the error
_MARGIN = 0.3
_DEEPEST = 1e-13  # no one run is asked to reduce a residual further
_PROBE_LOOKS_EVERY, _RECOVERED, _RECOVERED_DIRECTLY = 0.1, 1e-3, 0.1
_LEAST_EXACT_GAIN = 1e-3


class Step(NamedTuple):
    residual: float | None  # relative; None in a probe, whose steps do not bear on x
    needs: float | None  # further steps, at the recent rate


Watch = Callable[[Step], None]  # may raise Halt


class Course:
    """After a turn that was abandoned, the next goes on from its x."""

    def __init__(self, krylov: Krylov, task: Task, start: Iterate, logbook: Logbook) -> None:
        self.krylov, self._task, self._logbook = krylov, task, logbook
        self._equations = cast(SharedEquations, task.equations)
        self._answer, self._steps = Answer(start), 0
        self._history: list[float] = []
        self._watch: Watch = lambda step: None

    def advance(self, watch: Watch) -> Outcome:
        self._watch, self._history, name = watch, [], self.krylov.plan.candidate.name
        try:
            self._logbook.enter(Stage.ITERATION, name)
            self._reach_tolerance()
            self._logbook.enter(Stage.CHECK, name)
            self._check_error()
        except Halt as halt:
            return Outcome(self._answer, halt.status, halt.detail, self._history)
        if status := self._task.verdict(self._answer):
            return Outcome(self._answer, status, "", self._history)
        return Outcome(self._answer, Status.STAGNATION, "its x had no correct digit", self._history)

    def _reach_tolerance(self) -> None:
        equations, target = self._equations, self._equations.target
        while not (before := self._answer.found).at_floor(target):
            r = equations.b.copy()
            if before.largest:
                equations.measure(before.x, r)
            reduction = max(target.plain, before.rounding.plain) / before.norms.plain
            if self._steps:
                reduction = _MARGIN * min(reduction, max(target.scaled, before.rounding.scaled) / before.norms.scaled)
            change, halt = self._correction(r, before.norms.plain, min(reduction, _MARGIN))
            after = equations.measure_sum(before.x, change)
            if self._history:
                self._history[-1] = after.norms.plain / equations.size.plain
            # The residual of CG may rise while its error falls.
            is_on_its_way = halt and halt.status == Status.ABANDONED and self.krylov.plan.candidate.method.symmetric
            if after.beats(before, target) or (is_on_its_way and after.norms.plain < math.inf):
                self._answer = Answer(after)
            if self._answer.found.at_floor(target):
                return
            if halt:
                raise halt
            if not (after.norms.plain < _GAIN * before.norms.plain or after.norms.scaled < _GAIN * before.norms.scaled):
                if self._answer.found.at_floor(target, WIDE_FLOOR):
                    return
                raise Halt(Status.STAGNATION, "the true residual stopped falling")

    def _correction(self, r: Array, size: float, reduction: float) -> Run:
        """`size` is r's."""
        pace, unit, reduction = Pace(1.0), size / self._equations.size.plain, max(reduction, _DEEPEST)

        def on_step(share: float) -> bool:
            self._steps += 1
            self._history.append(share * unit)
            pace.estimates.append(share)
            self._watch(Step(share * unit, None if share <= reduction else pace.steps_needed(reduction)))
            return share <= reduction

        run = self.krylov.run(r, on_step)
        if len(pace.estimates) == 1 and not run.halt:  # a substitution reports no step
            try:
                on_step(self._equations.norms_of(r - self.krylov.operand.times(run.change)).plain / size)
            except Halt as halt:
                return Run(run.change, halt)
        return run

    def _check_error(self) -> None:
        task, found, operand = self._task, self._answer.found, self.krylov.operand
        if task.singular:
            self._answer = Answer(found, Knowledge.NULL_SPACE)
            return
        if found.norms.plain <= task.demands.target.plain:
            if task.demands.error_limit is None:
                return
            self._answer = at_a_glance(found, self._equations.size, task.demands, operand.signs, self._steps)
            if self._answer.knowledge != Knowledge.UNFINISHED:
                return
        if self.krylov.amplification is None:
            self.krylov.amplification = self._probe()
        if self.krylov.amplification == math.inf:
            self._answer = Answer(found, Knowledge.SINGULAR)
        else:
            self._correct_error(self.krylov.amplification)

    def _probe(self) -> float:
        """Solves for a known random x with a constant part, which shows how much error a residual can hide."""
        equations, krylov, operand = self._equations, self.krylov, self.krylov.operand
        known, pace = operand.noise() - 0.25, Pace(1.0)
        b, amplification, error, next_look = operand.times(known), 0.0, math.inf, _PROBE_LOOKS_EVERY
        floor = ROUNDED_SOLUTION * EPSILON * math.sqrt(operand.n)

        def look(x: Array) -> None:
            nonlocal amplification, error
            with np.errstate(all="ignore"):
                error = equations.largest(known - x)
                residual = equations.norms_of(b - operand.times(x)).scaled
            amplification = max(amplification, error / max(residual, floor))

        def on_step(share: float) -> bool:
            nonlocal next_look
            pace.estimates.append(share)
            if share <= next_look:
                next_look = _PROBE_LOOKS_EVERY * share
                look(krylov.iterate())
            self._watch(Step(None, pace.steps_needed(max(share * min(_RECOVERED / error, 0.1), _DEEPEST))))
            return error <= _RECOVERED or share <= _DEEPEST

        x, halt = krylov.run(b, on_step)
        if halt:
            raise halt
        look(x)
        if error <= (_RECOVERED_DIRECTLY if krylov.plan.exact else _RECOVERED):
            return amplification
        if krylov.plan.exact:
            return math.inf
        raise Halt(Status.STAGNATION, "a part of the error lies out of its reach")

    def _correct_error(self, amplification: float) -> None:
        """From residuals in twice the precision, until the error that they could hide is small."""
        equations, aim, found = self._equations, self._task.demands.correction_aim, self._answer.found
        error = amplification * scaled_residual(found) / found.largest if found.largest else math.inf
        self._answer = Answer(found, Knowledge.ESTIMATED, max(error, EPSILON))
        while error > aim:
            r = equations.exact_residual(found.x)
            if not (size := equations.norms_of(r).plain):
                self._answer = Answer(found, Knowledge.ESTIMATED, EPSILON)
                return
            change, halt = self._correction(r, size, _MARGIN * aim / error)
            before, after = error, equations.measure_sum(found.x, change)
            with np.errstate(all="ignore"):
                left = equations.norms_of(r - self.krylov.operand.times(change)).scaled
                moved = equations.largest(change) * (_LEAST_EXACT_GAIN + amplification * EPSILON)
            error = max((amplification * left + moved * self.krylov.plan.exact) / (after.largest or 1.0), EPSILON)
            if self._history:
                self._history[-1] = after.norms.plain / equations.size.plain
            if error < before and after.at_floor(equations.target, WIDE_FLOOR):
                found, self._answer = after, Answer(after, Knowledge.ESTIMATED, error)
            if halt:
                raise halt
            if found is not after or not error < _GAIN * before:
                return
