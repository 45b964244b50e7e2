"""Downloads from the SuiteSparse Matrix Collection: ssgetpy for the catalogue, pooch for the transfer."""

import contextlib
import fnmatch
import functools
import gzip
import logging
import os
import re
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import pooch
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from precondor.advisor.secret import without_login
from precondor.checks import needs_no_proxy
from precondor.errors import InputError
from precondor.saving import replacing

SITE = "https://sparse.tamu.edu"
_SAFE_NAME = re.compile(r"\w[\w.+-]*")
_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 30, 300
_TAR_END = bytes(1024)


class DownloadError(Exception):
    """A file could not be fetched whole."""


@dataclass(frozen=True)
class Query:
    """Names are NAME or GROUP/NAME, and match exactly unless they hold * or ?. Letter case is ignored."""

    names: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    kind: str = ""
    rows: tuple[int | None, int | None] = (None, None)
    nonzeros: tuple[int | None, int | None] = (None, None)


def search_catalogue(site: str, query: Query, retries: int) -> list[str]:
    """GROUP/NAME of each square matrix that matches."""
    ssgetpy = _import_ssgetpy()
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "ssstats.csv")
        _fetch(f"{site.rstrip('/')}/files/ssstats.csv", index, _check_index, retries)
        lines = [line for line in index.read_text("utf-8", errors="replace").splitlines()[2:] if line.strip()]
    catalogue = ssgetpy.db.MatrixDB(":memory:")
    with contextlib.closing(catalogue.conn):
        try:
            catalogue.insert(ssgetpy.csvindex.gen_rows(lines))
        except (ValueError, IndexError) as error:
            raise DownloadError(f"The catalogue at {without_login(site)} is damaged: {error}") from error
        # ssgetpy pastes text into SQL and matches by substring, so it is given only the numbers.
        sized = catalogue.search(rowbounds=query.rows, nzbounds=query.nonzeros, limit=-1)
    groups = {group.lower() for group in query.groups}
    found = [
        f"{entry.group}/{entry.name}"
        for entry in sized
        if entry.rows == entry.cols
        and (not groups or entry.group.lower() in groups)
        and query.kind.lower() in entry.kind.lower()
    ]
    for pattern in query.names:
        if not any(_matches(name, pattern) for name in found):
            raise InputError(f"No square matrix in the catalogue matches {pattern!r} and the other filters.")
    if not found:
        raise InputError("No square matrix in the catalogue matches these filters.")
    return [name for name in found if not query.names or any(_matches(name, p) for p in query.names)]


def download_matrix(site: str, name: str, folder: Path, retries: int, progress: Any = False) -> Path:
    """Fetches GROUP/NAME.tar.gz into `folder`, unless it is there. `progress` is a bar as pooch describes it."""
    if not all(_SAFE_NAME.fullmatch(part) for part in name.split("/")):
        raise DownloadError(f"The catalogue lists {name!r}, which is not a safe file name.")
    path = folder / f"{name}.tar.gz"
    with contextlib.suppress(OSError, DownloadError):
        _check_archive(path)
        return path
    _fetch(f"{site.rstrip('/')}/MM/{name}.tar.gz", path, _check_archive, retries, progress)
    return path


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase((name if "/" in pattern else name.partition("/")[2]).lower(), pattern.lower())


def _fetch(url: str, path: Path, check: Callable[[Path], None], retries: int, progress: Any = False) -> None:
    """pooch writes to a temporary name, and renames only once `check` has passed."""
    if not url.startswith(("http://", "https://")):
        raise InputError("The mirror's address must begin with http:// or https://.")
    transfer = pooch.HTTPDownloader(
        progressbar=progress,
        chunk_size=1 << 16,
        timeout=_TIMEOUT_SECONDS,
        headers={"Accept-Encoding": "identity"},
        proxies={"no_proxy": urlsplit(url).hostname} if needs_no_proxy(url) else None,
        auth=login if any(login := requests.utils.get_auth_from_url(url)) else None,
    )
    url = without_login(url)  # which pooch would log, and errors repeat

    def transfer_and_check(url: str, temporary: str, owner: Any) -> None:
        transfer(url, temporary, owner)
        _compress_again(Path(temporary))
        check(Path(temporary))

    pooch.get_logger().setLevel(logging.WARNING)
    path.unlink(missing_ok=True)
    for attempt in range(retries + 1):
        try:
            pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=transfer_and_check)
            return
        except (requests.RequestException, DownloadError) as error:
            response = getattr(error, "response", None)
            final = response is not None and response.status_code < 500 and response.status_code != 429
            asked = _asked_wait(response)
            if final or attempt == retries or asked > _LONGEST_WAIT_SECONDS:
                advice = f" It asks to be left alone for {asked:,.0f} seconds." if asked else ""
                raise DownloadError(f"{url}: {_cause(error)}{advice}") from error
            time.sleep(max(0.25 * 2**attempt, asked))


def _asked_wait(response: requests.Response | None) -> float:
    try:
        return 0.0 if response is None else Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, InvalidHeader):
        return 0.0


def _compress_again(path: Path) -> None:
    """Some servers label a .tar.gz as a tar with Content-Encoding: gzip, and so it arrives decompressed."""
    with path.open("rb") as plain:
        if plain.read(262)[257:] != b"ustar":
            return
        plain.seek(max(path.stat().st_size - len(_TAR_END), 0))
        if plain.read() != _TAR_END:
            raise DownloadError("the transfer was cut off.")
    with replacing(path) as draft, path.open("rb") as plain, gzip.open(draft, "wb") as packed:
        shutil.copyfileobj(plain, packed)


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}."
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut off."
    if isinstance(error, requests.exceptions.ContentDecodingError):
        return "the reply is not encoded as the server says."
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server cannot be reached, or stopped answering."
    return str(error)


def _check_index(path: Path) -> None:
    lines = [line for line in path.read_bytes().splitlines() if line.strip()]
    if not lines or not lines[0].strip().isdigit():
        raise DownloadError("the server sent something other than the catalogue, perhaps an error page.")
    if len(lines) - 2 < int(lines[0]):
        raise DownloadError("the transfer was cut off.")


def _check_archive(path: Path) -> None:
    """The collection publishes no checksums, but gzip carries its own."""
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            raise DownloadError("the server sent something other than an archive, perhaps an error page.")
    try:
        with gzip.open(path) as archive:
            while archive.read(1 << 22):
                pass
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DownloadError("the archive is damaged, or the transfer was cut off.") from error


@contextlib.contextmanager
def _home_with_fresh_index() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, "ssgetpy" if os.name == "nt" else ".ssgetpy")
        folder.mkdir()
        with contextlib.closing(sqlite3.connect(folder / "index.db")) as index:
            index.executescript(
                "CREATE TABLE MATRICES AS SELECT 1 AS id;"
                "CREATE TABLE update_table AS SELECT datetime('now') AS update_date;"
            )
        with mock.patch.dict(os.environ, HOME=home, APPDATA=home):
            yield


@functools.cache
def _import_ssgetpy() -> Any:
    """Importing ssgetpy fetches the real site's index, unless it finds a fresh one under HOME."""
    with _home_with_fresh_index():
        import ssgetpy

        ssgetpy.dbinstance.instance.conn.close()
    return ssgetpy
