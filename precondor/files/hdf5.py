"""HDF5 files of named arrays, and MATLAB's version 7.3 files, which are HDF5 with every array transposed."""

import functools
import io
import math
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored
from precondor.files.text import SAVE_FROM_OCTAVE
from precondor.files.variables import Variable, system_among

_PARTS = ("data", "ir", "jc")
_NUMERIC = {
    b"double",
    b"single",
    b"logical",
    *(b"%sint%d" % (u, bits) for u in (b"", b"u") for bits in (8, 16, 32, 64)),
}


def read_hdf5(content: bytes, request: Request) -> Stored:
    import h5py

    find = _matlab_variables if content.startswith(b"MATLAB") else _datasets
    try:
        with h5py.File(io.BytesIO(content)) as file:
            return system_among(find(file, request.limits), request)
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"the file is damaged or cut off ({error}).") from error


def _datasets(file: Any, limits: FileLimits) -> dict[str, Variable]:
    """By their paths. The attributes of a sparse matrix's group may give its shape, and say that it is CSR or CSC."""
    import h5py

    found = {}

    def visit(name: str, member: Any) -> None:
        if "OCTAVE_NEW_FORMAT" in member.attrs:
            raise InputError(f"this is Octave's own kind of HDF5. {SAVE_FROM_OCTAVE}")
        if not (isinstance(member, h5py.Dataset) and (member.dtype.kind in "biufc") and member.shape is not None):
            return
        if name.endswith("indptr"):
            prefix, notes = name.removesuffix("indptr"), dict(member.parent.attrs)
            if stated := re.search(r"\bcs([rc])", " ".join(map(str, notes.values()))):
                name = prefix + ("rowptr" if stated[1] == "r" else "colptr")
            if shape := next((key for key in notes if key.endswith("shape")), None):
                found[f"{prefix}shape"] = Variable((2,), False, functools.partial(notes.get, shape))
        found[name] = Variable(member.shape, False, functools.partial(_dense, member, limits))

    file.visititems(visit)  # which follows no link to another file
    return found


def _matlab_variables(file: Any, limits: FileLimits) -> dict[str, Variable]:
    import h5py

    members = _members(file)
    if isinstance(problem := members.get("Problem"), h5py.Group) and "MATLAB_sparse" not in problem.attrs:
        members = _members(problem)
    return {name: each for name, member in members.items() if (each := _variable(member, limits))}


def _members(group: Any) -> dict[str, Any]:
    """A link may lead to another file on this machine, so none is followed."""
    import h5py

    return {name: group[name] for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)}


def _variable(member: Any, limits: FileLimits) -> Variable | None:
    if np.bytes_(member.attrs.get("MATLAB_class", b"")) not in _NUMERIC or member.attrs.get("MATLAB_empty"):
        return None
    if "MATLAB_sparse" in member.attrs:
        parts = _members(member)
        shape = int(member.attrs["MATLAB_sparse"]), parts["jc"].size - 1
        return Variable(shape, True, lambda: _sparse(parts, shape, limits))

    return Variable(member.shape[::-1], False, lambda: _dense(member, limits).T)


def _dense(dataset: Any, limits: FileLimits) -> Array:
    limits.check_dense(dataset.shape)
    return _numbers(dataset, limits)


def _sparse(parts: dict[str, Any], shape: tuple[int, int], limits: FileLimits) -> Any:
    """A matrix of zeros has neither `data` nor `ir`."""
    limits.check_shape(shape, max((parts[name].size for name in ("data", "ir") if name in parts), default=0))
    values, rows, starts = (_numbers(parts[name], limits) if name in parts else np.empty(0) for name in _PARTS)
    return sp.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), shape=shape)


def _numbers(dataset: Any, limits: FileLimits) -> Array:
    if dataset.external or dataset.is_virtual:
        raise InputError("an array is kept in another file, which is never opened.")
    # A chunk is inflated whole, however little of it is used.
    limits.check_bytes(max(dataset.size, math.prod(dataset.chunks or ())) * dataset.dtype.itemsize)
    values: Array = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
