"""Iterative refinement: x += A⁻¹(b - Ax), by a factorisation or an iteration, for as long as that serves a goal."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.backend import Backend, Prepared
from precondor.core.requests import Krylov, Requests, correction_by
from precondor.core.thresholds import (
    CONTRACTION,
    DEEPEST_GAIN,
    FEW_REFINEMENTS,
    MOST_REFINEMENTS,
    SHALLOWEST_GAIN,
)
from precondor.core.verdict import Answer, Tolerances
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import STOPPED_DETAIL, Rules, Run, arrival

NO_TARGET = Norms(0.0, 0.0)


class Correction(NamedTuple):
    """To solve A·d = r. An iteration works on r / `units`, and cuts that by `gain`."""

    r: Array
    gain: float = SHALLOWEST_GAIN
    units: Array | float = 1.0


class Goal(Protocol):
    def correction(self, answer: Answer) -> Correction | None:
        """None once the goal is met."""

    def improved(self, answer: Answer, x: Array, r: Array, change: Array) -> Answer | None:
        """What is known of x, which is the answer's plus the change that solved for r. None if that did not gain."""


class Refinement:
    """One candidate's work on one right-hand side. `history` has the relative residual after each step on x."""

    rules: Rules  # of the present time slice

    def __init__(
        self, backend: Backend, prepared: Prepared, equations: MatrixEquations, tolerances: Tolerances, start: Answer
    ) -> None:
        self.backend, self.prepared, self.equations, self.tolerances = backend, prepared, equations, tolerances
        self.answer, self.history = start, list[float]()
        self.steps = 0  # that reaching the tolerance took
        self.is_checking = self.is_stopped = False
        left = backend.null_spaces.left
        # A part of b outside the range that the tolerance can bear is left alone: solving for it would blow x up.
        outside = equations.norms_of(equations.b - left.without(equations.b)).plain if left else math.inf
        self._left = left if left and outside <= tolerances.target.plain else None

    def in_range(self, r: Array) -> Array:
        """Twice, since the first leaves rounding errors of the part that it removes."""
        return self._left.without(self._left.without(r)) if self._left else r

    def refine(self, goal: Goal, by_krylov: bool, most_steps: int = MOST_REFINEMENTS) -> Requests[None]:
        for _ in range(most_steps):
            if (correction := goal.correction(answer := self.answer)) is None:
                return
            self.require_step()
            r, run = self.in_range(correction.r), None
            if by_krylov:
                run = yield self._iteration_on(r, correction)
                change = correction.units * run.best.x
            else:
                change = yield r
            x = change
            if answer.found.largest:
                with np.errstate(all="ignore"):
                    x = answer.found.x + change
            if improved := goal.improved(answer, x, r, change):
                self.answer = improved
            if run and not run.arrived:
                raise Halt(run.status, f"it could not correct the error in x: {run.detail}")
            if not improved:
                return
            if not run:
                self._note_step(improved.found)

    def require_step(self) -> None:
        if self.is_stopped:
            raise Halt(Status.STOPPED, STOPPED_DETAIL)
        self.rules.require_step(len(self.history))

    def reach(self, equations: MatrixEquations, most_steps: float = math.inf) -> Requests[None]:
        """Goes on to the equations' target, or to the rounding floor. Raises Halt if it gets to neither."""
        start, target = self.answer.found, equations.target
        if start.meets(target):
            return
        if self.prepared.is_exact:
            yield from self.refine(_Residual(equations, self.prepared.jittered), False, FEW_REFINEMENTS)
            found = self.answer.found
            # Near the floor, the true x may leave more than x = 0 does, and no Krylov method would go there.
            if found.at_floor(target) or (found.at_floor(target, WIDE_FLOOR) and not found.beats(start, target)):
                return
            start = found if found.beats(start, target) else start
            self.answer = Answer(start)
        iteration = self.prepared.iteration(equations, start)
        run: Run = yield Krylov(iteration, _itself, most_steps=most_steps)
        self.answer, self.steps = Answer(run.best), self.steps + iteration.steps
        if not run.arrived:
            raise Halt(run.status, run.detail)

    def _iteration_on(self, r: Array, correction: Correction) -> Krylov:
        found, units = self.answer.found, correction.units
        relative = max(found.norms.plain, found.rounding.plain) / self.tolerances.size.plain
        gain = min(max(correction.gain, DEEPEST_GAIN), SHALLOWEST_GAIN)
        iteration = correction_by(self.backend, self.prepared, r / units, gain, relative)
        return Krylov(iteration, lambda change: found.x + units * change, expected=self.steps)

    def _note_step(self, found: Iterate) -> None:
        rules = self.rules
        if self.prepared.jittered and not self.is_checking:
            self.history.clear()  # taking the jitter out is a part of the first step
        self.history.append(found.norms.plain / self.tolerances.size.plain)
        if rules.on_iterate:
            rules.on_iterate(found.x)
        self.is_stopped = bool(rules.on_step) and rules.on_step(self.history[-1]) is True  # type: ignore[misc]


def _itself(x: Array) -> Array:
    return x


class _Residual:
    """The tolerance. The residual is the plain one, to which x can be fitted a little below the true x's."""

    def __init__(self, equations: MatrixEquations, to_floor: bool) -> None:
        self._equations, self._to_floor = equations, to_floor
        self._r: Array | None = None

    def correction(self, answer: Answer) -> Correction | None:
        found, equations = answer.found, self._equations
        if self._r is not None:
            arrived = arrival(found, equations.target) and (not self._to_floor or found.at_floor(NO_TARGET))
            return None if arrived else Correction(self._r)
        if not found.largest:
            return Correction(equations.b)
        equations.measure(found.x, r := np.empty_like(found.x))
        return Correction(r)

    def improved(self, answer: Answer, x: Array, r: Array, change: Array) -> Answer | None:
        self._r, before, target = np.empty_like(x), answer.found, self._equations.target
        found = self._equations.measure(x, self._r)
        if found.meets(target) or found.above_floor < CONTRACTION * before.above_floor:
            return Answer(found)
        return Answer(found) if found.at_floor(target) and found.norms.plain < before.norms.plain else None
