"""Draws the lines of a search through its best setting."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from precondor.krylov.parameter import Parameter
from precondor.saving import replacing
from precondor.tuning.search import Search


class Scale(NamedTuple):
    name: str
    labels: Sequence[str]
    ordered: bool = True


class Drawn(NamedTuple):
    scales: Sequence[Scale]
    search: Search
    untuned: float  # seconds


def plot_searches(searches: Mapping[str, tuple[Sequence[Parameter], Search]], untuned: float, path: Path) -> None:
    rows = {
        title: Drawn([Scale(p.name, [f"{value:g}" for value in p.values]) for p in parameters], search, untuned)
        for title, (parameters, search) in searches.items()
    }
    with replacing(path) as draft:
        figure_of(rows).savefig(draft, dpi=100)


def figure_of(rows: Mapping[str, Drawn]) -> Figure:
    """A row for each search that has found something, and a panel for each parameter."""
    rows = {title: row for title, row in rows.items() if row.search.best is not None}
    columns = max((len(row.scales) for row in rows.values()), default=1)
    figure = Figure(figsize=(max(3.6 * columns, 7), 2.6 * len(rows) + 0.6), layout="constrained")
    legend: dict[object, Artist] = {}
    for row, (title, (scales, search, untuned)) in enumerate(rows.items()):
        for axis, scale in enumerate(scales):
            axes, line = figure.add_subplot(len(rows), columns, row * columns + axis + 1), search.line(axis)
            good = {k: 1000 * seconds for k, seconds in line.measured.items() if seconds < math.inf}
            failed = sorted(line.measured.keys() - good.keys())
            axes.plot(1000 * line.fitted, "-" if scale.ordered else "_", markersize=20, label="d-Spline")
            axes.plot(list(good), list(good.values()), "ko", label="measured")
            axes.plot(failed, [0.95] * len(failed), "rx", transform=axes.get_xaxis_transform(), label="failed or slow")
            if untuned < math.inf:
                axes.axhline(1000 * untuned, color="grey", linestyle=":", label="untuned")
            axes.set_xticks(range(len(scale.labels)), scale.labels, rotation=60, fontsize=8, parse_math=False)
            axes.set_title(title, parse_math=False)
            axes.set(xlabel=scale.name, ylabel="ms", ylim=(0, 1.15 * axes.get_ylim()[1]))
            legend |= {artist.get_label(): artist for artist in axes.lines}
    figure.legend(handles=list(legend.values()), loc="outside lower center", ncols=4)
    return figure
