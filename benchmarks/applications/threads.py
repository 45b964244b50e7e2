"""Where the time goes on one thread and on two, and what that leaves for 8 and 32, on the 3-D systems of some size.

python -m benchmarks.applications.threads

The model takes the elimination and the substitution from their own division into tasks. Every other stage follows
Amdahl's law, with the serial part that its two timings show. It knows nothing of the memory's bandwidth.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import precondor
from benchmarks.applications import catalogue, sized
from benchmarks.harness import geometric_mean, print_header, print_row
from precondor.compiled.team import Team
from precondor.cost.budget import Budget
from precondor.factor.supernodal.panels import Layout
from precondor.factor.supernodal.substitution import MOST_PARTS
from precondor.factor.supernodal.tasks import shares_for
from precondor.factor.tree import ROOT
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate

_FACTORISED = "heat3d_p1", "heat3d_p2", "block3d_p1", "room3d", "rubber_block", "box_girder"
_ITERATED = "heat3d_p1", "heat3d_p2", "heat3d_p3", "block3d_p1", "piezo_block"
_MODELLED, _ROUNDS = (8, 32), 3
Seconds = dict[str, float]  # by stage


def _system(name: str) -> tuple[Any, Any]:
    if name in sized.MODELS:
        parts = sized.load(name, 100_000)
        return parts["A"], parts["b"]
    return catalogue.load(next(entry for entry in catalogue.ENTRIES if entry.name == name))


def _best(stages: Callable[[int], Seconds]) -> list[Seconds]:
    """Each stage's least time, on one thread and on two."""
    rounds = [[stages(threads) for threads in (1, 2)] for _ in range(_ROUNDS)]
    return [{stage: min(each[k][stage] for each in rounds) for stage in rounds[0][k]} for k in range(2)]


def _amdahl(one: float, two: float, threads: int) -> float:
    serial = min(max(2 * two - one, 0.0), one)
    return serial + (one - serial) / threads


def _chain_share(layout: Layout) -> float:
    """Of the elimination's work. A panel takes all updates but its last child's while that is still at work."""
    panels, paths = layout.panels[:-1], np.zeros(len(layout.panels))
    for k, panel in enumerate(panels):
        width, below = float(panel["width"]), float(panel["height"] - panel["width"])
        if (parent := panel["parent"]) != ROOT:
            last_update = width * below * min(below, panels["width"][parent])
            paths[parent] = max(paths[parent], paths[k] + width**2 * (below / 2 + width / 6) + last_update)
    return float(paths.max() / panels["multiplications"].sum())


def _factorisation(name: str) -> tuple[list[Seconds], dict[str, list[float]]]:
    (A, b), layouts = _system(name), []
    matrix = as_matrix(A)
    chosen = candidate("lu_symmetric" if candidate("cholesky").objection(matrix.traits) else "cholesky")

    def stages(threads: int) -> Seconds:
        setup, times = Setup(matrix, Budget(), Team(threads), threads=threads, rounded_for=1), [time.perf_counter()]
        plan = chosen.analyse(setup)
        times.append(time.perf_counter())
        layouts.append(chosen.set_up(setup, plan).factors.layout)
        times.append(time.perf_counter())
        spent = precondor.solve(A, b, candidates=[chosen.name], threads=threads).seconds
        solving = spent["iteration"] + spent["check"]
        return {"analysis": times[1] - times[0], "elimination": times[2] - times[1], "solve and check": solving}

    one, two = _best(stages)
    panels = layouts[0].panels
    sizes = np.diff(panels["values"]).astype(float)
    shared = [shares_for(panels["parent"][:-1].copy(), sizes, min(count, MOST_PARTS))[1] for count in (2, *_MODELLED)]
    # The substitutions' part of that stage is what the second thread's gain shows.
    substituting = np.clip((one["solve and check"] - two["solve and check"]) / (1 - shared[0] / sizes.sum()), 0, None)
    return [one, two], {
        "elimination": [one["elimination"] * max(1 / count, _chain_share(layouts[0])) for count in _MODELLED],
        "solve and check": [one["solve and check"] - substituting * (1 - each / sizes.sum()) for each in shared[1:]],
    }


def _multigrid(name: str) -> tuple[list[Seconds], dict[str, list[float]]]:
    A, b = _system(name)

    def stages(threads: int) -> Seconds:
        spent = precondor.solve(A, b, candidates=["amg_sa"], threads=threads).seconds
        return {"set-up": spent["setup"] + spent["input"], "iteration": spent["iteration"], "check": spent["check"]}

    return _best(stages), {}


def _table(names: tuple[str, ...], measure: Callable[[str], tuple[list[Seconds], dict[str, list[float]]]]) -> None:
    speeds: dict[str, list[list[float]]] = {}
    for name in names:
        (one, two), known = measure(name)
        times = {
            stage: np.array(
                [
                    one[stage],
                    two[stage],
                    *known.get(stage, [_amdahl(one[stage], two[stage], count) for count in _MODELLED]),
                ]
            )
            for stage in one
        }
        for stage, each in (times | {"all": sum(times.values())}).items():
            speeds.setdefault(stage, []).append([each[0] / sum(one.values()), *(each[0] / each[1:])])
    print_header("stage", "share on one thread", "speed on two", "worst", *(f"on {n}, modelled" for n in _MODELLED))
    for stage, rows in speeds.items():
        share, on_two, *modelled = np.array(rows).T
        print_row(stage, share.mean(), geometric_mean(on_two), on_two.min(), *map(geometric_mean, modelled))


def main() -> None:
    warnings.simplefilter("ignore", precondor.PrecondorWarning)
    _table(_FACTORISED, _factorisation)
    _table(_ITERATED, _multigrid)


if __name__ == "__main__":
    main()
