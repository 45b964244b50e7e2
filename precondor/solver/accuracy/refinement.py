"""Iterative refinement with a factorisation. From an exact residual, each correction is the error of x itself."""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.vectors import EPSILON
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.iteration import Rules
from precondor.solver.verdict import Answer, Demands, Knowledge

_SPARE_DIGITS = 1e-4  # digits are cheap here, so it goes this far below the limit
CONTRACTION = 0.7  # the least that a correction must gain on the last
_SURE_CONTRACTION = 0.3
_STEADY = 0.05  # of the way to the target
_MOST_CORRECTIONS, _SETTLING_STEPS = 40, 5


class Error(NamedTuple):
    correction: Array
    size: float  # max|correction| / max|x|


def wanted_error(demands: Demands) -> float:
    return max(_SPARE_DIGITS * demands.correction_aim, EPSILON)


def error_of(found: Iterate, equations: MatrixEquations, inverse: Operator) -> Error:
    correction = inverse(equations.exact_residual(found.x))
    raise_pending()
    size = float(np.abs(correction).max())
    return Error(correction, size / found.largest if found.largest and size < math.inf else math.inf)


def contracts(found: Iterate, equations: MatrixEquations, inverse: Operator) -> bool:
    """Whether the second correction is well below the first."""
    first = error_of(found, equations, inverse)
    second = error_of(equations.measure_sum(found.x, first.correction), equations, inverse)
    return second.size < _SURE_CONTRACTION * first.size or first.size <= EPSILON


class Refinement:
    def __init__(self, inverse: Operator, equations: MatrixEquations, demands: Demands, found: Iterate) -> None:
        self._inverse, self._equations, self._demands = inverse, equations, demands
        self._wanted = wanted_error(demands)
        self._found, self._error = found, error_of(found, equations, inverse)

    @property
    def answer(self) -> Answer:
        return Answer(self._found, Knowledge.ESTIMATED, max(self._error.size, EPSILON))

    def run(self, rules: Rules, history: list[float]) -> None:
        aim, target = self._demands.correction_aim, self._demands.target.plain
        # At the floor, one correction brings the residual down to that of the rounded solution.
        polish = not self._found.meets(self._demands.stopping_target)
        for _ in range(_MOST_CORRECTIONS):
            found, error = self._found, self._error
            # A lucky residual is not given up for digits that nobody asked for.
            lucky = found.rounding.plain > target >= found.norms.plain and error.size <= aim
            if lucky or error.size == math.inf or (error.size <= self._wanted and not polish):
                break
            self._step_to(self._equations.measure_sum(found.x, error.correction), rules, history)
            polish = False
            if not self._error.size < CONTRACTION * error.size:
                break
        if self._found.norms.plain > target and self._error.size <= aim and not self._demands.thorough:
            self._settle_residual(rules, history)

    def _settle_residual(self, rules: Rules, history: list[float]) -> None:
        """Ordinary refinement fits x to the residual as it is computed, and can end well below the true x's.

        That is taken where it costs no digit that is wanted, or meets the tolerance within the error limit.
        """
        r, target = np.empty_like(self._found.x), self._demands.target
        least = found = self._equations.measure(self._found.x, r)
        for _ in range(_SETTLING_STEPS):
            before, found = found.norms.plain, self._equations.measure_sum(found.x, self._inverse(r), r)
            least = found if found.norms.plain < least.norms.plain else least
            if not target.plain < found.norms.plain < math.inf:
                break
            # The rounding errors of many rows add up to much the same every time.
            if abs(found.norms.plain - before) < _STEADY * (before - target.plain):
                break
        raise_pending()
        meets = least.meets(target)
        if len(history) < rules.max_steps and (meets or least.norms.plain < self._found.norms.plain / 2):
            error = error_of(least, self._equations, self._inverse)
            if error.size <= (self._demands.correction_aim if meets else self._wanted):
                self._step_to(least, rules, history, error)

    def _step_to(self, found: Iterate, rules: Rules, history: list[float], error: Error | None = None) -> None:
        rules.require_step(len(history))
        if found.norms.plain == math.inf:
            raise Halt(Status.BREAKDOWN, "a correction overflowed or was not a number")
        self._found, self._error = found, error or error_of(found, self._equations, self._inverse)
        history.append(found.norms.plain / self._equations.size.plain)
        if rules.on_iterate:
            rules.on_iterate(found.x)
        rules.report_step(history[-1])
        rules.budget.spend(self._inverse.work)
