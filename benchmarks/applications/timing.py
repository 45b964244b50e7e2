"""Times one solver on one system, in a child process, where it can be stopped and may crash."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_recorder

from benchmarks.applications.catalogue import System
from benchmarks.applications.field import Method
from benchmarks.applications.solvers.native import RefusedError
from benchmarks.harness import RTOL, Contestant, Result, allow_child, in_child, laplacian, limit_threads, race, timed

MOST_SECONDS = 60.0
PATIENCE = 3.0  # a solver is stopped at this many times the best time so far
_SHORT_SECONDS = 1.0  # a longer run is not repeated
_CLOSE = 2.0  # nor is one that took this many times the best
_COLD_SECONDS = 0.02  # allowed on top, since the processor timer ticks coarsely and a child's pages start cold


class Problem(NamedTuple):
    A: Any
    b: Any
    bar: float  # the residual that counts as success


class Outcome(NamedTuple):
    status: str  # "solved", "failed", "crashed" or "stopped"
    seconds: float  # if it was stopped, a lower bound

    @property
    def solved(self) -> bool:
        return self.status == "solved"

    def __str__(self) -> str:
        return {"solved": f"{self.seconds:.3g}", "stopped": f"> {self.seconds:.3g}"}.get(self.status, self.status)


def winner(outcomes: dict[str, Outcome]) -> str | None:
    solved = {name: outcome.seconds for name, outcome in outcomes.items() if outcome.solved}
    return min(solved, key=solved.__getitem__, default=None)


def best_seconds(outcomes: dict[str, Outcome]) -> float:
    name = winner(outcomes)
    return outcomes[name].seconds if name else math.inf


def small_like(A: Any, side: int = 20) -> System:
    """A system of A's type that is solved in no time, to load a solver's code before its clock starts."""
    small = laplacian(side, 2).astype(A.dtype)
    return System(small, np.ones(small.shape[0], A.dtype))


def fastest(A: Any, b: Any, contestant: Contestant, rival_seconds: float = math.inf) -> Result:
    """The best of a few runs, if the first is short and close to the rival's, or if it loaded a kernel."""
    with install_recorder("numba:compiler_lock") as compiled:
        first = timed(A, b, contestant)
    if not compiled.buffer and first.seconds > min(_SHORT_SECONDS, _CLOSE * rival_seconds + _COLD_SECONDS):
        return first
    return min(first, *race(A, b, {"again": contestant}, seconds=0.25, most=5).values())


def trial(method: Method, problem: Problem, threads: int, rival_seconds: float, grace: float = 0.0) -> Outcome:
    """`grace` is added to the limit, for a solver that may load more of its code on a large system."""
    limit = min(PATIENCE * rival_seconds + _COLD_SECONDS + grace, MOST_SECONDS)

    def contestant() -> tuple[Any, int]:
        allow_child(threads * limit)
        return method(*problem)

    def work() -> Outcome:
        method(*small_like(problem.A), RTOL)
        result = fastest(problem.A, problem.b, contestant, rival_seconds)
        return Outcome("solved" if result.meets(problem.bar) else "failed", result.seconds)

    return outcome_in_child(work, threads, limit)


def outcome_in_child(work: Callable[[], Outcome], threads: int, limit: float) -> Outcome:
    """`limit` is the time that `work` allows itself, which a stopped one is known to need."""

    def on_its_threads() -> Outcome:
        limit_threads(threads)
        try:
            return work()
        except RefusedError:
            return Outcome("failed", math.nan)

    outcome = in_child(on_its_threads, MOST_SECONDS)
    return Outcome(outcome, limit) if isinstance(outcome, str) else outcome
