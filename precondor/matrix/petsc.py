"""PETSc's binary format: a matrix, and perhaps vectors after it. The file does not record its number types."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.matrix.stored import FileLimits, as_stored, check_shape

_MATRIX, _VECTOR, _INDEX_SET, _DENSE = 1211216, 1211214, 1211218, -1
# Single-precision complex numbers cannot be told from double-precision real ones, and are far rarer.
_SCALARS = tuple(map(np.dtype, (">f8", ">c16", ">f4")))


def is_petsc(head: bytes) -> bool:
    return any(int.from_bytes(head[:width]) in (_MATRIX, _VECTOR) for width in (4, 8))


def read_petsc(content: bytes, limits: FileLimits) -> tuple[Any, Any]:
    """The first matrix, and the first vector after it. A file of vectors alone gives the first as a column."""
    integer = np.dtype(">i8" if content.startswith(bytes(4)) else ">i4")
    for scalar in _SCALARS:
        try:
            objects = _Reader(content, integer, scalar, limits).objects()
        except EOFError:
            continue
        matrices = [k for k, each in enumerate(objects) if each.ndim == 2]
        if not matrices:
            return as_stored(objects[0], limits), None
        vectors = [each for each in objects[matrices[0] :] + objects[: matrices[0]] if each.ndim == 1]
        return as_stored(objects[matrices[0]], limits), as_stored(vectors[0], limits) if vectors else None
    raise InputError("its length fits none of PETSc's number types. It may be damaged or cut off.")


class _Reader:
    def __init__(self, content: bytes, integer: Any, scalar: Any, limits: FileLimits) -> None:
        self._content, self._integer, self._scalar, self._limits, self._at = (content, integer, scalar, limits, 0)

    def _take(self, dtype: Any, count: int) -> Array:
        if not 0 <= count * dtype.itemsize <= len(self._content) - self._at:
            raise EOFError
        array = np.frombuffer(self._content, dtype, count, self._at)
        self._at += array.nbytes
        return array.astype(dtype.newbyteorder("="))

    def objects(self) -> list[Any]:
        found = []
        while self._at < len(self._content):
            kind, size = self._take(self._integer, 2).tolist()
            if kind == _MATRIX:
                found.append(self._matrix(size, *self._take(self._integer, 2).tolist()))
            elif kind == _VECTOR:
                found.append(self._take(self._scalar, size))
            elif kind == _INDEX_SET:
                self._take(self._integer, size)
            else:
                raise EOFError
        return found

    def _matrix(self, rows: int, columns: int, entries: int) -> Any:
        check_shape((rows, columns), self._limits)
        if entries == _DENSE:
            return self._take(self._scalar, rows * columns).reshape(rows, columns)
        lengths, indices = self._take(self._integer, rows), self._take(self._integer, entries)
        if not ((lengths >= 0) & (lengths <= entries)).all() or lengths.sum(dtype=np.int64) != entries:
            raise InputError(f"the row lengths do not add up to the {entries:,} entries that the header declares.")
        if (outside := (indices < 0) | (indices >= columns)).any():
            raise InputError(f"entry {outside.argmax()} has column {indices[outside.argmax()]}, outside the matrix.")
        starts = np.r_[0, np.cumsum(lengths)].astype(indices.dtype)
        return sp.csr_array((self._take(self._scalar, entries), indices, starts), shape=(rows, columns))
