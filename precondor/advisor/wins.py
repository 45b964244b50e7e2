"""The file of remembered wins, which several processes may share. docs/formats.md describes it."""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

from precondor.advisor.forecast import Forecast
from precondor.errors import InputError
from precondor.saving import save_bytes

FORMAT_VERSION = 1
MOST_WINS = 300
_KIND = "precondor wins"
_LONGEST_FILE = 2**22
_LOCK_SECONDS = 5.0
_LONGEST_SECONDS = 1e15


class Win(NamedTuple):
    """`forecasts` has the winner first, and what was measured in the place of what had been forecast."""

    model: str
    forecasts: dict[str, Forecast]

    @property
    def winner(self) -> str:
        return next(iter(self.forecasts))


def find(path: Path, key: str) -> Win | None:
    if (record := _records(path).get(key)) is None:
        return None
    try:
        forecasts = {str(name): Forecast(*map(float, costs)) for name, *costs in record["candidates"]}
        if not (forecasts and all(map(_is_sound, forecasts.values()))):
            raise ValueError("a cost is out of range")
        return Win(str(record["model"]), forecasts)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} has a damaged entry ({error}). Delete the file to start afresh.") from None


def replace(path: Path, key: str, win: Win | None) -> None:
    """None forgets. Readers need no lock, since the file is replaced whole. Raises OSError if it cannot be written."""
    from filelock import FileLock

    path = path.resolve()
    with FileLock(path.with_name(f"{path.name}.lock"), _LOCK_SECONDS):
        records = {other: record for other, record in _read(path).items() if other != key}
        if win:
            rows = [[name, *(float(f"{each:.3g}") for each in costs)] for name, costs in win.forecasts.items()]
            records[key] = {"model": win.model, "candidates": rows}
        newest = dict(list(records.items())[-MOST_WINS:])
        content = json.dumps({"kind": _KIND, "format_version": FORMAT_VERSION, "wins": newest})
        save_bytes(path, f"{content}\n".encode())


def _is_sound(forecast: Forecast) -> bool:
    setup, iteration, failure = forecast
    return 0 <= setup < _LONGEST_SECONDS and 0 < iteration < _LONGEST_SECONDS and 0 <= failure <= 1


def _records(path: Path) -> dict[str, Any]:
    try:
        state = path.stat()
        return _read_once(path, state.st_ino, state.st_mtime_ns, state.st_size)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read the wins in {path}: {error.strerror}.") from None


@functools.lru_cache(maxsize=4)
def _read_once(path: Path, *state: int) -> dict[str, Any]:
    return _read(path)


def _read(path: Path) -> dict[str, Any]:
    """Any other file is refused, so that it is never overwritten."""
    if not (path.exists() and path.stat().st_size):
        return {}
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_LONGEST_FILE))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a file of wins: {error}.") from None
    if not isinstance(content, dict) or content.get("kind") != _KIND:
        raise InputError(f"{path} is not a file of wins. Give remember a file of its own.")
    if (version := content.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version!r}; this Precondor reads version {FORMAT_VERSION}.")
    if not isinstance(wins := content.get("wins"), dict):
        raise InputError(f"{path} has no wins. Delete the file to start afresh.")
    return wins
