"""Our factorisations against the direct peers."""

from typing import Any, NamedTuple

import numpy as np

import precondor
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.field import Method
from benchmarks.applications.summary import print_summary
from benchmarks.applications.survey import Run, problem_of, survey
from benchmarks.applications.timing import Outcome, best_seconds, small_like, trial, winner
from benchmarks.harness import print_header, print_row, speed_over
from precondor.compiled.jit import Array

NAMES = ("cholesky", "lu_symmetric", "lu")
_GRACE_SECONDS = 0.5  # for kernels that only a large system loads


class Choice(NamedTuple):
    name: str
    outcome: Outcome


def method_of(name: str, threads: int) -> Method:
    def method(A: Any, b: Array, _: float) -> tuple[Array, int]:
        try:
            solution = precondor.solve(A, b, preconditioner=name, threads=threads, raise_on_failure=False)
        except precondor.InputError:  # an unknown name, or a matrix that it does not take
            return np.zeros_like(b), 0
        return solution.x, solution.iterations

    return method


def best(entry: Entry, threads: int) -> Choice:
    """If none succeeds, the one that ran longest."""
    problem, outcomes = problem_of(entry), {}
    for name in NAMES:
        # Here, so that no child has to compile. Only the system itself calls for all its kernels.
        if name == "lu" or winner(outcomes):
            method_of(name, 1)(*small_like(problem.A), problem.bar)
        else:
            method_of(name, threads)(*problem)
        outcomes[name] = trial(method_of(name, threads), problem, threads, best_seconds(outcomes), _GRACE_SECONDS)
    name = winner(outcomes) or max(outcomes, key=lambda each: outcomes[each].seconds)
    return Choice(name, outcomes[name])


def against_peers(run: Run) -> None:
    print_header("system", "unknowns", "best direct peer", "s", "ours", "s", "speed")
    speeds = {}
    for entry in run.entries:
        problem = problem_of(entry)
        outcomes = survey(entry, problem, run, only_direct=True)
        name, ours = best(entry, run.threads)
        if peer := winner(outcomes):
            speeds[entry] = speed_over(outcomes[peer].seconds, ours.seconds, ours.solved)
        theirs = (peer, outcomes[peer]) if peer else ("none succeeds", "")
        print_row(entry.name, f"{len(problem.b):,}", *theirs, name, str(ours), speeds.get(entry, ""))
    print_summary(f"our best factorisation's speed over the best direct peer, threads={run.threads}", speeds)
