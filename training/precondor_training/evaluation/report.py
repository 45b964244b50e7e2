"""An evaluation as Markdown, JSON and plots."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from precondor.preconditioners.candidates import XABCLIB
from precondor_training.dataset import Dataset
from precondor_training.evaluation.protocols import Protocol
from precondor_training.evaluation.scores import WORST_SLOWDOWN, Score

Results = list[tuple[Protocol, dict[str, Score]]]


def records(results: Results) -> list[dict[str, Any]]:
    return [
        {"protocol": protocol.title, "picker": picker, "tested": len(score.weights)}
        | {name: getattr(score, name) for name in ("right", "within_quarter", "converges", "slowdown")}
        | {"candidates": XABCLIB, "confusion": score.confusion.tolist()}
        for protocol, scores in results
        for picker, score in scores.items()
    ]


def markdown(data: Dataset, results: Results) -> str:
    lines = [
        "# Evaluation",
        "",
        f"{len(data)} matrices in {len(set(data.families))} families; {data.unsolved} that none of the six solves are "
        f"left out. Slowdown is the geometric mean of the pick's time over the fastest, {WORST_SLOWDOWN:g} at most and "
        f"for a failure. Timed on: {' / '.join(data.machines)}.",
    ]
    for protocol, scores in results:
        lines += ["", f"## {protocol.title}", "", protocol.note, ""]
        lines += _table(
            ["picker", "right", "within 25%", "converges", "slowdown"],
            [
                [picker, f"{s.right:.1%}", f"{s.within_quarter:.1%}", f"{s.converges:.1%}", f"{s.slowdown:.2f}"]
                for picker, s in scores.items()
            ],
        )
        picker, last = list(scores.items())[-1]
        lines += ["", f"Picks of the {picker} (columns), by the fastest (rows):", ""]
        rows = [[name, *map(str, counts)] for name, counts in zip(XABCLIB, last.confusion, strict=True)]
        lines += _table(["fastest", *XABCLIB], rows)
    return "\n".join(lines) + "\n"


def write_report(data: Dataset, results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    text = markdown(data, results) + "\n![Slowdown profiles and confusion tables](plots.png)\n"
    (folder / "report.md").write_text(text, "utf-8")
    figure = Figure(figsize=(11, 4.2 * len(results)), layout="constrained")
    for (protocol, scores), axes in zip(results, figure.subplots(len(results), 2, squeeze=False), strict=True):
        _plot_profiles(axes[0], protocol.title, scores)
        _plot_confusion(axes[1], *list(scores.items())[-1])
    figure.savefig(folder / "plots.png", dpi=80)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def _plot_profiles(axes: Any, title: str, scores: dict[str, Score]) -> None:
    for picker, score in scores.items():
        axes.ecdf(score.slowdowns, weights=score.weights, label=picker)
    axes.set(title=title, xscale="log", xlim=(1, 0.99 * WORST_SLOWDOWN), ylim=(0, 1))
    axes.set(xlabel="time over the fastest candidate's", ylabel="share of matrices within it")
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.legend(loc="lower right")


def _plot_confusion(axes: Any, picker: str, score: Score) -> None:
    axes.imshow(np.sqrt(score.confusion), cmap="Blues", vmax=1.6 * np.sqrt(score.confusion.max()))
    for (row, column), count in np.ndenumerate(score.confusion):
        axes.text(column, row, count, ha="center", va="center")
    axes.set_xticks(range(len(XABCLIB)), XABCLIB, rotation=30, ha="right")
    axes.set_yticks(range(len(XABCLIB)), XABCLIB)
    axes.set(title=picker, xlabel="pick", ylabel="fastest")
