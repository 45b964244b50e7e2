"""The one temporary folder in which a service holds uploads."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK = "precondor_service-", "lock"
_PRIVATE = 0o700


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is locked while the service lives, so the next service can tell what a killed one left, and delete it."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, FileLock(Path(name, _LOCK)):
        own = Path(name)
        for other in own.parent.glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError):  # as is the Timeout for a lock that is held
                is_ours = not other.is_symlink() and other.stat().st_uid == own.stat().st_uid
                if other != own and is_ours and (other / _LOCK).exists():
                    with FileLock(other / _LOCK, timeout=0):
                        shutil.rmtree(other, ignore_errors=True)
        yield own


def restored(folder: Path) -> Path:
    """A cleaner of old temporary files may have taken it."""
    folder.mkdir(_PRIVATE, exist_ok=True)
    return folder
