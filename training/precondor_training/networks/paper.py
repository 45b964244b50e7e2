"""The CNN of Yamada et al. (2018). The training settings are theirs; the layers are our choice."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from precondor.advisor.image import SIDE
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.dataset import SIX, Dataset


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    steps: int = 1250
    batch: int = 80
    learning_rate: float = 1e-4
    dropout: float = 0.5


def train(data: Dataset, schedule: Schedule) -> Any:
    data = data.subset(data.solved(SIX) & data.with_side(product=True))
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
    network.compile(keras.optimizers.Adam(schedule.learning_rate), "sparse_categorical_crossentropy", jit_compile=False)
    batches = (
        tf.data.Dataset.from_tensor_slices((data.inputs["image"], data.seconds(SIX).argmin(axis=1)))
        .shuffle(len(data), seed=schedule.seed)
        .repeat()
        .batch(schedule.batch)
    )
    network.fit(batches, steps_per_epoch=schedule.steps, shuffle=False, verbose=0)
    return network


def predict(network: Any, data: Dataset) -> Array:
    batches = np.array_split(data.inputs["image"], 1 + len(data) // 256)
    return np.concatenate([np.asarray(network(batch)) for batch in batches])
