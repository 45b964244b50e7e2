"""The selectors that are compared. Each learns from a training set, and prices every candidate on a test set."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precondor.advisor.model import CLASSIFIER, Model
from precondor.compiled.jit import Array
from precondor.preconditioners.candidates import CANDIDATES
from precondor_training.dataset import ALL, SIX, Contest, Dataset
from precondor_training.evaluation.scores import confidence_inputs, expected_costs, for_all_candidates, ruled, slowdowns

_XABCLIB_LIST = ("gauss_seidel", "ilu0_diagonal", "ilu0", "ilut")


class Prices(NamedTuple):
    """For each contest, a cost for each test matrix and candidate, the least being the pick; and its confidence."""

    costs: dict[Contest, Array]
    confidence: dict[Contest, Array] | None = None


Picker = Callable[[Dataset, Dataset], Prices]


def constant(training: Dataset, test: Dataset) -> Prices:
    costs = {}
    for contest in (SIX, ALL):
        part = training.subset(training.solved(contest) & (~training.generated | training.generated.all()))
        means = part.family_weights @ np.log(slowdowns(part.seconds(contest)))
        costs[contest] = np.tile(means, (len(test), 1))
    return Prices(costs)


def xabclib_list(training: Dataset, test: Dataset) -> Prices:
    """The first of Xabclib's fixed list that can be set up."""
    places = np.array([_XABCLIB_LIST.index(name) if name in _XABCLIB_LIST else 9.0 for name in CANDIDATES])
    return Prices({SIX: (places + 10 * test.table(lambda label: label.status == "setup_failed", 1))[:, SIX.columns]})


def trees(training: Dataset, test: Dataset) -> Prices:
    from sklearn.ensemble import ExtraTreesRegressor

    costs = {}
    for contest in (SIX, ALL):
        part, prices = training.subset(training.solved(contest)), np.zeros((len(test), len(CANDIDATES)))
        forest = ExtraTreesRegressor(150, max_features=0.3, min_samples_leaf=2, random_state=0)
        forest.fit(part.inputs["numbers"], np.log(slowdowns(part.seconds(contest))), np.sqrt(part.family_weights))
        prices[:, contest.columns] = forest.predict(test.inputs["numbers"])
        costs[contest] = ruled(prices, test, contest)
    return Prices(costs)


def paper_network(seed: int, steps: int | None) -> Picker:
    def picker(training: Dataset, test: Dataset) -> Prices:
        from precondor_training.networks import paper

        schedule = paper.Schedule(seed, steps or paper.Schedule.steps)
        return _from_chances(paper.predict(paper.train(training, schedule), test), test)

    return picker


def forecasting_network(seed: int, steps: int | None, keep: Path | None = None, **branches: bool) -> Picker:
    """With `keep`, each network is also written there as a model folder, numbered in turn."""
    made = iter(range(10**6))

    def picker(training: Dataset, test: Dataset) -> Prices:
        from precondor_training.networks import export, forecaster

        schedule = forecaster.Schedule(seed, steps or forecaster.Schedule.steps)
        schedule = dataclasses.replace(schedule, **branches)
        network = forecaster.train(training, schedule)
        if keep:
            export.export_forecaster(network, training, schedule, keep / f"fold_{next(made)}")
        outputs = for_all_candidates(forecaster.predict(network, test), network.body.candidates, test)
        return _from_forecasts(outputs, test, export.calibrate(network, training))

    return picker


def finished(model: Model) -> Picker:
    def picker(training: Dataset, test: Dataset) -> Prices:
        outputs = model.run([example.descriptor for example in test.examples])
        if model.kind == CLASSIFIER:
            return _from_chances(outputs, test)
        return _from_forecasts(for_all_candidates(outputs, model.candidates, test), test, model.settings["confidence"])

    return picker


def _from_chances(chances: Array, test: Dataset) -> Prices:
    prices = np.zeros((len(test), len(CANDIDATES)))
    prices[:, SIX.columns] = -chances
    return Prices({SIX: ruled(prices, test, SIX)})


def _from_forecasts(outputs: Array, test: Dataset, weights: list[float]) -> Prices:
    costs = {contest: expected_costs(outputs, test, contest) for contest in (SIX, ALL)}
    scores = {contest: confidence_inputs(outputs, test, contest) @ weights for contest in (SIX, ALL)}
    return Prices(costs, {contest: 1 / (1 + np.exp(-values)) for contest, values in scores.items()})
