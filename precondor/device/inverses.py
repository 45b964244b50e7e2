"""Preconditioners on a device. Polynomials and multigrid are held in single precision."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from precondor.compiled.jit import Array
from precondor.device.costs import Cost, product_cost, term_cost, vector_cost
from precondor.device.place import dense_on, sparse_on
from precondor.device.products import Shape, plus_times, scaled, times
from precondor.matrix.canonical import Matrix
from precondor.multigrid.blocks import Blocks, bsr_of
from precondor.multigrid.hierarchy import Hierarchy
from precondor.multigrid.level import Smoother
from precondor.multigrid.numbering import ABSENT
from precondor.preconditioners.chebyshev import lanczos_start, radius_of, row_bound, terms_for

Apply = Callable[[torch.Tensor, torch.Tensor], object]  # for a vector or a block; writes to its second argument


class Inverse(NamedTuple):
    """`rounded` says that it is linear only to single precision. `factors` are the whole of a diagonal one."""

    apply: Apply
    cost: Cost
    adjoint: Callable[[], "Inverse"]
    rounded: bool = False
    factors: Array | None = None


def identity(n: int) -> Inverse:
    return Inverse(_copy, vector_cost(n, 2, 1), lambda: identity(n))


def _copy(r: torch.Tensor, z: torch.Tensor) -> None:
    z.copy_(r)


def jacobi(diagonal: Array, device: torch.device) -> Inverse:
    """A method reads `factors` into a tensor of its own, so they are uploaded here only for other uses."""
    factors = 1 / diagonal
    scaling = functools.cache(lambda: _scaling(factors, device))
    adjoint = functools.cache(lambda: jacobi(diagonal.conj(), device))
    return Inverse(lambda r, z: scaling()(r, z), vector_cost(len(diagonal), 3, 1), adjoint, factors=factors)


def chebyshev(matrix: Matrix, terms: int, device: torch.device) -> Inverse:
    scale = 1 / np.sqrt(np.abs(matrix.diagonal))
    left, B = 1 / (scale * matrix.diagonal), matrix.csr.copy()
    B.data *= np.repeat(left, np.diff(B.indptr)) * scale[B.indices]
    signs = sp.diags_array(matrix.diagonal * scale**2, format="csr") if matrix.traits.hermitian else None
    level = _Level(B, signs, row_bound(matrix), terms, device)
    inward, outward = _scaling(left, device), _scaling(scale, device)

    def apply(r: torch.Tensor, z: torch.Tensor) -> None:
        work = level.work(r.shape[1:])
        inward(r, work.b)
        level.smooth(work, from_zero=True)
        outward(work.x, z)

    cost = vector_cost(matrix.n, 5, 2).plus(level.term_cost, terms - 0.5)
    return Inverse(apply, cost, functools.cache(lambda: chebyshev(matrix.adjoint(), terms, device)), rounded=True)


def multigrid(hierarchy: Hierarchy, sweeps: int, hermitian: bool, device: torch.device) -> Inverse:
    """A V-cycle, with a polynomial of one term more than `sweeps` in place of Gauss-Seidel, each way."""
    (_, slots, unknowns, _), scale = hierarchy.numbering, hierarchy.scale
    n, used = len(slots), np.flatnonzero(unknowns != ABSENT)
    gather = sp.csr_array((scale[used], (used, unknowns[used])), shape=(len(scale), n))
    cycle = _Cycle(hierarchy, sweeps + 1, hermitian, device)
    inward, outward = _mapping(cycle.divided(gather, 0), cycle.dtype, device), _mapping(gather.T, cycle.dtype, device)

    def apply(r: torch.Tensor, z: torch.Tensor) -> None:
        work = cycle.levels[0].work(r.shape[1:])
        inward(r, work.b)
        cycle.run(r.shape[1:])
        outward(work.x, z)

    adjoint = functools.cache(lambda: multigrid(hierarchy.adjoint(), sweeps, hermitian, device))
    return Inverse(apply, vector_cost(n, 8, 4).plus(cycle.cost), adjoint, rounded=True)


class _Work(NamedTuple):
    b: torch.Tensor
    x: torch.Tensor
    r: torch.Tensor
    z: torch.Tensor


class _Vectors:
    """A level's, for each shape of block. They are kept, since a recorded step holds their addresses."""

    def __init__(self, n: int, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype = dtype
        self.work = functools.cache(lambda shape: _Work(*torch.empty((4, n, *shape), dtype=dtype, device=device)))
        self.work(())


class _Level(_Vectors):
    """Holds B = D⁻¹A, and works on Bx = b. `D` is given only where A is Hermitian."""

    def __init__(self, B: Any, D: Any, bound: float, terms: int, device: torch.device) -> None:
        n, self._B = B.shape[0], _rounded_on(B, device)
        super().__init__(n, self._B.dtype, device)
        if D is not None:
            start = dense_on(lanczos_start(n, B.dtype), device).to(self._B.dtype)
            bound = radius_of(self._B.mv, _rounded_on(D, device).mv, start, bound)
        self._terms, self.term_cost = terms_for(terms, bound, D is not None), term_cost(B.nnz, n)

    def smooth(self, work: _Work, from_zero: bool) -> None:
        b, x, r, z = work
        (_, first), *others = self._terms
        if from_zero:
            x.copy_(torch.mul(b, first, out=z))
        else:
            x.add_(plus_times(b, self._B, x, z, first, -first))
        for keep, take in others:
            plus_times(b, self._B, x, r, take, -take)
            x.add_(torch.add(r, z, alpha=keep, out=z))

    def residual(self, work: _Work) -> torch.Tensor:
        return plus_times(work.b, self._B, work.x, work.r, alpha=-1)


class _Coarsest(_Vectors):
    """Stays in double precision, since a dense inverse spans the whole condition number."""

    def __init__(self, inverse: Array, device: torch.device) -> None:
        self._inverse = dense_on(inverse, device)
        super().__init__(len(inverse), torch.complex64 if self._inverse.is_complex() else torch.float32, device)

    def solve(self, work: _Work) -> None:
        work.x.copy_(times(self._inverse, work.b.to(self._inverse.dtype)))


class _Cycle:
    """D⁻¹ is folded into each level's matrix and each restriction, so that a cycle is made of plain products."""

    def __init__(self, hierarchy: Hierarchy, terms: int, hermitian: bool, device: torch.device) -> None:
        blocks = [_inverse_blocks(level.smoother) for level in hierarchy.levels]
        self._inverses = list(map(_block_diagonal, blocks))
        self._smoothed: list[_Level] = []
        self._transfers: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._coarsest = None if hierarchy.coarsest is None else _Coarsest(hierarchy.coarsest, device)
        self.cost = Cost(0, 4)
        for depth, (smoother, transfers, _) in enumerate(hierarchy.levels):
            B, D = _divided_matrix(smoother, blocks[depth]), _block_diagonal(np.linalg.inv(blocks[depth]))
            bound = float(abs(B).sum(axis=1).max())
            self._smoothed.append(_Level(B, D if hermitian else None, bound, terms, device))
            self.cost = self.cost.plus(self._smoothed[-1].term_cost, 2 * terms)
            if transfers:
                restrict, prolong = self.divided(_scipy(transfers.restrict) @ D, depth + 1), _scipy(transfers.prolong)
                self._transfers.append((_rounded_on(restrict, device), _rounded_on(prolong, device)))
                self.cost = self.cost.plus(product_cost(prolong.nnz, B.shape[0]), 2)
        self.levels: list[_Level | _Coarsest] = [*self._smoothed, *filter(None, [self._coarsest])]
        self.dtype = np.complex128 if self.levels[0].dtype.is_complex else np.float64

    def divided(self, matrix: Any, depth: int) -> Any:
        return self._inverses[depth] @ matrix if depth < len(self._inverses) else matrix

    def run(self, shape: Shape, depth: int = 0) -> None:
        work = self.levels[depth].work(shape)
        if depth == len(self._smoothed):
            assert self._coarsest
            self._coarsest.solve(work)
            return
        level = self._smoothed[depth]
        level.smooth(work, from_zero=True)
        if depth < len(self._transfers):
            (restrict, prolong), below = self._transfers[depth], self.levels[depth + 1].work(shape)
            times(restrict, level.residual(work), below.b)
            self.run(shape, depth + 1)
            plus_times(work.x, prolong, below.x, work.x)
        level.smooth(work, from_zero=False)


def _scipy(blocks: Blocks) -> Any:
    return bsr_of(blocks).tocsr(copy=True) if blocks.area == 1 else bsr_of(blocks)


def _inverse_blocks(smoother: Smoother) -> Array:
    """Node by node."""
    size = len(smoother.lower.tall)
    return smoother.inverse_blocks.reshape(-1, size, size)[np.argsort(smoother.order)]


def _block_diagonal(blocks: Array, columns: Array | None = None) -> Any:
    starts, n = np.arange(len(blocks) + 1, dtype=np.int32), blocks.shape[0] * blocks.shape[1]
    matrix = sp.bsr_array((blocks, starts[:-1] if columns is None else columns, starts), shape=(n, n))
    return matrix.tocsr() if blocks.shape[1] == 1 else matrix


def _divided_matrix(smoother: Smoother, inverse_blocks: Array) -> Any:
    """D⁻¹A. The rows of the triangles lie in the smoother's order."""
    inverse = _block_diagonal(inverse_blocks, np.argsort(smoother.order).astype(np.int32))
    beside = (inverse @ (_scipy(smoother.lower) + _scipy(smoother.upper))).tocsr()
    return beside + sp.eye_array(beside.shape[0], format="csr")


def _rounded_on(matrix: Any, device: torch.device) -> torch.Tensor:
    with np.errstate(over="ignore"):
        csr = matrix.tocsr().astype(np.complex64 if matrix.dtype.kind == "c" else np.float32)
    csr.eliminate_zeros()
    csr.sum_duplicates()
    return sparse_on(csr, device)


def _scaling(factors: Array, device: torch.device) -> Apply:
    resident = dense_on(factors, device)
    return lambda x, y: scaled(x, resident, y)


def _mapping(matrix: Any, dtype: Any, device: torch.device) -> Apply:
    """In double precision, whatever its vectors are in."""
    csr = matrix.tocsr().astype(dtype)
    csr.sum_duplicates()
    if csr.shape[0] == csr.shape[1] and csr.count_nonzero() == np.count_nonzero(csr.diagonal()):
        return _scaling(csr.diagonal(), device)
    resident = sparse_on(csr, device)
    return lambda x, y: y.copy_(times(resident, x.to(resident.dtype)))
