"""How a solve can end, and the exceptions and warnings that every layer shares."""

import inspect
import warnings
from enum import StrEnum


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause and the place."""

    code = "bad_input"


class TooLargeError(InputError):
    """The input is well formed, but passes a stated limit."""

    code = "too_large"


class PrecondorWarning(UserWarning):
    """The call went through, with something that the caller should know."""


def warn_caller(message: str) -> None:
    """Points at the first frame outside this package, however deep the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PrecondorWarning, stacklevel=level)


class Status(StrEnum):
    """How a solve, or one attempt within it, ended. x can be used after the first three.

    | value | meaning |
    |---|---|
    | `converged` | The tolerance, the scaled residual and the error limit all hold. |
    | `rounding_limit` | x is as good as double precision allows. |
    | `inaccurate` | The tolerance holds, but x may be far off. It warns. |
    | `iteration_limit`, `time_limit`, `memory_limit` | That limit was reached, or would have been. |
    | `stagnation` | The residual stopped falling, or no digit of x could be established. |
    | `breakdown` | The method cannot go on. The message names the quantity. |
    | `setup_failed` | The preconditioner cannot be built. The message names the row. |
    | `inconsistent` | A part of b lies outside the range of A, and x solves for the rest. |
    | `stopped` | The callback stopped it. |
    | `abandoned` | For an attempt only: another candidate promised to be quicker. |
    """

    CONVERGED = "converged"
    INACCURATE = "inaccurate"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    STAGNATION = "stagnation"
    BREAKDOWN = "breakdown"
    SETUP_FAILED = "setup_failed"
    INCONSISTENT = "inconsistent"
    ABANDONED = "abandoned"
    STOPPED = "stopped"
    ROUNDING_LIMIT = "rounding_limit"

    @property
    def remedy(self) -> str:
        """What to try next, in a sentence; empty after a clean success."""
        return _REMEDIES[self]


_REMEDIES = {
    Status.CONVERGED: "",
    Status.INACCURATE: (
        'Try policy="accuracy" with no limits. Scale equations and unknowns to like sizes, and avoid penalties.'
    ),
    Status.ROUNDING_LIMIT: "Use x, or raise rtol to have it called converged.",
    Status.ITERATION_LIMIT: "Raise max_iterations, or pass the solution as x0 to go on from it.",
    Status.TIME_LIMIT: "Raise time_limit, or pass the solution as x0 to go on from it.",
    Status.MEMORY_LIMIT: "Raise memory_limit, or lower restart.",
    Status.STAGNATION: "Try a longer restart or a stronger preconditioner; if the residual is tiny, raise rtol.",
    Status.BREAKDOWN: "Try another preconditioner or method, and check whether A is singular.",
    Status.SETUP_FAILED: 'Try another preconditioner, or leave the choice to preconditioner="auto".',
    Status.INCONSISTENT: "No x satisfies these equations: check b and the boundary conditions.",
    Status.ABANDONED: "Name this candidate to run it to the end.",
    Status.STOPPED: "Pass the solution as x0 to go on from it.",
}


class Halt(Exception):
    """Ends an attempt from inside its set-up or iteration. It never reaches the caller.

    `needs` is the work that an abandoned attempt still needed, and `lacks` the bytes that did not fit, where known.
    """

    def __init__(self, status: Status, detail: str, needs: float = 0.0, lacks: float = 0.0) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.needs = needs
        self.lacks = lacks
