"""The file of a tuned function's results, which several processes may share. docs/formats.md describes it."""

import json
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from precondor.errors import InputError
from precondor.saving import save_bytes

FORMAT_VERSION = 2
_KIND = "precondor autotune"
_LOCK_SECONDS = 30.0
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
    """Any other file is refused, so that it is never overwritten. It is replaced whole, so reading needs no lock."""
    try:
        content = json.loads(path.read_bytes().strip() or "null")
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as autotune's store: {error}.") from None
    if content is None:
        return []
    if not isinstance(content, dict) or content.get("kind") != _KIND:
        raise InputError(f"{path} is not autotune's store. Give store a file of its own.")
    if (version := content.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format version {version!r}; this Precondor reads up to {FORMAT_VERSION}.")
    try:
        return [Entry.model_validate(each) for each in content["entries"]]
    except (KeyError, TypeError, ValidationError):
        raise InputError(f"{path} has a damaged entry. Delete the file to start afresh.") from None


def write(path: Path, entry: Entry) -> None:
    """A search in progress does not replace one that another process has finished."""
    path = path.resolve()
    with FileLock(path.with_name(f"{path.name}.lock"), _LOCK_SECONDS):
        entries = {each.place: each for each in read(path)}
        if entry.settled or not entries.get(entry.place, entry).settled:
            entries[entry.place] = entry
            content = {"kind": _KIND, "format_version": FORMAT_VERSION}
            content["entries"] = [each.model_dump() for each in entries.values()]
            save_bytes(path, f"{json.dumps(content)}\n".encode())
