"""What people see: a line of progress, durations, and tables for a notebook."""

import contextlib
import html
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

_REDRAW_SECONDS, _LINE_SECONDS = 0.2, 5.0


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook's cell, and not a file."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


def tell(text: str, end: str = "\n") -> None:
    if sys.stderr is not None:
        print(text + end, end="", file=sys.stderr, flush=True)  # in one piece, which mpiexec keeps whole


@contextlib.contextmanager
def progress_line(state: Callable[[], str]) -> Iterator[None]:
    """Redraws one line on stderr, or adds one now and then to a file. A thread does it, so long kernels show too."""
    done, began, watched = threading.Event(), time.perf_counter(), is_watched()

    def draw() -> None:
        width = 0
        while not done.wait(_REDRAW_SECONDS if watched else _LINE_SECONDS):
            text = f"precondor: {state()} ({time.perf_counter() - began:.0f} s)"
            if watched:
                # A line that wraps cannot be redrawn. The cursor rests at its start, so other output replaces it.
                text = text[: shutil.get_terminal_size().columns - 1].ljust(width)
                width = len(text)
            tell(text, "\r" if watched else "\n")
        if width:
            tell(" " * width, "\r")

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def duration(seconds: float) -> str:
    rounded = float(f"{seconds:.2g}")
    if rounded >= 1:
        return f"{rounded:,g} s"
    return f"{1000 * rounded:.2g} ms" if rounded < 0.01 else f"{1000 * rounded:.0f} ms"


def durations(seconds: Mapping[str, float]) -> str:
    stages = ", ".join(f"{stage} {duration(each)}" for stage, each in seconds.items())
    return f"{duration(sum(seconds.values()))} ({stages})"


def html_table(caption: str, rows: Iterable[Iterable[object]]) -> str:
    """The first cell of each row is its heading."""

    def row(heading: object, *cells: object) -> str:
        return f"<tr>{_element('th', heading)}{''.join(_element('td', cell) for cell in cells)}</tr>"

    return f"<table>{_element('caption', caption)}{''.join(row(*cells) for cells in rows)}</table>"


def _element(tag: str, content: object) -> str:
    return f'<{tag} style="text-align: left">{html.escape(str(content))}</{tag}>'
