"""Advice for each real matrix from a model that never saw its family, from `precondor evaluate --keep`."""

import argparse
from pathlib import Path

from precondor.advisor.model import load_model


def fold_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("models", type=Path, help="holds one model folder for each fold")
    parser.add_argument("--labels", type=Path, default=Path("data/suitesparse_labels.csv"))
    return parser


def model_without(family: str, models: Path) -> Path:
    return next(each for each in models.iterdir() if family not in load_model(each).settings["training"]["families"])
