"""How good a set of picks is, against the oracle that always picks the fastest."""

from dataclasses import dataclass

import numpy as np

from precondor.advisor.forecast import FAILURE_PENALTY
from precondor.advisor.model import confidence_features
from precondor.compiled.jit import Array
from precondor.preconditioners.candidates import CANDIDATES, candidate
from precondor_training.dataset import Contest, Dataset

WORST_SLOWDOWN = 25.0
MEASURES = ("right", "within_quarter", "converges", "slowdown")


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


def ruled(costs: Array, data: Dataset, contest: Contest) -> Array:
    """The contest's columns of a table over all candidates, with those that cannot apply or were not run last."""
    return np.where(data.raced, costs, 1e30)[:, contest.columns]


def for_all_candidates(outputs: Array, known: tuple[str, ...], data: Dataset) -> Array:
    """Widens the outputs of a forecaster that knows only some candidates. The others are placed as the solver does."""
    given = outputs[:, : 3 * len(known)].reshape(len(data), 3, len(known))
    widened = np.empty((len(data), 3, len(CANDIDATES)))
    for column, name in enumerate(CANDIDATES):
        if lender := next((each for each in (name, candidate(name).preconditioner_name) if each in known), None):
            widened[:, :, column] = given[:, :, known.index(lender)]
        else:
            widened[:, :, column] = *data.log_prior(name), 0.0
    return widened.reshape(len(data), -1)


def forecast_costs(outputs: Array) -> Array:
    setup, iteration, failure = np.split(outputs[:, : 3 * len(CANDIDATES)].astype(float), 3, axis=1)
    costs: Array = (np.exp(setup) + np.exp(iteration)) * FAILURE_PENALTY**failure
    return costs


def expected_costs(outputs: Array, data: Dataset, contest: Contest) -> Array:
    return ruled(forecast_costs(outputs), data, contest)


def confidence_inputs(outputs: Array, data: Dataset, contest: Contest) -> Array:
    costs = expected_costs(outputs, data, contest)
    failures = outputs[:, 2 * len(CANDIDATES) : 3 * len(CANDIDATES)][:, contest.columns]
    pairs = zip(costs, failures, strict=True)
    return np.array([confidence_features(sorted(row), failure[row.argmin()]) for row, failure in pairs])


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
