"""A trained model's folder, run with ONNX Runtime."""

import functools
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

import precondor_models
from precondor.advisor import descriptor
from precondor.advisor.descriptor import Descriptor
from precondor.advisor.image import SIDE
from precondor.compiled.jit import Array
from precondor.errors import InputError

FORMAT_VERSION = 1
WEIGHTS, SETTINGS, CARD = "model.onnx", "settings.json", "MODEL_CARD.md"
ModelName = str | os.PathLike[str] | None


class Model:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        self.folder = folder
        try:
            self.settings: dict[str, Any] = json.loads((folder / SETTINGS).read_bytes())
            versions = self.settings["format_version"], self.settings["descriptor_version"]
            if versions != (FORMAT_VERSION, descriptor.VERSION):
                raise ValueError(f"its format and descriptor versions are {versions}; upgrade Precondor")
            self.name = str(self.settings["name"])
            self.candidates: tuple[str, ...] = tuple(self.settings["candidates"])
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            weights = (folder / WEIGHTS).read_bytes()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            if self.probabilities(np.zeros((1, SIDE, SIDE, 3), np.uint8)).shape != (1, len(self.candidates)):
                raise ValueError("its weights and its list of candidates disagree")
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"Cannot load the model in {folder}: {type(error).__name__}: {error}") from error

    def probabilities(self, images: Array) -> Array:
        """For each image, the chance that each candidate is the fastest."""
        chances: Array = self._session.run(None, {"image": images.astype(np.float32)})[0]
        return chances

    def scores(self, described: Descriptor) -> dict[str, float]:
        return dict(zip(self.candidates, self.probabilities(described.image[None])[0].tolist(), strict=True))


def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in precondor_models.FOLDER.glob(f"*/{SETTINGS}"))


def load_model(model: ModelName = None) -> Model:
    """`model` is a bundled model's name, a folder, or None for the default."""
    if model is None or model == "default":
        return _load(precondor_models.FOLDER / precondor_models.DEFAULT, 0)
    if model in bundled_models():
        return _load(precondor_models.FOLDER / model, 0)
    if not isinstance(model, str | os.PathLike) or not (settings := Path(model, SETTINGS)).is_file():
        raise InputError(f"The model {model!r} is not a model folder, nor one of: {', '.join(bundled_models())}.")
    return _load(Path(model).resolve(), settings.stat().st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _load(folder: Path, modified: int) -> Model:
    return Model(folder)
