"""Adapts a model to new labels only where matrices that were held out show a gain."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from precondor.advisor.model import Model
from precondor.compiled.jit import Array
from precondor_training.dataset import ALL, Dataset
from precondor_training.evaluation.scores import for_all_candidates, picked_slowdowns
from precondor_training.networks import export, forecaster

_FOLDS = 3
_LEAST_GAIN, _STANDARD_ERRORS = 1.03, 1.5


class Trial(NamedTuple):
    """The slowdown on each held-out matrix."""

    before: Array
    after: Array

    @property
    def shows_gain(self) -> bool:
        gains = np.log(self.before / self.after)
        if len(gains) < _FOLDS:
            return False
        doubt = _STANDARD_ERRORS * gains.std(ddof=1) / math.sqrt(len(gains))
        return bool(gains.mean() > max(math.log(_LEAST_GAIN), doubt))

    def __str__(self) -> str:
        if len(self.before) < _FOLDS:
            return "Too few matrices could be held out, so the old model's answers are kept."
        before, after = (math.exp(np.log(each).mean()) for each in self)
        ending = "" if self.shows_gain else " That is no clear gain, so the old model's answers are kept."
        change = f"adapting took the slowdown from {before:.2f} to {after:.2f}"
        return f"On {len(self.before):,} held-out matrices, {change}.{ending}"


class Adapted(NamedTuple):
    network: Any
    schedule: forecaster.Schedule  # by which it was in fact trained
    trial: Trial


def adapt(data: Dataset, schedule: forecaster.Schedule, parent: Model) -> Adapted:
    start = export.weights_of(parent)
    trial = _cross_validated(data, parent, schedule.seed, lambda part: forecaster.train(part, schedule, start))
    if not trial.shows_gain:
        # A candidate that is new to the model would displace the solver's own forecast of it.
        data, schedule = data.among(parent.candidates), dataclasses.replace(schedule, steps=1, learning_rate=0.0)
    return Adapted(forecaster.train(data, schedule, start), schedule, trial)


def slowdowns_of(outputs: Array, known: tuple[str, ...], data: Dataset) -> Array:
    """For each matrix, over its right-hand sides."""
    logs = np.log(picked_slowdowns(for_all_candidates(outputs, known, data), data, ALL))
    matrix_of = np.unique(data.matrices, return_inverse=True)[1]
    return np.asarray(np.exp(np.bincount(matrix_of, logs) / np.bincount(matrix_of)))


def _cross_validated(data: Dataset, parent: Model, seed: int, train: Callable[[Dataset], Any]) -> Trial:
    scored = data.solved(ALL) & data.raced.any(axis=1) & data.with_side(product=False)
    matrices = np.random.default_rng(seed).permutation(np.unique(data.subset(scored).matrices))
    if len(matrices) < _FOLDS:
        return Trial(np.empty(0), np.empty(0))
    before, after = [], []
    for fold in range(_FOLDS):
        held_out = np.isin(data.matrices, matrices[fold::_FOLDS])
        test, network = data.subset(held_out & scored), train(data.subset(~held_out))
        outputs = parent.run([example.descriptor for example in test.examples])
        before.append(slowdowns_of(outputs, parent.candidates, test))
        after.append(slowdowns_of(forecaster.predict(network, test), network.body.candidates, test))
    return Trial(np.concatenate(before), np.concatenate(after))
