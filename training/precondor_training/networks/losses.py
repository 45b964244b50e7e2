"""What the forecaster is trained to minimise.

A run's time is taken as log-normal, unless it fails outright. A stopped run says only that it either fails or
takes longer. A last term charges the slowdown of the pick itself, since that is what a user feels.
"""

import math
from typing import Any

import numpy as np
from keras import ops

from precondor.advisor.forecast import FAILURE_PENALTY
from precondor.compiled.jit import Array
from precondor.errors import Status
from precondor_training.dataset import ALL, SIX, Dataset, columns_of
from precondor_training.evaluation.scores import slowdowns
from precondor_training.standard_time import measured, standard

_PICK_WEIGHT, _PICK_TEMPERATURE = 1.0, 0.7  # more weight would flatter the forecast of the pick


def targets_of(data: Dataset, candidates: tuple[str, ...], counted: bool) -> dict[str, Array]:
    """From the counted work, or else from the clock."""

    def log_cost(seconds: Array) -> Array:
        costs: Array = np.log(np.nan_to_num(seconds).clip(1e-6) / data.units[:, None])
        return costs

    ran, spent = data.raced, standard if counted else measured
    succeeded = ran & (data.table(lambda label: label.status == Status.CONVERGED, 0) > 0)
    # Passing only the plain check leaves the full time unknown, but no shorter.
    verified = succeeded & (data.table(lambda label: bool(label.full_seconds), 0) > 0)
    stopped = ran & ~verified & (succeeded | (data.table(lambda label: label.lower_bound, 0) > 0))
    setup, total = data.table(lambda label: spent(label).setup), data.table(lambda label: spent(label).total)
    targets = {
        "verified": verified,
        "stopped": stopped,
        "failed": ran & ~verified & ~stopped,
        "was_set_up": ran & (data.table(lambda label: label.iteration_seconds, 0) > 0),
        "total": log_cost(total),
        "setup": log_cost(setup),
        "iteration": log_cost(total - setup),
    }
    for name, contest in (("six", SIX), ("all", ALL)):
        solved, regret, runs = data.solved(contest), np.zeros(ran.shape), np.zeros(ran.shape, bool)
        seconds = data.seconds(contest)
        if contest.checked:
            seconds = np.where(verified, total, np.inf)
        regret[np.ix_(solved, np.array(contest.columns))] = np.log(slowdowns(seconds[solved]))
        runs[:, contest.columns] = ran[:, contest.columns]
        targets[f"{name}_regret"], targets[f"{name}_runs"] = regret, runs
    return {name: values[:, columns_of(candidates)].astype(np.float32) for name, values in targets.items()}


def forecast_loss(outputs: Any, wanted: dict[str, Any]) -> Any:
    """For each member and matrix."""
    setup, iteration, failure_logit, log_spread = ops.split(outputs, 4, axis=-1)
    total, failure = ops.logaddexp(setup, iteration), ops.sigmoid(failure_logit)
    spread = 0.1 + ops.softplus(log_spread - 1)
    surprise = (wanted["total"] - total) / spread
    # The logistic distribution stands in for the normal; its tails forgive a wild run.
    exact = ops.softplus(surprise) + ops.softplus(-surprise) + ops.log(spread) + ops.softplus(failure_logit)
    longer = -ops.log(failure + (1 - failure) * ops.sigmoid(-surprise) + 1e-6)
    each = wanted["verified"] * exact + wanted["stopped"] * longer + wanted["failed"] * ops.softplus(-failure_logit)
    each += wanted["was_set_up"] * _huber(setup - wanted["setup"])
    # A set-up that was cut short is slow, whatever the chance of failure.
    each += wanted["stopped"] * (1 - wanted["was_set_up"]) * _huber(ops.relu(wanted["setup"] - setup))
    each += wanted["verified"] * _huber(iteration - wanted["iteration"]) / 2
    loss = ops.sum(each, axis=-1) * (2 / each.shape[-1])
    expected = total + math.log(FAILURE_PENALTY) * failure
    for name in ("six", "all"):
        chances = ops.softmax(-expected / _PICK_TEMPERATURE - 1e3 * (1 - wanted[f"{name}_runs"]), axis=-1)
        loss += _PICK_WEIGHT * ops.sum(chances * wanted[f"{name}_regret"], axis=-1)
    return loss


def _huber(error: Any) -> Any:
    return ops.sqrt(error * error + 0.04)
