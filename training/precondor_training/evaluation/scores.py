"""How good a set of picks is, against the oracle that always picks the fastest."""

from dataclasses import dataclass

import numpy as np

from precondor.advisor.forecast import FAILURE_PENALTY, Forecast
from precondor.advisor.model import confidence_features, forecasts_from
from precondor.advisor.ranking import completed
from precondor.compiled.jit import Array
from precondor.preconditioners.candidates import CANDIDATES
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
    """A network's outputs as (examples, candidates, the fields of a Forecast), completed as the solver does."""
    traits = [example.descriptor.traits for example in data.examples]
    given = (forecasts_from(row, known, each) for row, each in zip(outputs, traits, strict=True))
    whole = [list(completed(each, list(CANDIDATES), its).values()) for each, its in zip(given, traits, strict=True)]
    return np.array(whole).reshape(len(data), len(CANDIDATES), len(Forecast._fields))


def expected_costs(forecasts: Array, data: Dataset, contest: Contest) -> Array:
    setup, iteration, failure = np.moveaxis(forecasts, -1, 0)
    return ruled((setup + iteration) * FAILURE_PENALTY**failure, data, contest)


def picked_slowdowns(forecasts: Array, data: Dataset, contest: Contest) -> Array:
    """Of the solver's first pick among the candidates that were raced."""
    picks = expected_costs(forecasts, data, contest).argmin(axis=1)
    return np.asarray(slowdowns(data.seconds(contest))[np.arange(len(data)), picks])


def confidence_inputs(forecasts: Array, data: Dataset, contest: Contest) -> Array:
    pairs = zip(expected_costs(forecasts, data, contest), forecasts[:, contest.columns, 2], strict=True)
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
