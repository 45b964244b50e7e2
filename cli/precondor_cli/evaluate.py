"""`precondor evaluate`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from precondor.progress import track
from precondor_cli.arguments import Json, Paper, Seed, Sources, Steps
from precondor_cli.output import needing_extra, say, say_json
from precondor_cli.train import load_sources


def evaluate(
    sources: Sources,
    output: Annotated[Path, typer.Option("--output", "-o", help="Gets the report and plots.")] = Path("evaluation"),
    folds: Annotated[Path | None, typer.Option(help="A CSV with the columns family and fold.")] = None,
    model: Annotated[str | None, typer.Option(help="Score this finished model, and train nothing.")] = None,
    classifier: Paper = False,
    ablation: Annotated[bool, typer.Option("--ablation", help="Also score trees, and each branch alone.")] = False,
    keep: Annotated[Path | None, typer.Option(help="Gets the model of each fold of unseen families.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds to train with, on unseen families.")] = 1,
    seed: Seed = 0,
    steps: Steps = None,
    as_json: Json = False,
) -> None:
    """Score a network on unseen families, and by the paper's protocol."""
    from precondor.advisor.model import load_model
    from precondor_training.collection import read_folds
    from precondor_training.evaluation import pickers, protocols, report

    fold_of, finished, data = read_folds(folds), load_model(model) if model else None, load_sources(sources)
    baselines = [("always the best single choice", pickers.constant), ("Xabclib's fixed list", pickers.xabclib_list)]

    def network(seed: int, keep: Path | None = None) -> tuple[str, pickers.Picker]:
        if classifier:
            return "the paper's network, after ruling out", pickers.paper_network(seed, steps)
        return "network on pictures and statistics", pickers.forecasting_network(seed, steps, keep)

    if finished:
        compared = [*baselines, (finished.name, pickers.finished(finished))]
        jobs = [(each, name, pick) for each in protocols.as_trained(data, finished) for name, pick in compared]
    else:
        parts = [
            ("network on pictures alone", pickers.forecasting_network(seed, steps, numbers=False)),
            ("network on statistics alone", pickers.forecasting_network(seed, steps, pictures=False)),
            ("extra trees on statistics", pickers.trees),
        ]
        networks = [network(seed, keep), *(network(seed + k) for k in range(1, seeds))]
        unseen, leaky = protocols.unseen_families(data, fold_of), protocols.paper_protocol(data, seed)
        jobs = [(unseen, name, pick) for name, pick in baselines + parts * ablation + networks]
        jobs += [(leaky, name, pick) for name, pick in [*baselines, network(seed)]]
    output.mkdir(parents=True, exist_ok=True)
    with needing_extra("train"):
        results = [result for job in track(jobs, "Scoring") for result in protocols.evaluate(data, *job)]
    command = shlex.join(["precondor", *sys.argv[1:]])
    report.write_report(data, results, command, output)
    if as_json:
        for record in report.records(results):
            say_json(record)
    else:
        say(report.markdown(data, results, command))
