"""A PETSc matrix, and this rank's rows of it. All that is held here grows with those rows alone."""

import math
from typing import Any

import numpy as np
from petsc4py import PETSc

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.shares import Share, descriptor_of, share_of
from precondor.advisor.statistics import Slab
from precondor.backends.petsc.halo import Halo
from precondor.backends.petsc.ranks import MpiRanks
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, csr_of
from precondor.compiled.vectors import EPSILON
from precondor.core.condition import draws
from precondor.errors import InputError, TooLargeError
from precondor.lazy import cached_property
from precondor.matrix.canonical import MAX_INDEX, Matrix
from precondor.matrix.traits import LARGEST_BLOCK, Traits, block_size_of, zero_diagonal

_WITHOUT_ENTRIES = ("shell", "python", "mffd", "schurcomplement", "composite")
_ASYMMETRY = 1e-10
_SAME_PRODUCT = 1e-13
_RULING_TRAITS = "hermitian", "complex_symmetric", "zero_diagonals", "missing_diagonals", "definite_diagonal"
_HUB = 10  # times the mean row
_ALIGNED = math.lcm(*range(1, LARGEST_BLOCK + 1))
_BLOCK_SAMPLE = 4 * _ALIGNED  # rows


class NotFiniteError(InputError):
    """A or b holds NaN or infinity."""


class Operand:
    """Making one is collective, and so is the first use of each cached property.

    With an `operator`, which has no entries to read, A only resembles it.
    """

    def __init__(self, A: Any, operator: Any = None) -> None:
        if not isinstance(A, PETSc.Mat):
            raise InputError(f"A must be a petsc4py Mat, not {type(A).__name__}.")
        self.ranks, self.given, self.operator, self.has_entries = MpiRanks(A.comm), A, operator or A, operator is None
        with self.ranks.sharing_errors():
            _check(A)
        self.aij = A if _is_aij(A) else _converted(A)
        self.n: int = A.getSize()[0]
        self.first, end = A.getOwnershipRange()
        self.count: int = end - self.first
        self.diagonal: Array = self.aij.getDiagonal().array.copy()
        with self.ranks.sharing_errors():
            starts, columns, values = self.aij.getValuesCSR()
            starts, columns = (part.astype(np.int32, copy=False).view(np.uint32) for part in (starts, columns))
            self._rows = Rows(starts, columns, values)
            self.row_max = _row_maxima(starts, values)
            if not (finite := np.isfinite(self.row_max)).all():
                raise NotFiniteError(f"Row {self.first + finite.argmin()} of A holds NaN or infinity.")
        self.largest = float(self.ranks.max(self.row_max.max(initial=0.0)))

    def vector(self, values: Array) -> Any:
        """Shares the values."""
        return PETSc.Vec().createWithArray(values, (self.count, self.n), self.aij.getBlockSize(), self.aij.comm)

    def times(self, x: Array) -> Array:
        """By the caller's own operator."""
        product = np.empty_like(x)
        self.operator.mult(self.vector(x), self.vector(product))
        return product

    def _noise(self) -> Array:
        return np.abs(draws(self.first, self.count, float)).astype(self.diagonal.dtype)

    @cached_property
    def traits(self) -> Traits:
        zero, real, noise = zero_diagonal(self.diagonal, self.row_max), self.diagonal.real, self._noise()
        csr, is_complex = csr_of(self.halo.matrix.rows, self.halo.width), self.diagonal.dtype.kind == "c"
        product, mirrored = csr @ self.halo.extended(noise), self.halo.transpose_times(noise)
        gaps = [(np.abs(product - each) > _ASYMMETRY * self.row_max).any() for each in (mirrored.conj(), mirrored)]
        counts = len(self._rows.values), self._missing_diagonals(zero), zero.sum(), (self.row_max == 0).sum()
        flags = (real > 0).any(), (real < 0).any(), *gaps
        nnz, missing, zeros, empty, positive, negative, uneven, skew = (
            self.ranks.sum(counts + flags).astype(int).tolist()
        )
        saddle = empty < zeros <= self.n / 2 and not self.ranks.any(
            (np.abs(csr @ self.halo.extended(noise * zero)) > 4 * EPSILON * self.row_max)[zero].any()
        )
        return Traits(
            n=self.n,
            nnz=nnz,
            missing_diagonals=missing,
            zero_diagonals=zeros,
            empty_rows=empty,
            is_complex=is_complex,
            hermitian=not uneven,
            definite_diagonal=not (positive and negative),
            saddle=saddle,
            block_size=self._block_size(),
            complex_symmetric=is_complex and not skew,
        )

    def _missing_diagonals(self, zero: Array) -> int:
        if not zero.any():
            return 0
        starts, columns, _ = self._rows
        rows = np.repeat(np.arange(self.first, self.first + self.count, dtype=np.uint32), np.diff(starts))
        return self.count - int(np.count_nonzero(rows == columns))

    def _block_size(self) -> int:
        """The matrix's own, or else as the first rows show it."""
        if (given := int(self.given.getBlockSize())) > 1:
            return given
        found = 1
        if self.first == 0 < self.count:
            starts = self._rows.starts[: _BLOCK_SAMPLE + 1]
            groups, within = np.divmod(self._rows.columns[: starts[-1]], _ALIGNED)
            known, places = np.unique(groups, return_inverse=True)
            rows = Rows(starts, (places * _ALIGNED + within).astype(np.uint32), self._rows.values)
            found = block_size_of(rows, self.n, np.zeros(len(known) * _ALIGNED, np.int32))
        return int(self.ranks.max(found))

    @cached_property
    def hub_cubes(self) -> float:
        """The sum of the cubed lengths of the few very long rows, each of which can fill a dense block."""
        lengths = np.diff(self._rows.starts).astype(float)
        return float(self.ranks.sum((lengths[lengths > _HUB * self.traits.nnz / self.n] ** 3).sum()))

    def described(self) -> Descriptor:
        traits = self.traits
        with self.ranks.sharing_errors():
            share = share_of(Slab(self._rows, self.diagonal, self.row_max, self.first, self.n, self.largest), traits)
        blocks, table, cells, probes = map(self.ranks.sum, share[:-1])
        return descriptor_of(Share(blocks, table, cells, probes, self.ranks.max(share.maxima)), traits)

    @cached_property
    def with_diagonal(self) -> Any:
        """PETSc's incomplete factorisations want every diagonal entry stored."""
        if not self.traits.missing_diagonals:
            return self.aij
        places = np.arange(self.count + 1, dtype=PETSc.IntType)
        zeros = places, self.first + places[:-1], np.zeros_like(self.diagonal)
        filled = PETSc.Mat().createAIJ(self.aij.getSizes(), self.aij.getBlockSize(), csr=zeros, comm=self.aij.comm)
        filled.setOption(PETSc.Mat.Option.NEW_NONZERO_ALLOCATION_ERR, False)
        filled.setOption(PETSc.Mat.Option.NEW_NONZERO_LOCATION_ERR, False)
        filled.axpy(1.0, self.aij, PETSc.Mat.Structure.DIFFERENT_NONZERO_PATTERN)
        return _with_null_spaces(filled, self.given)

    @cached_property
    def halo(self) -> Halo:
        matrix = Matrix(self._rows, np.empty(0), self.diagonal, self.row_max, 0, 0)
        matrix.row_scale = 1 / np.where(self.row_max > 0, self.row_max, self.largest or 1.0)
        return Halo(matrix, self.aij, self.ranks)

    def is_like(self, other: "Operand") -> bool:
        """Whether the same candidates apply, on the same rows."""
        if self.ranks.any((self.count, self.has_entries) != (other.count, other.has_entries)):
            return False
        return all(getattr(self.traits, name) == getattr(other.traits, name) for name in _RULING_TRAITS)

    def is_up_to_date(self, A: Any, transpose: bool) -> bool:
        """A nest or a transpose does not count the changes to its parts, so its product is held against our copy's."""
        if _is_aij(A) or not self.has_entries:
            return self.has_entries
        noise, ours, theirs = self.vector(self._noise()), self.aij.createVecLeft(), self.aij.createVecLeft()
        self.aij.mult(noise, ours)
        (A.multTranspose if transpose else A.mult)(noise, theirs)
        return not self.ranks.any(not (np.abs(ours.array_r - theirs.array_r) <= _SAME_PRODUCT * self.row_max).all())


def has_entries(A: Any) -> bool:
    if A.getType() == "nest":
        count, across = A.getNestSize()
        return all(has_entries(part) for i in range(count) for j in range(across) if (part := A.getNestSubMatrix(i, j)))
    return A.getType() not in _WITHOUT_ENTRIES


def _is_aij(A: Any) -> bool:
    return bool(A.getType().endswith(("seqaij", "mpiaij")))


def _check(A: Any) -> None:
    if np.dtype(PETSc.RealType) != np.float64:
        raise InputError("This PETSc is not built for double precision.")
    if not A.assembled:
        raise InputError("A is not assembled. Call A.assemble() first.")
    if not has_entries(A):
        raise InputError(f"A is of type {A.getType()}, but a preconditioner is built from the entries of a matrix.")
    (own_rows, rows), (own_columns, columns) = A.getSizes()
    if not 0 < rows == columns or own_rows != own_columns:
        raise InputError(f"A must be square, with its rows and columns shared out alike; it is {rows:,} x {columns:,}.")
    if rows > MAX_INDEX:
        raise TooLargeError(f"A has more than {MAX_INDEX:,} rows.")


def _converted(A: Any) -> Any:
    return _with_null_spaces(A.convert("aij", PETSc.Mat()), A)


def _with_null_spaces(copy: Any, A: Any) -> Any:
    for kind in ("NullSpace", "TransposeNullSpace", "NearNullSpace"):
        if space := getattr(A, f"get{kind}")():
            getattr(copy, f"set{kind}")(space)
    return copy


def _row_maxima(starts: Array, values: Array) -> Array:
    maxima, filled = np.zeros(len(starts) - 1), starts[:-1] < starts[1:]
    if len(values):
        maxima[filled] = np.maximum.reduceat(np.abs(values), starts[:-1][filled].astype(np.int64))
    return maxima
