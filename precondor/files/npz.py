"""NumPy's files: one array, named arrays, or a matrix from SciPy's `save_npz`. Nothing is unpickled."""

import functools
import math
import zipfile
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, as_stored
from precondor.files.variables import Variable, system_among

_PIECE = 1 << 24
_SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    by_columns: bool
    dtype: Any


def is_npz(archive: zipfile.ZipFile) -> bool:
    names = archive.namelist()
    return bool({"format.npy", "A.npy"} & set(names)) or all(name.endswith(".npy") for name in names)


def read_npy(stream: IO[bytes], request: Request) -> Stored:
    return Stored(as_stored(_dense(stream, request.limits), request.limits))


def read_npz(archive: zipfile.ZipFile, request: Request) -> Stored:
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    variables, limits = {}, request.limits

    def dense(name: str) -> Array:
        with archive.open(f"{name}.npy") as member:
            return _dense(member, limits)

    if is_sparse := "format" in names and "A" not in names:
        shape = tuple(_part(archive, "shape", limits).tolist())
        variables["A"] = Variable(shape, True, lambda: _sparse(archive, shape, limits))
    for name in names:
        if not (is_sparse and name in _SPARSE_PARTS):
            with archive.open(f"{name}.npy") as member:
                header = _header(member)
            if header.dtype.kind in "biufc" or name in ("A", "b") or len(names) == 1:
                variables[name] = Variable(header.shape, False, functools.partial(dense, name))
    return system_among(variables, request)


def _sparse(archive: zipfile.ZipFile, shape: tuple[int, ...], limits: FileLimits) -> Any:
    def part(name: str) -> Array:
        return _part(archive, name, limits)

    limits.check_shape(shape)
    layout = part("format").astype("S8").item().decode()
    if layout in ("csr", "csc", "bsr"):
        parts: tuple[Any, ...] = part("data"), part("indices"), part("indptr")
    elif layout == "coo":
        parts = (
            part("data"),
            tuple(part("coords")) if "coords.npy" in archive.namelist() else (part("row"), part("col")),
        )
    elif layout == "dia":
        parts = part("data"), part("offsets")
    else:
        raise InputError(f"{layout!r} is not one of SciPy's sparse formats.")
    if any(np.asarray(each).dtype.kind not in "iu" for each in parts[1:]):
        raise InputError("the index arrays do not hold integers.")
    return getattr(sp, f"{layout}_array")(parts, shape=shape)


def _part(archive: zipfile.ZipFile, name: str, limits: FileLimits) -> Array:
    if f"{name}.npy" not in archive.namelist():
        raise InputError(f"the archive has no array {name!r}; write it with scipy.sparse.save_npz.")
    with archive.open(f"{name}.npy") as member:
        header = _header(member)
        count = math.prod(header.shape)
        limits.check_shape((count - 1 if name == "indptr" else 0, 0), count // 2 if name == "coords" else count)
        return _body(member, header, limits)


def _dense(stream: IO[bytes], limits: FileLimits) -> Array:
    header = _header(stream)
    if not header.dtype.hasobject:
        limits.check_dense(header.shape or (1,))
    return np.atleast_1d(_body(stream, header, limits))


def _header(stream: IO[bytes]) -> _Header:
    if np.lib.format.read_magic(stream) == (1, 0):
        return _Header(*np.lib.format.read_array_header_1_0(stream))
    return _Header(*np.lib.format.read_array_header_2_0(stream))


def _body(stream: IO[bytes], header: _Header, limits: FileLimits) -> Array:
    """NumPy's own reader would allocate whatever the header declares."""
    if header.dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; write it with scipy.sparse.save_npz.")
    size, content = math.prod(header.shape) * header.dtype.itemsize, bytearray()
    limits.check_bytes(size)
    while len(content) < size:
        if not (piece := stream.read(min(_PIECE, size - len(content)))):
            raise InputError("an array declares more entries than the file holds. It may have been cut off.")
        content += piece
    return np.frombuffer(content, header.dtype).reshape(header.shape, order="F" if header.by_columns else "C")
