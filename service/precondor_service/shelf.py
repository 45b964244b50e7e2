"""Keeps the page's uploads for a while, so that one upload serves the advice, the pictures and every solve."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import NamedTuple

import anyio
from fastapi import HTTPException

from precondor_service.limits import Limits
from precondor_service.scratch import restored

KEPT_SECONDS = 900.0  # since the last use
MOST_FILES, MOST_UPLOADS_OF_BYTES = 1000, 4


class _Kept(NamedTuple):
    size: int
    used: float


class Shelf:
    """A file is known by a key that cannot be guessed. The least recently used make room for new ones."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._kept: dict[str, _Kept] = {}

    @classmethod
    @contextlib.asynccontextmanager
    async def opened(cls, folder: Path, limits: Limits) -> AsyncIterator["Shelf"]:
        async def tidy() -> None:
            while True:
                await anyio.sleep(KEPT_SECONDS / 30)
                shelf.expire(time.monotonic())

        shelf = cls(folder, MOST_UPLOADS_OF_BYTES * limits.upload_bytes)
        async with anyio.create_task_group() as group:
            group.start_soon(tidy)
            yield shelf
            group.cancel_scope.cancel()

    @contextlib.contextmanager
    def adding(self) -> Iterator[Path]:
        """Yields the path to write to, whose name is the key."""
        path = restored(self._folder) / f"page-{secrets.token_hex(16)}"
        try:
            yield path
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self._kept[path.name] = _Kept(path.stat().st_size, time.monotonic())
        while len(self._kept) > MOST_FILES or sum(each.size for each in self._kept.values()) > self._most_bytes:
            self.remove(next(iter(self._kept)))

    def path(self, key: str) -> Path:
        if not (key in self._kept and (self._folder / key).exists()):  # a cleaner may have taken it
            self.remove(key)
            raise HTTPException(404, "The file is no longer kept.")
        self._kept[key] = self._kept.pop(key)._replace(used=time.monotonic())
        return self._folder / key

    def remove(self, key: str) -> None:
        if self._kept.pop(key, None):
            with contextlib.suppress(OSError):  # Windows keeps a file that a worker has open
                (self._folder / key).unlink()

    def expire(self, now: float) -> None:
        for key in [key for key, kept in self._kept.items() if now - kept.used > KEPT_SECONDS]:
            self.remove(key)
