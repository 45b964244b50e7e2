"""Our best candidate against the expert, and multigrid against its peers, its hints, its threads and its size."""

import functools
import math
from collections.abc import Callable
from typing import Any

from benchmarks import large_systems
from benchmarks.applications import catalogue, field
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.loops import sequences
from benchmarks.applications.summary import print_summary
from benchmarks.applications.survey import Run, problem_of, survey
from benchmarks.applications.timing import Problem, fastest, trial, winner
from benchmarks.harness import (
    RTOL,
    SPEED_COLUMNS,
    Result,
    ours,
    peak_memory,
    print_header,
    print_row,
    race,
    speed_over,
    speed_summary,
)
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES, candidate

_MULTIGRID = ("amg_sa+cg", "amg_rs+cg")
_GRIDS = ("poisson3d", "inclusions3d", "rotated2d")
_LIKELY = ("cholesky", "lu_symmetric", "amg_sa+cg")
_PATIENCE = 1.5  # a candidate is stopped at this many times the best time so far


def _every_candidate(problem: Problem, threads: int) -> dict[str, Result]:
    """Those that succeed within reach of the best. `lu` is left out, since it cannot be stopped."""
    (A, b, bar), results = problem, dict[str, Result]()
    traits = as_matrix(A).traits
    for name in dict.fromkeys((*_LIKELY, *CANDIDATES)):
        if name == "lu" or candidate(name).objection(traits):
            continue
        best = min((each.seconds for each in results.values()), default=30.0)
        run = ours(A, b, preconditioner=name, threads=threads, time_limit=_PATIENCE * best + 0.01)
        if (result := fastest(A, b, run, best / _PATIENCE)).meets(bar):
            results[name] = result
    return dict(sorted(results.items(), key=lambda item: item[1].seconds))


def best_candidate(run: Run) -> None:
    print_header("system", "the expert", "s", "our best", "s", "steps", "speed", "our next, s")
    speeds = {}
    for entry in run.entries:
        problem = problem_of(entry)
        outcomes = survey(entry, problem, run)
        (name, best), *others = _every_candidate(problem, run.threads).items()
        if expert := winner(outcomes):
            speeds[entry] = outcomes[expert].seconds / best.seconds
        rest = "; ".join(f"{other}: {result.seconds:.3g}" for other, result in others[:3])
        print_row(entry.name, expert, str(outcomes.get(expert)), name, *best[:2], speeds.get(entry, ""), rest)
    print_summary(f"our best candidate's speed over the expert, threads={run.threads}", speeds)


def _diffusion(run: Run) -> dict[Entry, Problem]:
    problems = {entry: problem_of(entry) for entry in run.entries if entry.kind == "heat"}
    for name in _GRIDS:
        A = large_systems.load(name)
        entry = Entry(name, "grids", three_d="3d" in name, definite=True)
        problems[entry] = Problem(A, large_systems.physical_rhs(name, A), RTOL)
    return problems


def against_boomeramg(run: Run) -> None:
    """heat2d_p1 is not symmetric as stored, so both sides take GMRES."""
    print_header("diffusion", "BoomerAMG, s", *(f"{name}, s (steps)" for name in _MULTIGRID), "speed of amg_sa",
                 "its speed on two threads over one")  # fmt: skip
    speeds = []
    for entry, problem in _diffusion(run).items():
        (A, b, bar), peer = problem, next(peer for peer in field.iterative_peers(entry) if "BoomerAMG" in peer.name)
        names = [name if entry.definite else name.removesuffix("+cg") for name in _MULTIGRID]
        theirs = trial(peer.method, problem, 1, math.inf)
        runs = {name: ours(A, b, preconditioner=name) for name in names}
        *each, two = race(A, b, runs | {"two": ours(A, b, preconditioner=names[0], threads=2)}, 3.0, 5).values()
        speeds.append((speed_over(theirs.seconds, each[0].seconds, each[0].meets(bar)), each[0].seconds / two.seconds))
        print_row(entry.name, str(theirs), *(f"{one.seconds:.3g} ({one.steps})" for one in each), *speeds[-1])
    print_header("amg_sa", *SPEED_COLUMNS)
    for name, column in zip(("over BoomerAMG", "two threads over one"), zip(*speeds, strict=True), strict=True):
        print_row(name, *speed_summary(column))


def hints(run: Run) -> None:
    print_header(
        "3-D elasticity by amg_sa+cg", "no hints, s", "steps", "rigid-body modes, s", "steps", "time over theirs"
    )
    problems = {entry.name: problem_of(entry) for entry in run.entries if entry.kind == "elasticity" and entry.three_d}
    modes = {name: catalogue.rigid_body_modes(name) for name in problems}
    A = large_systems.load("cantilever3d")
    problems["cantilever3d"] = Problem(A, large_systems.physical_rhs("cantilever3d", A), RTOL)
    modes["cantilever3d"] = large_systems.cantilever_modes()
    for name, (A, b, bar) in problems.items():
        told = functools.partial(ours, A, b, preconditioner="amg_sa+cg")
        bare, hinted = race(A, b, {"bare": told(), "hinted": told(near_null=modes[name])}, 3.0, 4).values()
        ratio = bare.seconds / hinted.seconds if bare.meets(bar) and hinted.meets(bar) else "failed"
        print_row(name, *bare[:2], *hinted[:2], ratio)


def growth(_: Run) -> None:
    print_header("Laplacian by amg_sa+cg", "unknowns", "s", "steps", "MiB", "time over the smaller's", "memory over it")
    for dimensions, sides in ((2, (400, 1265)), (3, (54, 116))):
        earlier: Any = None
        for side in sides:
            A = large_systems.laplacian(side, dimensions)
            b = large_systems.physical_rhs(f"poisson{dimensions}d", A)
            solve = ours(A, b, preconditioner="amg_sa+cg")
            (result,), memory = race(A, b, {"": solve}, 3.0, 5).values(), peak_memory(solve)
            ratios = (result.seconds / earlier[0], memory / earlier[1]) if earlier else ("", "")
            print_row(f"{dimensions}-D", f"{len(b):,}", *result[:2], round(memory / 2**20), *ratios)
            earlier = result.seconds, memory


SECTIONS: dict[str, Callable[[Run], None]] = {
    "best": best_candidate,
    "diffusion": against_boomeramg,
    "hints": hints,
    "growth": growth,
    "sequences": sequences,
}
