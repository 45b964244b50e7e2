"""Advice for each real matrix from a model that never saw its family, from `precondor evaluate --keep`."""

import argparse
from pathlib import Path
from typing import Any
from unittest import mock

from precondor.advisor.model import load_model


def fold_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("models", type=Path, help="holds one model folder for each fold")
    parser.add_argument("--labels", type=Path, default=Path("data/suitesparse_labels.csv"))
    return parser


def as_default(model: Path) -> Any:
    """A context in which the bare call uses this model. Naming one would turn the shortcuts for cheap systems off."""
    return mock.patch("precondor.advisor.recommend.model_for", lambda *_: model)


def model_without(family: str, models: Path) -> Path:
    return next(each for each in models.iterdir() if family not in load_model(each).settings["training"]["families"])
