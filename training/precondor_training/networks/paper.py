"""The CNN of Yamada et al. (2018). The training settings are theirs; the layers and the loss are our choice.

A picture does not show the diagonal, so the solver rules candidates out, and the loss leaves those out too. It also
charges the slowdown of a pick: `none` is often the fastest by a little, and otherwise fails.
"""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from precondor.advisor.image import SIDE
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.dataset import SIX, Dataset
from precondor_training.evaluation.scores import slowdowns

_SLOWDOWN_WEIGHT = 2.0
_NEARNESS = 4  # a candidate counts as the fastest by this power of its speed over the fastest's


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    steps: int = 1250
    batch: int = 80
    learning_rate: float = 1e-4
    dropout: float = 0.5


def train(data: Dataset, schedule: Schedule) -> Any:
    data = data.subset(data.solved(SIX))
    if not len(data):
        raise InputError("The labels hold no matrix that one of the paper's six solves.")
    keras.backend.clear_session()
    keras.utils.set_random_seed(schedule.seed)
    tf.config.experimental.enable_op_determinism()
    layers = keras.layers
    network = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 3), name="image"),
            layers.Rescaling(1 / 255),
            layers.Conv2D(16, 5, strides=2, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(256, activation="relu"),
            layers.Dropout(schedule.dropout),
            layers.Dense(len(XABCLIB), activation="softmax"),
        ]
    )
    network.compile(keras.optimizers.Adam(schedule.learning_rate), _loss, jit_compile=False)
    targets = np.stack([np.log(slowdowns(data.seconds(SIX))), data.raced[:, SIX.columns]], axis=1).astype(np.float32)
    random, weights, images = np.random.default_rng(schedule.seed), data.training_weights, data.inputs["image"]
    for rows in random.choice(len(data), (schedule.steps, schedule.batch), p=weights / weights.sum()):
        # The unknowns in reverse order make a system that is just as hard.
        batch = np.where(random.random((len(rows), 1, 1, 1)) < 0.5, images[rows], images[rows, ::-1, ::-1])
        network.train_on_batch(batch, targets[rows])
    return network


def _loss(targets: Any, chances: Any) -> Any:
    log_slowdowns, applies = targets[:, 0], targets[:, 1]
    chances = (chances + 1e-7) * applies
    chances /= ops.sum(chances, axis=-1, keepdims=True)
    wanted = ops.softmax(-_NEARNESS * log_slowdowns)
    return ops.sum(_SLOWDOWN_WEIGHT * chances * log_slowdowns - wanted * ops.log(chances + 1e-7), axis=-1)


def predict(network: Any, data: Dataset) -> Array:
    batches = np.array_split(data.inputs["image"], 1 + len(data) // 256)
    return np.concatenate([np.asarray(network(batch)) for batch in batches])
