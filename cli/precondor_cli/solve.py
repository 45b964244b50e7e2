"""`precondor solve`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import precondor
from precondor_cli import on_petsc, systems
from precondor_cli.arguments import (
    BlockSize,
    Candidates,
    Engine,
    Files,
    Json,
    Model,
    Rhs,
    Rtol,
    Service,
    Threads,
    Token,
)
from precondor_cli.batch import run_batch
from precondor_cli.hints import Hints, with_hints
from precondor_cli.output import DONE, UNSOLVED, say, say_json, show_log


@with_hints
def solve(
    files: Files,
    rhs: Rhs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write x here: .mtx, .npy, .txt, .petsc, or a folder.")
    ] = None,
    preconditioner: Annotated[str, typer.Option(help="Naming one turns selection and fallback off.")] = "auto",
    method: Annotated[str, typer.Option(help="The Krylov method.")] = "auto",
    candidates: Candidates = "all",
    rtol: Rtol = 1e-8,
    atol: Annotated[float, typer.Option(help="The absolute residual that is enough.")] = 0.0,
    error_limit: Annotated[
        float | None, typer.Option(help="The relative error in x that is enough; by default 1e5 times rtol.")
    ] = None,
    restart: Annotated[int | None, typer.Option(help="A fixed restart length for GMRES.")] = None,
    max_iterations: Annotated[int | None, typer.Option(help="Krylov steps, over all attempts.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for each system.")] = None,
    memory_limit: Annotated[float | None, typer.Option(help="Bytes for each system.")] = None,
    policy: Annotated[str, typer.Option(help="time, accuracy, memory or stable.")] = "time",
    threads: Threads = None,
    block_size: BlockSize = None,
    settings: Annotated[Path | None, typer.Option(help="A file from `precondor tune`.")] = None,
    remember: Annotated[Path | None, typer.Option(help="Note here what won, and start there next time.")] = None,
    model: Model = None,
    service: Service = None,
    token: Token = None,
    engine: Engine = "own",
    as_json: Json = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Tell each decision and its reason.")] = False,
    *,
    hints: Hints,
) -> None:
    """Solve Ax = b for each matrix. b is --rhs, the file's own, or NAME_b.* beside it. With no b it is a trial."""
    options: dict[str, Any] = {name: value for name, value in locals().items() if name not in _OWN_ARGUMENTS}
    from precondor.core.options import Options
    from precondor.core.wire import SolutionMessage
    from precondor_training.collection import find_files

    if verbose:
        show_log()
    if is_parallel := on_petsc.is_wanted(engine):
        options = on_petsc.known_options(options)
    else:
        Options(**options)  # a wrong option is reported once, before any file is read
    targets = _targets(find_files(files), output, rhs) if output else {}

    used_as_rhs: set[Path | None] = set()

    def handle(path: Path) -> int:
        if path in used_as_rhs:
            return DONE
        A, b, source = (on_petsc if is_parallel else systems).read(path, rhs, hints, needs_rhs=output is not None)
        used_as_rhs.add(source)
        if is_parallel:
            solution = precondor.petsc.solve(A, b, x := b.duplicate(), **options, raise_on_failure=False)
        else:
            x = (solution := precondor.solve(A, b, **options, raise_on_failure=False)).x
        if output and solution.solved:
            systems.refuse_to_overwrite(targets[path], source)
            (on_petsc if is_parallel else systems).write_x(targets[path], x)
        if as_json:
            answer = json.loads(SolutionMessage.model_validate(solution).model_dump_json())
            say_json({"file": str(path), **answer, "made_up_rhs": source is None})
        else:
            say(_story(path, source, solution))
        return DONE if solution.solved else UNSOLVED

    run_batch(files, as_json, handle)


_OWN_ARGUMENTS = ("files", "rhs", "output", "as_json", "verbose", "hints", "engine")


def _targets(files: list[Any], output: Path, rhs: Path | None) -> dict[Path, Path]:
    if output.suffix.lower() in systems.X_SUFFIXES:
        targets = {file.path: output for file in files}
    elif output.suffix and not output.is_dir():
        raise precondor.InputError(f"--output must be a folder, or end in one of {', '.join(systems.X_SUFFIXES)}.")
    else:
        targets = {file.path: output / f"{file.stem}_x.mtx" for file in files}
    if len(set(targets.values())) < len(targets):
        raise precondor.InputError(
            "Several solutions would go to one file. Name a folder, and give the matrices distinct names."
        )
    for target in targets.values():
        systems.refuse_to_overwrite(target, rhs, *targets)
        target.parent.mkdir(parents=True, exist_ok=True)
    return targets


def _story(path: Path, source: Path | None, solution: Any) -> str:
    advice = solution.recommendation
    lines = [
        f"{path}: {solution.status} with {solution.preconditioner} and {solution.method} in {solution.iterations:,} "
        f"iterations, residual {solution.residual:.1e}"
    ]
    if solution.error_estimate is not None:
        lines[0] += f", error about {solution.error_estimate:.0e}"
    count = f"{len(solution.columns):,} right-hand sides" if solution.columns else "b"
    lines.append(f"{count} from {source}" if source else "a trial: b is MADE UP, as A times a vector of ones")
    if advice:
        lines.append(f"picked {advice.ranking[0]} ({advice.source}, model {advice.model})")
    if len(solution.attempts) > 1:
        lines += map(str, solution.attempts)
    return "\n  ".join(lines + [solution.message] * (solution.status != "converged"))
