"""`autotune` for real: the FDTD kernel beside exhaustive search and the plain loop, and the cost of a settled call.

The grids are not among the recorded surfaces. The leaders of the exhaustive search, and every choice of ours, are
timed afresh in turn, so that a lucky run counts for nothing.
"""

import functools
import time
from typing import Any

import numba
import numpy as np

import precondor
from benchmarks.harness import best_times, geometric_mean, print_header, print_row
from data.examples import fdtd_cavity
from precondor.autotuning.space import Space
from precondor.tuning.noise import undisturbed

_GRIDS = ((32, 32, 32), (100, 100, 100), (64, 256, 256), (192, 192, 192))
_SEARCHES, _LEADERS, _ROUNDS, _CALLS_A_LOOK = 3, 8, 25, 10


def usual_times(F: Any, settings: list[dict[str, Any]], rounds: int) -> Any:
    times, random = np.empty((rounds, len(settings))), np.random.default_rng(0)
    for row in times:
        for k in random.permutation(len(settings)):
            began = time.perf_counter()
            fdtd_cavity.advance(F, **settings[k])
            row[k] = time.perf_counter() - began
    return np.array([undisturbed(each) for each in times.T])


def during_the_run(F: Any) -> tuple[dict[str, Any], int]:
    step, calls = precondor.autotune(**fdtd_cavity.PARAMETERS)(fdtd_cavity.advance), 0
    while "settled" not in str(step.report()):
        for _ in range(_CALLS_A_LOOK):
            step(F)
        calls += _CALLS_A_LOOK
    return step.report().best[()], calls


def maxwell() -> None:
    space = Space(fdtd_cavity.PARAMETERS, None)
    settings, plain = list(map(space.setting, space.points.tolist())), space.setting(space.first)
    columns = "ours over the exhaustive search's", "at worst", "speed over the plain loop", "the same, on all threads"
    print_header("cells", "calls to settle", *columns)
    for cells in _GRIDS:
        fdtd_cavity.advance(F := fdtd_cavity.box(*cells), **plain)
        found, calls = zip(*(during_the_run(F) for _ in range(_SEARCHES)), strict=True)
        leaders = [settings[k] for k in usual_times(F, settings, 3).argsort()[:_LEADERS]]
        exhaustive = leaders[usual_times(F, leaders, _ROUNDS // 2).argmin()]
        shared = plain | {"threads": numba.config.NUMBA_NUM_THREADS}
        best, alone, together, *tuned = usual_times(F, [exhaustive, plain, shared, *found], _ROUNDS)
        mean = geometric_mean(tuned)
        figures = mean / best, max(tuned) / best, alone / mean, together / mean
        print_row(" × ".join(map(str, cells)), round(np.mean(calls)), *figures)


def settled_call() -> None:
    def nothing(u: Any, tile: int, threads: int) -> None:
        pass

    u = np.ones((4, 4))
    print_header("a settled call of", "µs added")
    for name, function in (("a Python function", nothing), ("a numba function", numba.njit(nothing))):
        tuned = precondor.autotune(tile=[16, 32], threads=[1, 2], key=lambda u: u.shape)(function)
        tuned.tune(u)
        bare, wrapped = best_times(lambda: function(u, 16, 1), functools.partial(tuned, u), rounds=7, number=100_000)
        print_row(name, 1e6 * (wrapped - bare))


if __name__ == "__main__":
    maxwell()
    settled_call()
