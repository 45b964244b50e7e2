"""A trained model's folder, run with ONNX Runtime. See docs/reference/formats.md."""

import functools
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

import precondor_models
from precondor.advisor import descriptor
from precondor.advisor.descriptor import Descriptor
from precondor.advisor.forecast import Forecast, product_seconds
from precondor.checks import PETSC
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.matrix.canonical import as_matrix
from precondor.matrix.traits import Traits

FORMAT_VERSION = 1
WEIGHTS, SETTINGS, CARD = "model.onnx", "settings.json", "MODEL_CARD.md"
CLASSIFIER, FORECASTER = "classifier", "forecaster"
ModelName = str | os.PathLike[str] | None


def network_inputs(described: list[Descriptor]) -> dict[str, Array]:
    return {
        name: np.array([getattr(each, name) for each in described], np.float32)
        for name in ("image", "detail", "numbers")
    }


def _check_version(settings: dict[str, Any], key: str, newest: int) -> None:
    version = settings[key]
    if type(version) is not int or version < 1:
        raise ValueError(f"its {key} is {version!r}, not a whole number from 1")
    if version > newest:
        raise ValueError(f"its {key} is {version}, and this Precondor reads up to {newest}; upgrade Precondor")


class Model:
    """A classifier shares a weight of one among the candidates, and gives most to the best bet.

    A forecaster gives the logarithms of their set-up costs, then of their iteration costs, in products with A;
    then their chances of failure; and last, how far the matrix lies from the training set.
    """

    def __init__(self, folder: Path) -> None:
        # Without this, ONNX Runtime stores a device identifier and reports its use to Microsoft.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        self.folder = folder
        try:
            self.settings: dict[str, Any] = json.loads((folder / SETTINGS).read_bytes())
            _check_version(self.settings, "format_version", FORMAT_VERSION)
            _check_version(self.settings, "descriptor_version", descriptor.VERSION)
            self.name, self.kind = str(self.settings["name"]), self.settings["kind"]
            self.candidates: tuple[str, ...] = tuple(self.settings["candidates"])
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            weights = (folder / WEIGHTS).read_bytes()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            width = {CLASSIFIER: len(self.candidates), FORECASTER: 3 * len(self.candidates) + 1}[self.kind]
            if self.run([descriptor.describe(as_matrix(np.eye(2)))]).shape != (1, width):
                raise ValueError("its weights and its list of candidates disagree")
            if self.kind == FORECASTER:
                self.confidence([1.0], 0.0)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"Cannot load the model in {folder}: {type(error).__name__}: {error}") from error

    def run(self, described: list[Descriptor]) -> Array:
        inputs = network_inputs(described)
        outputs: Array = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        return outputs

    def chances(self, described: Descriptor) -> dict[str, float]:
        return dict(zip(self.candidates, self.run([described])[0].tolist(), strict=True))

    def forecasts(self, described: Descriptor) -> tuple[dict[str, Forecast], bool]:
        """Also says whether the matrix is unlike the training set."""
        outputs = self.run([described])[0]
        return forecasts_from(outputs, self.candidates, described.traits), bool(outputs[-1] > 1)

    def confidence(self, costs: list[float], failure: float) -> float:
        """The chance that the first of these ascending expected costs is within 25% of the fastest."""
        weights = self.settings["confidence"]
        score = sum(w * x for w, x in zip(weights, confidence_features(costs, failure), strict=True))
        return 1 / (1 + math.exp(-score))


def forecasts_from(outputs: Array, candidates: tuple[str, ...], traits: Traits) -> dict[str, Forecast]:
    outputs, count = outputs.astype(float), len(candidates)
    seconds = (np.exp(outputs[: 2 * count].clip(-20, 20)) * product_seconds(traits)).tolist()
    forecasts = map(Forecast, seconds[:count], seconds[count:], outputs[2 * count : 3 * count].clip(0, 1).tolist())
    return dict(zip(candidates, forecasts, strict=True))


def confidence_features(costs: list[float], failure: float) -> list[float]:
    """A constant, how closely the rivals follow, and the first one's chance of failure."""
    crowd = sum((costs[0] / cost) ** 2 for cost in costs[1:])
    return [1.0, math.log(crowd + 0.02), math.log(failure + 0.01)]


@functools.cache
def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in precondor_models.FOLDER.glob(f"*/{SETTINGS}"))


def model_for(engine: str, named: ModelName) -> ModelName:
    """PETSc's solvers cost otherwise than ours, so that engine has a bundled model of its own name."""
    return PETSC if named is None and engine == PETSC else named


def load_model(model: ModelName = None) -> Model:
    """`model` is a bundled model's name, a folder, or None for the default."""
    if model is None or model in bundled_models():
        return _load_bundled(model or precondor_models.DEFAULT)
    if not isinstance(model, str | os.PathLike) or not (settings := Path(model, SETTINGS)).is_file():
        raise InputError(f"The model {model!r} is not a model folder, nor one of: {', '.join(bundled_models())}.")
    return _load(os.path.abspath(model), settings.stat().st_mtime_ns)  # noqa: PTH100


@functools.cache
def _load_bundled(name: str) -> Model:
    return Model(precondor_models.FOLDER / name)


@functools.lru_cache(maxsize=8)
def _load(folder: str, modified: int) -> Model:
    return Model(Path(folder))
