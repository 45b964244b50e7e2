"""The one place that decides what an x is worth."""

import math
from typing import NamedTuple

from precondor.compiled.vectors import EPSILON
from precondor.core.thresholds import (
    CORRECT_DIGIT,
    ERROR_SLACK,
    FULL_ACCURACY,
    LOOSEST_ERROR,
    ROUNDING,
    SCALED_SLACK,
    SPARE_DIGITS,
)
from precondor.errors import Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, Norms

VERDICTS = (Status.CONVERGED, Status.INACCURATE, Status.ROUNDING_LIMIT)  # under which x can be used


class Tolerances(NamedTuple):
    """With `error_limit` None, as for a named preconditioner, only the residuals are asked about.

    `thorough` asks for all the accuracy that can be had.
    """

    size: Norms  # of b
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
        return min(self.error_aim, LOOSEST_ERROR)

    @property
    def direct_aim(self) -> float:
        return max(SPARE_DIGITS * self.correction_aim, EPSILON)

    @property
    def stopping_target(self) -> Norms:
        """A named preconditioner stops as the same method does elsewhere: on the plain residual."""
        return self.target if self.error_limit is not None else Norms(self.target.plain, math.inf)


def tolerances_for(
    size: Norms, rtol: float, atol: float, automatic: bool, error_limit: float | None, thorough: bool = False
) -> Tolerances:
    """For a b of this size."""
    # An atol that even x = 0 would meet says nothing about the accuracy wanted.
    relative = max(rtol, atol / size.plain) if atol < size.plain or rtol == 0 else rtol
    target = Norms(max(rtol * size.plain, atol), SCALED_SLACK * relative * size.scaled)
    if error_limit is None:
        error_limit = min(ERROR_SLACK * max(relative, EPSILON), LOOSEST_ERROR)
    return Tolerances(size, target, max(error_limit, 2 * EPSILON) if automatic else None, thorough)


class Answer(NamedTuple):
    """An x, and what the check has established. For a `singular` A, the error is that beside the null space."""

    found: Iterate
    error: float = math.inf  # forward error, relative to the largest entry of each independent block
    condition: float = 0.0  # componentwise, ‖|A⁻¹||A||x|‖ / ‖x‖; zero if unknown
    singular: bool = False
    safety: float = 1.0  # the error is a bound, and the likely one is this much smaller

    @property
    def is_determined(self) -> bool:
        """False if one rounding of A's entries could take every digit of x away."""
        return ROUNDING * self.condition < CORRECT_DIGIT

    @property
    def has_digits(self) -> bool:
        return self.error < CORRECT_DIGIT and self.is_determined


def verdict(answer: Answer, tolerances: Tolerances) -> Status | None:
    """None if x does not solve the system."""
    found, target, limit = answer.found, tolerances.target, tolerances.error_limit
    if not answer.is_determined:
        return None
    if found.norms.plain <= target.plain:
        # At the floor of long rows, a measured error says more than the scaled residual.
        balanced = found.meets(target) or (answer.has_digits and found.at_floor(target, WIDE_FLOOR))
        return Status.CONVERGED if balanced and (limit is None or answer.error <= limit) else Status.INACCURATE
    return Status.ROUNDING_LIMIT if answer.has_digits and found.at_floor(target, WIDE_FLOOR) else None


def is_final(answer: Answer, tolerances: Tolerances) -> bool:
    """Whether there is nothing left to ask of another candidate."""
    status = verdict(answer, tolerances)
    if tolerances.error_limit is None:
        return status is not None
    return status in (Status.CONVERGED, Status.ROUNDING_LIMIT) and answer.error <= tolerances.error_aim


def is_better(answer: Answer, other: Answer, tolerances: Tolerances) -> bool:
    def standing(each: Answer) -> tuple[bool, bool, float]:
        solves = verdict(each, tolerances) is not None
        return not is_final(each, tolerances), not solves, each.error if solves else math.inf

    first, second = standing(answer), standing(other)
    if first != second:
        return first < second
    return answer.found.x is other.found.x or answer.found.beats(other.found, tolerances.target)
