"""`precondor stencil model` and `tune`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from precondor import InputError
from precondor.progress import track
from precondor_cli import systems
from precondor_cli.arguments import Json
from precondor_cli.output import milliseconds, note, say, say_json, say_table

Size = Annotated[int, typer.Option(min=16, max=32768, help="Cells along a side of the grid.")]
Steps = Annotated[int, typer.Option(min=1, max=1024, help="Time steps in a run.")]
Backward = Annotated[bool, typer.Option("--backward", help="The adjoint sweep, not the forward one.")]
Threads = Annotated[int | None, typer.Option(min=1, help="The most threads to try.")]
Plot = Annotated[Path, typer.Option("--output", "-o", help="The plot.")]


def model(
    size: Size = 2048,
    steps: Steps = 16,
    backward: Backward = False,
    threads: Threads = None,
    runs: Annotated[int, typer.Option(min=1, help="Settings to time, spread from the best to the worst.")] = 24,
    output: Plot = Path("stencil_model.png"),
    as_json: Json = False,
) -> None:
    """Predict each setting's time by the published bounds and a refined model, and time some of them."""
    import numpy as np

    from precondor_stencil.performance import published_bounds
    from precondor_stencil.plots import plot_models

    bench, refined = _calibrated(size, steps, backward, threads, output)
    settings = sorted(bench.settings(), key=refined.seconds)
    bounds = {setting: published_bounds(bench, setting) for setting in settings}
    published = min(settings, key=lambda setting: bounds[setting][1])
    spread = [settings[k] for k in np.linspace(0, len(settings) - 1, runs).astype(int)]
    naive = [setting for setting in settings if setting.blocking.depth == 1]
    timed = sorted({published, *spread, *naive}, key=settings.index)
    measured = {setting: bench.seconds(setting, repeats=2) for setting in track(timed, "Timing")}
    if as_json:
        for each in settings:
            times = {"lower": bounds[each][0], "upper": bounds[each][1], "refined": refined.seconds(each)}
            say_json(_record(each) | times | {"triad": bench.triad[each.threads], "measured": measured.get(each)})
        say_json({"best": _record(settings[0]), "published_best": _record(published)})
    else:
        rows = [[str(s), *map(milliseconds, (*bounds[s], refined.seconds(s), measured[s]))] for s in timed]
        say_table(["setting", "lower", "upper", "refined", "measured ms"], rows)
        for count, seconds in bench.triad.items():
            say(f"Triad on {count}: C = {milliseconds(seconds)} ms, {24e-9 * size**2 * steps / seconds:.1f} GB/s")
        say(f"Best by the published upper bound: {published}\nBest by the refined model: {settings[0]}")
    plot_models(bench, refined, measured, output)
    note(f"Plot: {output}")


def tune(
    size: Size = 2048,
    steps: Steps = 16,
    backward: Backward = False,
    threads: Threads = None,
    time_limit: Annotated[float, typer.Option(min=0, help="Seconds for the search itself.")] = 30.0,
    output: Plot = Path("stencil_tune.png"),
    as_json: Json = False,
) -> None:
    """Search for the fastest threads and blocking, starting from the refined model's choice."""
    from precondor.tuning.plot import plot_searches
    from precondor_stencil.performance import search_from

    bench, refined = _calibrated(size, steps, backward, threads, output)
    start, deadline = refined.best(), time.perf_counter() + time_limit
    best, search = search_from(bench, start, lambda: time.perf_counter() < deadline)
    seconds = bench.seconds(best, repeats=3)
    naive = min(value for setting, value in refined.calibration.items() if setting.blocking.depth == 1)
    if as_json:
        say_json(_record(best) | {"seconds": seconds, "naive_seconds": naive, "start": _record(start)})
    else:
        say(f"From {start}, {search.count} measurements led to {best}.")
        say(f"That takes {milliseconds(seconds)} ms, and the naive sweep {milliseconds(naive)} ms. Use:")
        say(f"--threads {best.threads} --blocking {' '.join(map(str, best.blocking))}")
    plot_searches({"backward" if backward else "forward": (bench.parameters, search)}, naive, output)
    note(f"Plot: {output}")


def _calibrated(size: int, steps: int, backward: bool, threads: int | None, output: Path) -> tuple[Any, Any]:
    from precondor.core.options import Options
    from precondor_stencil.performance import RefinedModel
    from precondor_stencil.timing import Bench

    systems.checked_output(output, systems.PLOT_SUFFIXES)
    if (needed := 8 * size**2 * (4 + steps * backward)) > Options().memory:
        raise InputError(f"This needs {needed / 2**30:.0f} GiB, over half the memory. Lower --size or --steps.")
    note("Measuring the triad, and calibrating.")
    bench = Bench(size, steps, backward, threads)
    return bench, RefinedModel(bench)


def _record(setting: Any) -> dict[str, Any]:
    return {"threads": setting.threads, "blocking": list(setting.blocking)}
