"""The PETSc engine on the real-valued application systems: mpiexec -n 2 python -m benchmarks.on_ranks

speed      the bare call beside PETSc's defaults, and beside the best PETSc peer with hindsight
agreement  its first choice on these ranks, beside that on one

A time is the slowest rank's, from an assembled matrix to a checked residual. The first run times every peer, and
later ones race only the best two again.
"""

import argparse
import functools
import json
import math
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from petsc4py import PETSc

import precondor
from benchmarks import peers
from benchmarks.applications import catalogue, field
from benchmarks.applications.catalogue import Entry
from benchmarks.harness import CACHE, RTOL, SPEED_COLUMNS, limit_threads, print_header, print_row, speed_summary
from precondor.backends.petsc.backend import PetscOptions, advice_for
from precondor.backends.petsc.krylov import in_database
from precondor.backends.petsc.loading import shared_matrix, shared_vector
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import flags_in
from precondor.backends.petsc.ranks import MpiRanks

RANKS = MpiRanks(PETSc.COMM_WORLD)
_FAILURE, _DEFAULT_STEPS, _MOST_STEPS, _MOST_SOLVES, _ROUNDS, _FINALISTS = 25.0, 10_000, 30_000, 6, 3, 2
_MUMPS = "-ksp_type preonly -pc_type {} -pc_factor_mat_solver_type mumps -mat_mumps_icntl_14 100 -mat_mumps_icntl_7 {}"


class Outcome(NamedTuple):
    seconds: float
    residual: float


class Survey(NamedTuple):
    bar: float  # the residual that counts as success
    finalists: list[str]
    defaults: float  # seconds; infinite if they failed or were stopped


def peer_options(entry: Entry, symmetric: bool) -> dict[str, str]:
    """The factorisations come first. Incomplete ones work on each rank's block."""
    kind = "cholesky" if symmetric else "lu"
    options = {"MUMPS": _MUMPS.format(kind, 7), "MUMPS, AMF": _MUMPS.format(kind, 2)}
    for name, each in field.petsc_options(entry).items():
        if "preonly" not in each:
            options[name] = each.replace("-pc_type i", "-pc_type bjacobi -sub_pc_type i")
    return options


def timed(work: Callable[[Any], object], A: Any, b: Any) -> Outcome:
    x = b.duplicate()
    x.set(0.0)
    PETSc.garbage_cleanup()
    RANKS.mpi.Barrier()
    began = time.perf_counter()
    work(x)
    seconds = float(RANKS.max(time.perf_counter() - began))
    return Outcome(seconds, np.nan_to_num((b - A * x).norm() / b.norm(), nan=math.inf))


def run_peer(A: Any, b: Any, options: str, bar: float, seconds: float, x: Any) -> None:
    """Solves for a correction while the true residual is above the bar, so that no peer fails by mere drift."""
    ksp, deadline, target = PETSc.KSP().create(), time.perf_counter() + seconds, bar * b.norm()

    def stop_in_time(ksp: Any, step: int, residual: float) -> int:
        is_late = step % 10 == 9 and RANKS.any(time.perf_counter() > deadline)
        return PETSc.KSP.ConvergedReason.DIVERGED_MAX_IT if is_late else 0

    ksp.setOperators(A)
    ksp.addConvergenceTest(stop_in_time)
    r, change, left = b.copy(), b.duplicate(), b.norm()
    with in_database("", flags_in(options)):
        ksp.setFromOptions()
        for turn in range(_MOST_SOLVES):
            rtol = target / left * (0.5 if turn else 1.0)
            ksp.setTolerances(rtol, 0.0, 1e300 if options else None, _MOST_STEPS if options else _DEFAULT_STEPS)
            ksp.solve(r, change)
            x.axpy(1.0, change)
            r = b - A * x
            before, left = left, r.norm()
            if not target < left < before or ksp.getConvergedReason() < 0:
                break
    ksp.destroy()


def survey(A: Any, b: Any, options: dict[str, str], ours: float) -> Survey:
    refined = timed(functools.partial(run_peer, A, b, options["MUMPS"], RTOL, math.inf), A, b)
    bar = RTOL if refined.residual <= RTOL else 10 * refined.residual
    times = {"MUMPS": refined.seconds}
    for name, each in list(options.items())[1:]:
        outcome = timed(functools.partial(run_peer, A, b, each, bar, 1.5 * min(times.values())), A, b)
        times[name] = outcome.seconds if outcome.residual <= bar else math.inf
    defaults = timed(functools.partial(run_peer, A, b, "", bar, _FAILURE * ours), A, b)
    close = [name for name in sorted(times, key=times.__getitem__) if times[name] < 1.5 * min(times.values())]
    return Survey(bar, close[:_FINALISTS], defaults.seconds if defaults.residual <= bar else math.inf)


def speed_on(entry: Entry, system: catalogue.System) -> list[float]:
    A = shared_matrix(system.A)
    b, solutions = shared_vector(system.b, A), []
    # PETSc's incomplete factorisations want every diagonal entry stored. The peers are given that for nothing.
    theirs = shared_matrix(peers.stored_diagonal(system.A))
    if entry.definite:
        theirs.setOption(PETSc.Mat.Option.SPD, True)

    def ours(x: Any) -> None:
        solutions.append(precondor.petsc.solve(A, b, x, raise_on_failure=False))

    options, first = peer_options(entry, field.is_symmetric(system.A)), timed(ours, A, b)
    path = CACHE / "on_ranks" / f"{entry.name}_{RANKS.size}.json"
    found = RANKS.from_first(lambda: json.loads(path.read_text()) if path.exists() else None)
    bar, finalists, defaults = found = found or survey(theirs, b, options, first.seconds)
    path.parent.mkdir(parents=True, exist_ok=True)
    RANKS.from_first(lambda: path.write_text(json.dumps(found)))
    racers = {name: functools.partial(run_peer, theirs, b, options[name], bar, math.inf) for name in finalists}
    rounds = [{name: timed(work, A, b) for name, work in ({"": ours} | racers).items()} for _ in range(_ROUNDS - 1)]
    best = {name: min(each[name] for each in rounds) for name in rounds[0]}
    mine, solution = best.pop(""), solutions[-1]
    peer, solved = min(best, key=best.__getitem__), mine.residual <= bar and solution.solved
    choosing = float(RANKS.max(solution.seconds["advice"])) / mine.seconds
    speeds = [min(each / mine.seconds, _FAILURE) if solved else 1 / _FAILURE for each in (defaults, best[peer].seconds)]
    if RANKS.rank == 0:
        path_taken = " → ".join(each.candidate for each in solution.attempts)
        status = solution.status if solved else f"failed: {solution.status}"
        print_row(
            entry.name, path_taken, status, mine.seconds, f"{choosing:.0%}", defaults, peer, best[peer].seconds, *speeds
        )
    return [*speeds, choosing, mine.seconds]


def real_systems(entries: list[Entry]) -> Any:
    RANKS.from_first(lambda: catalogue.assemble(entries))
    for entry in entries:
        if (system := catalogue.load(entry)).A.dtype.kind != "c":
            yield entry, system


def speed(entries: list[Entry]) -> None:
    if RANKS.rank == 0:
        columns = "the bare call", "status", "s", "choosing", "defaults, s", "best peer", "s"
        print_header("system", *columns, "speed over the defaults", "over the best peer")
    found = {entry: speed_on(entry, system) for entry, system in real_systems(entries)}
    if RANKS.rank == 0:
        print_header(f"speed on {RANKS.size} ranks", *SPEED_COLUMNS)
        for column, peer in enumerate(("PETSc's defaults", "the best peer")):
            for split in ("tuning", "test", "all"):
                if chosen := [each[column] for entry, each in found.items() if split in ("all", entry.split)]:
                    print_row(f"over {peer}, {split} kinds", *speed_summary(chosen))
        shares = [each[2] for each in found.values()]
        print(f"\nChoosing takes a median of {np.median(shares):.1%} of the call, and {max(shares):.1%} at most.")


def agreement(entries: list[Entry]) -> None:
    pairs = {}
    for entry, (A, _) in real_systems(entries):
        alone = PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data), comm=PETSc.COMM_SELF)
        pairs[entry.name] = [advice_for(Operand(each), PetscOptions()).ranking[0] for each in (alone, shared_matrix(A))]
    if RANKS.rank == 0:
        others = [f"{name} ({one}, then {many})" for name, (one, many) in pairs.items() if one != many]
        print(f"On {RANKS.size} ranks, {len(pairs) - len(others)} of {len(pairs)} first choices are those of one rank.")
        print("\n".join(others))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("speed", "agreement"), nargs="?", default="speed")
    parser.add_argument("--kinds", choices=("tuning", "test", "all"), default="all")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    arguments = parser.parse_args()
    entries = [each for each in catalogue.ENTRIES if arguments.kinds in ("all", each.split)]
    warnings.simplefilter("ignore", precondor.PrecondorWarning)  # the status is in the table
    limit_threads(1)
    {"speed": speed, "agreement": agreement}[arguments.part](
        [e for e in entries if e.name in (arguments.only or [e.name])]
    )


if __name__ == "__main__":
    main()
