"""Writes a trained network as a model folder, and checks that ONNX Runtime agrees with Keras."""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from precondor.advisor import descriptor, model
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.dataset import Dataset
from precondor_training.paper_network import Schedule, predict

_AGREEMENT = 1e-4
_CARD = """\
# Model card: {name}

A convolutional network that sees a matrix's 64 × 64 feature image, and gives each of
{candidates} the chance that it is the fastest under GMRES(30).

## Data
{matrices} matrices in {families} families. {unsolved} more were left out, because none of the six solved them.
The labels are measured times, taken on: {machines}.

| fastest | matrices |
|---|---|
{winners}

## Method
The training settings are those of Yamada et al. (CANDAR 2018 workshops): ReLU, dropout {schedule.dropout}, Adam at
{schedule.learning_rate:g}, batches of {schedule.batch}. It ran {schedule.steps:,} steps from seed {schedule.seed}.
The layers and the image's formulas are our own choice, since theirs were not available: 16 filters of 5 × 5 with stride 2,
pooling, 32 filters of 3 × 3, pooling, and 256 dense units. The exported network agrees with Keras to {difference:.0e}.

## Limits
It trained on all of these matrices, so a score on them says nothing of new ones. `precondor evaluate` trains afresh on
held-out splits, and writes its figures to `evaluation/report.md` when given that folder. An image mostly identifies a
matrix's family, and does not show the diagonal. Another processor may favour other candidates.
"""


def export_model(network: Any, data: Dataset, schedule: Schedule, folder: Path) -> float:
    """Returns the largest difference between the two runtimes' probabilities. `folder` changes only on success."""
    expected = predict(network, data.images)
    settings = {
        "format_version": model.FORMAT_VERSION,
        "name": folder.resolve().name,
        "descriptor_version": descriptor.VERSION,
        "candidates": XABCLIB,
        "training": dataclasses.asdict(schedule)
        | {"matrices": len(data), "families": sorted(set(data.families)), "machines": data.machines},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        network.export(str(draft / model.WEIGHTS), format="onnx", verbose=False)
        (draft / model.SETTINGS).write_text(json.dumps(settings, indent=1) + "\n", "utf-8")
        difference = float(np.abs(model.Model(draft).probabilities(data.images) - expected).max())
        if not difference <= _AGREEMENT:
            raise RuntimeError(f"The exported network differs from the trained one by {difference:.1e}.")
        (draft / model.CARD).write_text(_card(folder.resolve().name, data, schedule, difference), "utf-8")
        for file in draft.iterdir():
            file.replace(folder / file.name)
    return difference


def _card(name: str, data: Dataset, schedule: Schedule, difference: float) -> str:
    wins = np.bincount(data.fastest, minlength=len(XABCLIB))
    return _CARD.format(
        name=name,
        candidates=", ".join(f"`{candidate}`" for candidate in XABCLIB),
        matrices=len(data),
        families=len(set(data.families)),
        unsolved=data.unsolved,
        machines=" / ".join(data.machines),
        winners="\n".join(f"| `{candidate}` | {count} |" for candidate, count in zip(XABCLIB, wins, strict=True)),
        schedule=schedule,
        difference=difference,
    )
