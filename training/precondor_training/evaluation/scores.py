"""How good a set of picks is, against the oracle that always picks the fastest."""

from dataclasses import dataclass

import numpy as np

from precondor.compiled.jit import Array

WORST_SLOWDOWN = 25.0


@dataclass(frozen=True)
class Score:
    right: float
    within_quarter: float
    converges: float
    slowdown: float
    slowdowns: Array
    weights: Array
    confusion: Array  # rows: the fastest; columns: the pick; unweighted counts


def slowdowns(seconds: Array) -> Array:
    """Each candidate's time over the oracle's; a failure counts as the worst."""
    ratios: Array = np.minimum(seconds / seconds.min(axis=1, keepdims=True), WORST_SLOWDOWN)
    return ratios


def best_single_choice(seconds: Array, weights: Array) -> int:
    return int(np.argmin(weights @ np.log(slowdowns(seconds))))


def score(seconds: Array, picks: Array, weights: Array) -> Score:
    picked = np.arange(len(picks)), picks
    ratios, fastest = slowdowns(seconds)[picked], seconds.argmin(axis=1)
    confusion = np.zeros((seconds.shape[1], seconds.shape[1]), int)
    np.add.at(confusion, (fastest, picks), 1)
    right, within_quarter, converges, log_slowdown = (
        float(np.average(values, weights=weights))
        for values in (picks == fastest, ratios <= 1.25, np.isfinite(seconds[picked]), np.log(ratios))
    )
    return Score(right, within_quarter, converges, float(np.exp(log_slowdown)), ratios, weights, confusion)
