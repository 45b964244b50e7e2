"""A kept Solver on whole sequences, against fresh solves, its best fixed candidate, and the expert's loop."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import precondor
from benchmarks import peers
from benchmarks.applications import catalogue, field
from benchmarks.applications.catalogue import Entry, System
from benchmarks.applications.solvers import pardiso, suitesparse
from benchmarks.applications.survey import Run
from benchmarks.applications.timing import MOST_SECONDS, Outcome, best_seconds, outcome_in_child, small_like, winner
from benchmarks.harness import (
    RTOL,
    SPEED_COLUMNS,
    allow_child,
    print_header,
    print_row,
    residual_of,
    speed_over,
    speed_summary,
)
from precondor.compiled.jit import Array
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import candidate

Loop = Callable[[list[System]], Iterator[Array]]  # yields each step's x
_PATIENCE = 1.5  # a peer is stopped at this many times the best time so far
_FIXED = ("cholesky", "lu_symmetric"), ("amg_sa+cg", "amg_sa"), ("ilu0+cg", "ilu0+bicgstab")
_REPEATED_BELOW = 3.0  # seconds


def _refactoring(factorise: Callable[..., Any], *settings: Any) -> Loop:
    def loop(steps: list[System]) -> Iterator[Array]:
        with factorise(steps[0].A, *settings) as factors:
            for k, (A, b) in enumerate(steps):
                if k:
                    factors.refactor(A.data)
                yield peers.checked(A, b, lambda residual, _: (factors.solve(residual), 0), RTOL)[0]

    return loop


def _experts(entry: Entry, threads: int) -> dict[str, Loop]:
    kind = pardiso.DEFINITE if entry.definite else pardiso.UNSYMMETRIC
    loops = {"PARDISO": _refactoring(pardiso.refactorable_pardiso, kind, not entry.definite, True, threads)}
    if not entry.three_d:
        loops["KLU"] = _refactoring(suitesparse.refactorable_klu)
    options = field.petsc_options(entry)
    if entry.definite:
        told = f"{options['CG, GAMG']} -mat_block_size 3 -pc_gamg_reuse_interpolation"
        options["CG, GAMG on blocks, interpolation kept"] = told
    for name, each in options.items():
        loops[name] = functools.partial(peers.petsc_loop, options=each, definite=entry.definite)
    return loops


def _on_one_pattern(steps: list[System]) -> list[System]:
    """For the peers, and not in their time: a package may drop an entry that happens to be zero."""
    whole = sum(type(A)((np.ones(A.nnz), A.indices, A.indptr), shape=A.shape) for A, _ in steps)
    rows = np.repeat(np.arange(whole.shape[0]), np.diff(whole.indptr))
    return [
        System(A if A.nnz == whole.nnz else type(A)((A[rows, whole.indices], whole.indices, whole.indptr)), b)
        for A, b in steps
    ]


def _timed(loop: Loop, steps: list[System]) -> Outcome:
    """The better of two runs, if they are short."""
    best = math.inf
    for _ in range(2):
        began = time.perf_counter()
        answers = list(loop(steps))
        best = min(best, time.perf_counter() - began)
        if best > _REPEATED_BELOW:
            break
    solved = all(residual_of(*step, x) <= RTOL * (1 + 1e-6) for step, x in zip(steps, answers, strict=True))
    return Outcome("solved" if solved else "failed", best)


def _trial(loop: Loop, steps: list[System], threads: int, rival_seconds: float) -> Outcome:
    limit = min(_PATIENCE * rival_seconds + 0.1, MOST_SECONDS)

    def limited(steps: list[System]) -> Iterator[Array]:
        allow_child(threads * limit)
        return loop(steps)

    def work() -> Outcome:
        list(loop([small_like(steps[0].A, 21)]))
        return _timed(limited, steps)

    return outcome_in_child(work, threads, limit)


def kept(steps: list[System], threads: int, story: list[str], name: str = "auto") -> Iterator[Array]:
    story.clear()
    solver = precondor.Solver(steps[0].A, threads=threads, raise_on_failure=False, preconditioner=name)
    for k, (A, b) in enumerate(steps):
        if k:
            solver.update(A)
        solution = solver.solve(b)
        story.append(" → ".join("old " * ("reused" in each.detail) + each.candidate for each in solution.attempts))
        yield solution.x


def fresh(steps: list[System], threads: int) -> Iterator[Array]:
    return (precondor.solve(A, b, threads=threads, raise_on_failure=False).x for A, b in steps)


def _fixed(steps: list[System], threads: int, rival_seconds: float) -> dict[str, Outcome]:
    """A named candidate does not check its error. Of each pair, the first that applies is run."""
    traits, outcomes = as_matrix(steps[0].A).traits, dict[str, Outcome]()
    for names in _FIXED:
        name = next(name for name in names if not candidate(name).objection(traits) or name == names[-1])
        loop = functools.partial(kept, threads=threads, story=[], name=name)
        precondor.solve(*steps[0], preconditioner=name, threads=threads, max_iterations=2, raise_on_failure=False)
        outcomes[name] = _trial(loop, steps, threads, min(rival_seconds, best_seconds(outcomes)))
    return outcomes


def sequences(run: Run) -> None:
    print_header("sequence", "unknowns", "steps", "the expert's loop", "s", "fresh solves, s", "best fixed", "s",
                 "Solver, s", "speed over the expert", "over fresh solves", "over the best fixed",
                 "what it chose")  # fmt: skip
    speeds = []
    for entry in catalogue.SEQUENCES:
        steps, story, outcomes = catalogue.load_sequence(entry), list[str](), dict[str, Outcome]()
        peers.stored_diagonal(steps[0].A)  # loads its kernel for every child
        alike = _on_one_pattern(steps)
        for name, loop in _experts(entry, run.threads).items():
            outcomes[name] = _trial(loop, alike, run.threads, best_seconds(outcomes))
        loops = functools.partial(kept, threads=run.threads, story=story), functools.partial(fresh, threads=run.threads)
        list(loops[0](steps)), list(loops[1](steps[:: len(steps) // 3]))  # loads our kernels
        ours, anew = (_timed(loop, steps) for loop in loops)
        fixed = _fixed(steps, run.threads, 2 * ours.seconds)
        rivals = best_seconds(outcomes), anew.seconds, best_seconds(fixed)
        speeds.append([speed_over(theirs, ours.seconds, ours.solved) for theirs in rivals])
        path = "; ".join(f"{len(list(same))} × {what}" for what, same in itertools.groupby(story))
        size, expert = f"{len(steps[0].b):,}", winner(outcomes)
        times = rivals[0], str(anew), winner(fixed), rivals[2], str(ours)
        print_row(entry.name, size, len(steps), expert, *times, *speeds[-1], path)
    print_header("Solver's speed over", *SPEED_COLUMNS)
    for name, column in zip(
        ("the expert's loop", "fresh solves", "the best fixed"), zip(*speeds, strict=True), strict=True
    ):
        print_row(name, *speed_summary(column))
