"""Which peers are the fastest on each large system, found once by processor time and kept in .cache/peers.

Run it to fill the cache ahead of `large`. Delete the folder on another machine, or after a change to peers or loads.
"""

import argparse
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import large_systems, peers
from benchmarks.harness import (
    CACHE,
    RTOL,
    Contestant,
    Result,
    bar_for,
    cached,
    in_child,
    limit_threads,
    residual_of,
    timed,
)
from benchmarks.trust.reference import reference
from precondor.compiled.jit import Array
from precondor_training.sides import standard_rhs

MOST_SECONDS = 60.0
_CLOSE = 1.5  # a peer that needs more than this many times the best's time cannot win a later race
# Too large to factorise, and so well conditioned that iterations reach RTOL, as refined LU would.
_NOT_FACTORISED = ("poisson3d", "swirl3d", "timestep3d", "network")


class Problem(NamedTuple):
    A: Any
    b: Array
    bar: float  # the residual that counts as success
    finalists: dict[str, Contestant]


def load(name: str, rhs: str) -> Problem:
    A = large_systems.load(name)
    b = large_systems.physical_rhs(name, A) if rhs == "physical" else standard_rhs(A)
    folder = CACHE / "peers" / f"{name}-{rhs}"
    # With b = A·x, rounding leaves a residual many orders below RTOL.
    easy = rhs == "product" or name in _NOT_FACTORISED
    bar = RTOL if easy else bar_for(cached(folder / "lu.pickle", lambda: _refined_lu_residual(name, A, b)))
    field = _field(name, A, b, bar)
    seconds = cached(folder / "seconds.pickle", lambda: _survey(A, b, bar, field))
    close = [peer for peer in sorted(seconds, key=seconds.get) if seconds[peer] <= _CLOSE * min(seconds.values())]
    return Problem(A, b, bar, {peer: field[peer]() for peer in close[:3]})


def _definite(A: Any) -> bool:
    """A positive diagonal is proof enough among these twelve."""
    return bool(abs(A - A.conj().T).max() <= 1e-12 * abs(A).max() and A.diagonal().real.min() > 0)


def _field(name: str, A: Any, b: Array, bar: float) -> dict[str, Callable[[], Contestant]]:
    """Each is built only when it is needed, since it holds its own copy of A."""
    definite, floating = _definite(A), name in large_systems.FLOATING
    # conda-forge's default PETSc is real.
    options = {} if A.dtype.kind == "c" else peers.FOR_DEFINITE if definite else peers.FOR_OTHERS
    return {
        peer: functools.partial(peers.petsc_checked, A, b, each, bar, definite, floating)
        for peer, each in options.items()
    } | {"spsolve": lambda: peers.spsolve(A, b), "pyamg": lambda: peers.smoothed_aggregation(A, b, bar, definite)}


def _refined_lu_residual(name: str, A: Any, b: Array) -> float:
    if name.endswith("3d"):
        # SuperLU would take many minutes. A bar of zero makes CHOLMOD refine for as long as that helps.
        assert _definite(A)
        return timed(A, b, peers.petsc_checked(A, b, peers.FOR_DEFINITE["CHOLMOD"], 0.0, True)).residual
    found = reference(A, b)
    return residual_of(A, b, found.lu_x) if found else math.nan


def _timed_alone(A: Any, b: Array, contestant: Contestant) -> Result:
    limit_threads(1)  # a fork resets OpenMP, and the BLAS would wait for ever on threads that it was refused
    return timed(A, b, contestant, time.process_time)


def _survey(A: Any, b: Array, bar: float, field: dict[str, Callable[[], Contestant]]) -> dict[str, float]:
    """The processor seconds of the peers that succeed before they are out of the running."""
    seconds: dict[str, float] = {}
    given = dict.fromkeys(field, 0.0)
    # Short trials first, so that no time goes on a slow peer where another is quick.
    for most in (4.0, 16.0, MOST_SECONDS):
        for peer in list(given):
            limit = min(most, _CLOSE * min(seconds.values(), default=math.inf))
            if limit <= given[peer]:
                continue
            given[peer] = limit
            result = in_child(functools.partial(_timed_alone, A, b, field[peer]()), limit)
            if result != "stopped":
                del given[peer]
            if not isinstance(result, str) and result.meets(bar):
                seconds[peer] = result.seconds
    return seconds


def command_line(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("systems", nargs="*", default=large_systems.NAMES, help=", ".join(large_systems.NAMES))
    parser.add_argument("--rhs", choices=("physical", "product"), default="physical", help="product is b = A·x")
    arguments = parser.parse_args()
    if unknown := set(arguments.systems) - set(large_systems.NAMES):
        parser.error(f"There is no system {min(unknown)}.")
    return arguments


def one_thread_for_peers() -> None:
    from petsc4py import PETSc  # noqa: F401

    limit_threads(1)


def main() -> None:
    arguments = command_line(__doc__)
    one_thread_for_peers()
    for name in arguments.systems:
        problem = load(name, arguments.rhs)
        print(f"{name}: success at {problem.bar:.1e}; {'; '.join(problem.finalists)}", flush=True)


if __name__ == "__main__":
    main()
