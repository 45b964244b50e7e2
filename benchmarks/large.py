"""The twelve large systems: the bare call, and the best of our four highest ranked, beside the best peer.

A peer is stopped after 60 s, or once it can no longer be the best. All run on one thread.
"""

import functools
import resource
import sys
from typing import Any

import precondor
from benchmarks import large_systems, one_blas_thread, peers
from benchmarks.harness import Contestant, geometric_mean, in_child, ours, print_header, print_row, race, timed
from precondor.preconditioners.candidates import CANDIDATES
from precondor_training.labelling.timing import standard_rhs


def best_peer(A: Any, b: Any) -> tuple[str, Contestant] | None:
    field = {"spsolve": peers.spsolve(A, b), "pyamg": peers.pyamg_gmres(A, b)}
    if A.dtype.kind != "c":
        ilu, hypre = (peers.petsc(A, b, f"{peers.GMRES} -pc_type {name}") for name in ("ilu", "hypre"))
        field = {"PETSc BoomerAMG": hypre, "PETSc ILU(0)": ilu} | field
    # Short trials first, so that no time goes on a slow peer where another is quick.
    for limit in (2.0, 8.0, 60.0):
        best = None
        for name, contestant in field.items():
            result = in_child(functools.partial(timed, A, b, contestant), limit)
            if result and result.solved:
                best, limit = name, result.seconds
        if best:
            return best, field[best]
    return None


def main() -> None:
    for unit in (1, 1 + 0j):
        warm = unit * large_systems.laplacian(70, 2)
        for name in ("auto", *CANDIDATES):
            ours(warm, standard_rhs(warm), preconditioner=name)()
    peers.pyamg_gmres(warm.real, standard_rhs(warm.real))()
    one_blas_thread()
    print_header(
        "system",
        "bare call",
        "s",
        "our best",
        "s",
        "steps",
        "best peer",
        "s",
        "steps",
        "bare over peer",
        "best over peer",
    )
    speeds = []
    for system in sys.argv[1:] or large_systems.NAMES:
        A = large_systems.load(system)
        b = standard_rhs(A)
        solution = precondor.solve(A, b, threads=1)
        best = solution.attempts[-1].candidate
        least = timed(A, b, ours(A, b, preconditioner=best)).seconds
        assert solution.recommendation
        for name in solution.recommendation.ranking[:4]:
            if name != best:
                result = timed(A, b, ours(A, b, preconditioner=name, time_limit=least))
                best, least = (name, result.seconds) if result.solved and result.seconds < least else (best, least)
        peer = best_peer(A, b)
        contestants = {"bare": ours(A, b), "best": ours(A, b, preconditioner=best)} | dict([peer] if peer else [])
        bare, mine, *theirs = race(A, b, contestants, 2.0, 2).values()
        assert bare.solved and mine.solved
        cells: list[Any] = ["none within 60 s", "", "", "", ""]
        if peer:
            speeds.append((theirs[0].seconds / bare.seconds, theirs[0].seconds / mine.seconds))
            cells = [peer[0], theirs[0].seconds, theirs[0].steps, *speeds[-1]]
        print_row(
            system,
            " → ".join(each.candidate for each in solution.attempts),
            bare.seconds,
            best,
            mine.seconds,
            mine.steps,
            *cells,
        )
    print_row("geometric mean", *[""] * 8, *map(geometric_mean, zip(*speeds, strict=True)))
    print(f"\nPeak memory of the whole process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
