"""`precondor download`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from precondor.progress import bars
from precondor_cli.arguments import Json
from precondor_cli.output import DONE, UNSOLVED, needing_extra, note, say, say_json

_Bound = Annotated[int | None, typer.Option(min=0)]


class _TransferBar:
    """A Rich task, behind the interface that pooch expects of a progress bar."""

    def __init__(self, display: Any) -> None:
        self._display, self._task, self.total = display, display.add_task(""), 0

    def begin(self, name: str) -> None:
        self._display.reset(self._task, description=name)

    def update(self, size: int) -> None:
        self._display.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._display.reset(self._task)

    def close(self) -> None:
        """The bar serves the next file too."""


def download(
    names: Annotated[list[str] | None, typer.Argument(help="NAME or GROUP/NAME; * and ? are wildcards.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="Only this group; may be repeated.")] = None,
    kind: Annotated[str, typer.Option(help="Only kinds that contain this text, such as 'circuit'.")] = "",
    min_rows: _Bound = None,
    max_rows: _Bound = None,
    min_nonzeros: _Bound = None,
    max_nonzeros: _Bound = None,
    everything: Annotated[bool, typer.Option("--all", help="Fetch the whole catalogue, with no filter.")] = False,
    output: Annotated[Path, typer.Option("--output", "-o", help="Gets GROUP/NAME.tar.gz.")] = Path("matrices"),
    mirror: Annotated[str | None, typer.Option(help="A site laid out like sparse.tamu.edu.")] = None,
    retries: Annotated[int, typer.Option(min=0, max=10)] = 3,
    list_only: Annotated[bool, typer.Option("--list", help="Print the matches, and fetch none.")] = False,
    as_json: Json = False,
) -> None:
    """Fetch square matrices from the SuiteSparse Matrix Collection."""
    with needing_extra("label"):
        from precondor_training.download import SITE, DownloadError, Query, download_matrix, search_catalogue

    query = Query(tuple(names or ()), tuple(group or ()), kind, (min_rows, max_rows), (min_nonzeros, max_nonzeros))
    if query == Query() and not (everything or list_only):
        raise typer.BadParameter("Give names or a filter, or --all for the whole collection, which is very large.")
    try:
        matches = search_catalogue(mirror or SITE, query, retries)
    except DownloadError as error:
        note(f"error: {error}")
        raise typer.Exit(UNSOLVED) from None

    code = DONE
    with bars() as display:
        bar = _TransferBar(display)
        for name in display.track(matches, description="Downloading"):
            record: dict[str, Any] = {"matrix": name}
            try:
                if not list_only:
                    bar.begin(name)
                    record["file"] = str(download_matrix(mirror or SITE, name, output, retries, bar))
            except DownloadError as error:
                note(f"error: {error}")
                code, record["error"] = UNSOLVED, {"code": "download_failed", "message": str(error)}
            if as_json:
                say_json(record)
            elif "error" not in record:
                say(record.get("file", name))
    raise typer.Exit(code)
