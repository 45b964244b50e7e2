"""Reads a matrix, or a system, from paths or open files."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from precondor.compiled.jit import Array
from precondor.errors import InputError, PrecondorWarning
from precondor.files.doubts import Doubt
from precondor.files.formats import read_stream
from precondor.files.request import Hints, Request
from precondor.files.sides import MisfitError, dense_rhs, rhs_request
from precondor.files.stored import Stored
from precondor.files.streams import naming
from precondor.files.triangles import completed

Source = str | os.PathLike[str] | IO[bytes]


class Side(NamedTuple):
    b: Array
    doubts: tuple[Doubt, ...]


def read_matrix(path: Source, **hints: Any) -> Any:
    """Reads a matrix from a path or a binary file, whose format is told by its content.

    The formats are Matrix Market, Harwell-Boeing, Rutherford-Boeing, MATLAB, NumPy's and SciPy's, PETSc binary,
    and text or CSV with rows, triplets or Abaqus's entries. Each may be compressed, or in a tar or zip archive.

    Returns a `scipy.sparse.csr_array` of float64 or complex128. Stored zeros are kept, and repeats are added
    up. A file that is damaged raises `InputError`, with the line at fault. So does one that is ambiguous, or it
    warns; either way the message names the hint that settles it:

    - `name`: the variable, or the member of an archive, that is the matrix.
    - `layout`: "sparse" if each line of a table is an entry, "dense" if it is a row.
    - `index_base`: 0 or 1.
    - `symmetry`: "symmetric" or "hermitian" fills in a missing triangle, and "general" leaves it empty.
    - `decimal`: "." or ",".
    """
    stored = read_file(path, Request(hints=Hints(**hints)))
    warn_of(path, stored.doubts)
    return stored.A


def read_system(path: Source, rhs: Source | None = None, **hints: Any) -> tuple[Any, Array | None]:
    """Reads A as `read_matrix` does, and b from `rhs` or else from A's file: (n,) or (n, k), or None."""
    request = Request(hints=Hints(**hints), with_rhs=rhs is None)
    stored = read_file(path, request)
    warn_of(path, stored.doubts)
    if rhs is None:
        return stored.A, stored.b
    b, doubts = read_rhs(rhs, stored, request)
    warn_of(rhs, doubts)
    return stored.A, b


def read_file(source: Source, request: Request) -> Stored:
    """Its b is dense."""
    with _opened(source) as file:
        A, b, doubts, labels = read_stream(file, request)
        if (symmetry := request.hints.symmetry) not in (None, "general"):
            A = completed(A, str(symmetry), request.limits)
        has_rhs = request.with_rhs and b is not None and b.shape[0] * b.shape[1] > 0
        return Stored(A, dense_rhs(b, A.shape[0], request.limits) if has_rhs else None, doubts, labels)


def read_rhs(source: Source, matrix: Stored, request: Request, plainly: bool = False) -> Side:
    """`plainly` is for a file that nobody named as b, where a second square matrix is not taken for one."""
    with _opened(source) as file:
        stored = read_stream(file, rhs_request(request, matrix))
        if plainly and stored.A.shape == matrix.A.shape != (1, 1):
            raise MisfitError("it holds a second matrix, and so was not taken for b.")
        return Side(dense_rhs(stored.A, matrix.A.shape[0], request.limits), stored.doubts)


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[IO[bytes]]:
    if isinstance(source, str | os.PathLike):
        with naming(os.fspath(source)), Path(source).open("rb") as file:
            yield file
    elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise InputError(f"Expected a path or a file opened with 'rb', not {type(source).__name__}.")
    else:
        with naming(""):
            yield source


def warn_of(source: Source, doubts: tuple[Doubt, ...]) -> None:
    prefix = f"{os.fspath(source)}: " if isinstance(source, str | os.PathLike) else ""
    for doubt in doubts:
        warnings.warn(f"{prefix}{doubt}", PrecondorWarning, stacklevel=3)
