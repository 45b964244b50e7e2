"""What the readers of text formats share."""

from typing import IO

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError

_LONGEST_LINE = 1 << 20


def read_line(text: IO[str], number: int) -> str:
    line = text.readline(_LONGEST_LINE)
    if "\0" in line:
        raise InputError(f"line {number}: this is UTF-16, or binary data of no known format. Save text as UTF-8.")
    if len(line) == _LONGEST_LINE:
        raise InputError(f"line {number}: longer than {_LONGEST_LINE:,} characters.")
    return line


def mirrored(symmetry: str, lines: Array, rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
    """Both triangles from one."""
    images = -values if symmetry == "skew-symmetric" else values.conj() if symmetry == "hermitian" else values
    off = rows != columns
    # A diagonal entry has no mirror image, so a Hermitian file's is taken as written, as other readers do.
    if symmetry == "skew-symmetric" and (wrong := ~off & (values != 0)).any():
        k = np.argmax(wrong)
        raise InputError(f"line {lines[k]}: a {symmetry} matrix cannot have {values[k]} on its diagonal.")
    lower, upper = rows > columns, rows < columns
    if lower.any() and upper.any():
        pairs = np.maximum(rows, columns).astype(np.int64) << 32 | np.minimum(rows, columns)
        if (twice := upper & np.isin(pairs, pairs[lower])).any():
            k = np.argmax(twice)
            raise InputError(
                f"line {lines[k]}: entry ({rows[k] + 1}, {columns[k] + 1}) is listed in both triangles, but the "
                f"header says {symmetry}. Keep one triangle, or declare the matrix general."
            )
    return np.r_[rows, columns[off]], np.r_[columns, rows[off]], np.r_[values, images[off]]
