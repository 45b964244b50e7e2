"""`precondor evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from precondor_cli.arguments import Files, Json, Labels, Seed, Steps
from precondor_cli.output import needing_extra, say, say_json, track


def evaluate(
    labels: Labels,
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="Gets the report and plots.")] = Path("evaluation"),
    folds: Annotated[Path | None, typer.Option(help="A CSV with the columns family and fold.")] = None,
    model: Annotated[str | None, typer.Option(help="Score this finished model, and train nothing.")] = None,
    seed: Seed = 0,
    steps: Steps = 1250,
    as_json: Json = False,
) -> None:
    """Score the network on unseen families, and by the paper's protocol."""
    from precondor.advisor.model import load_model
    from precondor_training.collection import find_files, read_folds
    from precondor_training.dataset import Dataset, load_dataset
    from precondor_training.evaluation import protocols, report

    fold_of = read_folds(folds)
    finished = None if model is None else load_model(model)
    data = load_dataset(labels, find_files(files), lambda items: track(items, "Drawing"))

    def chances(training: Dataset, test: Dataset) -> Any:
        if finished:
            return finished.probabilities(test.images)
        with needing_extra("train"):
            from precondor_training.paper_network import Schedule, predict, train_network

        return predict(train_network(training, Schedule(seed, steps)), test.images)

    if finished:
        chosen = protocols.as_trained(data, finished)
    else:
        chosen = [protocols.unseen_families(data, fold_of), protocols.paper_protocol(data, seed)]
    output.mkdir(parents=True, exist_ok=True)
    results = [(each, protocols.evaluate(data, each, chances, lambda sets: track(sets, "Scoring"))) for each in chosen]
    report.write_report(data, results, output)
    if as_json:
        for record in report.records(results):
            say_json(record)
    else:
        say(report.markdown(data, results))
