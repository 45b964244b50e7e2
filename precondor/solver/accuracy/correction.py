"""Solves for the error in x by iteration, until the worst that the remaining residual could hide is within the aim.

The right-hand side is a residual without rounding errors, so this gains digits even at the floor.
"""

import dataclasses
import math

from precondor.compiled.vectors import EPSILON
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration, Rules
from precondor.krylov.method import Method
from precondor.solver.accuracy.probe import Sensitivity, scaled_residual
from precondor.solver.verdict import Answer, Demands, Knowledge

_MOST_CORRECTIONS = 4
_SHALLOW, _DEEP = 1e-2, 1e-4  # what a correction leaves of its residual, at most


class Correction:
    """`inherited` says that x is mostly a guess or another candidate's work, for which the probe cannot vouch."""

    def __init__(
        self,
        method: Method,
        sensitivity: Sensitivity,
        equations: MatrixEquations,
        demands: Demands,
        found: Iterate,
        inherited: bool,
    ) -> None:
        self._method, self.sensitivity, self._equations, self._found = method, sensitivity, equations, found
        self._aim, self._inherited = demands.correction_aim, inherited
        # Near the floor the error comes from rounding, which the probe corrected as it went.
        rounded = found.at_floor(Norms(0.0, 0.0), WIDE_FLOOR) or not found.meets(demands.stopping_target)
        self._least = int(inherited or rounded)
        self._made = 0
        self._iteration: Iteration | None = None
        self._residual = scaled_residual(found)  # what x leaves, before it is rounded
        self._from_noise = False  # whether the last correction began at the floor
        self._seen = 0.0  # the amplification that it showed

    @property
    def answer(self) -> Answer:
        error = self._relative(self.sensitivity.likely(self._seen, self._from_noise))
        return Answer(self._found, Knowledge.ESTIMATED if self._is_done else Knowledge.UNFINISHED, max(error, EPSILON))

    @property
    def _is_done(self) -> bool:
        return self._made >= self._least and self._relative(self.sensitivity.worst) <= self._aim

    def run(self, rules: Rules, history: list[float]) -> None:
        while not self._is_done:
            if self._made >= _MOST_CORRECTIONS:
                raise Halt(Status.STAGNATION, "its corrections did not settle")
            self._iteration = self._iteration or self._begin()
            run = self._iteration.run(self._adapted(rules, len(history), self._iteration))
            history += run.history
            if run.status != Status.ABANDONED:
                self._iteration = None
                self._add(run.best, run.arrived)
            if not run.arrived:
                raise Halt(run.status, f"it could not correct the error in x: {run.detail}")

    def _relative(self, amplification: float) -> float:
        return amplification * self._residual / self._found.largest if self._found.largest else math.inf

    def _begin(self) -> Iteration:
        equations = MatrixEquations(self._equations.matrix, self._equations.exact_residual(self._found.x))
        start = equations.at_zero()
        self._residual, gain = start.norms.scaled, _DEEP if self._inherited and not self._made else _SHALLOW
        if 0 < (hidden := self._relative(self.sensitivity.worst)) < math.inf:
            gain = min(gain, self._aim / (2 * hidden))
        equations.target = Norms(gain * start.norms.plain / 2, gain * start.norms.scaled)
        equations.size = self._equations.size
        return Iteration(equations, self._method, start)

    def _add(self, change: Iterate, complete: bool) -> None:
        found = self._equations.measure_sum(self._found.x, change.x)
        if found.norms.plain == math.inf:
            raise Halt(Status.BREAKDOWN, "a correction overflowed or was not a number")
        self._seen = change.largest / self._residual if change.largest else 0.0
        self.sensitivity = self.sensitivity.with_seen(self._seen)
        self._from_noise = self._found.at_floor(Norms(0.0, 0.0))
        self._found, self._residual, self._made = found, scaled_residual(change), self._made + complete

    def _adapted(self, rules: Rules, taken: int, iteration: Iteration) -> Rules:
        """A correction may stall for long before it falls, so the probe's length foretells more than its rate."""
        hear, watch, x = rules.on_iterate, rules.watch, self._found.x
        return dataclasses.replace(
            rules,
            max_steps=rules.max_steps - taken,
            watch=watch and (lambda needed: watch(min(needed, max(self.sensitivity.steps, iteration.steps)))),
            on_iterate=hear and (lambda change: hear(x + change)),
        )
