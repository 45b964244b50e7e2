"""A model's card."""

from collections import Counter
from typing import Any

import numpy as np

from precondor.advisor.model import CLASSIFIER
from precondor_training.dataset import ALL, SIX, Dataset
from precondor_training.labelling.table import PETSC_MARK

_CLASSIFIER = """\
A convolutional network sees a matrix's 64 × 64 feature image, and gives each of the paper's six preconditioners
a weight, which is largest for the best bet under GMRES(30). The training settings are those of Yamada et al.
(CANDAR 2018 workshops): ReLU, dropout {dropout}, Adam at {learning_rate:g}, batches of {batch}. The layers, the image's
formulas and the loss are our own choice, since theirs were not available:
16 filters of 5 × 5 with stride 2, pooling, 32 filters of 3 × 3,
pooling, and 256 dense units. The loss is the cross-entropy among the candidates that apply, plus the slowdown of
the pick. No family may outweigh the rest, and half of the images are turned round, as by reversing the unknowns."""
_FORECASTER = """\
It forecasts each candidate's set-up time, iteration time and chance of failure, and ranks by expected time. A
small CNN reads the value, density and size channels, and coarser ones for sign, size against the diagonal, and
asymmetry. Its features and about a hundred statistics feed six dense networks, whose outputs are averaged.
Stopped runs count as lower bounds. It was trained by AdamW at {learning_rate:g}, in batches of {batch}."""
_CARD = """\
# Model card: {name}

## Method
{method}
It ran {steps:,} steps from seed {seed}{origin}.{kept} The exported network agrees with Keras to {difference:.0e}.

## Data
{real:,} real and {generated:,} generated matrices, in {families} families.
The labels are measured times, taken on: {machines}.

| fastest | systems |
|---|---|
{winners}

## Split, baselines and figures
This model trained on all of these matrices, so a score on them says nothing of new ones. `precondor evaluate`
trains the same network afresh on held-out splits. For a bundled model its report, with the command that
reproduces it, is [evaluation/report.md](evaluation/report.md).

## Limits
The times are for {engine}, a tolerance of 1e-8, and these right-hand sides: {sides}. Another processor,
tolerance or right-hand side may favour other candidates. {large} of the matrices have over 100,000 rows, and the
largest has {largest:,}; beyond that the network extrapolates.
"""


def card(settings: dict[str, Any], data: Dataset, difference: float) -> str:
    training, classifier = settings["training"], settings["kind"] == CLASSIFIER
    contest, sizes = (SIX if classifier else ALL, np.array([each.descriptor.traits.n for each in data.examples]))
    wins = np.bincount(data.seconds(contest)[data.solved(contest)].argmin(axis=1), minlength=len(contest.candidates))
    counts = dict(zip(contest.candidates, wins, strict=True))
    return _CARD.format(
        name=settings["name"],
        method=(_CLASSIFIER if classifier else _FORECASTER).format(**training),
        steps=training["steps"],
        seed=training["seed"],
        origin=f", starting from the model `{training['adapted_from']}`" if "adapted_from" in training else "",
        kept="" if training["learning_rate"] else " Held-out labels showed no gain, so that model's weights were kept.",
        difference=difference,
        real=data.count(~data.generated),
        generated=data.count(data.generated),
        sides=", ".join(f"{side} ({count:,})" for side, count in Counter(each.side for each in data.examples).items()),
        families=len(set(data.families)),
        machines=" / ".join(data.machines),
        winners="\n".join(f"| `{name}` | {counts[name]} |" for name in settings["candidates"]),
        engine="PETSc's solvers on those ranks" if any(PETSC_MARK in each for each in data.machines) else "one thread",
        large=data.count(sizes > 100_000),
        largest=int(sizes.max()),
    )
