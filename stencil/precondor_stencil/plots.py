"""Pictures of fields, of a fit, and of the performance models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from precondor.compiled.jit import Array
from precondor.saving import replacing
from precondor_stencil.assimilation import Fit
from precondor_stencil.performance import RefinedModel, published_bounds
from precondor_stencil.timing import Bench, Setting

_MOST_PIXELS = 512


def _draw(axes: Any, field: Array, title: str, **style: Any) -> Any:
    stride = -(-max(field.shape) // _MOST_PIXELS)
    axes.set(title=title, xticks=[], yticks=[])
    return axes.imshow(field[::stride, ::stride], **{"vmin": 0, "vmax": 1} | style)


def plot_fields(fields: Array, times: Array, path: Path) -> None:
    shown = np.unique(np.linspace(0, len(fields) - 1, 5).round().astype(int))
    figure = Figure(figsize=(2.6 * len(shown) + 1, 2.9), layout="constrained")
    panels = figure.subplots(1, len(shown), squeeze=False)[0]
    images = [_draw(axes, fields[k], f"t = {times[k]:g}") for axes, k in zip(panels, shown, strict=True)]
    figure.colorbar(images[0], ax=list(panels), label="φ")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)


def plot_fit(fit: Fit, observed: Array, fitted: Array, time: float, path: Path) -> None:
    """`observed` and `fitted` are the fields at `time`."""
    figure = Figure(figsize=(11, 6.6), layout="constrained")
    (start, seen, model), (error, misfit, m) = figure.subplots(2, 3)
    _draw(start, fit.initial, "fitted, t = 0")
    _draw(seen, observed, f"observed, t = {time:g}")
    figure.colorbar(_draw(model, fitted, f"fitted, t = {time:g}"), label="φ")
    reach = float(np.abs(fitted - observed).max()) or 1.0
    figure.colorbar(_draw(error, fitted - observed, "fitted − observed", vmin=-reach, vmax=reach, cmap="RdBu"))
    misfit.semilogy(np.maximum(fit.history[:, 0], 1e-17))
    misfit.set(title=f"misfit {fit.misfit:.3g}", xlabel="iteration")
    m.plot(fit.history[:, 1])
    m.set(title=f"m = {fit.m:.5f}", xlabel="iteration")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)


def plot_models(bench: Bench, model: RefinedModel, measured: Mapping[Setting, float], path: Path) -> None:
    figure = Figure(figsize=(5 * len(bench.threads[:4]) + 1, 4.2), layout="constrained")
    counts = sorted({setting.threads for setting in measured})
    for axes, threads in zip(figure.subplots(1, len(counts), squeeze=False, sharey=True)[0], counts, strict=True):
        settings = sorted((setting for setting in measured if setting.threads == threads), key=model.seconds)
        bounds = 1000 * np.array([published_bounds(bench, setting) for setting in settings])
        axes.vlines(range(len(settings)), *bounds.T, color="silver", linewidth=3, label="published bounds")
        axes.plot([1000 * model.seconds(setting) for setting in settings], label="refined model")
        axes.plot([1000 * measured[setting] for setting in settings], "k.", label="measured")
        axes.axhline(1000 * bench.triad[threads], color="grey", linestyle=":", label="triad, C")
        axes.set(title=f"threads: {threads}", xlabel="settings, in the refined model's order", ylabel="ms")
    axes.set_ylim(0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
