"""`precondor train`."""

from pathlib import Path
from typing import Annotated

import typer

from precondor_cli.arguments import Files, Labels, Seed, Steps
from precondor_cli.output import needing_extra, note, say, track


def train(
    labels: Labels,
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")] = Path("model"),
    seed: Seed = 0,
    steps: Steps = 1250,
) -> None:
    """Train the network on labelled matrices."""
    from precondor_training.collection import find_files
    from precondor_training.dataset import load_dataset

    data = load_dataset(labels, find_files(files), lambda items: track(items, "Drawing"))
    with needing_extra("train"):
        from precondor_training.export import export_model
        from precondor_training.paper_network import Schedule, train_network

    output.mkdir(parents=True, exist_ok=True)
    schedule = Schedule(seed, steps)
    note(f"Training on {len(data)} matrices")
    difference = export_model(train_network(data, schedule), data, schedule, output)
    say(f"{output}: trained on {len(data)} matrices; ONNX Runtime agrees with Keras to {difference:.0e}")
