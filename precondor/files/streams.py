"""Bytes on their way to a reader: decompressed, counted against the limit, and named in any error."""

import bz2
import contextlib
import gzip
import io
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from precondor.errors import InputError
from precondor.files.request import FileLimits

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    prefix = f"{place}: " if place else ""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}{error}",)
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError) as error:
        cause = getattr(error, "strerror", None) or f"the archive is damaged or cut off ({error})"
        raise InputError(f"{prefix}{cause}.") from error


class _Metered(io.RawIOBase):
    """Refuses a stream once it passes a size, and leaves it open for its owner."""

    def __init__(self, stream: IO[bytes], limits: FileLimits) -> None:
        self._stream, self._limits, self._count = stream, limits, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count += len(data)
        self._limits.check_bytes(self._count)
        buffer[: len(data)] = data
        return len(data)


def _metered(stream: IO[bytes], limits: FileLimits) -> Any:
    return io.BufferedReader(_Metered(stream, limits), 1 << 16)


@contextlib.contextmanager
def decompressed(source: IO[bytes], limits: FileLimits) -> Iterator[Any]:
    stream = _metered(source, limits)
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.peek(8).startswith(magic):
            stream = _metered(decompress(stream), limits)
            break
    yield stream
    # gzip's checksum is only compared at the very end. A text reader gets there itself, and closes the stream.
    while not stream.closed and stream.read(1 << 20):
        pass
