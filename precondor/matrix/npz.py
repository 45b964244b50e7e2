"""SciPy's `save_npz` files, and NumPy archives with dense arrays named A and b. Nothing is unpickled."""

import math
import zipfile
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.matrix.stored import FileLimits, as_stored, check_shape


def read_npz(stream: IO[bytes], limits: FileLimits) -> tuple[Any, Any]:
    with zipfile.ZipFile(stream) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if sum(member.file_size for member in members.values()) > limits.decompressed_bytes:
            raise TooLargeError(f"the content passes the limit of {limits.decompressed_bytes:,.0f} bytes.")

        def array(name: str) -> Array:
            if name not in members:
                raise InputError(f"the archive has no array {name!r}; write it with scipy.sparse.save_npz.")
            with archive.open(members[name]) as member:
                return read_npy(member, members[name].file_size)

        b = as_stored(array("b"), limits) if "b" in members else None
        if "A" in members:
            return as_stored(array("A"), limits), b
        layout, shape = array("format").astype("S8").item().decode(), tuple(array("shape").tolist())
        check_shape(shape, limits)
        if layout in ("csr", "csc", "bsr"):
            parts: tuple[Any, ...] = array("data"), array("indices"), array("indptr")
        elif layout == "coo":
            parts = (array("data"), tuple(array("coords")) if "coords" in members else (array("row"), array("col")))
        elif layout == "dia":
            parts = array("data"), array("offsets")
        else:
            raise InputError(f"{layout!r} is not one of SciPy's sparse formats.")
        if any(np.asarray(part).dtype.kind not in "iu" for part in parts[1:]):
            raise InputError("the index arrays do not hold integers.")
        return as_stored(getattr(sp, f"{layout}_array")(parts, shape=shape), limits), b


def read_npy(stream: IO[bytes], size: float) -> Array:
    """NumPy allocates what a header declares, so that is first compared with the size of the file."""
    header = np.lib.format.read_array_header_1_0
    if np.lib.format.read_magic(stream) != (1, 0):
        header = np.lib.format.read_array_header_2_0
    shape, _, dtype = header(stream)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; write it with scipy.sparse.save_npz.")
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError("an array declares more entries than the file holds. It may have been cut off.")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)
