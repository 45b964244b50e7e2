"""The default network. It forecasts each candidate's set-up cost, iteration cost and chance of failure.

A small CNN reads the pictures. Its features and the statistics feed several dense networks, whose outputs are
averaged. Each of those leaves some families out, and what it says of them calibrates the confidence.
"""

import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from precondor.advisor.image import SIDE
from precondor.advisor.statistics import DETAIL_SIDE
from precondor.compiled.jit import Array
from precondor.preconditioners.candidates import CANDIDATES
from precondor_training.dataset import Dataset
from precondor_training.networks.losses import forecast_loss, targets_of

MEMBERS = 6
_WIDTH, _PICTURE_FEATURES, _TYPICAL_LOG_COST = 160, 12, 4.5
_NOISE, _WEIGHT_DECAY = 0.6, 0.05
_LEAST_FAILURE = 0.02  # on families that were left out, even the surest picks fail about this often
Batch = dict[str, Any]


@dataclass(frozen=True)
class Schedule:
    seed: int = 0
    steps: int = 1200  # more of them fit the training families better, and new ones worse
    batch: int = 96
    learning_rate: float = 3e-3
    dropout: float = 0.1
    pictures: bool = True
    numbers: bool = True
    counted: bool = True  # learns from counted work, and not from the clock


ADAPTING = Schedule(steps=200, learning_rate=3e-4)


class Start(NamedTuple):
    """Another model's weights, and the candidates that its outputs stand for."""

    weights: list[Array]
    candidates: tuple[str, ...]


class Members(layers.Layer):  # type: ignore[misc]
    """One dense layer for each member, on (members, batch, features)."""

    def __init__(self, units: int, gain: float = 1.0) -> None:
        super().__init__()
        self._units, self._gain = units, gain

    def build(self, shape: tuple[int, ...]) -> None:
        start = keras.initializers.RandomNormal(stddev=self._gain / math.sqrt(shape[-1]))
        self.kernel = self.add_weight(shape=(MEMBERS, shape[-1], self._units), initializer=start)
        self.bias = self.add_weight(shape=(MEMBERS, 1, self._units), initializer="zeros")

    def call(self, x: Any) -> Any:
        return ops.matmul(x, self.kernel) + self.bias


class Body(keras.Model):  # type: ignore[misc]
    """Gives (members, batch, 4 × candidates): log set-up, log iteration, failure's logit, and log spread."""

    def __init__(self, width: int, schedule: Schedule, candidates: tuple[str, ...]) -> None:
        super().__init__()
        self._schedule, self._names = schedule, " ".join(candidates)  # Keras would wrap a tuple to track it
        self.centre, self.scale = (self.add_weight(shape=(width,), initializer="ones", trainable=False) for _ in "cs")
        self.whitening = self.add_weight(shape=(width, width), initializer="zeros", trainable=False)
        if schedule.pictures:
            self.patches = layers.Conv2D(5, SIDE // DETAIL_SIDE, strides=SIDE // DETAIL_SIDE, activation="relu")
            self.picture = keras.Sequential(
                [
                    layers.Conv2D(12, 3, strides=2, activation="relu"),
                    layers.Conv2D(16, 3, strides=2, activation="relu"),
                    layers.Flatten(),
                    layers.Dense(_PICTURE_FEATURES, activation="tanh"),
                ]
            )
            self.whole_picture_dropout = layers.Dropout(0.5 * schedule.numbers, noise_shape=(None, 1))
        self.noise, self.dropout = layers.GaussianNoise(_NOISE), layers.Dropout(schedule.dropout)
        self.first, self.second, self.last = (Members(_WIDTH), Members(_WIDTH), Members(4 * len(candidates), 0.1))

    @property
    def candidates(self) -> tuple[str, ...]:
        return tuple(self._names.split())

    def standardised(self, numbers: Any) -> Any:
        return ops.clip((numbers - self.centre) * self.scale, -4, 4)

    def call(self, inputs: dict[str, Any], training: bool = False) -> Any:
        parts = []
        if self._schedule.numbers:
            parts.append(self.noise(self.standardised(inputs["numbers"]), training=training))
        if self._schedule.pictures:
            channels = ops.concatenate([self.patches(inputs["image"] / 255), inputs["detail"] / 255], axis=-1)
            parts.append(self.whole_picture_dropout(self.picture(channels), training=training))
        hidden = ops.silu(self.first(ops.concatenate(parts, axis=-1)[None]))
        hidden = hidden + ops.silu(self.second(self.dropout(hidden, training=training)))
        return self.last(hidden) + np.repeat(
            np.array([_TYPICAL_LOG_COST, _TYPICAL_LOG_COST, -1, 0], "f4"), len(self.candidates)
        )


def _chance_of_failure(logit: Any) -> Any:
    return _LEAST_FAILURE + (1 - _LEAST_FAILURE) * ops.sigmoid(logit)


class Averaged(layers.Layer):  # type: ignore[misc]
    def __init__(self, body: Body) -> None:
        super().__init__()
        self.body = body

    def call(self, inputs: dict[str, Any]) -> Any:
        outputs, count = self.body(inputs), len(self.body.candidates)
        costs, failures = outputs[..., : 2 * count], _chance_of_failure(outputs[..., 2 * count : 3 * count])
        white = ops.matmul(self.body.standardised(inputs["numbers"]), self.body.whitening)
        distance = ops.sum(white * white, axis=-1, keepdims=True)
        return ops.concatenate([ops.mean(costs, axis=0), ops.mean(failures, axis=0), distance], axis=-1)


def train(data: Dataset, schedule: Schedule, start: Start | None = None) -> Any:
    """From `start` it adapts gently, and keeps that model's scaling of the statistics.

    The network forecasts only the candidates that the labels or `start` know.
    """
    keras.backend.clear_session()
    keras.utils.set_random_seed(schedule.seed)
    known = {*data.candidates, *(start.candidates if start else ())}
    candidates = tuple(name for name in CANDIDATES if name in known)
    inputs, targets = data.inputs, targets_of(data, candidates, schedule.counted)
    body = Body(inputs["numbers"].shape[1], schedule, candidates)
    body({name: values[:1] for name, values in inputs.items()})
    if start is None:
        fit_scaling(body, inputs["numbers"])
    else:
        body.set_weights(_weights_for(candidates, start, data))
    learns = np.ones((len(data), MEMBERS)) if start else np.arange(MEMBERS) != left_out_by(data)[:, None]
    targets["learns"] = learns.astype(np.float32)
    weights = data.training_weights * data.raced.any(axis=1)
    random = np.random.default_rng(schedule.seed)
    draws = random.choice(len(data), (schedule.steps, schedule.batch), p=weights / weights.sum())
    batches = (
        ({name: values[rows] for name, values in inputs.items()}, {name: each[rows] for name, each in targets.items()})
        for rows in draws
    )

    def loss(outputs: Any, wanted: Batch) -> Any:
        return forecast_loss(outputs, wanted) * ops.transpose(wanted["learns"])

    descend(body, batches, loss, schedule, _WEIGHT_DECAY if start is None else 0.0)
    named = {name: keras.Input(values.shape[1:], name=name) for name, values in inputs.items()}
    network = keras.Model(list(named.values()), Averaged(body)(named))
    network.body = body
    return network


def descend(
    body: Body, batches: Iterable[tuple[Batch, Batch]], loss: Callable[..., Any], schedule: Schedule, decay: float
) -> None:
    """Each batch holds the inputs, and what `loss` is to compare the outputs with."""
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, schedule.steps, warmup_target=schedule.learning_rate, warmup_steps=schedule.steps // 20 + 1
    )
    optimiser = keras.optimizers.AdamW(rate, weight_decay=decay, global_clipnorm=1.0)
    optimiser.build(body.trainable_variables)

    @tf.function(jit_compile=False)  # type: ignore[untyped-decorator]
    def step(inputs: Batch, wanted: Batch) -> None:
        with tf.GradientTape() as tape:
            mean = ops.mean(loss(body(inputs, training=True), wanted))
        optimiser.apply(tape.gradient(mean, body.trainable_variables), body.trainable_variables)

    for inputs, wanted in batches:
        step(inputs, wanted)


def _weights_for(candidates: tuple[str, ...], start: Start, data: Dataset) -> list[Array]:
    """Rearranges the last layer. A candidate that is new to it starts at its prior, whatever the matrix."""
    *hidden, kernel, bias = start.weights
    old = np.concatenate([kernel, bias], axis=1).reshape(MEMBERS, _WIDTH + 1, 4, len(start.candidates))
    new = np.zeros((MEMBERS, _WIDTH + 1, 4, len(candidates)), old.dtype)
    for column, name in enumerate(candidates):
        if name in start.candidates:
            new[..., column] = old[..., start.candidates.index(name)]
        else:
            new[:, -1, :2, column] = data.log_prior(name) - _TYPICAL_LOG_COST
    return [*hidden, *np.split(new.reshape(MEMBERS, _WIDTH + 1, -1), [_WIDTH], axis=1)]


def left_out_by(data: Dataset) -> Array:
    """The member that does not learn from each matrix. With few families, matrices are left out singly."""
    few = len(set(data.families)) < 2 * MEMBERS
    return np.array([zlib.crc32((each.matrix if few else each.family).encode()) % MEMBERS for each in data.examples])


def fit_scaling(body: Body, numbers: Array) -> None:
    """The whitening is scaled so that 99% of the training set lies within a squared distance of 1."""
    body.centre.assign(numbers.mean(axis=0))
    body.scale.assign(1 / np.maximum(numbers.std(axis=0), 0.05))
    standard = np.asarray(body.standardised(numbers), float)
    spreads, directions = np.linalg.eigh(standard.T @ standard / len(standard))
    whitening = directions / np.sqrt(np.maximum(spreads, 0) + 0.05)
    edge = np.quantile(((standard @ whitening) ** 2).sum(axis=1), 0.99)
    body.whitening.assign(whitening / math.sqrt(max(edge, 1.0)))


def predict(network: Any, data: Dataset) -> Array:
    inputs = data.inputs
    parts = np.array_split(np.arange(len(data)), 1 + len(data) // 256)
    return np.concatenate([np.asarray(network([values[part] for values in inputs.values()])) for part in parts])


def left_out_forecasts(network: Any, data: Dataset) -> Array:
    """As `predict`, but each by the one member that did not learn from that matrix, and without the distance."""
    count = len(network.body.candidates)
    outputs = np.asarray(network.body(data.inputs))[left_out_by(data), np.arange(len(data)), : 3 * count]
    outputs[:, 2 * count :] = _chance_of_failure(outputs[:, 2 * count :])
    return outputs
