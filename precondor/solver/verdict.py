"""The one place that decides what an x is worth."""

import math
from enum import Enum, auto
from typing import NamedTuple

from precondor.compiled.vectors import EPSILON
from precondor.errors import Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, Norms

VERDICTS = (Status.CONVERGED, Status.INACCURATE, Status.ROUNDING_LIMIT)  # under which x can be used
SCALED_SLACK = 100  # the scaled residual may be this multiple of the tolerance
ERROR_SLACK = 1e5  # and the error this multiple, by default
CORRECT_DIGIT = 0.1
FULL_ACCURACY = 1e-14
SAFE_SIZE = 2.0**100  # within this factor of 1, A and b can be measured without scaling
_LOOSEST_CORRECTION = 0.01
# A singular A has no error to measure, so at the floor its residual must be this small a part of b.
_NULL_SPACE_RESIDUAL = 1e-6


class Demands(NamedTuple):
    """With `error_limit` None, as for a named preconditioner, only the residuals are asked about.

    `thorough` asks for all the accuracy that can be had.
    """

    target: Norms
    error_limit: float | None
    thorough: bool = False

    @property
    def error_aim(self) -> float:
        if self.error_limit is None:
            return math.inf
        return min(self.error_limit, FULL_ACCURACY) if self.thorough else self.error_limit

    @property
    def correction_aim(self) -> float:
        """Where x is corrected at all, as at the floor, it is to get some digits."""
        return min(self.error_aim, _LOOSEST_CORRECTION)

    @property
    def stopping_target(self) -> Norms:
        """A named preconditioner stops as the same method does elsewhere: on the plain residual."""
        return self.target if self.error_limit is not None else Norms(self.target.plain, math.inf)


def demands_for(
    size: Norms, rtol: float, atol: float, automatic: bool, error_limit: float | None, thorough: bool = False
) -> Demands:
    """For a b of this size."""
    # An atol that even x = 0 would meet says nothing about the accuracy wanted.
    relative = max(rtol, atol / size.plain) if atol < size.plain or rtol == 0 else rtol
    target = Norms(max(rtol * size.plain, atol), SCALED_SLACK * relative * size.scaled)
    limit = ERROR_SLACK * max(relative, EPSILON) if error_limit is None else max(error_limit, 2 * EPSILON)
    return Demands(target, limit if automatic else None, thorough)


class Knowledge(Enum):
    """How much is known about the error in x."""

    NONE = auto()
    UNFINISHED = auto()  # there was reason to check, and the check did not end: the error may be far above the estimate
    ESTIMATED = auto()
    NULL_SPACE = auto()  # A is singular for a plain reason, so x is one of many
    SINGULAR = auto()  # a probe found A singular to working precision


class Answer(NamedTuple):
    found: Iterate
    knowledge: Knowledge = Knowledge.NONE
    error: float = math.inf  # relative, in the largest entry

    @property
    def is_singular(self) -> bool:
        return self.knowledge in (Knowledge.NULL_SPACE, Knowledge.SINGULAR)


def verdict(answer: Answer, demands: Demands, size: Norms) -> Status | None:
    """None if x does not solve the system."""
    found, knowledge, error = answer
    if found.norms.plain <= demands.target.plain:
        checked = _error_within(answer, math.inf if demands.error_limit is None else demands.error_limit)
        # At the floor of long rows, a measured error says more than the scaled residual.
        balanced = found.meets(demands.target) or (
            knowledge == Knowledge.ESTIMATED and found.at_floor(demands.target, WIDE_FLOOR)
        )
        return Status.CONVERGED if checked and balanced else Status.INACCURATE
    has_digits = knowledge == Knowledge.ESTIMATED and error < CORRECT_DIGIT
    one_of_many = knowledge == Knowledge.NULL_SPACE and found.norms.plain < _NULL_SPACE_RESIDUAL * size.plain
    if found.at_floor(demands.target, WIDE_FLOOR) and (has_digits or one_of_many):
        return Status.ROUNDING_LIMIT
    return None


def is_final(answer: Answer, demands: Demands, size: Norms) -> bool:
    """Whether there is nothing left to ask of another candidate."""
    status = verdict(answer, demands, size)
    if demands.error_limit is None:
        return status is not None
    return status in (Status.CONVERGED, Status.ROUNDING_LIMIT) and _error_within(answer, demands.error_aim)


def is_clean(answer: Answer, demands: Demands, size: Norms) -> bool:
    """Whether it has converged, and leaves no doubt that a closer look could raise."""
    found, knowledge, error = answer
    return (
        found.rounding.plain <= demands.target.plain  # a residual below its own rounding error proves nothing
        and (demands.error_limit is None or (knowledge is Knowledge.ESTIMATED and error <= demands.error_aim))
        and verdict(answer, demands, size) is Status.CONVERGED
    )


def is_better(answer: Answer, other: Answer, demands: Demands, size: Norms) -> bool:
    def standing(each: Answer) -> tuple[bool, bool, float]:
        solves = verdict(each, demands, size) is not None
        measured = solves and each.knowledge == Knowledge.ESTIMATED
        return not is_final(each, demands, size), not solves, each.error if measured else math.inf

    first, second = standing(answer), standing(other)
    if first != second:
        return first < second
    if answer.found.x is other.found.x:
        return answer.knowledge != Knowledge.NONE
    return answer.found.beats(other.found, demands.target)


def _error_within(answer: Answer, limit: float) -> bool:
    if limit == math.inf or answer.is_singular:
        return True
    return answer.knowledge == Knowledge.ESTIMATED and answer.error <= limit
