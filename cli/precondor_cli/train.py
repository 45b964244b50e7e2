"""`precondor train`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

from precondor.errors import InputError
from precondor.progress import track
from precondor_cli.arguments import Paper, Seed, Sources, Steps
from precondor_cli.output import needing_extra, note, say


def load_sources(sources: list[Path]) -> Any:
    from precondor_training.collection import find_files
    from precondor_training.dataset import load_dataset

    tables = [path for path in sources if path.suffix.lower() == ".csv"]
    if not tables:
        raise InputError("Name at least one label table (.csv), as `precondor label` writes it.")
    files = find_files(path for path in sources if path not in tables)
    return load_dataset(tables, files, lambda items: track(items, "Describing"))


def train(
    sources: Sources,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")] = Path("model"),
    start: Annotated[str | None, typer.Option("--from", help="Adapt this model, such as 'default'.")] = None,
    classifier: Paper = False,
    seed: Seed = 0,
    steps: Steps = None,
) -> None:
    """Train a model on labelled matrices."""
    from precondor.advisor.model import load_model

    if start and classifier:
        raise typer.BadParameter("--from adapts the default kind of network, so it does not go with --paper.")
    parent, data = load_model(start) if start else None, load_sources(sources)
    with needing_extra("train"):
        from precondor_training.networks import adapting, export, forecaster, paper

    output.mkdir(parents=True, exist_ok=True)
    count = len(data.family_of)
    note(f"Training on {count:,} matrices")
    if classifier:
        plan = paper.Schedule(seed, steps or paper.Schedule.steps)
        difference = export.export_classifier(paper.train(data, plan), data, plan, output)
    else:
        usual = forecaster.ADAPTING if parent else forecaster.Schedule()
        schedule = dataclasses.replace(usual, seed=seed, steps=steps or usual.steps)
        if parent:
            network, schedule, trial = adapting.adapt(data, schedule, parent)
            say(str(trial))
        else:
            network = forecaster.train(data, schedule)
        difference = export.export_forecaster(network, data, schedule, output, parent)
    say(f"{output}: trained on {count:,} matrices; ONNX Runtime agrees with Keras to {difference:.0e}")
