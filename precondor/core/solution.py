"""What a solve returns."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array
from precondor.core.verdict import VERDICTS
from precondor.display import durations, html_table
from precondor.errors import Status

HOST = "host"


@dataclass(frozen=True)
class Attempt:
    """One candidate's time slice. `residual` is the relative residual that it left, and `detail` says why it ended.

    `device` says where its steps were taken.
    """

    candidate: str
    status: Status
    iterations: int
    residual: float
    detail: str = ""
    device: str = HOST

    def __str__(self) -> str:
        where = "" if self.device == HOST else f" on {self.device}"
        summary = (
            f"{self.candidate}{where}: {self.status} after {self.iterations:,} steps, residual {self.residual:.1e}"
        )
        return f"{summary} ({self.detail})" if self.detail else summary


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The best x that was found, and how. For several columns or systems, the fields describe the worst.

    Attributes:
        x: Shaped like b.
        converged: Whether ‖b - Ax‖₂ ≤ max(rtol·‖b‖₂, atol), recomputed from A and b.
        status: How the solve ended.
        iterations: The Krylov steps of all attempts and columns, without those of the check.
        residual: ‖b - Ax‖₂ / ‖b‖₂.
        scaled_residual: The same with each row divided by its largest entry, so that no row can hide the others.
        preconditioner: The one that found x.
        method: Its Krylov method.
        history: The relative residual before the first step, and after each.
        attempts: Each candidate that was tried, in order. One that was resumed appears again.
        recommendation: The advice, or None where a preconditioner was named.
        message: The outcome, in words.
        columns: The Solution of each column of b, or of each system of a batch.
        backward_error: The largest |b - Ax| / (|A||x| + |b|) of any row.
        error_estimate: Estimates max|x - x*| / max|x*| for the true solution x*, and errs high. It is None for a
            singular A, a named preconditioner, or an unsolved system.
        seconds: The call's time by stage: `input`, `advice`, `setup`, `iteration`, `check` and `compile`.
        optimality: For `lstsq`, which says what the other fields mean there.
        condition_estimate: Of ‖|A⁻¹||A||x|‖ / ‖x‖, where the check gave one. It errs high for mixed units.
        null_space: The directions in which A was found singular, as orthonormal columns. There may be more.
        trusted_digits: The digits of x that are promised. They keep a margin beyond `error_estimate`.
    """

    x: Array
    converged: bool
    status: Status
    iterations: int
    residual: float
    scaled_residual: float
    preconditioner: str
    method: str
    history: Array
    attempts: list[Attempt]
    recommendation: Recommendation | None
    message: str
    columns: list["Solution"] = field(default_factory=list)
    backward_error: float = math.nan
    error_estimate: float | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    optimality: float | None = None
    condition_estimate: float | None = None
    null_space: Array | None = None
    trusted_digits: int | None = None

    @property
    def solved(self) -> bool:
        """x can be used: it has converged, or is as good as double precision allows."""
        return self.status in VERDICTS

    def __repr__(self) -> str:
        error = "" if self.error_estimate is None else f", error about {self.error_estimate:.0e}"
        return f"<Solution: {self.status} with {self._how}, residual {self.residual:.1e}{error}>"

    def _repr_html_(self) -> str:
        rows = {
            "status": self.status,
            "x": f"{' × '.join(f'{size:,}' for size in self.x.shape)} of {self.x.dtype}",
            "by": self._how,
            "residual": f"{self.residual:.1e}",
            "error": "unknown" if self.error_estimate is None else f"about {self.error_estimate:.0e}",
            "time": durations(self.seconds) if self.seconds else "",
        }
        attempts = (("attempt", attempt) for attempt in self.attempts if len(self.attempts) > 1)
        return html_table(self.message, [*(row for row in rows.items() if row[1]), *attempts])

    @property
    def _how(self) -> str:
        return f"{self.preconditioner} and {self.method} in {self.iterations:,} step{'s' * (self.iterations != 1)}"


class _Deferrable:
    """A field that may be given a function instead, which is called when the field is first read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, solution: Solution | None, owner: type) -> Any:
        if solution is None:
            return self
        if callable(given := vars(solution)[self._name]):
            given = vars(solution)[self._name] = given()
        return given

    def __set__(self, solution: Solution, given: Any) -> None:
        vars(solution)[self._name] = given


# Ranking the candidates would add a third to a small solve, and a record for each system more to a batch.
Solution.recommendation = _Deferrable("recommendation")  # type: ignore[assignment]
Solution.columns = _Deferrable("columns")  # type: ignore[assignment]


def changed(solution: Solution, **fields: Any) -> Solution:
    """As `dataclasses.replace`, but it leaves a deferred field so."""
    new = copy.copy(solution)
    vars(new).update(fields)
    return new


class SolveError(RuntimeError):
    """The system was not solved. `solution` holds the best iterate and the attempts."""

    def __init__(self, solution: Solution) -> None:
        super().__init__("\n  ".join([solution.message, *map(str, solution.attempts)]))
        self.solution = solution

    def __reduce__(self) -> tuple[Any, ...]:
        return SolveError, (self.solution,), vars(self)
