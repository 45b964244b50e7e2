"""`precondor stencil simulate` and `assimilate`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

from precondor import InputError
from precondor.progress import share_done
from precondor_cli import systems
from precondor_cli.arguments import Json, Threads
from precondor_cli.output import DONE, UNSOLVED, note, say, say_json

Output = Annotated[Path, typer.Option("--output", "-o", help="An .npz file. A picture goes beside it.")]
Size = Annotated[int, typer.Option(min=1, max=16384, help="Cells along a side of the example field.")]
Tau = Annotated[float | None, typer.Option(help="τ; by default the file's own, or 1.")]
Epsilon = Annotated[float | None, typer.Option(help="ε; by default the file's own, or 1.")]
Spacing = Annotated[float | None, typer.Option(help="A cell's side; by default the file's own, or 1.")]
Dt = Annotated[float | None, typer.Option(help="The time step; by default the file's own, or a stable one.")]
Tiles = Annotated[tuple[int, int, int] | None, typer.Option(help="Tile rows, tile columns and depth, from `tune`.")]
_TWIN_TIMES = (2, 6, 10, 14, 18)  # in units of τ


def simulate(
    initial: Annotated[
        Path | None, typer.Argument(help="An .npz file with the array `initial`; by default three grains.")
    ] = None,
    output: Output = Path("fields.npz"),
    m: Annotated[float, typer.Option(help="The driving force, between -0.5 and 0.5.")] = 0.2,
    steps: Annotated[int, typer.Option(min=1, max=10**8, help="Time steps.")] = 200,
    snapshots: Annotated[int, typer.Option(min=1, max=10**5, help="Fields to keep, evenly spaced.")] = 5,
    size: Size = 128,
    tau: Tau = None,
    epsilon: Epsilon = None,
    spacing: Spacing = None,
    dt: Dt = None,
    threads: Threads = None,
    blocking: Tiles = None,
    as_json: Json = False,
) -> None:
    """Run the forward model. Its output can be assimilated."""
    import numpy as np

    import precondor_stencil
    from precondor_stencil import equation, files, plots, simulation

    picture = _picture_beside(output, initial)
    arrays = files.read_arrays(initial, "initial") if initial else {}
    field = files.constants(arrays, tau=tau, epsilon=epsilon, spacing=spacing, dt=dt)
    step = equation.schedule(field, [0], equation.checked_m(m))[0]
    field = dataclasses.replace(field, dt=step)
    times = step * np.unique(np.ceil(np.arange(1, snapshots + 1) * steps / snapshots))
    start = arrays["initial"] if initial else simulation.grains(field, size)
    with share_done("Simulating") as show:
        fields = precondor_stencil.simulate(
            field, start, m, times, threads=threads, blocking=blocking, callback=lambda time: show(time / times[-1])
        )
    files.write_arrays(output, field, fields=fields, times=times, initial=start, m=m)
    plots.plot_fields(fields, times, picture)
    note(f"Fields: {output}\nPicture: {picture}")
    if as_json:
        say_json({"steps": steps, "dt": step, "time": times[-1], "mean": fields[-1].mean()})
    else:
        say(f"{steps:,} steps of {step:g} took the mean of φ from {start.mean():.4f} to {fields[-1].mean():.4f}")


def assimilate(
    observations: Annotated[
        Path | None, typer.Argument(help="An .npz file with `fields` (time, row, column) and `times`.")
    ] = None,
    twin: Annotated[float | None, typer.Option(help="Make the observations, from this m.")] = None,
    output: Output = Path("fit.npz"),
    start: Annotated[float, typer.Option(help="The first guess of m.")] = 0.0,
    size: Size = 128,
    noise: Annotated[float, typer.Option(min=0, max=0.15, help="Standard deviation of a twin's noise.")] = 0.01,
    seed: Annotated[int, typer.Option(min=0, help="Of a twin's noise.")] = 0,
    tau: Tau = None,
    epsilon: Epsilon = None,
    spacing: Spacing = None,
    dt: Dt = None,
    max_iterations: Annotated[int, typer.Option(help="Of L-BFGS-B.")] = 1000,
    memory_limit: Annotated[float, typer.Option(help="Bytes for the gradient's checkpoints.")] = 2**30,
    threads: Threads = None,
    blocking: Tiles = None,
    as_json: Json = False,
) -> None:
    """Fit m and the initial field to observed fields."""
    import numpy as np

    import precondor_stencil
    from precondor_stencil import equation, files, plots, simulation

    if (observations is None) == (twin is None):
        raise InputError("Give either a file of observations or --twin M.")
    picture = _picture_beside(output, observations)
    arrays = files.read_arrays(observations, "fields", "times") if observations else {}
    field = files.constants(arrays, tau=tau, epsilon=epsilon, spacing=spacing, dt=dt)
    speed: dict[str, Any] = {"threads": threads, "blocking": blocking}
    if twin is not None:
        step = equation.schedule(field, [0], equation.LARGEST_M)[0]
        field = dataclasses.replace(field, dt=step)
        times = step * np.unique(np.ceil(np.array(_TWIN_TIMES) * field.tau / step - 1e-9))
        clean = precondor_stencil.simulate(field, simulation.grains(field, size), twin, times, **speed)
        arrays = {"fields": np.random.default_rng(seed).normal(clean, noise), "times": times}
    observed, times = arrays["fields"], arrays["times"]

    def report(iteration: int, misfit: float, m: float) -> None:
        if iteration < 5 or iteration % 20 == 0:
            note(f"iteration {iteration}: misfit {misfit:.5f}, m = {m:.5f}")

    limits: dict[str, Any] = {"max_iterations": max_iterations, "memory_limit": memory_limit}
    fit = precondor_stencil.assimilate(field, observed, times, m=start, callback=report, **limits, **speed)
    fitted = precondor_stencil.simulate(field, fit.initial, fit.m, times, **speed)
    files.write_arrays(output, field, fields=fitted, times=times, initial=fit.initial, m=fit.m, history=fit.history)
    plots.plot_fit(fit, observed[-1], fitted[-1], times[-1], picture)
    note(f"Fit: {output}\nPicture: {picture}")
    if as_json:
        facts = {name: getattr(fit, name) for name in ("m", "misfit", "converged", "message")}
        say_json(facts | {"iterations": len(fit.history), "true_m": twin})
    else:
        truth = "" if twin is None else f" (truly {twin:g})"
        say(f"m = {fit.m:.6f}{truth}, misfit {fit.misfit:.3g} after {len(fit.history)} iterations: {fit.message}")
    raise typer.Exit(DONE if fit.converged else UNSOLVED)


def _picture_beside(output: Path, source: Path | None) -> Path:
    return systems.checked_output(output, (".npz",), source).with_suffix(".png")
