"""An evaluation as Markdown, JSON and plots."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from precondor.saving import replacing, save_bytes
from precondor_training.dataset import ALL, SIX, Dataset
from precondor_training.evaluation.protocols import Result
from precondor_training.evaluation.scores import MEASURES, WORST_SLOWDOWN

Section = dict[str, list[Result]]  # for each picker, one result a seed


def records(results: list[Result]) -> list[dict[str, Any]]:
    return [
        {"protocol": each.protocol.title, "contest": each.contest.title, "group": each.group, "picker": each.picker}
        | {name: getattr(each.score, name) for name in MEASURES}
        | {
            "tested": len(each.matrices),
            "candidates": each.contest.candidates,
            "confusion": each.score.confusion.tolist(),
        }
        for each in results
    ]


def _sections(results: list[Result]) -> dict[str, Section]:
    sections: dict[str, Section] = defaultdict(lambda: defaultdict(list))
    for each in results:
        sections[f"{each.protocol.title}, {each.contest.title}, {each.group} matrices"][each.picker].append(each)
    return sections


def markdown(data: Dataset, results: list[Result], command: str) -> str:
    real, usual = ~data.generated, ~data.generated & data.with_side(product=False)
    lines = [
        "# Evaluation",
        "",
        f"    {command}",
        "",
        f"{data.count(real):,} real and {data.count(~real):,} generated matrices, timed on: "
        f"{' / '.join(data.machines)}. Of {usual.sum():,} real systems, {(usual & ~data.solved(SIX)).sum()} are left "
        f"out as unsolved among the six, and {(usual & ~data.solved(ALL)).sum()} among all. Slowdown is the geometric "
        f"mean of the pick's time over the fastest, {WORST_SLOWDOWN:g} at most and for a failure. Among all, success "
        "and time include the checks that the automatic solver makes. "
        "A range in brackets is over seeds.",
    ]
    for title, section in _sections(results).items():
        last = list(section.values())[-1][0]
        lines += ["", f"## {title}", "", f"{last.protocol.note} {len(last.matrices):,} picks.", ""]
        rows = [[picker, *(_cell(name, seeds) for name in MEASURES)] for picker, seeds in section.items()]
        lines += _table(["picker", "right", "within 25%", "converges", "slowdown"], rows)
        if last.group == "real" and last.contest == SIX:
            lines += ["", "Picks of the last (columns), by the fastest (rows):", ""]
            rows = [[name, *map(str, row)] for name, row in zip(SIX.candidates, last.score.confusion, strict=True)]
            lines += _table(["fastest", *SIX.candidates], rows)
        if last.group == "real" and last.confidence is not None:
            lines += ["", *_calibration(last)]
    return "\n".join(lines) + "\n"


def _cell(measure: str, seeds: list[Result]) -> str:
    values, style = ([getattr(each.score, measure) for each in seeds], ".2f" if measure == "slowdown" else ".1%")
    return f"{np.mean(values):{style}}" + (f" ({min(values):{style}} to {max(values):{style}})" if values[1:] else "")


def _calibration(result: Result) -> list[str]:
    assert result.confidence is not None
    rows, weights, band = [], result.score.weights, np.digitize(result.confidence, [0.5, 0.7, 0.85])
    for members in (band == k for k in np.unique(band)):
        said, found = (
            np.average(v[members], weights=weights[members])
            for v in (result.confidence, result.score.slowdowns <= 1.25)
        )
        rows.append([f"{said:.0%}", f"{found:.0%}", str(members.sum())])
    return _table(["confidence given", "picks within 25%", "matrices"], rows)


def write_report(data: Dataset, results: list[Result], command: str, folder: Path) -> None:
    text = markdown(data, results, command) + "\n![Slowdown profiles and confusion tables](plots.png)\n"
    save_bytes(folder / "report.md", text.encode())
    sections = _sections([each for each in results if each.group == "real"] or results)
    figure = Figure(figsize=(12, 4.4 * len(sections)), layout="constrained")
    for (title, section), axes in zip(sections.items(), figure.subplots(len(sections), 2, squeeze=False), strict=True):
        _plot_profiles(axes[0], title, section)
        _plot_confusion(axes[1], list(section.values())[-1][0])
    with replacing(folder / "plots.png") as draft:
        figure.savefig(draft, dpi=70)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def _plot_profiles(axes: Any, title: str, section: Section) -> None:
    for picker, seeds in section.items():
        axes.ecdf(seeds[0].score.slowdowns, weights=seeds[0].score.weights, label=picker)
    axes.set(title=title, xscale="log", xlim=(1, 0.99 * WORST_SLOWDOWN), ylim=(0, 1))
    axes.set(xlabel="time over the fastest candidate's", ylabel="share of matrices within it")
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.legend(loc="lower right")


def _plot_confusion(axes: Any, result: Result) -> None:
    confusion, names = result.score.confusion, result.contest.candidates
    axes.imshow(np.sqrt(confusion), cmap="Blues", vmax=1.6 * np.sqrt(confusion.max()))
    for (row, column), count in np.ndenumerate(confusion):
        axes.text(column, row, count or "", ha="center", va="center", fontsize=7)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title=result.picker, xlabel="pick", ylabel="fastest")
