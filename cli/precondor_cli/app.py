"""Gathers the subcommands, and turns a user's mistake into a message and an exit code."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

import precondor
from precondor_cli import (
    compare,
    download,
    evaluate,
    generate,
    image,
    label,
    recommend,
    run,
    serve,
    solve,
    stencil,
    train,
    tune,
    warm,
)
from precondor_cli.output import BAD_INPUT, cause_of, note, show_warning

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    solve.solve,
    recommend.recommend,
    compare.compare,
    tune.tune,
    image.image,
    warm.warm,
    serve.serve,
    download.download,
    generate.generate,
    label.label,
    train.train,
    evaluate.evaluate,
):
    app.command()(command)
app.command(context_settings=run.CONTEXT)(run.run)
app.add_typer(stencil.app, name="stencil")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"precondor {precondor.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Solves sparse linear systems, and chooses the preconditioner for you."""


def _set_up_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # an old Windows console lacks most of Unicode
    warnings.showwarning = show_warning
    # In a batch, the same words are news for each file.
    warnings.filterwarnings("always", category=precondor.PrecondorWarning, append=True)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def main() -> None:
    if sys.argv[1:2] != ["run"]:  # another's program keeps Python's own settings
        _set_up_output()
    try:
        app(prog_name="precondor")
    except run.Launch as raised:
        launch = raised
    except (precondor.InputError, MemoryError, OSError) as error:
        note(f"error: {cause_of(error)}")
        sys.exit(BAD_INPUT)
    launch.run()
