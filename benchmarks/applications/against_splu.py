"""Our best factorisation against SciPy's `splu` with its defaults, in time and in peak memory."""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from scipy.sparse.linalg import splu

from benchmarks import peers
from benchmarks.applications import factorisations
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.field import Method
from benchmarks.applications.summary import print_summary
from benchmarks.applications.survey import Notes, Run, problem_of
from benchmarks.applications.timing import Outcome, Problem, fastest, small_like
from benchmarks.harness import Result, in_child, peak_memory, print_header, print_row, speed_over, timed
from precondor.compiled.jit import Array

_SHORT_SECONDS = 1.0
_MOST_SECONDS = 20.0  # several times our longest


class Cost(NamedTuple):
    status: str  # as an Outcome's. If it is "stopped", both numbers are lower bounds
    seconds: float
    mebibytes: float

    def cells(self) -> tuple[str, str]:
        return str(Outcome(self.status, self.seconds)), f"{'> ' * (self.status == 'stopped')}{self.mebibytes:.0f}"


def _splu(A: Any, b: Array, bar: float) -> tuple[Array, int]:
    factors = splu(A.tocsc())
    return peers.checked(A, b, lambda residual, _: (factors.solve(residual), 0), bar)


def _for_at_most(seconds: float, work: Callable[[], None]) -> None:
    """Leaves `work` running in its thread. A signal would end the process, and its peak memory would be lost."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(seconds)


def _cost(method: Method, problem: Problem) -> Cost:
    A, b, bar = problem

    def work() -> Cost:
        method(*small_like(A), bar)
        results: list[Result] = []
        began = time.perf_counter()
        peak = peak_memory(lambda: _for_at_most(_MOST_SECONDS, lambda: results.append(timed(A, b, contestant))))
        if not results:
            seconds = time.perf_counter() - began
            return Cost("stopped" if seconds >= _MOST_SECONDS else "failed", seconds, peak / 2**20)
        result = min(results[0], fastest(A, b, contestant)) if results[0].seconds < _SHORT_SECONDS else results[0]
        return Cost("solved" if result.meets(bar) else "failed", result.seconds, peak / 2**20)

    def contestant() -> tuple[Array, int]:
        return method(A, b, bar)

    cost = in_child(work, 10 * _MOST_SECONDS)
    return Cost(cost, float("nan"), float("nan")) if isinstance(cost, str) else cost


def _cost_of_splu(entry: Entry, problem: Problem, run: Run) -> Cost:
    notes, key = Notes(entry), f"splu; threads={run.threads}"
    if run.rerun != "none" or not notes.get(key):
        notes.put(key, _cost(_splu, problem))
    return Cost(*notes.get(key))


def against_splu(run: Run) -> None:
    print_header("system", "definite", "splu, s", "MiB", "ours", "s", "MiB", "speed", "splu's memory over ours")
    speeds, savings, stopped = {}, {}, 0
    for entry in run.entries:
        problem = problem_of(entry)
        theirs = _cost_of_splu(entry, problem, run)
        name, outcome = factorisations.best(entry, run.threads)
        peak = _cost(factorisations.method_of(name, run.threads), problem).mebibytes
        ratios: list[float | str] = ["", ""]
        if theirs.status in ("solved", "stopped"):
            speeds[entry] = speed_over(theirs.seconds, outcome.seconds, outcome.solved)
            ratios = [speeds[entry], theirs.mebibytes / peak if outcome.solved else ""]
            stopped += theirs.status == "stopped"
            if entry.definite and outcome.solved:
                savings[entry] = theirs.mebibytes / peak
        print_row(entry.name, "yes" * entry.definite, *theirs.cells(), name, *Cost(*outcome, peak).cells(), *ratios)
    print_summary("our best factorisation's speed over splu", speeds)
    print_summary("splu's peak memory over ours, on definite systems", savings)
    if stopped:
        print(
            f"\nsplu was stopped after {_MOST_SECONDS:.0f} s on {stopped} systems, so these figures are lower bounds."
        )
