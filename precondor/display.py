"""What people see: messages, durations, and tables for a notebook."""

import html
import sys
from collections.abc import Iterable, Mapping


def is_watched() -> bool:
    """Whether stderr is a terminal or a notebook's cell, and not a file."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


def tell(text: str) -> None:
    if sys.stderr is not None:
        print(f"{text}\n", end="", file=sys.stderr, flush=True)  # in one piece, which mpiexec keeps whole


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
