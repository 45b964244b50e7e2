"""PETSc's binary format: objects back to back. The file does not record its number types, nor its symmetry."""

import itertools
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.doubts import Doubt, which_name, which_rhs
from precondor.files.precision import from_quad, rarer_precision, sample_of, seem_halves
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, as_stored
from precondor.files.text import CUT_OFF
from precondor.files.triangles import refuse_one_triangle
from precondor.files.variables import RHS_NAMES

VECTOR, MATRIX, _INDEX_SET, _NULL_SPACE, _GRID = 1211214, 1211216, 1211218, 1211220, 1211221
_DENSE = -1
_TYPE_NAME_BYTES, _GRID_NUMBERS = 256, 10
_QUAD, _COMPLEX_QUAD = np.dtype("V16"), np.dtype("V32")
# Without the hint, those that have the size of an earlier one are never reached.
_SCALARS: dict[str, tuple[Any, ...]] = {
    "double": (np.dtype(">f8"), np.dtype(">c16")),
    "single": (np.dtype(">f4"), np.dtype(">c8")),
    "quad": (_QUAD, _COMPLEX_QUAD),
}
_RIVALS = {
    "single": {"single": "if they are complex", "double": "if they are real"},
    "quad": {"quad": "if they are real __float128", "double": "if they are complex"},
}
_FLAGS = np.dtype("u1"), np.dtype(">u4")  # PetscBool was once an enum
SBAIJ = "it holds one triangle, which is how PETSc writes a symmetric SBAIJ matrix, and a triangular one too."


class PetscObject(NamedTuple):
    values: Any  # a vector has one dimension
    name: str = ""


class _Types(NamedTuple):
    integer: Any
    scalar: Any
    flag: Any


def is_petsc(head: bytes) -> bool:
    return any(int.from_bytes(head[:width]) in (MATRIX, VECTOR, _GRID) for width in (4, 8))


def read_petsc(stream: IO[bytes], request: Request) -> Stored:
    objects = _objects(stream, request)
    stored = system_in_order([PetscObject(each) for each in objects], request)
    if any(map(sp.issparse, objects)):
        refuse_one_triangle(stored.A, SBAIJ, request)
    return stored


def system_in_order(objects: list[PetscObject], request: Request) -> Stored:
    """The matrix, and the vector after it, as PETSc's examples load them. A file of vectors alone gives a column.

    The hints call an object by its name, or by its number among those of its kind.
    """
    limits, hints = request.limits, request.hints
    matrices, vectors = ([k for k, each in enumerate(objects) if each.values.ndim == ndim] for ndim in (2, 1))

    def called(wanted: str | None, places: list[int]) -> list[int]:
        return [k for number, k in enumerate(places, 1) if wanted in (None, str(number), objects[k].name)]

    if not objects:
        raise InputError("it holds neither a matrix nor a vector.")
    chosen = called(hints.name, matrices)
    if matrices and len(chosen) != 1 and not (request.rows and len(vectors) == 1):
        numbers = [str(number + 1) for number in range(len(matrices))]
        raise which_name(f"it holds {len(matrices)} matrices, which are numbered in order.", numbers)
    sides = called(hints.rhs_name, vectors)
    if vectors and not sides:
        raise which_rhs([str(number + 1) for number in range(len(vectors))])
    sides = [k for k in sides if objects[k].name.lower() in RHS_NAMES] or sides
    after = [k for k in sides if chosen and k > chosen[0]]
    if not after and len(sides) > 1 and (request.rows or (chosen and request.with_rhs)):
        raise which_rhs([str(vectors.index(k) + 1) for k in sides])
    b = as_stored(objects[(after or sides)[0]].values, limits) if sides else None
    return Stored(as_stored(objects[chosen[0]].values, limits), b) if chosen else Stored(b)


def as_petsc_vector(x: Array) -> bytes:
    if x.ndim > 1:
        raise InputError("A PETSc vector holds one solution. Write several to .mtx, .npy or .txt.")
    return np.array([VECTOR, len(x)], ">i4").tobytes() + x.astype(x.dtype.newbyteorder(">")).tobytes()


def _objects(stream: IO[bytes], request: Request) -> list[Any]:
    head, limits, precision = stream.read(32), request.limits, request.hints.precision
    integer = np.dtype(">i8" if head.startswith(bytes(4)) else ">i4")
    kind, *sizes = np.frombuffer(head.ljust(32, b"\0"), integer).tolist()
    if kind == MATRIX:
        _check_matrix(sizes[0], sizes[1], sizes[2], limits)
    elif kind == VECTOR:
        limits.check_dense((sizes[0],))
    content = head + stream.read()
    scalars = _SCALARS[precision] if precision else itertools.chain(*_SCALARS.values())
    for scalar, flag in itertools.product(scalars, _FLAGS):
        reader = _Reader(content, _Types(integer, scalar, flag), limits)
        try:
            objects = reader.objects()
        except EOFError:
            continue
        if precision is None and (rival := rarer_precision(reader.sample)):
            cause = "PETSc does not record its type of number, and these do not look like doubles."
            raise Doubt(cause, "precision", _RIVALS[rival]).refusal()
        if precision is None and len(objects) == 1 and _seems_cut(objects[0], scalar):
            choices = {"single" if scalar.itemsize == 4 else "double": "if it is whole"}
            raise Doubt(f"its numbers look like halves of longer ones. {CUT_OFF}", "precision", choices).refusal()
        return objects
    types = f"in {precision} precision" if precision else "of number"
    raise InputError(f"its length fits none of PETSc's types {types}. It may be damaged or cut off.")


def _seems_cut(only: Any, scalar: Any) -> bool:
    """A load in one direction of two has every second number zero, so a vector of doubles is never suspected."""
    if scalar.kind != "f" or (scalar.itemsize > 4 and not sp.issparse(only)):
        return False
    return seem_halves((only.data if sp.issparse(only) else only.ravel()).astype(scalar))


def _check_matrix(rows: int, columns: int, entries: int, limits: FileLimits) -> None:
    limits.check_shape((rows, columns), entries)
    if entries == _DENSE:
        limits.check_dense((rows, columns))


class _Reader:
    """Raises EOFError where the content does not fit these types."""

    def __init__(self, content: bytes, types: _Types, limits: FileLimits) -> None:
        self._content, self._types, self._limits, self._at = content, types, limits, 0
        self.sample: list[bytes] = []

    def objects(self) -> list[Any]:
        found = []
        while self._at < len(self._content):
            (kind,) = self._integers(1)
            if kind == MATRIX:
                found.append(self._matrix(*self._integers(3)))
            elif kind == VECTOR:
                found.append(self._scalars(*self._integers(1)))
            elif kind == _INDEX_SET:
                self._take(self._types.integer, *self._integers(1))
            elif kind == _NULL_SPACE:
                self._take(self._types.flag, 1)
                self._skip_vectors(*self._integers(1))
            elif kind == _GRID:
                self._skip_grid()
            else:
                raise EOFError
        return found

    def _take(self, dtype: Any, count: int) -> Array:
        if not 0 <= count * dtype.itemsize <= len(self._content) - self._at:
            raise EOFError
        array = np.frombuffer(self._content, dtype, count, self._at)
        self._at += array.nbytes
        return array

    def _scalars(self, count: int) -> Array:
        values = self._take(self._types.scalar, count)
        self.sample += sample_of(values)
        if values.dtype.kind == "V":
            return from_quad(values).view(float if values.dtype == _QUAD else complex)
        return values.astype(values.dtype.newbyteorder("="))

    def _integers(self, count: int) -> list[int]:
        return list(self._take(self._types.integer, count).tolist())

    def _skip_grid(self) -> None:
        """A DMDA, and its coordinates, which are no right-hand side."""
        name = self._take(np.dtype("u1"), _TYPE_NAME_BYTES).tobytes().partition(b"\0")[0].decode(errors="replace")
        if name != "da":
            raise InputError(f"it holds a DM of type {name!r}. Write the matrix and the vector without it.")
        self._integers(_GRID_NUMBERS)
        self._skip_vectors(int(self._take(self._types.flag, 1)[0]))

    def _skip_vectors(self, count: int) -> None:
        for _ in range(count):
            kind, size = self._integers(2)
            if kind != VECTOR:
                raise EOFError
            self._take(self._types.scalar, size)

    def _matrix(self, rows: int, columns: int, entries: int) -> Any:
        _check_matrix(rows, columns, entries, self._limits)
        integer = self._types.integer
        if entries == _DENSE:
            return self._scalars(rows * columns).reshape(rows, columns)
        lengths, indices = (self._take(integer, size).astype(integer.newbyteorder("=")) for size in (rows, entries))
        if not ((lengths >= 0) & (lengths <= entries)).all() or lengths.sum(dtype=np.int64) != entries:
            raise InputError(f"the row lengths do not add up to the {entries:,} entries that the header declares.")
        if (outside := (indices < 0) | (indices >= columns)).any():
            raise InputError(f"entry {outside.argmax()} has column {indices[outside.argmax()]}, outside the matrix.")
        starts = np.r_[0, np.cumsum(lengths)].astype(indices.dtype)
        return sp.csr_array((self._scalars(entries), indices, starts), shape=(rows, columns))
