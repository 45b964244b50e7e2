"""Compiled kernels on disk: one file for each kernel, signature and processor, with its checksum.

Numba's own cache keeps an index, which processes that compile side by side can corrupt. It trusts a damaged file,
watches only the kernel's own source, and ignores a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_SHARED = Path(__file__).parent
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_TOOLS = (
    sys.implementation.cache_tag,
    sys.abiflags if os.name == "posix" else "",
    numba.__version__,
    llvmlite.__version__,
)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@functools.cache
def folders() -> tuple[Path, ...]:
    """Each is read, and the first that allows it is written to."""
    own = f"precondor-{_digest(str(_SHARED.resolve()))}"
    if named := numba.config.CACHE_DIR:
        return (Path(named, own),)
    return _SHARED / "__pycache__", Path(user_cache_dir("numba", appauthor=False), own)


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@functools.cache
def _stamp(source: Path) -> bytes:
    """With the file's time, since an upgrade may change only a constant or a record that the file imports."""
    texts = (path.read_bytes() for path in (source, *sorted(_SHARED.glob("*.py"))))
    return hashlib.sha256(b"".join(texts) + b"%d" % source.stat().st_mtime).digest()


class KernelCache:
    """What a dispatcher asks of its cache. A file that is stale or damaged counts as missing, and is replaced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in folders():
            with contextlib.suppress(OSError):
                content = (folder / self._name(signature, context)).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == self._checksum(payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if (folder := writable_folder()) is None or result.library.has_dynamic_globals:
            return
        draft = folder / f"{uuid.uuid4().hex}.part"
        # A full disk only costs the next process some time.
        with contextlib.suppress(OSError):
            try:
                payload = dumps(result._replace(type_annotation=None)._reduce())
                draft.write_bytes(self._checksum(payload) + payload)
                draft.replace(folder / self._name(signature, result.target_context))
            finally:
                draft.unlink(missing_ok=True)

    def _name(self, signature: Any, context: Any) -> str:
        function = self._function
        key = _digest(function.__module__, tuple(map(str, signature)), context.codegen().magic_tuple(), _TOOLS)
        return f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{key}.nbc"

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(_stamp(Path(inspect.getfile(self._function))) + payload).digest()
