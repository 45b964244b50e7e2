"""MATLAB's version 5 to 7 files."""

import functools
import inspect
import io
import struct
import zlib
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.errors import InputError
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored
from precondor.files.variables import Variable, system_among

_HEADER, _MATRIX, _COMPRESSED = 128, 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _TEXT, _SPARSE, _LAST_NUMERIC = 1, 2, 4, 5, 15
_DEEPEST = 20


def read_matlab(content: bytes, request: Request) -> Stored:
    from scipy.io import loadmat

    try:
        plain = _Checker(content, request.limits).plain_file()
        # SciPy takes this argument from 1.15 on, and is to warn where it is left out.
        as_arrays = {"spmatrix": False} if "spmatrix" in inspect.signature(loadmat).parameters else {}
        variables = loadmat(io.BytesIO(plain), **as_arrays)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # SciPy's reader raises many kinds on a damaged file
        raise InputError(f"the MATLAB file is damaged or cut off ({error}).") from error
    if (problem := variables.get("Problem")) is not None and problem.dtype.names and problem.size == 1:
        variables = {name: problem[name].item() for name in problem.dtype.names}
    numeric = {
        name: value for name, value in variables.items() if getattr(value, "dtype", np.dtype("O")).kind in "biufc"
    }
    found = {
        name: Variable(value.shape, sp.issparse(value), functools.partial(numeric.get, name))
        for name, value in numeric.items()
    }
    return system_among(found, request)


class _Checker:
    """SciPy's reader trusts sizes and type codes, and can crash on wrong ones. So it gets only what passed here."""

    def __init__(self, content: bytes, limits: FileLimits) -> None:
        self._content, self._limits, self._inflated = content, limits, 0
        self._order = "<" if content[126:128] == b"IM" else ">"

    def plain_file(self) -> bytes:
        """The file, decompressed, without the variables that hold objects or functions."""
        kept: list[Any] = [self._content[:_HEADER]]
        for kind, data in self._elements(memoryview(self._content)[_HEADER:]):
            if kind == _COMPRESSED:
                ((kind, data),) = self._elements(memoryview(self._inflate(data)))
            if kind == _MATRIX and self._is_plain(data, 0):
                kept += [struct.pack(f"{self._order}II", kind, len(data)), data]
        return b"".join(kept)

    def _inflate(self, data: memoryview) -> bytes:
        size = 8 + struct.unpack(f"{self._order}II", zlib.decompressobj().decompress(data, 8))[1]
        self._inflated += size
        self._limits.check_bytes(self._inflated)
        inflater = zlib.decompressobj()
        inflated = inflater.decompress(data, size + 8)
        if not inflater.eof:
            raise ValueError("a compressed variable ends early or late")
        return inflated

    def _elements(self, data: memoryview) -> list[tuple[int, memoryview]]:
        found, at = [], 0
        while at < len(data):
            kind, size = struct.unpack_from(f"{self._order}II", data, at)
            start, at = at + 8, at + 8 + size + (kind != _COMPRESSED) * (-size % 8)
            if kind >> 16:  # a small element shares its eight bytes with its tag
                kind, size, start, at = kind & 0xFFFF, min(kind >> 16, 4), start - 4, start
            if start + size > len(data):
                raise ValueError("an element is longer than what holds it")
            found.append((kind, data[start : start + size]))
        return found

    def _is_plain(self, data: memoryview, depth: int) -> bool:
        if not len(data):
            return True
        (_, flags), (_, sizes), *rest = elements = self._elements(data)
        if any(kind not in _DATA_TYPES and kind != _MATRIX for kind, _ in elements) or len(flags) != 8:
            raise ValueError("an element has an unknown type")
        bits = struct.unpack_from(f"{self._order}I", flags)[0]
        array_class, inner = bits & 0xFF, [part for kind, part in rest if kind == _MATRIX]
        if array_class not in (_CELL, _STRUCT, *range(_TEXT, _LAST_NUMERIC + 1)) or depth > _DEEPEST:
            return False
        count = np.frombuffer(sizes, f"{self._order}i4").prod(dtype=float)
        if array_class != _SPARSE and not 0 <= count <= len(data):
            raise ValueError("an array declares more entries than it holds")
        if array_class == _CELL:
            expected = 1 + count
        elif array_class == _STRUCT:
            expected = 3 + count * (len(rest[2][1]) // struct.unpack(f"{self._order}i", rest[1][1])[0])
        else:
            expected = 2 + 2 * (array_class == _SPARSE) + bool(bits & 0x800)
        if len(rest) != expected or (inner and array_class > _STRUCT):
            raise ValueError("an array has the wrong number of parts")
        return all(self._is_plain(part, depth + 1) for part in inner)
