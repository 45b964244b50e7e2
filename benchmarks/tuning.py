"""The d-Spline search beside exhaustive and random search, and what `tune` gains, on twenty real systems.

They are the largest of each family that a candidate with three parameters solves in 2 to 25 ms, by the labels.
Each search's winner is timed afresh, interleaved with the others', so that a lucky run counts for nothing.
"""

import argparse
import itertools
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import geometric_mean, ours, print_header, print_row, race
from precondor.preconditioners.candidates import candidate
from precondor.tuning.spline import Point, Search
from precondor.tuning.tune import OwnBench, Tuner
from precondor_training.collection import find_files
from precondor_training.labelling.table import read_labels
from precondor_training.sides import standard_rhs

_SYSTEMS, _LEAST_GRID, _RANDOM_DRAWS, _TUNE_SECONDS = 20, 200, 9, 3.0


def systems(folder: Path, labels: Path) -> Iterator[tuple[str, Any, str]]:
    paths = {file.name: file.path for file in find_files([folder])}
    fitting = [
        label
        for label in read_labels(labels)
        if len(candidate(label.candidate).parameters) == 3 and 0.002 < (label.verified_seconds or 0) < 0.025
    ]
    by_family = {label.family: label for label in sorted(fitting, key=lambda label: (label.n, -label.seconds))}
    for label in sorted(by_family.values(), key=lambda label: -label.n)[:_SYSTEMS]:
        yield label.matrix, precondor.read_matrix(paths[label.matrix]), label.candidate


def fresh_times(A: Any, b: Any, contestants: list[precondor.Settings]) -> list[float]:
    results = race(A, b, {str(each): ours(A, b, settings=each) for each in contestants}, 1.5, 9)
    return [results[str(each)].seconds if results[str(each)].solved else math.inf for each in contestants]


def compare_searches(A: Any, b: Any, name: str) -> tuple[int, int, precondor.Settings, list[float]]:
    """The grid's size, d-Spline's measurements, the best setting, and three times over the exhaustive search's."""
    parameters, tuner = candidate(name).parameters, Tuner(OwnBench(A, b, {"threads": 1, "candidates": [name]}), 1e9)
    axes = [list(each.values) for each in parameters]
    if 3 * len(axes[0]) * len(axes[1]) >= _LEAST_GRID:
        axes[2] = [9, 30, 100]  # fewer restart lengths, to keep the exhaustive search short

    def settings(point: Point) -> precondor.Settings:
        return precondor.Settings(name, {p.name: axis[k] for p, axis, k in zip(parameters, axes, point, strict=True)})

    grid = list(itertools.product(*(range(len(axis)) for axis in axes)))
    start = tuple(axis.index(each.default) for each, axis in zip(parameters, axes, strict=True))
    search = Search(
        list(map(len, axes)), lambda point: tuner.measure(settings(point)), lambda: tuner.measurements < len(grid) // 5
    )
    found, spent = search.run(start), tuner.measurements
    costs, random = np.array([tuner.measure(settings(point)) for point in grid]), np.random.default_rng(0)
    draws = [random.choice(len(grid), spent, replace=False) for _ in range(_RANDOM_DRAWS)]
    winners = [grid[costs.argmin()], found, start, *(grid[draw[costs[draw].argmin()]] for draw in draws)]
    best, spline, default, *drawn = fresh_times(A, b, [settings(point) for point in winners])
    return len(grid), spent, settings(winners[0]), [spline / best, geometric_mean(drawn) / best, default / best]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("--labels", type=Path, default=Path("data/suitesparse_labels.csv"))
    arguments = parser.parse_args()
    one_blas_thread()
    print_header("system", "best of the grid", "grid", "measured", "d-Spline", "random", "defaults", "tune", "its gain")
    rows, values = [], Counter[str]()
    for system, A, name in systems(arguments.matrices, arguments.labels):
        b = standard_rhs(A)
        size, spent, best, ratios = compare_searches(A, b, name)
        tuned = precondor.tune(A, b, time_limit=_TUNE_SECONDS, threads=1)
        automatic, seconds = fresh_times(A, b, [precondor.Settings(), tuned])
        rows.append([*ratios, automatic / seconds])
        values.update(f"{name} {key}={value:g}" for key, value in best.parameters.items())
        print_row(system, best, size, spent, *ratios, tuned.candidate, automatic / seconds)
    spline, drawn, default, gain = np.transpose(rows)
    print_row("geometric mean", "", "", "", *map(geometric_mean, (spline, drawn, default)), "", geometric_mean(gain))
    print(
        f"\nd-Spline is within 10% on {(spline <= 1.1).sum()}, and ahead of random search on {(spline < drawn).sum()}."
    )
    print(f"The least gain of tune is {gain.min():.2f}. The commonest winning values: {values.most_common(4)}")


if __name__ == "__main__":
    main()
