"""What forecasting again in mid-run would gain: python -m benchmarks.looking LABELS... matrices generated FOLDS.

The scheduler is replayed on recorded labels, each system advised by the model in FOLDS that never saw its family. Only
its forecast of an iteration's remaining work varies. The learnt ones are fitted to generated systems alone.
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from benchmarks.folds import model_without
from benchmarks.harness import FAILURE, print_header, print_row
from benchmarks.replay import Forecaster, played, run_of
from precondor.advisor.model import load_model
from precondor.advisor.ranking import rank
from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.compiled.jit import Array
from precondor.core.cost_estimates import cost_estimates
from precondor.core.scheduler import CostEstimate
from precondor.cost.budget import WORK_SECONDS
from precondor_cli.train import load_sources
from precondor_training.collection import GENERATED
from precondor_training.dataset import ALL, Dataset, Race
from precondor_training.labelling.table import Look
from precondor_training.standard_time import standard

_LEADING, _WITHIN = 6, 3  # looks are learnt from in the first candidates' runs, up to this multiple of the best cost
_FAILED = 3.5  # a run that fails is taken to need at least e to this power of its work so far
_OPTIMISM = 0.4  # a run can always be left later, so the median would give up too soon
_LARGE = 10_000
_SIGNS = {"its rate and the first forecast": 8, "those, and the Ritz values": 10}


class Game(NamedTuple):
    race: Race
    estimates: list[CostEstimate]
    best: float
    group: str
    weight: float


def games_of(data: Dataset, models: Path) -> Iterator[Game]:
    data = data.subset(data.solved(ALL) & data.with_side(product=False))
    by_family = {family: load_model(model_without(family, models)) for family in set(data.families)}
    for each, weight in zip(data.examples, data.family_weights, strict=True):
        if (traits := each.descriptor.traits).nnz >= SMALL_ENTRIES:
            names = tuple(name for name, label in each.race.items() if label.work is not None)
            advice = rank(each.descriptor, names, 1, by_family[each.family])
            estimates = [each.hopeful() for each in cost_estimates(advice, traits, 1e-8, 1, 1, may_test=True)]
            best = min(standard(label).total for label in each.race.values() if label.checked_seconds)
            group = "real" if not each.family.startswith(GENERATED) else "large" if traits.n > _LARGE else "small"
            yield Game(each.race, estimates, best, group, weight)


def signs_of(look: Look, estimate: CostEstimate) -> Array:
    pace, ahead = np.log(
        [np.clip(look.needs / look.work, 0.02, 1e3), np.clip(estimate.iteration / look.work, 0.02, 50)]
    )
    digits, growth = np.clip(look.digits, -3, 8), 0 if estimate.name.startswith("none") else look.most
    rates = [1, pace, max(pace - 2.3, 0), digits / 4, min(digits, 0), ahead, max(ahead, 0), math.log(estimate.risk)]
    return np.r_[rates, np.clip([look.most - look.least, growth], 0, 8) / 4]


def _kind(look: Look, estimate: CostEstimate) -> int:
    return 2 if look.checking else int(estimate.monotone)


def learnt(games: list[Game], width: int) -> Forecaster:
    """Log-logistic regression on the first `width` signs. A run that did not finish gives a lower bound."""
    rows: list[list[Array]] = [[], [], []]
    for game in (game for game in games if game.group != "real"):
        for estimate in (estimate for estimate in game.estimates[:_LEADING] if not estimate.exact):
            label, run = game.race[estimate.name], run_of(game.race[estimate.name])
            for look in (look for look in label.looks if look.work * WORK_SECONDS < _WITHIN * game.best):
                left = math.log(max(((label.work or 0) - run.setup) / look.work - 1, 0.02))
                left = max(left, _FAILED) if run.end < math.inf and not run.succeeds else left
                rows[_kind(look, estimate)].append(np.r_[left, run.succeeds, signs_of(look, estimate)[:width]])

    def loss(fit: Array, table: Array) -> float:
        z = (table[:, 0] - table[:, 2:] @ fit[1:]) / np.exp(fit[0])
        return np.mean(np.logaddexp(0, z) + table[:, 1] * (np.logaddexp(0, -z) + fit[0])) + 1e-3 * fit[2:] @ fit[2:]

    fits = [minimize(loss, np.zeros(width + 1), (np.array(table),)).x[1:] for table in rows]
    return lambda look, each: look.work * math.exp(signs_of(look, each)[:width] @ fits[_kind(look, each)] - _OPTIMISM)


def clairvoyant(game: Game) -> Forecaster:
    runs = {name: run_of(label) for name, label in game.race.items()}
    return lambda look, estimate: runs[estimate.name].end - look.work if runs[estimate.name].succeeds else math.inf


def with_exact_counts(game: Game) -> Game:
    """As if each factorisation that finished had been analysed for free."""
    known = {name: standard(label).setup / WORK_SECONDS for name, label in game.race.items() if label.checked_seconds}
    told = [each._replace(setup=known.get(each.name, each.setup)) if each.exact else each for each in game.estimates]
    return game._replace(estimates=sorted(told, key=lambda each: each.cost(1)))


def _print_score(title: str, games: list[Game], forecasters: list[Forecaster]) -> None:
    pairs = zip(games, forecasters, strict=True)
    logs = np.log([min(played(g.race, g.estimates, each, FAILURE * g.best) / g.best, FAILURE) for g, each in pairs])
    masks = (np.array([game.weight * (game.group == group) for game in games]) for group in ("real", "small", "large"))
    print_row(title, *(f"{math.exp(np.average(logs, weights=weights)):.3f}" for weights in masks))


def main() -> None:
    *sources, models = map(Path, sys.argv[1:])
    games = list(games_of(load_sources(sources), models))
    by_pace: list[Forecaster] = [lambda look, _: look.needs] * len(games)
    print_header("cost over the best candidate's, forecast by", "real", "generated", f"from {_LARGE:,} rows")
    _print_score("its rate alone, as the solver does", games, by_pace)
    for title, width in _SIGNS.items():
        _print_score(title, games, [learnt(games, width)] * len(games))
    _print_score("the truth", games, list(map(clairvoyant, games)))
    _print_score("its rate, with free counts of the factorisations", list(map(with_exact_counts, games)), by_pace)


if __name__ == "__main__":
    main()
