"""Replays searches on the times that `benchmarks.surfaces` recorded, beside random search and Optuna's TPE.

A measurement draws one of the setting's recorded times. Its true time is their lower quartile, since other work on
a machine only ever adds. Measuring time is counted in runs of the best setting. A search *needs* the time from which
its median run's choice stays within 5% of the best; that is at most the time of an exhaustive search. The peers
choose their least time so far, and also run with our rule for stopping a hopeless measurement. Surfaces alternate
between the half for tuning and that held out.
"""

import argparse
import itertools
import json
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import one_blas_thread
from benchmarks.harness import CACHE, SPEED_COLUMNS, cached, geometric_mean, print_header, print_row, speed_summary
from precondor.compiled.jit import Array
from precondor.tuning.noise import undisturbed
from precondor.tuning.search import PATIENCE, Point, Search, Timing
from precondor.tuning.spline import Axis

RECORD = Path(__file__).parent / "results/surfaces.jsonl"
_NEAR, _FLAT_SHARE, _FLAT_MEDIAN = 1.05, 0.15, 1.2
_FAILURE = 6.0  # times the best: what a failure costs to find, and counts as
_SEEDS, _MOST_RUNS = 15, 200
_BUDGETS = (25, 50, 100, 200)


class Surface:
    def __init__(self, record: dict[str, Any]) -> None:
        self.name, self.stoppable = f"{record['source']}: {record['name']}", record["stoppable"]
        self.axes = [Axis(len(each["labels"]), each["ordered"]) for each in record["axes"].values()]
        self.start: Point = tuple(record["start"])
        points = itertools.product(*(range(axis.size) for axis in self.axes))
        times = {
            p: np.array([t or math.inf for t in each]) for p, each in zip(points, record["microseconds"], strict=True)
        }
        best = min(map(undisturbed, times.values()))
        self.times = {point: each / best for point, each in times.items()}
        self.truth = {point: min(undisturbed(each), _FAILURE) for point, each in self.times.items()}

    @property
    def is_flat(self) -> bool:
        truths = np.array(list(self.truth.values()))
        return bool((truths <= _NEAR).mean() > _FLAT_SHARE or np.median(truths) < _FLAT_MEDIAN)


class Replay:
    """`choices` has the time spent and the true time of the choice, after each measurement."""

    def __init__(self, surface: Surface, seed: int) -> None:
        self.surface, self.seed, self.random = surface, seed, np.random.default_rng(seed)
        self.spent, self.choices = 0.0, list[tuple[float, float]]()
        self.settled: tuple[float, float] | None = None

    def measure(self, point: Point, limit: float) -> Timing:
        seconds = float(self.random.choice(self.surface.times[point]))
        taken = seconds if seconds < math.inf else _FAILURE
        stopped = self.surface.stoppable and taken > limit
        self.spent += limit if stopped else taken
        return Timing(limit, True) if stopped else Timing(seconds)

    def choose(self, point: Point | None) -> None:
        self.choices.append((self.spent, self.surface.truth[point] if point else _FAILURE))


def ours(replay: Replay) -> None:
    """It goes on after it has settled, as the peers do."""
    search = Search(replay.surface.axes, replay.surface.start)
    while search.count < _MOST_RUNS:
        if (point := search.ask(settle=not replay.settled)) is None:
            if replay.settled:
                return
            replay.settled = replay.choices[-1]
        else:
            search.tell(point, replay.measure(point, search.limit))
            replay.choose(search.best)


def _following(replay: Replay, stops: bool) -> Callable[[Point], float]:
    least: list[Any] = [math.inf, None]

    def measure(point: Point) -> float:
        seconds = replay.measure(point, PATIENCE * least[0] if stops else math.inf).seconds
        least[:] = (seconds, point) if seconds < least[0] else least
        replay.choose(least[1])
        return math.log(seconds if seconds < math.inf else 2 * _FAILURE)

    return measure


def at_random(replay: Replay, stops: bool) -> None:
    measure, others = _following(replay, stops), [p for p in replay.surface.times if p != replay.surface.start]
    for point in (replay.surface.start, *(others[k] for k in replay.random.permutation(len(others)))):
        measure(point)


def by_tpe(replay: Replay, stops: bool) -> None:
    import optuna

    def objective(trial: Any) -> float:
        return measure(
            tuple(
                trial.suggest_int(str(k), 0, size - 1) if ordered else trial.suggest_categorical(str(k), range(size))
                for k, (size, ordered) in enumerate(replay.surface.axes)
            )
        )

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    measure, study = (
        _following(replay, stops),
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=replay.seed)),
    )
    study.enqueue_trial({str(k): value for k, value in enumerate(replay.surface.start)})
    study.optimize(objective, _MOST_RUNS)


SEARCHES: dict[str, Callable[[Replay], None]] = {
    "ours": ours,
    "random": lambda replay: at_random(replay, False),
    "TPE": lambda replay: by_tpe(replay, False),
    "random, stopping": lambda replay: at_random(replay, True),
    "TPE, stopping": lambda replay: by_tpe(replay, True),
}


class Outcome(NamedTuple):
    needs: float
    at_budgets: Array
    settled: Array


def _replayed(surface: Surface, search: str) -> list[tuple[list[tuple[float, float]], Any]]:
    replays = [Replay(surface, seed) for seed in range(_SEEDS)]
    for replay in replays:
        SEARCHES[search](replay)
    return [(each.choices, each.settled or each.choices[-1]) for each in replays]


def outcome_of(surface: Surface, search: str) -> Outcome:
    one_blas_thread()
    asked = search if surface.stoppable else search.removesuffix(", stopping")
    path = CACHE / "searches" / f"{surface.name} {asked} {sum(surface.truth.values()):.6f}".replace("/", " ")
    runs = cached(path, lambda: _replayed(surface, asked), again=search == "ours")

    def choices_at(times: Any) -> Array:
        tables = (np.array([(0, _FAILURE), *choices]).T for choices, _ in runs)
        return np.array([truths[spent.searchsorted(times, "right") - 1] for spent, truths in tables])

    times = np.geomspace(1, sum(surface.truth.values()), 400)
    missed = np.flatnonzero(np.median(choices_at(times), axis=0) > _NEAR)
    needs = times[min(missed.max(initial=-1) + 1, len(times) - 1)]
    settled = np.exp(np.log([each for _, each in runs]).mean(axis=0))
    return Outcome(float(needs), np.exp(np.log(choices_at(_BUDGETS)).mean(axis=0)), settled)


def surfaces(half: str) -> Iterator[Surface]:
    recorded = [Surface(json.loads(line)) for line in RECORD.read_text().splitlines()]
    steep = [each for each in recorded if not each.is_flat]
    print(f"{len(steep)} of the {len(recorded)} recorded surfaces are not flat.")
    yield from steep[half == "held-out" :: 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    chosen = list(surfaces(parser.parse_args().half))
    with ProcessPoolExecutor() as pool:
        found = {name: list(pool.map(outcome_of, chosen, itertools.repeat(name))) for name in SEARCHES}
    print_header("surface", "settings", *(f"{name} needs" for name in SEARCHES), "ours settles after", "on")
    for k, surface in enumerate(chosen):
        print_row(
            surface.name, len(surface.times), *(each[k].needs for each in found.values()), *found["ours"][k].settled
        )
    print_header("its measuring time over ours", *SPEED_COLUMNS)
    for name, theirs in list(found.items())[1:]:
        print_row(name, *speed_summary([a.needs / b.needs for a, b in zip(theirs, found["ours"], strict=True)]))
    print_header("the choice over the best, after", *(f"{budget} runs" for budget in _BUDGETS))
    for name, outcomes in found.items():
        print_row(name, *map(geometric_mean, zip(*(each.at_budgets for each in outcomes), strict=True)))
    spent, choice = map(geometric_mean, zip(*(each.settled for each in found["ours"]), strict=True))
    print(f"\nLeft to itself, ours settles after {spent:.0f} runs' time, on a setting at {choice:.3f} of the best.")


if __name__ == "__main__":
    main()
