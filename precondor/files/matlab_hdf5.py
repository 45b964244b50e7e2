"""MATLAB's version 7.3 files, which are HDF5 with every array transposed."""

import io
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored
from precondor.files.variables import Variable, system_among

_PARTS = ("data", "ir", "jc")
_NUMERIC = {
    b"double",
    b"single",
    b"logical",
    *(b"%sint%d" % (u, bits) for u in (b"", b"u") for bits in (8, 16, 32, 64)),
}


def read_matlab_hdf5(content: bytes, request: Request) -> Stored:
    import h5py

    try:
        with h5py.File(io.BytesIO(content)) as file:
            members = _members(file)
            if isinstance(problem := members.get("Problem"), h5py.Group) and "MATLAB_sparse" not in problem.attrs:
                members = _members(problem)
            found = {name: _variable(member, request.limits) for name, member in members.items()}
            return system_among({name: each for name, each in found.items() if each}, request)
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"the MATLAB file is damaged or cut off ({error}).") from error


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

    def dense() -> Array:
        limits.check_dense(member.shape[::-1])
        return _numbers(member, limits).T

    return Variable(member.shape[::-1], False, dense)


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
