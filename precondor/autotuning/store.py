"""The file of a tuned function's results, which several processes may share. See docs/reference/formats.md."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from precondor.json_store import JsonStore, damaged

FORMAT_VERSION = 2
_STORE = JsonStore("precondor autotune", FORMAT_VERSION, "entries", list, "autotune's store", "store", lock_seconds=30)
Setting = dict[str, str]


class Measured(BaseModel):
    setting: Setting
    seconds: list[Annotated[float, Field(gt=0, allow_inf_nan=False)]]


class Dropped(BaseModel):
    setting: Setting
    cause: Literal["raised", "differs"]
    detail: str


class Entry(BaseModel):
    function: str
    machine: str
    key: list[int | float | str]
    digest: str
    settled: Setting | None
    checked: bool
    callees: str = ""  # their digest at the check. Version 1 has none, so a function that has any is checked again
    measured: list[Measured]
    dropped: list[Dropped]

    @property
    def place(self) -> tuple[object, ...]:
        return self.function, self.machine, self.digest, *self.key


def read(path: Path) -> list[Entry]:
    return _validated(path, _STORE.read(path))


def write(path: Path, entry: Entry) -> None:
    """A search in progress does not replace one that another process has finished."""

    def changed(old: list[Any]) -> list[Any]:
        entries = {each.place: each for each in _validated(path, old)}
        if entry.settled or not entries.get(entry.place, entry).settled:
            entries[entry.place] = entry
        return [each.model_dump() for each in entries.values()]

    _STORE.update(path, changed)


def _validated(path: Path, entries: list[Any]) -> list[Entry]:
    try:
        return [Entry.model_validate(each) for each in entries]
    except ValidationError:
        raise damaged(path) from None
