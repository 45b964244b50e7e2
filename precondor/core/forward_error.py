"""The forward error of x, and the corrections that bring it within the limit. Each block counts by its own size.

The corrections solve for a residual without rounding errors, so they gain digits even at the floor.
"""

import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.backend import Amplification, Backend, Prepared
from precondor.core.blocks import quotients
from precondor.core.refinement import Correction
from precondor.core.thresholds import (
    CONTRACTION,
    LEAST_PROGRESS,
    PRECISE,
    ROW_SAFETY,
    SHARPEN_FROM,
    SPARE_ITERATED_DIGITS,
    USUAL_SLACK,
)
from precondor.core.verdict import Answer, Tolerances, verdict
from precondor.errors import Status
from precondor.krylov.equations import ROUNDED_SOLUTION, Iterate, MatrixEquations


def block_sizes(backend: Backend, x: Array) -> Array:
    """max|x| of each, beside the null space."""
    return backend.structure.blocks.maxima(np.abs(backend.null_spaces.right.without(x)))


class ForwardError:
    """A goal of refinement. With an `amplification`, the error is that times what x leaves of b before it is rounded.

    Without one it is the size of the last correction, which takes factors that are known to contract, and the
    `condition` from elsewhere.
    """

    def __init__(
        self,
        backend: Backend,
        equations: MatrixEquations,
        tolerances: Tolerances,
        amplification: Amplification | None,
        condition: float = 0.0,
    ) -> None:
        self._backend, self._equations, self._tolerances = backend, equations, tolerances
        self._amplification, self._condition = amplification, condition
        self._aim, self._is_direct, self._singular = tolerances.correction_aim, False, bool(backend.null_spaces.right)
        self._errors: Array | None = None  # of each block, if there are several
        self._corrections, self._has_stalled = 0, False  # without an amplification

    def serve(self, prepared: Prepared) -> None:
        self._is_direct = prepared.is_exact
        if prepared.is_exact and not prepared.is_frugal:
            # A wider margin of safety is no reason for more spare digits.
            margin = max(self._amplification.safety / ROW_SAFETY, 1.0) if self._amplification else 1.0
            self._aim = min(margin * self._tolerances.direct_aim, max(self._aim, EPSILON))

    def first_answer(self, found: Iterate) -> Answer:
        known, structure = self._amplification, self._backend.structure
        if known is None:
            return Answer(found, math.inf, self._condition)
        condition = known.of_peak * structure.widest
        if not (structure.blocks.is_whole or self._singular or condition > SHARPEN_FROM):
            # |r| ≤ ω·(|A||x| + |b|) holds row by row, and so in each block's own size.
            error = 2 * known.safety * condition * (found.backward_error + ROUNDED_SOLUTION * EPSILON)
            if error <= self._aim:
                return Answer(found, max(error, EPSILON), condition, False, USUAL_SLACK * known.safety)
        return self._bounded(known, found, self._equations, found)

    def correction(self, answer: Answer) -> Correction | None:
        found, tolerances, blocks = answer.found, self._tolerances, self._backend.structure.blocks
        # A residual that is below its rounding errors by luck is not given up for digits that nobody asked for.
        is_lucky = found.rounding.plain > tolerances.target.plain >= found.norms.plain
        # But one correction alone may be small only because the factors miss a mode, so it needs the spare digits.
        aim = tolerances.correction_aim if is_lucky and self._corrections != 1 else self._aim
        if self._has_stalled:
            return None
        if answer.error <= aim and verdict(answer, tolerances) in (Status.CONVERGED, Status.ROUNDING_LIMIT):
            return None
        r = self._equations.exact_residual(found.x)
        gain = SPARE_ITERATED_DIGITS * self._aim / answer.error
        if self._is_direct or self._errors is None:
            return Correction(r, gain)
        wanting = (self._errors > self._aim) | (answer.error <= self._aim)
        r *= blocks.spread(wanting)
        units = blocks.norms(r * self._equations.row_scale)
        return Correction(
            r, gain / math.sqrt(max(blocks.ranks.sum(wanting.sum()), 1)), blocks.spread(units + (units == 0))
        )

    def improved(self, answer: Answer, x: Array, r: Array, change: Array) -> Answer | None:
        backend, found = self._backend, self._equations.measure(x)
        if found.norms.plain == math.inf:
            return None
        if self._amplification:
            equations = backend.equations(r)
            latest = self._bounded(self._amplification, found, equations, equations.measure(change), self._errors)
        else:
            blocks = backend.structure.blocks
            error = blocks.worst(quotients(blocks.maxima(np.abs(change)), block_sizes(backend, x)))
            # The condition number was relative to a first x, which may have been far too large.
            shrinking = max(answer.found.largest / found.largest, 1.0) if found.largest else 1.0
            latest = Answer(found, max(error, EPSILON), answer.condition * shrinking)
            self._corrections += 1
            if latest.error >= max(CONTRACTION * answer.error, self._aim, PRECISE):
                # Corrections that shrink by ρ leave their own size over 1 - ρ.
                self._has_stalled = True
                return answer._replace(error=answer.error / max(1 - latest.error / answer.error, LEAST_PROGRESS))
        return latest if latest.error < CONTRACTION * answer.error or latest.error <= self._aim else None

    def _bounded(
        self, known: Amplification, found: Iterate, solved: MatrixEquations, last: Iterate, earlier: Array | None = None
    ) -> Answer:
        """`last` is the latest term of x, and `solved` its equations. Blocks that it left alone keep their errors."""
        backend = self._backend
        structure, scale, left = backend.structure, solved.row_scale, backend.null_spaces.left
        blocks, condition, safety = structure.blocks, known.of_peak * structure.widest, USUAL_SLACK * known.safety
        if blocks.is_whole and not self._singular:
            norm = last.norms.scaled + ROUNDED_SOLUTION * last.rounding.scaled
            peak = last.peak + ROUNDED_SOLUTION * EPSILON * last.peak_terms
            if not found.largest:
                return Answer(found)
            error = known.safety * min(known.of_norm * norm, known.of_peak * peak) / found.largest
            own = min(known.of_norm * found.rounding.scaled / EPSILON, known.of_peak * found.peak_terms)
            return Answer(found, max(error, EPSILON), min(condition, own / found.largest), False, safety)

        def amplified(scaled: Array) -> Array:
            peaks = blocks.maxima(scaled)
            coupled = np.minimum(known.of_norm * blocks.norms(scaled), known.of_peak * peaks)
            return quotients(np.where(blocks.sizes > 1, coupled, peaks / known.safety), sizes)

        sizes, r = block_sizes(backend, found.x), left.without(left.without(solved.exact_residual(last.x)))
        self._errors = known.safety * amplified(scale * np.abs(r))
        if earlier is not None:
            self._errors = np.where(blocks.maxima(np.abs(solved.b)) > 0, self._errors, earlier * (earlier <= self._aim))
        if condition > SHARPEN_FROM:
            condition = min(condition, blocks.worst(amplified(scale * solved.terms(found.x)) * (sizes > 0)))
        return Answer(found, max(blocks.worst(self._errors), EPSILON), condition, self._singular, safety)
