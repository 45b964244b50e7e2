"""Estimates the error of an x whose residual is as small as asked or as can be, and corrects x until that is small too.

Corrections are solved for from a residual without rounding errors, so they gain digits even at the floor.
"""

import dataclasses
import math

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration, Rules
from precondor.solver.executor import Prepared
from precondor.solver.probe import (
    Probe,
    Sensitivity,
    Singular,
    has_every_pivot,
    probe_directly,
    recovers,
    scaled_residual,
)
from precondor.solver.signs import Signs, plausible_condition
from precondor.solver.verdict import CORRECT_DIGIT, Answer, Demands, Knowledge

_NO_DIGIT = 1.0  # a limit from here up asks for nothing that a probe could give
_HIDDEN_MARGIN = 1e4  # the signs allow for the worst; an error is seldom nearer to that than this
_SPARE_DIGITS = 1e-4  # where a check costs a step or two, it is made this far below the limit
_FEW_STEPS = 2
_AMPLIFYING = 10.0  # a null vector this large came from amplified rounding errors, and not from a dropped pivot
_MOST_CORRECTIONS, _MOST_DIRECT_CORRECTIONS = 4, 40
_LEAST_CORRECTION, _DEEP_CORRECTION = 1e-2, 1e-4  # what a correction leaves of the residual, at most
_LOOSEST_AIM = 0.01
_DIRECT_CONTRACTION = 0.7
_MEASURED_ERRORS = 3  # of one factorisation's answers; later ones are judged by them, where far within the limit
_SETTLING_STEPS = 5
_PROBE_STEPS = 3  # times the steps allowed for x


def at_a_glance(found: Iterate, size: Norms, demands: Demands, signs: Signs, steps: int) -> Answer:
    """What the signs alone say of an x that meets the tolerance, and took `steps` from zero."""
    if signs.annihilates_constants:
        return Answer(found, Knowledge.NULL_SPACE)
    if not found.largest:
        return Answer(found, Knowledge.ESTIMATED if demands.error_aim >= _NO_DIGIT else Knowledge.UNFINISHED, 1.0)
    residual = scaled_residual(found)
    backward = residual / (found.largest * math.sqrt(signs.n))
    worst = plausible_condition(signs) * backward
    # The steps stand for the least Ritz value: the slower the iteration, the more error a residual goes with.
    seen = max(math.sqrt(residual / size.scaled * backward), steps * backward)
    likely = max(seen, min(worst / _HIDDEN_MARGIN, 1.0), EPSILON)
    aim = demands.error_aim * (_SPARE_DIGITS if 0 < steps <= _FEW_STEPS else 1.0)
    harmless = not demands.thorough and (max(worst, likely) <= aim or demands.error_aim >= _NO_DIGIT)
    return Answer(found, Knowledge.ESTIMATED if harmless else Knowledge.UNFINISHED, min(likely, 1.0))


class Check:
    """`answer` is the best knowledge so far. After a run that was abandoned, the next goes on from that step."""

    def __init__(
        self, prepared: Prepared, equations: MatrixEquations, demands: Demands, answer: Answer, inherited: bool
    ) -> None:
        """`inherited` says that x is mostly a guess, or another candidate's work."""
        self._inherited = inherited
        self._prepared, self._equations, self._demands, self.answer = prepared, equations, demands, answer
        self._probe: Probe | None = None
        self._correction: Iteration | None = None
        self._residual = scaled_residual(answer.found)  # what x leaves, before it is rounded
        self._corrections = 0
        # Of the last correction: its residual, whether that was rounding noise, and the amplification that it showed.
        self._corrected_from, self._from_noise, self._seen = self._residual, False, 0.0

    def run(self, rules: Rules, history: list[float]) -> None:
        """Adds its steps on x to `history`. Raises Halt if it cannot finish."""
        sensitivity = self._sensitivity(rules)
        if isinstance(sensitivity, Singular):
            self.answer = Answer(self.answer.found, Knowledge.SINGULAR)
        elif sensitivity.direct:
            self._refine(sensitivity, rules, history)
        else:
            self._correct(sensitivity, rules, history)

    def _sensitivity(self, rules: Rules) -> Sensitivity | Singular:
        """Probes once for each set-up, however many right-hand sides follow."""
        prepared, matrix, found = self._prepared, self._equations.matrix, self.answer.found
        if prepared.sensitivity is None and prepared.is_exact and self._probe is None:
            prepared.sensitivity = probe_directly(matrix, prepared.system.inverse, rules.budget)
        if prepared.sensitivity is None:
            self._probe = probe = self._probe or Probe(matrix, prepared.method)
            try:
                prepared.sensitivity = probe.run(dataclasses.replace(rules, max_steps=_PROBE_STEPS * rules.max_steps))
            finally:
                glance = self.answer.error if self.answer.knowledge != Knowledge.NONE else 0.0
                self._note(Knowledge.UNFINISHED, max(min(self._relative(probe.seen.typical), 1.0), glance))
            self._probe = None
        known = prepared.sensitivity
        if isinstance(known, Singular) and prepared.is_exact:
            doubtful = found.norms.plain > self._demands.target.plain or known.largest > _AMPLIFYING
            if doubtful and self._is_determined(rules):
                return Sensitivity(math.inf, math.inf, direct=True)
        return known

    def _is_determined(self, rules: Rules) -> bool:
        """Whether this x has digits, though A is singular to working precision.

        Rounding makes most singular matrices regular, with a huge solution that means nothing. So a digit of that
        counts only as a last resort, once the search for a part of b outside A's range has failed.
        """
        prepared, matrix, found = self._prepared, self._equations.matrix, self.answer.found
        determined = has_every_pivot(matrix, prepared.system.inverse) and (
            recovers(matrix, prepared.system.inverse, found.x)
            or (prepared.careful and self._error_of(found, rules)[1] < CORRECT_DIGIT)
        )
        raise_pending()
        return determined

    def _relative(self, amplification: float) -> float:
        largest = self.answer.found.largest
        return amplification * self._residual / largest if largest else math.inf

    def _note(self, knowledge: Knowledge, error: float) -> None:
        self.answer = Answer(self.answer.found, knowledge, max(error, EPSILON))

    def _needs_polish(self) -> bool:
        """At the floor, one correction brings the residual down to that of the rounded solution."""
        return not self._corrections and not self.answer.found.meets(self._demands.stopping_target)

    def _plus(self, correction: Array) -> Iterate:
        with np.errstate(all="ignore"):
            return self._equations.measure(self.answer.found.x + correction)

    def _accept(self, found: Iterate) -> None:
        if found.norms.plain == math.inf:
            raise Halt(Status.BREAKDOWN, "a correction overflowed or was not a number")
        self.answer = self.answer._replace(found=found)
        self._corrections += 1

    def _refine(self, sensitivity: Sensitivity, rules: Rules, history: list[float]) -> None:
        """Each correction from a factorisation is the error of the x before it."""
        prepared, aim = self._prepared, self._demands.error_aim
        foreseen = self._relative(sensitivity.worst) <= min(aim, _LOOSEST_AIM) and not self._needs_polish()
        if foreseen and prepared.measured >= _MEASURED_ERRORS:
            self._note(Knowledge.ESTIMATED, self._relative(sensitivity.typical))
            return
        wanted, before = max(_SPARE_DIGITS * min(aim, _LOOSEST_AIM), EPSILON), math.inf
        correction, error = self._error_of(self.answer.found, rules)
        if sensitivity is prepared.sensitivity and self._residual:
            prepared.sensitivity = sensitivity.with_measured(error / self._relative(1.0), prepared.measured)
            prepared.measured += 1
        while True:
            self._note(Knowledge.ESTIMATED, error)
            found, target = self.answer.found, self._demands.target.plain
            # A lucky residual is not given up for digits that nobody asked for.
            lucky = found.rounding.plain > target >= found.norms.plain and error <= aim
            stuck = not error < _DIRECT_CONTRACTION * before or self._corrections >= _MOST_DIRECT_CORRECTIONS
            if lucky or stuck or (error <= wanted and not self._needs_polish()):
                break
            self._step_to(self._plus(correction), rules, history)
            before, (correction, error) = error, self._error_of(self.answer.found, rules)
        if found.norms.plain > target and error <= aim and not self._demands.thorough:
            self._settle_residual(wanted, rules, history)

    def _settle_residual(self, wanted: float, rules: Rules, history: list[float]) -> None:
        """Ordinary refinement fits x to the residual as it is computed, and can end well below the true x's.

        That is taken where it costs no digit that is wanted, or meets the tolerance within the error limit.
        """
        found, r, target = self.answer.found, np.empty_like(self.answer.found.x), self._demands.target.plain
        least = found = self._equations.measure(found.x, r)
        for _ in range(_SETTLING_STEPS):
            rules.budget.spend(self._prepared.system.inverse.work)
            with np.errstate(all="ignore"):
                found = self._equations.measure(found.x + self._prepared.system.inverse(r), r)
            least = min(least, found, key=lambda each: each.norms.plain)
            if not target < found.norms.plain < math.inf:
                break
        raise_pending()
        meets = least.meets(self._demands.target)
        if len(history) < rules.max_steps and (meets or least.norms.plain < self.answer.found.norms.plain / 2):
            error = self._error_of(least, rules)[1]
            if error <= (min(self._demands.error_aim, _LOOSEST_AIM) if meets else wanted):
                self._step_to(least, rules, history)
                self._note(Knowledge.ESTIMATED, error)

    def _error_of(self, found: Iterate, rules: Rules) -> tuple[Array, float]:
        inverse = self._prepared.system.inverse
        rules.budget.spend(inverse.work)
        correction = inverse(self._equations.exact_residual(found.x))
        raise_pending()
        size = float(np.abs(correction).max())
        return correction, size / found.largest if found.largest and size < math.inf else math.inf

    def _step_to(self, found: Iterate, rules: Rules, history: list[float]) -> None:
        if len(history) >= rules.max_steps:
            raise Halt(Status.ITERATION_LIMIT, f"all {rules.max_steps:,} steps were taken")
        self._accept(found)
        history.append(found.norms.plain / self._equations.size.plain)
        if rules.on_iterate:
            rules.on_iterate(found.x)
        if rules.on_step and rules.on_step(history[-1]) is True:
            raise Halt(Status.STOPPED, "the callback asked to stop")

    def _correct(self, sensitivity: Sensitivity, rules: Rules, history: list[float]) -> None:
        """Solves for the error until the worst that its residual could hide is within the aim."""
        aim = min(self._demands.error_aim, _LOOSEST_AIM)
        while True:
            known = sensitivity.with_seen(self._seen)
            error = self._relative(known.likely(self._seen, self._from_noise))
            # The probe vouches only for the errors that this candidate leaves.
            unvouched = self._inherited and not self._corrections
            if not (self._correction or self._relative(known.worst) > aim or unvouched or self._needs_polish()):
                self._note(Knowledge.ESTIMATED, error)
                return
            self._note(Knowledge.UNFINISHED, error)
            if self._corrections >= _MOST_CORRECTIONS:
                raise Halt(Status.STAGNATION, "its corrections did not settle")
            self._correction = self._correction or self._begin_correction(aim, known, unvouched)
            run = self._correction.run(self._rules_for_correction(rules, len(history), known))
            history += run.history
            if run.status != Status.ABANDONED:
                self._correction, self._residual = None, scaled_residual(run.best)
                self._seen = run.best.largest / self._corrected_from if run.best.largest else 0.0
                self._accept(self._plus(run.best.x))
            if not run.arrived:
                raise Halt(run.status, f"it could not correct the error in x: {run.detail}")

    def _begin_correction(self, aim: float, sensitivity: Sensitivity, deep: bool) -> Iteration:
        found = self.answer.found
        equations = MatrixEquations(self._equations.matrix, self._equations.exact_residual(found.x))
        start = equations.at_zero()
        self._corrected_from, self._from_noise = start.norms.scaled, found.at_floor(Norms(0.0, 0.0))
        hidden, gain = sensitivity.worst * start.norms.scaled, _DEEP_CORRECTION if deep else _LEAST_CORRECTION
        gain = min(gain, aim * found.largest / (2 * hidden)) if hidden and found.largest else gain
        equations.target = Norms(gain * start.norms.plain / 2, gain * start.norms.scaled)
        equations.size = self._equations.size
        return Iteration(equations, self._prepared.method, start)

    def _rules_for_correction(self, rules: Rules, taken: int, sensitivity: Sensitivity) -> Rules:
        """A correction may stall for long before it falls, so the probe's length foretells more than its rate."""
        hear, watch, x, correction = rules.on_iterate, rules.watch, self.answer.found.x, self._correction
        assert correction
        return dataclasses.replace(
            rules,
            max_steps=rules.max_steps - taken,
            watch=watch and (lambda needed: watch(min(needed, max(sensitivity.steps, correction.steps)))),
            on_iterate=hear and (lambda change: hear(x + change)),
        )
