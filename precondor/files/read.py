"""Reads a matrix, or a system, from paths or open files."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.formats import read_stream
from precondor.files.names import FIRST_RANK, all_ranks, is_rank
from precondor.files.request import Hints, Openers, Request
from precondor.files.sides import SecondMatrixError, dense_rhs, rhs_request
from precondor.files.stored import Stored
from precondor.files.streams import naming
from precondor.files.triangles import completed

Source = str | os.PathLike[str] | IO[bytes]


class System(NamedTuple):
    A: Any
    b: Array


def read_matrix(path: Source, **hints: Any) -> Any:
    """Reads a matrix from a path or a binary file, whose format is told by its content.

    The formats are Matrix Market, Harwell-Boeing, Rutherford-Boeing, those of MATLAB, Octave, NumPy, SciPy, PETSc,
    hypre and AmgX, the arrays of a CSR, CSC or COO matrix, and text or CSV with rows, triplets or Abaqus's entries.
    Each may be compressed, or in a tar or zip archive.

    Returns a `scipy.sparse.csr_array` of float64 or complex128. Stored zeros are kept, and repeats are added
    up. A file that is damaged raises `InputError`, with the line at fault. So does one that is ambiguous, and the
    message names the hint that settles it:

    - `name`: the variable, or the member of an archive, that is the matrix.
    - `layout`: "sparse" if each line of a table is an entry, "dense" if it is a row; "csr" or "csc" for arrays.
    - `index_base`: 0 or 1.
    - `symmetry`: "symmetric" or "hermitian" fills in a missing triangle, and "general" leaves it empty.
    - `decimal`: "." or ",".
    - `precision`: "single", "double" or "quad", for PETSc's binary files.
    - `rhs_name`, `rhs_layout`: as `name` and `layout`, for the b of `read_system` alone.
    """
    return read_file(path, Request(hints=Hints(**hints))).A


def read_system(path: Source, rhs: Source | None = None, **hints: Any) -> tuple[Any, Array | None]:
    """Reads A as `read_matrix` does, and b from `rhs` or else from A's file: (n,) or (n, k), or None."""
    request = Request(hints=Hints(**hints), with_rhs=rhs is None)
    stored = read_file(path, request)
    return stored.A, stored.b if rhs is None else read_rhs(rhs, stored, request).b


def read_file(source: Source, request: Request) -> Stored:
    """Its b is dense."""
    with _opened(source) as (file, ranks):
        stored = read_stream(file, replace(request, ranks=ranks))
        A, b = stored.A, stored.b
        if (symmetry := request.hints.symmetry) not in (None, "general"):
            A = completed(A, str(symmetry), request.limits)
        has_rhs = request.with_rhs and b is not None and b.shape[0] * b.shape[1] > 0
        return stored._replace(A=A, b=dense_rhs(b, A.shape[0], request.limits) if has_rhs else None)


def read_rhs(source: Source, matrix: Stored, request: Request, plainly: bool = False) -> System:
    """The matrix with that b. `plainly` is for a file that nobody named as b, and refuses a second matrix."""
    with _opened(source) as (file, ranks):
        stored = read_stream(file, replace(rhs_request(request, matrix), ranks=ranks))
        if plainly and stored.A.shape == matrix.A.shape != (1, 1):
            raise SecondMatrixError("it holds a second matrix, and so was not taken for b.")
        return System(matrix.A, dense_rhs(stored.A, matrix.A.shape[0], request.limits))


@contextlib.contextmanager
def _opened(source: Source) -> Iterator[tuple[IO[bytes], Openers]]:
    """With the files of all ranks, if the path is that of one, or the name that hypre was given for all."""
    if isinstance(source, str | os.PathLike):
        with naming(os.fspath(source)):
            path, first = Path(source), Path(f"{os.fspath(source)}{FIRST_RANK}")
            path = first if not path.exists() and first.exists() else path
            with path.open("rb") as file:
                names = (
                    all_ranks(path.name, (each.name for each in path.parent.iterdir())) if is_rank(path.name) else []
                )
                yield file, {name: functools.partial(io.FileIO, path.with_name(name)) for name in names}
    elif isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise InputError(f"Expected a path or a file opened with 'rb', not {type(source).__name__}.")
    else:
        with naming(""):
            yield source, {}
