"""PETSc's binary format: objects back to back. The file does not record its number types, nor its symmetry."""

import itertools
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, as_stored
from precondor.files.triangles import is_one_triangle, one_triangle

VECTOR, MATRIX, _INDEX_SET, _NULL_SPACE, _GRID = 1211214, 1211216, 1211218, 1211220, 1211221
_DENSE = -1
_TYPE_NAME_BYTES, _GRID_NUMBERS = 256, 10
# Single-precision complex numbers cannot be told from double-precision real ones, and are far rarer.
_SCALARS = tuple(map(np.dtype, (">f8", ">c16", ">f4")))
_FLAGS = np.dtype("u1"), np.dtype(">u4")  # PetscBool was once an enum
SBAIJ = "the file holds one triangle, as PETSc writes a symmetric SBAIJ matrix. It was read as a triangular matrix."


class _Types(NamedTuple):
    integer: Any
    scalar: Any
    flag: Any


def is_petsc(head: bytes) -> bool:
    return any(int.from_bytes(head[:width]) in (MATRIX, VECTOR, _GRID) for width in (4, 8))


def read_petsc(stream: IO[bytes], request: Request) -> Stored:
    """The first matrix, and the first vector after it. A file of vectors alone gives the first as a column."""
    limits = request.limits
    objects = _objects(stream, limits)
    if not objects:
        raise InputError("it holds neither a matrix nor a vector.")
    first = next((k for k, each in enumerate(objects) if each.ndim == 2), None)
    if first is None:
        return Stored(as_stored(objects[0], limits))
    A = as_stored(objects[first], limits)
    b = next((as_stored(each, limits) for each in objects[first:] + objects[:first] if each.ndim == 1), None)
    unsure = request.rows is None and not request.hints.symmetry and sp.issparse(objects[first]) and is_one_triangle(A)
    return Stored(A, b, (one_triangle(SBAIJ, A),) if unsure else ())


def as_petsc_vector(x: Array) -> bytes:
    if x.ndim > 1:
        raise InputError("A PETSc vector holds one solution. Write several to .mtx, .npy or .txt.")
    return np.array([VECTOR, len(x)], ">i4").tobytes() + x.astype(x.dtype.newbyteorder(">")).tobytes()


def _objects(stream: IO[bytes], limits: FileLimits) -> list[Any]:
    head = stream.read(32)
    integer = np.dtype(">i8" if head.startswith(bytes(4)) else ">i4")
    kind, *sizes = np.frombuffer(head.ljust(32, b"\0"), integer).tolist()
    if kind == MATRIX:
        _check_matrix(sizes[0], sizes[1], sizes[2], limits)
    elif kind == VECTOR:
        limits.check_dense((sizes[0],))
    content = head + stream.read()
    for scalar, flag in itertools.product(_SCALARS, _FLAGS):
        try:
            return _Reader(content, _Types(integer, scalar, flag), limits).objects()
        except EOFError:
            continue
    raise InputError("its length fits none of PETSc's number types. It may be damaged or cut off.")


def _check_matrix(rows: int, columns: int, entries: int, limits: FileLimits) -> None:
    limits.check_shape((rows, columns), entries)
    if entries == _DENSE:
        limits.check_dense((rows, columns))


class _Reader:
    """Raises EOFError where the content does not fit these types."""

    def __init__(self, content: bytes, types: _Types, limits: FileLimits) -> None:
        self._content, self._types, self._limits, self._at = content, types, limits, 0

    def objects(self) -> list[Any]:
        found = []
        while self._at < len(self._content):
            (kind,) = self._integers(1)
            if kind == MATRIX:
                found.append(self._matrix(*self._integers(3)))
            elif kind == VECTOR:
                found.append(self._take(self._types.scalar, *self._integers(1)))
            elif kind == _INDEX_SET:
                self._take(self._types.integer, *self._integers(1))
            elif kind == _NULL_SPACE:
                self._take(self._types.flag, 1)
                self._skip_vectors(*self._integers(1))
            elif kind == _GRID:
                self._skip_grid()
            else:
                raise EOFError
        return found

    def _take(self, dtype: Any, count: int) -> Array:
        if not 0 <= count * dtype.itemsize <= len(self._content) - self._at:
            raise EOFError
        array = np.frombuffer(self._content, dtype, count, self._at)
        self._at += array.nbytes
        return array.astype(dtype.newbyteorder("="))

    def _integers(self, count: int) -> list[int]:
        return list(self._take(self._types.integer, count).tolist())

    def _skip_grid(self) -> None:
        """A DMDA, and its coordinates, which are no right-hand side."""
        name = self._take(np.dtype("u1"), _TYPE_NAME_BYTES).tobytes().partition(b"\0")[0].decode(errors="replace")
        if name != "da":
            raise InputError(f"it holds a DM of type {name!r}. Write the matrix and the vector without it.")
        self._integers(_GRID_NUMBERS)
        self._skip_vectors(int(self._take(self._types.flag, 1)[0]))

    def _skip_vectors(self, count: int) -> None:
        for _ in range(count):
            kind, size = self._integers(2)
            if kind != VECTOR:
                raise EOFError
            self._take(self._types.scalar, size)

    def _matrix(self, rows: int, columns: int, entries: int) -> Any:
        _check_matrix(rows, columns, entries, self._limits)
        integer, scalar, _ = self._types
        if entries == _DENSE:
            return self._take(scalar, rows * columns).reshape(rows, columns)
        lengths, indices = self._take(integer, rows), self._take(integer, entries)
        if not ((lengths >= 0) & (lengths <= entries)).all() or lengths.sum(dtype=np.int64) != entries:
            raise InputError(f"the row lengths do not add up to the {entries:,} entries that the header declares.")
        if (outside := (indices < 0) | (indices >= columns)).any():
            raise InputError(f"entry {outside.argmax()} has column {indices[outside.argmax()]}, outside the matrix.")
        starts = np.r_[0, np.cumsum(lengths)].astype(indices.dtype)
        return sp.csr_array((self._take(scalar, entries), indices, starts), shape=(rows, columns))
