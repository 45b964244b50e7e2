"""Opens a matrix file by its content, whatever its name: plain, compressed, or a SuiteSparse bundle."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import tarfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.matrix.harwell_boeing import is_harwell_boeing, read_harwell_boeing
from precondor.matrix.matlab import read_matlab
from precondor.matrix.matrix_market import read_matrix_market
from precondor.matrix.npz import read_npy, read_npz
from precondor.matrix.petsc import is_petsc, read_petsc
from precondor.matrix.stored import FileLimits, as_stored

Source = str | os.PathLike[str] | IO[bytes]
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# What NumPy, SciPy and zipfile raise on binary files that contradict themselves.
_DAMAGE = (
    ValueError,
    TypeError,
    IndexError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
)
_MAX_RHS_ENTRIES = 250_000_000


def read_matrix(path: Source) -> Any:
    """Reads a matrix from a path or a binary file, whose format is told by its content.

    The formats are Matrix Market, Harwell-Boeing, Rutherford-Boeing, MATLAB, SciPy's .npz, PETSc binary and
    SuiteSparse bundles, each plain or compressed with gzip, bzip2 or xz.

    Returns a `scipy.sparse.csr_array` of float64 or complex128. Stored zeros are kept, and repeats are added
    up. A file that is damaged or ambiguous raises `InputError`, with the line at fault.
    """
    return read_file(path, FileLimits(), with_rhs=False)[0]


def read_system(path: Source) -> tuple[Any, Array | None]:
    """Reads A as `read_matrix` does, and b: of shape (n,) or (n, k), or None where the file has none."""
    return read_file(path, FileLimits(), with_rhs=True)


def read_file(source: Source, limits: FileLimits, *, with_rhs: bool) -> tuple[Any, Array | None]:
    with contextlib.ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            stack.enter_context(_naming(os.fspath(source)))
            source = stack.enter_context(Path(source).open("rb"))
        elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
            raise InputError(f"Expected a path or a file opened with 'rb', not {type(source).__name__}.")
        else:
            stack.enter_context(_naming(""))
        stream = _decompressed(source, limits)
        is_bundle = stream.peek(262)[257:262] == b"ustar"
        A, b = _read_bundle(stream, limits, with_rhs) if is_bundle else _read_single(stream, limits)
        while stream.read(1 << 20):  # gzip's checksum is only compared at the very end
            pass
        return A, dense_rhs(
            b, A.shape[0], min(_MAX_RHS_ENTRIES, 4 * limits.rows)
        ) if with_rhs and b is not None and b.shape[1] else None


def _read_single(stream: Any, limits: FileLimits) -> tuple[Any, Any]:
    head = stream.peek(1000)
    try:
        if head.startswith(b"PK\x03\x04"):
            return read_npz(io.BytesIO(stream.read()), limits)
        if head.startswith(b"\x93NUMPY"):
            content = stream.read()
            return as_stored(read_npy(io.BytesIO(content), len(content)), limits), None
        if head.startswith(b"MATLAB") and head[126:128] in (b"IM", b"MI"):
            return read_matlab(stream.read(), limits)
        if is_petsc(head):
            return read_petsc(stream.read(), limits)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"the file is damaged or cut off ({error}).") from error
    # A text reader closes what it wraps, and the caller still has to drain the stream.
    text = _metered(stream, limits)
    return (
        read_harwell_boeing(text, limits) if is_harwell_boeing(head) else (read_matrix_market(text, limits.rows), None)
    )


def dense_rhs(b: Any, n: int, most: int = _MAX_RHS_ENTRIES) -> Array:
    """Right-hand sides that were read as a sparse matrix, as (n,) or (n, k)."""
    if b.shape[0] != n and b.shape != (1, n):
        raise InputError(f"The right-hand side is {b.shape[0]} x {b.shape[1]}, but the matrix has {n} rows.")
    if b.shape[0] * b.shape[1] > most:
        raise TooLargeError(f"The right-hand sides hold more than {most:,} numbers.")
    dense: Array = b.toarray()
    return dense.ravel() if dense.size == n else dense


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    prefix = f"{name}: " if name else ""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{prefix}{error}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError) as error:
        cause = getattr(error, "strerror", None) or f"the archive is damaged or cut off ({error})"
        raise InputError(f"{prefix}{cause}.") from error


class _Metered(io.RawIOBase):
    """Refuses a stream once it passes a size, and leaves it open for its owner."""

    def __init__(self, stream: IO[bytes], limit: float) -> None:
        self._stream, self._limit, self._count = stream, limit, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        self._count += len(data)
        if self._count > self._limit:
            raise TooLargeError(f"the content passes the limit of {self._limit:,.0f} bytes.")
        buffer[: len(data)] = data
        return len(data)


def _metered(stream: IO[bytes], limits: FileLimits) -> Any:
    return io.BufferedReader(_Metered(stream, limits.decompressed_bytes), 1 << 16)


def _decompressed(source: IO[bytes], limits: FileLimits) -> Any:
    stream = _metered(source, limits)
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.peek(8).startswith(magic):
            return _metered(decompress(stream), limits)
    return stream


def _read_bundle(stream: IO[bytes], limits: FileLimits, with_rhs: bool) -> tuple[Any, Any]:
    """A bundle holds NAME/NAME.mtx or .rb, perhaps NAME/NAME_b.mtx, and other matrices that are not wanted."""
    found: dict[str, Any] = {}
    with tarfile.open(fileobj=stream, mode="r|") as bundle:
        for member in bundle:
            path = PurePosixPath(member.name)
            role = {path.parent.name: "matrix", f"{path.parent.name}_b": "b"}.get(path.stem)
            if not (role and member.isfile() and path.suffix in (".mtx", ".rb")) or (role == "b" and not with_rhs):
                continue
            if role in found:
                raise InputError("the archive holds several systems; unpack it and name one.")
            content = bundle.extractfile(member)
            assert content is not None
            with _naming(member.name):
                found[role] = _read_single(_metered(content, limits), limits)[0]
    if "matrix" not in found:
        raise InputError("the archive has no member NAME/NAME.mtx or NAME/NAME.rb, as a SuiteSparse bundle does.")
    return found["matrix"], found.get("b")
