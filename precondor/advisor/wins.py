"""The file of remembered wins, which several processes may share. See docs/reference/formats.md."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

from precondor.advisor.forecast import Forecast
from precondor.errors import InputError
from precondor.json_store import JsonStore, damaged

FORMAT_VERSION = 1
MOST_WINS = 300
_STORE = JsonStore(
    "precondor wins", FORMAT_VERSION, "wins", dict, "a file of wins", "remember", lock_seconds=5, most_bytes=2**22
)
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
    except (KeyError, TypeError, ValueError, OverflowError):
        raise damaged(path) from None


def replace(path: Path, key: str, win: Win | None) -> None:
    """None forgets. Raises OSError if it cannot be written."""

    def changed(old: dict[str, Any]) -> dict[str, Any]:
        records = {other: record for other, record in old.items() if other != key}
        if win:
            rows = [[name, *(float(f"{each:.3g}") for each in costs)] for name, costs in win.forecasts.items()]
            records[key] = {"model": win.model, "candidates": rows}
        return dict(list(records.items())[-MOST_WINS:])

    _STORE.update(path, changed)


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
    records: dict[str, Any] = _STORE.read(path)
    return records
