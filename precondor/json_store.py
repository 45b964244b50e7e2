"""A JSON file of ours that several processes may share. It is replaced whole, so only writers need its lock."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from precondor.errors import InputError
from precondor.saving import save_bytes


class JsonStore(NamedTuple):
    """The file is an object with `kind`, `format_version`, and one `field`, whose value is a `container`."""

    kind: str
    version: int  # the newest
    field: str
    container: type
    title: str  # what a message calls such a file
    option: str  # by which the user names it
    lock_seconds: float
    most_bytes: int | None = None

    def read(self, path: Path) -> Any:
        """Empty if there is no file yet. Any other file is refused, so that it is never overwritten."""
        try:
            with path.open("rb") as file:
                content = json.loads(file.read(self.most_bytes).strip() or "null")
        except FileNotFoundError:
            content = None
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"{path} cannot be read, or is not {self.title}: {error}.") from None
        if content is None:
            return self.container()
        if not isinstance(content, dict) or content.get("kind") != self.kind:
            raise InputError(f"{path} is not {self.title}. Give {self.option} a file of its own.")
        if (version := content.get("format_version")) not in range(1, self.version + 1):
            raise InputError(f"{path} has format version {version!r}; this Precondor reads up to {self.version}.")
        if not isinstance(content.get(self.field), self.container):
            raise damaged(path)
        return content[self.field]

    def update(self, path: Path, change: Callable[[Any], Any]) -> None:
        """`change` gets the field's value under the lock, and returns the new one. Raises OSError."""
        from filelock import FileLock

        path = path.resolve()
        with FileLock(path.with_name(f"{path.name}.lock"), self.lock_seconds):
            content = {"kind": self.kind, "format_version": self.version, self.field: change(self.read(path))}
            save_bytes(path, f"{json.dumps(content)}\n".encode())


def damaged(path: Path) -> InputError:
    return InputError(f"{path} has a damaged entry. Delete the file to start afresh.")
