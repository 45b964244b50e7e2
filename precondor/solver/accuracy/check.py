"""Probes a set-up once, and then refines or corrects each x that it gives."""

import dataclasses
import math

from precondor.compiled.callback import raise_pending
from precondor.compiled.vectors import EPSILON
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.iteration import Rules
from precondor.solver.accuracy.correction import Correction
from precondor.solver.accuracy.probe import (
    Probe,
    Sensitivity,
    Singular,
    hangs_on_rounding,
    has_every_pivot,
    probe_directly,
    recovers,
    scaled_residual,
)
from precondor.solver.accuracy.refinement import Refinement, contracts
from precondor.solver.executor import Prepared
from precondor.solver.verdict import Answer, Demands, Knowledge

_AMPLIFYING = 10.0  # a null vector this large came from amplified rounding errors, and not from a dropped pivot
_NEARLY_NULL = 1e-3  # of b: a floor so high that x is nearly a null vector
_MEASURED_ERRORS = 3  # of one factorisation's answers; later ones are judged by them, where far within the limit
_PROBE_STEPS = 3  # times the steps allowed for x
_POLISH_SHARE = 0.5  # what a correction at the floor usually takes, of the steps that led to x


def is_calibrated(prepared: Prepared) -> bool:
    """Whether plain refinement converges with this factorisation, and enough of its answers have been measured."""
    known = prepared.sensitivity
    return isinstance(known, Sensitivity) and known.direct and prepared.measured >= _MEASURED_ERRORS


def foreseen_error(prepared: Prepared, found: Iterate, demands: Demands) -> float | None:
    """From the residual alone, where a factorisation's earlier answers show that to be safe."""
    known = prepared.sensitivity
    if not (isinstance(known, Sensitivity) and is_calibrated(prepared)):
        return None
    safe = _relative(found, known.worst) <= demands.correction_aim
    return max(_relative(found, known.typical), EPSILON) if safe else None


def _relative(found: Iterate, amplification: float) -> float:
    return amplification * scaled_residual(found) / found.largest if found.largest else math.inf


class Check:
    """After a run that was abandoned, the next goes on from that step. `steps` are those that led to x."""

    def __init__(
        self,
        prepared: Prepared,
        equations: MatrixEquations,
        demands: Demands,
        answer: Answer,
        steps: int,
        inherited: bool,
    ) -> None:
        self._prepared, self._equations, self._demands, self._answer = prepared, equations, demands, answer
        self._steps, self._inherited = steps, inherited
        self._at_floor = not answer.found.meets(demands.stopping_target)
        self._announced = False
        self._probe: Probe | None = None
        self._mending: Refinement | Correction | None = None

    @property
    def answer(self) -> Answer:
        """The best knowledge so far."""
        return self._mending.answer if self._mending else self._answer

    def run(self, rules: Rules, history: list[float]) -> None:
        """Adds its steps on x to `history`. Raises Halt if it cannot finish."""
        if not self._announced and not self._prepared.is_exact:
            self._announced = True
            ahead = self._steps * ((self._prepared.sensitivity is None) + self._at_floor * _POLISH_SHARE)
            if ahead and rules.watch:
                rules.watch(ahead)
        self._mending = self._mending or self._begin_mending(self._sensitivity(rules))
        try:
            if self._mending:
                self._mending.run(rules, history)
        finally:
            self._take_stock()

    def _take_stock(self) -> None:
        if isinstance(self._mending, Correction):
            self._prepared.sensitivity = self._mending.sensitivity
        found, equations = self.answer.found, self._equations
        huge = found.norms.plain > max(self._demands.target.plain, _NEARLY_NULL * equations.size.plain)
        if huge and self._prepared.is_exact and hangs_on_rounding(equations, self._prepared.system.inverse, found):
            self._answer, self._mending = Answer(found, Knowledge.SINGULAR), None

    def _begin_mending(self, known: Sensitivity | Singular) -> Refinement | Correction | None:
        prepared, equations, found = self._prepared, self._equations, self._answer.found
        if isinstance(known, Singular):
            if prepared.is_exact and (self._at_floor or known.largest > _AMPLIFYING) and self._is_determined():
                return Refinement(prepared.system.inverse, equations, self._demands, found)
            self._answer = Answer(found, Knowledge.SINGULAR)
            return None
        if not known.direct:
            return Correction(prepared.method, known, equations, self._demands, found, self._inherited)
        if not self._at_floor and (error := foreseen_error(prepared, found, self._demands)) is not None:
            self._answer = Answer(found, Knowledge.ESTIMATED, error)
            return None
        refinement = Refinement(prepared.system.inverse, equations, self._demands, found)
        if 0 < (unit := self._relative(1.0)) < math.inf:
            prepared.sensitivity = known.with_measured(refinement.answer.error / unit, prepared.measured)
            prepared.measured += 1
        return refinement

    def _sensitivity(self, rules: Rules) -> Sensitivity | Singular:
        prepared, matrix = self._prepared, self._equations.matrix
        if prepared.sensitivity is None and prepared.is_exact and self._probe is None:
            first = probe_directly(matrix, prepared.system.inverse, rules.budget)
            if isinstance(first, Singular) or first.direct:
                prepared.sensitivity = first
            else:
                self._probe = Probe(matrix, prepared.method, self._steps, first.worst)
        if prepared.sensitivity is None:
            self._probe = probe = self._probe or Probe(matrix, prepared.method, self._steps)
            try:
                prepared.sensitivity = probe.run(dataclasses.replace(rules, max_steps=_PROBE_STEPS * rules.max_steps))
            finally:
                found, knowledge, glance = self._answer
                seen = min(max(self._relative(probe.seen.typical), EPSILON), 1.0)
                error = seen if knowledge == Knowledge.NONE else max(seen, glance)
                self._answer = Answer(found, Knowledge.UNFINISHED, error)
            self._probe = None
        return prepared.sensitivity

    def _is_determined(self) -> bool:
        """Whether this x has digits, though A is singular to working precision.

        Rounding makes most singular matrices regular, with a huge solution that means nothing. So convergence to that
        counts only as a last resort, once the search for a part of b outside A's range has failed.
        """
        inverse, matrix, found = self._prepared.system.inverse, self._equations.matrix, self._answer.found
        if self._prepared.system.perturbed:
            return False
        determined = has_every_pivot(matrix, inverse) and (
            recovers(matrix, inverse, found.x)
            or (self._prepared.careful and contracts(found, self._equations, inverse))
        )
        raise_pending()
        return determined

    def _relative(self, amplification: float) -> float:
        return _relative(self._answer.found, amplification)
