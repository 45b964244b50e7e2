"""`precondor tune`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

import precondor
from precondor.progress import share_done
from precondor_cli import on_petsc, systems
from precondor_cli.arguments import BlockSize, Candidates, Engine, File, Json, Model, Rhs, Rtol, Threads
from precondor_cli.hints import Hints, with_hints
from precondor_cli.output import UNSOLVED, milliseconds, note, say, say_json


@with_hints
def tune(
    file: File,
    rhs: Rhs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The settings; by default NAME_settings.json.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="The plot; by default beside the settings.")] = None,
    time_limit: Annotated[float, typer.Option(help="Seconds of solving to spend at most.")] = 60.0,
    candidates: Candidates = "all",
    rtol: Rtol = 1e-8,
    threads: Threads = None,
    block_size: BlockSize = None,
    model: Model = None,
    engine: Engine = "own",
    as_json: Json = False,
    *,
    hints: Hints,
) -> None:
    """Search for the fastest settings for systems like this one, for `solve --settings`."""
    from precondor.tuning.plot import plot_searches
    from precondor_training.collection import MatrixFile

    output = systems.checked_output(output or Path(f"{MatrixFile(file).stem}_settings.json"), (".json",), file, rhs)
    plot = systems.checked_output(plot or output.with_suffix(".png"), systems.PLOT_SUFFIXES, file, rhs)
    options = {"candidates": candidates, "rtol": rtol, "threads": threads, "block_size": block_size, "model": model}
    search = _on_petsc if (is_parallel := on_petsc.is_wanted(engine)) else _on_our_own
    system = (on_petsc if is_parallel else systems).read(file, rhs, hints)
    try:
        settings, tuner = search(system, time_limit, options)
    except precondor.SolveError as error:
        note(f"{file}: there is nothing to tune. {error}")
        raise typer.Exit(UNSOLVED) from None
    if tuner is None:  # a rank other than the first
        return
    settings.save(output)
    if as_json:
        say_json({"file": str(file), **dataclasses.asdict(settings), "measurements": tuner.measurements})
    else:
        untuned = f"the automatic solver's {milliseconds(tuner.default_seconds)} ms"
        found = f"{settings}: {settings.speedup:.2f} times as fast as {untuned}"
        found = f"nothing clearly beat {untuned}, so the settings keep it" if settings.candidate == "auto" else found
        say(f"{file}: after {tuner.measurements} measurements, {found}")
    note(f"Settings: {output}")
    if tuner.searches:
        plot_searches(tuner.searches, tuner.default_seconds, plot)
        note(f"Plot: {plot}")


def _on_our_own(system: systems.System, time_limit: float, options: dict[str, Any]) -> Any:
    from precondor.tuning.tune import OwnBench, Tuner

    with share_done("Tuning") as show:
        tuner = Tuner(OwnBench(system.A, system.b, options), time_limit, show)
        return tuner.run(), tuner


def _on_petsc(system: systems.System, time_limit: float, options: dict[str, Any]) -> Any:
    from precondor.backends.petsc.operand import Operand
    from precondor.petsc.bench import tuned
    from precondor.petsc.calls import checked_options

    operand = Operand(system.A)
    return tuned(operand, system.b, checked_options(operand, on_petsc.known_options(options)), time_limit)
