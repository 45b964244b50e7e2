"""Results go to stdout; notes, warnings and progress go to stderr."""

import contextlib
import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO, TypeVar

from precondor.errors import InputError

DONE, UNSOLVED, BAD_INPUT = 0, 1, 2
Item = TypeVar("Item")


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


def progress_display() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )


@contextlib.contextmanager
def progress_share(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that is told what share of the work is done."""
    with progress_display() as display:
        task = display.add_task(description, total=1.0)
        yield lambda share: display.update(task, completed=share)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """A bar with an estimate on a terminal; elsewhere a line for each tenth of a long job."""
    total = len(items) if isinstance(items, Sequence) else total
    with progress_display() as display:
        for done, item in enumerate(display.track(items, total=total, description=description), 1):
            yield item
            if display.disable and total and total >= 50 and 10 * done // total > 10 * (done - 1) // total:
                note(f"{description}: {done} of {total}")


@contextlib.contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This command needs {error.name}. In Precondor's source folder, run: pip install '.[{extra}]'"
        ) from error
