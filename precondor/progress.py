"""Progress on stderr: a display that is redrawn on a terminal, and a line now and then in a file."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from precondor.display import is_watched, tell

Item = TypeVar("Item")
_LINE_SECONDS = 5.0


def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True, force_terminal=is_watched(), force_interactive=is_watched(), force_jupyter=False)


def bars() -> Any:
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_shared = sys.stdout is not None and sys.stdout.isatty()
    return Progress(*columns, console=_console(), transient=True, redirect_stdout=is_shared, disable=not is_watched())


@contextlib.contextmanager
def share_done(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that is told what share of the work is done."""
    with bars() as display:
        task = display.add_task(description, total=1.0)
        with _logged(lambda: f"{description}, {display.tasks[0].percentage:.0f}%"):
            yield lambda share: display.update(task, completed=share)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    total = len(items) if isinstance(items, Sequence) else total
    with share_done(description) as show:
        for done, item in enumerate(items, 1):
            yield item
            show(done / (total or done))


@contextlib.contextmanager
def status(state: Callable[[], str]) -> Iterator[None]:
    """Shows what `state` says. A thread asks it, so long kernels show too."""
    from rich.live import Live
    from rich.text import Text

    line = _timed(state)
    quiet: dict[str, Any] = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
    live = Live(console=_console(), get_renderable=lambda: Text(line(), no_wrap=True, overflow="crop"), **quiet)
    with live if is_watched() else _logged(state):
        yield


@contextlib.contextmanager
def _logged(state: Callable[[], str]) -> Iterator[None]:
    """For a file, to which Rich shows nothing until the end."""
    done, line = threading.Event(), _timed(state)

    def log() -> None:
        while not (is_watched() or done.wait(_LINE_SECONDS)):
            tell(line())

    (thread := threading.Thread(target=log, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _timed(state: Callable[[], str]) -> Callable[[], str]:
    began = time.perf_counter()
    return lambda: f"precondor: {state()} ({time.perf_counter() - began:.0f} s)"
