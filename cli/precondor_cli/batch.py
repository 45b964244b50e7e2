"""Runs a subcommand over many files, in order, and goes on past a bad one."""

from collections.abc import Callable
from pathlib import Path

import typer

from precondor.errors import InputError
from precondor.progress import track
from precondor_cli.output import BAD_INPUT, DONE, cause_of, note, say_json


def run_batch(paths: list[Path], as_json: bool, handle: Callable[[Path], int]) -> None:
    """Exits with the worst code that `handle` gave."""
    from precondor_training.collection import find_files

    files, worst = find_files(paths), DONE
    for file in track(files, "Working") if len(files) > 1 else files:
        try:
            worst = max(worst, handle(file.path))
        except BrokenPipeError:
            raise
        except (InputError, MemoryError, OSError) as error:
            worst = BAD_INPUT
            report_bad_file(file.path, error, as_json)
    raise typer.Exit(worst)


def report_bad_file(path: Path, error: Exception, as_json: bool = False) -> None:
    cause = cause_of(error).removeprefix(f"{path}: ")
    note(f"error: {path}: {cause}")
    if as_json:
        code = "out_of_memory" if isinstance(error, MemoryError) else getattr(error, "code", "cannot_write")
        say_json({"file": str(path), "error": {"code": code, "message": cause}})
