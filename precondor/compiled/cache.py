"""Compiled kernels on disk: one file for each kernel, signature and instruction set, with its checksum.

Numba's own cache keeps an index, which processes that compile side by side can corrupt. It trusts a damaged file,
watches only the kernel's own source, and ignores a folder that it cannot write to.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import pickle
import sys
import sysconfig
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from precondor.compiled.sources import sources_of
from precondor.version import __version__

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_TOOLS = (
    sysconfig.get_platform(),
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
    own = f"precondor-{__version__}"
    if named := numba.config.CACHE_DIR:
        return (Path(named, own),)
    return Path(__file__).with_name("__pycache__"), Path(user_cache_dir("numba", appauthor=False), own)


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _layout(kind: Any) -> object:
    """Of one of numba's types, whose own text leaves out the names of a record's fields."""
    is_record = isinstance(kind, numba.types.BaseTuple)
    return (str(kind), getattr(kind, "fields", ()), *map(_layout, kind if is_record else ()))


class KernelCache:
    """What a dispatcher asks of its cache. A file that is stale or damaged counts as missing, and is replaced.

    `usable()` gives the targets whose code will do. The first is the one that is compiled for.
    """

    def __init__(self, function: Any, usable: Callable[[], tuple[str, ...]]) -> None:
        self._function, self._usable = function, usable

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = self.stored(signature)
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def stored(self, signature: Any) -> bytes | None:
        for target, folder in itertools.product(self._usable(), folders()):
            with contextlib.suppress(OSError):
                content = (folder / self._name(signature, target)).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == self._checksum(payload):
                    return payload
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
                draft.replace(folder / self._name(signature, self._usable()[0]))
            finally:
                draft.unlink(missing_ok=True)

    def _name(self, signature: Any, target: str) -> str:
        function = self._function
        key = _digest(function.__module__, tuple(map(_layout, signature)), target, _TOOLS)
        return f"{function.__module__.rpartition('.')[2]}.{function.__name__}-{key}.nbc"

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(sources_of(self._function).stamp + payload).digest()
