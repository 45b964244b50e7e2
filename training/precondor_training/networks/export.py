"""Writes a trained network as a model folder, and checks that ONNX Runtime agrees with Keras."""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from precondor.advisor import descriptor, model
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.dataset import ALL, SIX, Dataset
from precondor_training.evaluation.scores import confidence_inputs, for_all_candidates, picked_slowdowns
from precondor_training.networks import forecaster, paper
from precondor_training.networks.card import card

KERAS_WEIGHTS = "weights.npz"
_AGREEMENT = 1e-3


def export_classifier(network: Any, data: Dataset, schedule: paper.Schedule, folder: Path) -> float:
    settings = _settings(model.CLASSIFIER, XABCLIB, data, schedule, folder)
    return _write(network, paper.predict(network, data), data, settings, folder)


def export_forecaster(
    network: Any, data: Dataset, schedule: forecaster.Schedule, folder: Path, parent: model.Model | None = None
) -> float:
    settings = _settings(model.FORECASTER, network.body.candidates, data, schedule, folder)
    if parent:
        inherited = parent.settings["training"]["families"]
        settings["training"] |= {"adapted_from": parent.name, "families": sorted({*inherited, *data.families})}
    settings["confidence"] = parent.settings["confidence"] if parent else calibrate(network, data)
    return _write(network, forecaster.predict(network, data), data, settings, folder)


def weights_of(parent: model.Model) -> forecaster.Start:
    if parent.kind != model.FORECASTER:
        raise InputError(f"{parent.name} cannot be adapted: only a forecaster can.")
    with np.load(parent.folder / KERAS_WEIGHTS, allow_pickle=False) as archive:
        return forecaster.Start([archive[name] for name in archive.files], parent.candidates)


def calibrate(network: Any, data: Dataset) -> list[float]:
    """Logistic regression, on forecasts for matrices that the forecasting member did not learn from."""
    outputs = for_all_candidates(forecaster.left_out_forecasts(network, data), network.body.candidates, data)
    features, hits, weights = [], [], []
    for contest in (SIX, ALL):
        solved = data.solved(contest)
        part = data.subset(solved)
        if len(part):
            features.append(confidence_inputs(outputs[solved], part, contest))
            hits.append(picked_slowdowns(outputs[solved], part, contest) <= 1.25)
            weights.append(part.family_weights)
    x, sign, weight = np.concatenate(features), 2.0 * np.concatenate(hits) - 1, np.concatenate(weights)
    fit = minimize(lambda w: weight @ np.logaddexp(0, -sign * (x @ w)) + 0.1 * w @ w, np.zeros(x.shape[1]))
    return [round(float(value), 4) for value in fit.x]


def _settings(kind: str, candidates: tuple[str, ...], data: Dataset, schedule: Any, folder: Path) -> dict[str, Any]:
    facts = {"matrices": len(data.family_of), "families": sorted(set(data.families)), "machines": data.machines}
    return {
        "format_version": model.FORMAT_VERSION,
        "name": folder.resolve().name,
        "kind": kind,
        "descriptor_version": descriptor.VERSION,
        "candidates": candidates,
        "training": dataclasses.asdict(schedule) | facts,
    }


def _write(network: Any, expected: Array, data: Dataset, settings: dict[str, Any], folder: Path) -> float:
    """Returns the largest difference between the two runtimes' outputs. `folder` changes only on success."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        network.export(str(draft / model.WEIGHTS), format="onnx", verbose=False)
        if settings["kind"] == model.FORECASTER:
            np.savez(draft / KERAS_WEIGHTS, *network.body.get_weights())
        (draft / model.SETTINGS).write_text(json.dumps(settings, indent=1) + "\n", "utf-8")
        exported = model.Model(draft).run([example.descriptor for example in data.examples])
        difference = float((np.abs(exported - expected) / np.maximum(np.abs(expected), 1)).max())
        if not difference <= _AGREEMENT:
            raise RuntimeError(f"The exported network differs from the trained one by {difference:.1e}.")
        (draft / model.CARD).write_text(card(settings, data, difference), "utf-8")
        for file in draft.iterdir():
            file.replace(folder / file.name)
    return difference
