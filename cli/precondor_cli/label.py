"""`precondor label`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from precondor.progress import track
from precondor_cli import on_petsc
from precondor_cli.arguments import Candidates, Engine, Files
from precondor_cli.batch import report_bad_file
from precondor_cli.output import BAD_INPUT, DONE, needing_extra, say


def label(
    files: Files,
    output: Annotated[Path, typer.Option("--output", "-o", help="Made, or resumed.")] = Path("labels.csv"),
    candidates: Candidates = "all",
    families: Annotated[Path | None, typer.Option(help="A CSV with the columns matrix and family.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local workers; by default one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(min=1e-6, help="Seconds a run, until one succeeds; by default 4, or 60 above 100,000 rows."),
    ] = None,
    paper_limits: Annotated[bool, typer.Option("--paper-limits", help="Give every run 3,500 s.")] = False,
    rhs: Annotated[
        str | None,
        typer.Option(help="Any of own,ones,random,product. By default a file's own b, or else ones and random."),
    ] = None,
    stop_at: Annotated[
        float | None, typer.Option(min=1, help="Stop every rival at this multiple of the best time, to label quickly.")
    ] = None,
    engine: Engine = "own",
) -> None:
    """Time every candidate on each matrix."""
    with needing_extra("label"):
        from precondor.preconditioners.candidates import candidate_names
        from precondor_training.collection import find_files, read_families
        from precondor_training.labelling.cluster import connect, label_files
        from precondor_training.labelling.race import Limits, Request
        from precondor_training.labelling.table import LabelTable
        from precondor_training.sides import sides_named

    names, found, family_of = candidate_names(candidates), find_files(files), read_families(families)
    is_parallel, table, sides, refused = on_petsc.is_wanted(engine), None, sides_named(rhs), 0
    with on_petsc.on_first_rank() if is_parallel else contextlib.nullcontext(True) as is_first:
        if is_first:
            table = LabelTable(output)
            sides = table.sides_for(sides, is_parallel)
    request = Request(names, sides, Limits(time_limit, paper_limits, stop_at))
    with contextlib.ExitStack() as stack:
        if is_parallel:
            from precondor_training.labelling.on_petsc import label_on_ranks

            outcomes = label_on_ranks(found, table, family_of, request)
        else:
            assert table
            outcomes = label_files(stack.enter_context(connect(scheduler, workers)), found, table, family_of, request)
        for file, error in track(outcomes, "Labelling", len(found)):
            if error:
                refused += 1
                report_bad_file(file.path, error)
    labels = table.labels if table else []
    matrices = {label.matrix for label in labels}
    solved = {label.matrix for label in labels if label.status == "converged"}
    say(f"{output}: {len(matrices)} matrices, {len(solved)} solved by some candidate; {refused} files refused")
    raise typer.Exit(BAD_INPUT if refused else DONE)
