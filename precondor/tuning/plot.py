"""Draws the lines of d-Spline searches through their best points."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from precondor.krylov.parameter import Parameter
from precondor.saving import replacing
from precondor.tuning.spline import Search


def plot_searches(searches: Mapping[str, tuple[Sequence[Parameter], Search]], default: float, path: Path) -> None:
    """A row for each search and a panel for each parameter. Costs are in seconds."""
    columns = max((len(parameters) for parameters, _ in searches.values()), default=1)
    figure = Figure(figsize=(max(3.6 * columns, 7), 2.6 * len(searches) + 0.6), layout="constrained")
    legend: dict[object, Artist] = {}
    for row, (title, (parameters, search)) in enumerate(searches.items()):
        for axis, parameter in enumerate(parameters):
            axes = figure.add_subplot(len(searches), columns, row * columns + axis + 1)
            line = search.line(axis, search.best)
            good = {k: 1000 * cost for k, cost in line.costs.items() if cost < math.inf}
            failed = sorted(line.costs.keys() - good.keys())
            if good:
                axes.plot(1000 * line.fitted(), label="d-Spline")
            axes.plot(list(good), list(good.values()), "ko", label="measured")
            axes.plot(failed, [0.95] * len(failed), "rx", transform=axes.get_xaxis_transform(), label="failed or slow")
            axes.axhline(1000 * default, color="grey", linestyle=":", label="untuned")
            axes.set_xticks(range(line.size), [f"{value:g}" for value in parameter.values], rotation=60, fontsize=8)
            axes.set(title=title, xlabel=parameter.name, ylabel="ms", ylim=(0, 1.15 * axes.get_ylim()[1]))
            legend |= {artist.get_label(): artist for artist in axes.lines}
    figure.legend(handles=list(legend.values()), loc="outside lower center", ncols=4)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
