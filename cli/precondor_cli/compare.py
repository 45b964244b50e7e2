"""`precondor compare`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import precondor
from precondor.progress import track
from precondor.saving import replacing
from precondor_cli import systems
from precondor_cli.arguments import Candidates, File, Json, Model, Rhs, Rtol
from precondor_cli.hints import Hints, with_hints
from precondor_cli.output import DONE, UNSOLVED, milliseconds, note, say_json, say_table

_PATIENCE = 25  # times the best so far


@with_hints
def compare(
    file: File,
    rhs: Rhs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The plot; by default NAME_compare.png.")
    ] = None,
    candidates: Candidates = "all",
    rtol: Rtol = 1e-8,
    time_limit: Annotated[float, typer.Option(min=0, help="Seconds for each candidate.")] = 60.0,
    model: Model = None,
    as_json: Json = False,
    *,
    hints: Hints,
) -> None:
    """Race the candidates on one system, on one thread, and plot how each converges."""
    from precondor_training.collection import MatrixFile

    output = output or Path(f"{MatrixFile(file).stem}_compare.png")
    systems.checked_output(output, systems.PLOT_SUFFIXES, file, rhs)
    A, b, _ = systems.read(file, rhs, hints)
    ranking, best, runs = precondor.recommend(A, candidates, model=model).ranking, math.inf, []
    for name in track(ranking, "Racing"):
        seconds, solution = _time(A, b, name, rtol, min(time_limit, _PATIENCE * best))
        best = min(best, seconds) if solution.solved else best
        runs.append((name, seconds, solution))
    runs.sort(key=lambda run: (not run[2].solved, run[1]))
    if as_json:
        for name, seconds, solution in runs:
            facts = {key: getattr(solution, key) for key in ("status", "converged", "solved", "iterations", "residual")}
            say_json({"candidate": name, "recommended": name == ranking[0], "seconds": seconds, **facts})
    else:
        rows = [
            [
                name + " (recommended)" * (name == ranking[0]),
                s.status,
                milliseconds(seconds),
                f"{s.iterations:,}",
                f"{s.residual:.1e}",
            ]
            for name, seconds, s in runs
        ]
        say_table(["candidate", "status", "ms", "steps", "residual"], rows)
    _plot(runs, ranking[0], output)
    note(f"Plot: {output}")
    raise typer.Exit(DONE if best < math.inf else UNSOLVED)


def _time(A: Any, b: Any, name: str, rtol: float, limit: float) -> tuple[float, Any]:
    """The best of a few runs."""
    from precondor.tuning.stopwatch import timed_solve

    runs: list[tuple[float, Any]] = []
    while len(runs) < 3 and sum(run[0] for run in runs) < 0.5 + limit * (len(runs) < 2) * (limit < 0.5):
        runs.append(timed_solve(A, b, rtol=rtol, preconditioner=name, time_limit=limit, threads=1))
    return min(runs, key=lambda run: (not run[1].solved, run[0]))


def _plot(runs: list[tuple[str, float, Any]], recommended: str, output: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for k, (name, seconds, solution) in enumerate(runs):
        axes.semilogy(
            solution.history.clip(1e-17, 1e3),
            "-" if solution.solved else ":",
            marker="o" if solution.iterations < 3 else "",
            color="black" if name == recommended else colormaps["tab20"](k % 20),
            linewidth=3 if name == recommended else 1.3,
            label=f"{name}{' (recommended)' * (name == recommended)}, {milliseconds(seconds)} ms",
        )
    axes.set_xscale("symlog", linthresh=2)
    axes.set(xlabel="step", ylabel="relative residual", xlim=(0, None))
    figure.legend(loc="outside right upper", fontsize=9)
    with replacing(output) as draft:
        figure.savefig(draft, dpi=100)
