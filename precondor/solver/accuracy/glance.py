"""Estimates the error from the signs alone, and decides whether that can stand without a probe."""

import math

from precondor.compiled.vectors import EPSILON
from precondor.krylov.equations import Iterate, Norms
from precondor.solver.accuracy.probe import scaled_residual
from precondor.solver.accuracy.signs import Signs, plausible_condition
from precondor.solver.verdict import Answer, Demands, Knowledge

_NO_DIGIT = 1.0  # a limit from here up asks for nothing that a probe could give
_HIDDEN_MARGIN = 1e4  # the signs allow for the worst; an error is seldom nearer to that than this
_FEW_STEPS, _CHEAP_PROBE_MARGIN = 2, 1e-4  # where a probe costs a step or two, it is made this far below the limit


def at_a_glance(found: Iterate, size: Norms, demands: Demands, signs: Signs, steps: int) -> Answer:
    """For an x that meets the tolerance, and took `steps` from zero."""
    if signs.annihilates_constants:
        return Answer(found, Knowledge.NULL_SPACE)
    worst = likely = _NO_DIGIT
    if found.largest:
        residual = scaled_residual(found)
        backward = residual / (found.largest * math.sqrt(signs.n))
        worst = plausible_condition(signs) * backward
        # The steps stand for the least Ritz value: the slower the iteration, the more error a residual goes with.
        seen = max(math.sqrt(residual / size.scaled * backward), steps * backward)
        likely = min(max(seen, worst / _HIDDEN_MARGIN, EPSILON), _NO_DIGIT)
    aim = demands.error_aim * (_CHEAP_PROBE_MARGIN if 0 < steps <= _FEW_STEPS else 1.0)
    harmless = not demands.thorough and (max(worst, likely) <= aim or demands.error_aim >= _NO_DIGIT)
    return Answer(found, Knowledge.ESTIMATED if harmless else Knowledge.UNFINISHED, likely)
