"""Results go to stdout; notes and warnings go to stderr."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from precondor.errors import InputError

DONE, UNSOLVED, BAD_INPUT = 0, 1, 2


def printable(text: str) -> str:
    """Keeps a file's name or content from steering the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _write_line(stream: TextIO, text: str) -> None:
    """In one piece: mpiexec joins a line without its newline to the next one, on whichever stream."""
    print(f"{text}\n", end="", file=stream, flush=True)


def say(text: str) -> None:
    _write_line(sys.stdout, printable(text))


def say_json(record: dict[str, Any]) -> None:
    _write_line(sys.stdout, json.dumps(record, allow_nan=False))


def say_table(header: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(title, justify="right" if k else "left") for k, title in enumerate(header))
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False).print(table)


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.001 else 2}f}"


def note(text: str) -> None:
    _write_line(sys.stderr, printable(text))


def cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "the machine ran out of memory."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror or error}."
    return str(error)


def show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    note(f"warning: {message}")


def show_log() -> None:
    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    logger = logging.getLogger("precondor")
    logger.addHandler(Notes())
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This command needs {error.name}. In Precondor's source folder, run: pip install '.[{extra}]'"
        ) from error
