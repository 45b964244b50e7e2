"""Brings a system from files onto the ranks, and x back."""

import contextlib
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from precondor.backends.petsc.ranks import MpiRanks
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.petsc import MATRIX, SBAIJ, VECTOR
from precondor.files.precision import rarer_precision, sample_of
from precondor.files.streams import naming
from precondor.files.triangles import ROUNDING, neither_symmetric_nor_half, one_triangle
from precondor.saving import replacing

_INTEGER, _SCALAR = (np.dtype(kind).newbyteorder(">") for kind in (PETSc.IntType, PETSc.ScalarType))


class Layout(NamedTuple):
    """Of a file that holds a matrix as this PETSc writes it, then perhaps a vector, and nothing else."""

    n: int
    entries: int
    block_size: int
    has_rhs: bool

    @property
    def matrix_bytes(self) -> int:
        return int((4 + self.n + self.entries) * _INTEGER.itemsize + self.entries * _SCALAR.itemsize)


def layout_of(path: Path, precision: str | None) -> Layout | None:
    with contextlib.suppress(OSError, ValueError):
        if not path.is_file():
            return None
        kind, rows, columns, entries = np.fromfile(path, _INTEGER, 4).tolist()
        layout, size = Layout(rows, entries, _block_size(path, rows), False), path.stat().st_size
        if kind == MATRIX and 0 < rows == columns and entries >= 0 and size >= layout.matrix_bytes:
            has_rhs = size > layout.matrix_bytes
            if has_rhs and not _ends_with_vector(path, rows, layout.matrix_bytes):
                return None
            runs = [(entries, layout.matrix_bytes), *[(rows, size)] * has_rhs]
            return layout._replace(has_rhs=has_rhs) if _are_our_scalars(path, runs, precision) else None
    return None


def is_vector(path: Path, n: int, precision: str | None) -> bool:
    """Whether the file is one vector of n entries, as this PETSc writes it."""
    return _ends_with_vector(path, n, 0) and _are_our_scalars(path, [(n, path.stat().st_size)], precision)


def _ends_with_vector(path: Path, n: int, offset: int) -> bool:
    if not path.is_file() or path.stat().st_size != offset + 2 * _INTEGER.itemsize + n * _SCALAR.itemsize:
        return False
    return bool(np.fromfile(path, _INTEGER, 2, offset=offset).tolist() == [VECTOR, n])


def _are_our_scalars(path: Path, runs: list[tuple[int, int]], precision: str | None) -> bool:
    """Each run is a count of numbers and where they end. Any other type is left to the common reader."""
    is_double = np.finfo(_SCALAR).bits == 64
    if precision or not is_double:
        return precision == ("double" if is_double else "single") or (not precision and _SCALAR.itemsize == 4)
    mapped = (np.memmap(path, _SCALAR, "r", end - count * _SCALAR.itemsize, count) for count, end in runs)
    return rarer_precision([number for values in mapped for number in sample_of(values)]) is None


def _block_size(path: Path, n: int) -> int:
    with contextlib.suppress(OSError, ValueError, IndexError):
        words = path.with_name(f"{path.name}.info").read_text().split()
        size = int(words[words.index("-matload_block_size") + 1])
        return size if size > 0 and n % size == 0 else 1
    return 1


def load_matrix(path: Path, layout: Layout, symmetry: str | None) -> Any:
    """Each rank reads its own rows. PETSc's loader would leave the others waiting if one met a damaged entry."""
    ranks, (n, entries, block_size, _) = MpiRanks(PETSc.COMM_WORLD), layout
    first, end = _cuts(n, block_size, ranks.size)[ranks.rank : ranks.rank + 2]
    with ranks.sharing_errors(), naming(str(path)):
        lengths = _read(path, _INTEGER, end - first, (4 + first) * _INTEGER.itemsize)
    count = int(lengths.sum(dtype=np.int64))
    before, total = ranks.mpi.exscan(count) or 0, ranks.mpi.allreduce(count)
    with ranks.sharing_errors(), naming(str(path)):
        if total != entries or before < 0 or (lengths < 0).any():
            raise InputError(f"the row lengths do not add up to the {entries:,} entries that the header declares.")
        columns = _read(path, _INTEGER, count, (4 + n + before) * _INTEGER.itemsize)
        values = _read(path, _SCALAR, count, (4 + n + entries) * _INTEGER.itemsize + before * _SCALAR.itemsize)
        if (outside := (columns < 0) | (columns >= n)).any():
            raise InputError(
                f"entry {before + outside.argmax()} has column {columns[outside.argmax()]}, outside the matrix."
            )
        rows = sp.csr_array((values, columns, np.r_[0, np.cumsum(lengths)]), shape=(end - first, n))
        rows.sum_duplicates()
    A = _matrix(rows, block_size)
    if symmetry != "general":
        with naming(str(path)):
            _complete(A, rows, first, symmetry)
    return A


def _complete(A: Any, rows: Any, first: int, symmetry: str | None) -> None:
    """An SBAIJ matrix is stored as its diagonal blocks and what lies to one side of them. All ranks raise alike."""
    ranks, entries = MpiRanks(A.comm), rows.tocoo()
    row, column = entries.row.astype(np.int64) + first, entries.col
    size = 1 + int(min(ranks.max((row - column).max(initial=0)), ranks.max((column - row).max(initial=0))))
    above, below = row // size < column // size, row // size > column // size
    outside = above | below
    is_one_sided = A.getSize()[0] % size == 0 and ranks.any(above.any()) != ranks.any(below.any())
    if is_one_sided and ranks.any(entries.data[outside].any()):
        if symmetry is None:
            raise one_triangle(SBAIJ, rows).refusal()
        half = sp.csr_array((entries.data[outside], (entries.row[outside], column[outside])), shape=rows.shape)
        A.axpy(1.0, _image(_matrix(half, A.getBlockSize()), symmetry), PETSc.Mat.Structure.DIFFERENT_NONZERO_PATTERN)
    if symmetry:
        difference = _image(A, symmetry)
        difference.axpy(-1.0, A, PETSc.Mat.Structure.DIFFERENT_NONZERO_PATTERN)
        gap = difference.norm(PETSc.NormType.INFINITY)
        difference.destroy()
        if gap > ROUNDING * A.norm(PETSc.NormType.INFINITY):
            raise neither_symmetric_nor_half(symmetry)


def _image(A: Any, symmetry: str) -> Any:
    image = A.transpose(PETSc.Mat())
    if symmetry == "hermitian":
        image.conjugate()
    return image


def load_vector(path: Path, A: Any, offset: int = 0) -> Any:
    b, (first, end) = A.createVecLeft(), A.getOwnershipRange()
    with MpiRanks(A.comm).sharing_errors(), naming(str(path)):
        b.array[:] = _read(path, _SCALAR, end - first, offset + 2 * _INTEGER.itemsize + first * _SCALAR.itemsize)
    return b


def shared_matrix(whole: Any) -> Any:
    """From a SciPy matrix that rank 0 alone holds."""
    ranks, parts = MpiRanks(PETSc.COMM_WORLD), None
    with ranks.sharing_errors():
        if ranks.rank == 0:
            if whole.shape[0] != whole.shape[1]:
                raise InputError(f"A must be a square matrix, but its shape is {whole.shape}.")
            _check_scalars(whole)
            parts = [whole[first:end] for first, end in itertools.pairwise(_cuts(whole.shape[0], 1, ranks.size))]
    return _matrix(ranks.mpi.scatter(parts), 1)


def shared_vector(whole: Any, A: Any) -> Any:
    ranks, parts, b, cuts = MpiRanks(A.comm), None, A.createVecLeft(), A.getOwnershipRanges()
    with ranks.sharing_errors():
        if ranks.rank == 0:
            if whole.ndim > 1:
                raise InputError(f"The PETSc engine takes one right-hand side, not {whole.shape[1]:,}.")
            _check_scalars(whole)
            parts = np.split(whole, cuts[1:-1])
    b.array[:] = ranks.mpi.scatter(parts)
    return b


def save_vector(path: Path, x: Any) -> None:
    """In PETSc's binary format. The parts pass through rank 0 one at a time."""
    ranks = MpiRanks(x.comm)
    if ranks.rank:
        ranks.mpi.send(x.array_r, 0)
    parts = (ranks.mpi.recv(source=rank) if rank else x.array_r for rank in range(ranks.size))
    with ranks.sharing_errors():
        if ranks.rank == 0:
            try:
                with replacing(path) as draft, draft.open("wb") as file:
                    file.write(np.array([VECTOR, x.size], _INTEGER).tobytes())
                    file.writelines(part.astype(_SCALAR).tobytes() for part in parts)
            finally:
                for _ in parts:  # the others are waiting to be heard
                    pass


def _check_scalars(values: Any) -> None:
    if values.dtype.kind == "c" != _SCALAR.kind:
        raise InputError("The system is complex, but this PETSc is built for real numbers.")


def _cuts(n: int, block_size: int, parts: int) -> list[int]:
    return [n // block_size * k // parts * block_size for k in range(parts + 1)]


def _read(path: Path, dtype: Any, count: int, offset: int) -> Array:
    return np.fromfile(path, dtype, count, offset=offset).astype(dtype.newbyteorder("="))


def _matrix(rows: Any, block_size: int) -> Any:
    parts = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data.astype(PETSc.ScalarType)
    return PETSc.Mat().createAIJ((rows.shape,) * 2, block_size, csr=parts, comm=PETSc.COMM_WORLD)
