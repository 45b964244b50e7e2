"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a draft with the same suffix, which takes the file's place once the block has ended well."""
    given = Path(path)
    if given.exists() and not given.is_file():  # a pipe or a device must stay one
        yield given
        return
    target = given.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}{given.suffix}")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(given)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def save_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
