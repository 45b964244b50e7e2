"""A PETSc matrix, and this rank's rows of it. All that is held here grows with those rows alone."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from petsc4py import PETSc

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.shares import Share, descriptor_of, share_of
from precondor.advisor.statistics import Slab
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON
from precondor.errors import InputError, TooLargeError
from precondor.matrix.canonical import MAX_INDEX, Matrix
from precondor.matrix.traits import LARGEST_BLOCK, Traits, block_size_of, zero_diagonal
from precondor.petsc.ranks import Ranks
from precondor.solver.accuracy.signs import Signs, sum_columns, survey_rows

_WITHOUT_ENTRIES = ("shell", "python", "mffd", "schurcomplement", "composite")
_ASYMMETRY = 1e-10
_HUB = 10  # times the mean row
_ALIGNED = math.lcm(*range(1, LARGEST_BLOCK + 1))
_BLOCK_SAMPLE = 4 * _ALIGNED  # rows


class Operand:
    """Making one is collective, and so is the first use of each cached property."""

    def __init__(self, A: Any) -> None:
        if not isinstance(A, PETSc.Mat):
            raise InputError(f"A must be a petsc4py Mat, not {type(A).__name__}.")
        self.ranks, self.given = Ranks(A.comm), A
        with self.ranks.sharing_errors():
            _check(A)
        self.aij = A if A.getType().endswith(("seqaij", "mpiaij")) else _converted(A)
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
                raise InputError(f"Row {self.first + finite.argmin()} of A holds NaN or infinity.")
        self.largest = float(self.ranks.max(self.row_max.max(initial=0.0)))
        self.row_scale: Array = 1 / np.where(self.row_max > 0, self.row_max, self.largest or 1.0)

    def vector(self, values: Array) -> Any:
        """Shares the values."""
        return PETSc.Vec().createWithArray(values, (self.count, self.n), self.aij.getBlockSize(), self.aij.comm)

    def times(self, x: Array, adjoint: bool = False) -> Array:
        product = np.empty_like(x)
        (self.aij.multHermitian if adjoint else self.aij.mult)(self.vector(x), self.vector(product))
        return product

    def noise(self) -> Array:
        """Between 0 and 1, and a function of the row's number, whatever the ranks."""
        mixed = np.arange(self.first + 1, self.first + self.count + 1, dtype=np.uint64)
        for _ in range(2):
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return (mixed * 2.0**-64).astype(self.diagonal.dtype)

    @cached_property
    def traits(self) -> Traits:
        zero = zero_diagonal(self.diagonal, self.row_max)
        real, noise = self.diagonal.real, 1 + self.noise()
        gaps = np.abs(self.times(noise) - self.times(noise, adjoint=True))
        counts = len(self._rows.values), self._missing_diagonals(zero), zero.sum(), (self.row_max == 0).sum()
        flags = (real > 0).any(), (real < 0).any(), (gaps > _ASYMMETRY * self.row_max).any()
        nnz, missing, zeros, empty, positive, negative, uneven = self.ranks.sum(counts + flags).astype(int).tolist()
        saddle = empty < zeros <= self.n / 2 and not self.ranks.any(
            (np.abs(self.times(noise * zero)) > 4 * EPSILON * self.row_max)[zero].any()
        )
        return Traits(
            n=self.n,
            nnz=nnz,
            missing_diagonals=missing,
            zero_diagonals=zeros,
            empty_rows=empty,
            is_complex=self.diagonal.dtype.kind == "c",
            hermitian=not uneven,
            definite_diagonal=not (positive and negative),
            saddle=saddle,
            block_size=self._block_size(),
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
    def halo(self) -> "Halo":
        return Halo(self, self._rows)

    @cached_property
    def signs(self) -> Signs:
        ranks, halo, scale = self.ranks, self.halo, self.row_scale
        own = survey_rows(halo.matrix.rows, self.diagonal, scale) if self.count else None
        means = np.array(own[2:6]) * (self.count / self.n) if own else np.zeros(4)
        lows = (own.least_margin, own.weakest, scale.min(), -scale.max()) if own else (math.inf,) * 4
        margin, weakest, least, most = (-ranks.max(np.negative(lows))).tolist()
        spread, drift = -most / least, 0.0
        if not self.traits.hermitian:
            sums, sizes = halo.column_sums()
            drifts = -sums.real * np.sign(self.diagonal.real) / sizes
            highs = sizes.max(initial=0.0), -sizes.min(initial=math.inf), drifts.max(initial=-math.inf)
            most, least, drift = ranks.max(highs).tolist()
            spread = max(spread, -most / least)
        mean_margin, mean_sum, balanced, faint = ranks.sum(means).tolist()
        return Signs(self.n, margin, mean_margin, mean_sum, round(balanced, 12), faint, weakest, spread, drift)


class Halo:
    """This rank's rows, over its own columns and then the others that they touch, so that our kernels can check x."""

    def __init__(self, operand: Operand, rows: Rows) -> None:
        self._operand, first, count = operand, operand.first, operand.count
        columns = rows.columns - np.uint32(first)  # those below wrap round
        outside = np.flatnonzero(columns >= count)
        ghosts, places = np.unique(rows.columns[outside], return_inverse=True)
        columns[outside] = count + places
        self.matrix = Matrix(rows._replace(columns=columns), np.empty(0), operand.diagonal, operand.row_max, 0, 0)
        self.matrix.row_scale = operand.row_scale
        self._extended = np.zeros(count + len(ghosts), operand.diagonal.dtype)
        self._own = operand.vector(self._extended[:count])
        self._ghosts = PETSc.Vec().createWithArray(self._extended[count:], comm=PETSc.COMM_SELF)
        wanted = PETSc.IS().createGeneral(ghosts.astype(PETSc.IntType), PETSc.COMM_SELF)
        self._scatter = PETSc.Scatter().create(self._own, wanted, self._ghosts, None)

    def extended(self, x: Array) -> Array:
        """Valid until the next call."""
        self._extended[: len(x)] = x
        self._scatter.scatter(self._own, self._ghosts)
        return self._extended

    def column_sums(self) -> tuple[Array, Array]:
        """Of the entries, and of their magnitudes, for this rank's own columns."""
        sums, sizes = np.zeros_like(self._extended), np.zeros(len(self._extended))
        sum_columns(self.matrix.rows, sums, sizes)
        return self._added_up(sums), self._added_up(sizes).real.clip(1e-300)

    def _added_up(self, parts: Array) -> Array:
        self._extended[:] = parts
        self._scatter.scatter(self._ghosts, self._own, addv=True, mode=True)
        return self._extended[: self._operand.count].copy()


def _check(A: Any) -> None:
    if np.dtype(PETSc.RealType) != np.float64:
        raise InputError("This PETSc is not built for double precision.")
    if not A.assembled:
        raise InputError("A is not assembled. Call A.assemble() first.")
    if A.getType() in _WITHOUT_ENTRIES:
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
