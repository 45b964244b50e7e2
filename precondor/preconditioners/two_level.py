"""For elements of a higher order: a factorisation on the linear elements within them, and then one relaxation.

It needs no coarser level to be stable, so it serves where multigrid diverges, on waves and on fast flows. With P from
the vertices, M⁻¹·r = P·y + S·(r - A·P·y) for y = (PᵀAP)⁻¹·Pᵀ·r. That is a block triangular solve, between [I, P] and
its transpose.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.sparse import bytes_of, rows_of
from precondor.cost import work
from precondor.factor import adjoint
from precondor.factor.adjoint import TwoWay
from precondor.factor.analysis import Analysis
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import as_matrix
from precondor.multigrid.advection import flow_sign
from precondor.multigrid.blocks import bsr_of, diagonal_of
from precondor.multigrid.coarsening import Grid
from precondor.multigrid.components import components_of
from precondor.multigrid.crew import Crew
from precondor.multigrid.low_order import low_order
from precondor.multigrid.numbering import ABSENT, in_blocks, numbered
from precondor.preconditioners import cholesky, gauss_seidel, ilu0, lu_symmetric
from precondor.preconditioners.base import Setup, failure, require_nonzero_diagonal
from precondor.preconditioners.block_triangular import block_triangular

_MOST_MASS = 1.0  # of the diagonal, in a row's sum: about three cells to a wavelength
_DISPERSION = 0.35


def set_up(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    inverse = two_levels(setup.matrix.csr, setup, "two_level")
    if inverse is None:
        raise failure("A does not seem to come from elements of a higher order")
    return setup.system(inverse)


def two_levels(A: Any, setup: Setup, name: str) -> TwoWay | None:
    """For the matrix or a part of it, in sorted CSR. The coarse level's order is kept under `name`."""
    budget, n, size = setup.budget, A.shape[0], bytes_of(A.nnz, A.shape[0], A.dtype)
    budget.require(size, "finding the vertices")
    order, P = _interpolation(A, setup)
    if P is None:
        return None
    vertices = P.shape[1]
    budget.commit(work.two_levels(A.nnz, n), "the coarse matrix")
    AP = A @ P
    budget.reserve(bytes_of(AP.nnz + 2 * P.nnz + 8 * n, 3 * n, A.dtype), "the coarse matrix")
    analysis = setup.analyses.setdefault(name, Analysis())
    coarse = _inverse(_with_true_wavelength(P.T.tocsr() @ AP), setup, lambda own: _factorised(own, analysis))
    # An incomplete factorisation copes with a fast flow, but is unstable on waves.
    is_flow = not setup.matrix.traits.hermitian and flow_sign(rows_of(A), A.diagonal())
    with budget.holding(size, "the reordered matrix"):
        fine = _inverse(_reordered(A, order), setup, ilu0.set_up if is_flow else gauss_seidel.set_up)
    coupling = adjoint.product(rows_of(AP[order]), vertices, setup.team)
    solve = block_triangular(order, n + np.arange(vertices), fine, coupling, coarse)
    gather = sp.hstack([sp.eye_array(n, dtype=A.dtype, format="csr"), P], "csr")
    inward = adjoint.product(rows_of(gather.T.tocsr()), n, setup.team)
    outward = adjoint.product(rows_of(gather), n + vertices, setup.team)
    return adjoint.composed(outward, adjoint.composed(solve, inward, n + vertices), n + vertices)


def _interpolation(A: Any, setup: Setup) -> tuple[Array, Any]:
    """The order of relaxation, and P if there is one. Reversing a breadth-first order halves the steps."""
    rows, budget = rows_of(A), setup.budget
    numbering = numbered(rows, components_of(rows, 1), budget)
    blocks = in_blocks(rows, numbering, None, Crew(setup.team.size, budget))
    found = low_order(Grid(blocks, diagonal_of(blocks), None), budget, _MOST_MASS)
    order = numbering.unknowns[numbering.unknowns != ABSENT][::-1].astype(np.int64)
    if found is None:
        return order, None
    P = sp.csr_array(bsr_of(found.prolong))[numbering.slots]
    P.eliminate_zeros()
    # A vertex on a roller lacks some components.
    return order, P[:, np.flatnonzero(numbering.unknowns.reshape(-1, numbering.size)[found.choice] != ABSENT)]


def _with_true_wavelength(coarse: Any) -> Any:
    """Linear elements lengthen a wave by a share of (k·h)², which the row sums of K - k²·M show. So k is raised."""
    sums = coarse.sum(axis=1)
    stiffness = coarse.diagonal() - sums
    mass = np.divide(sums, stiffness, out=np.zeros_like(sums), where=stiffness != 0).real.clip(-_MOST_MASS, 0)
    return coarse - sp.diags_array(_DISPERSION * stiffness * mass**2)


def _reordered(A: Any, order: Array) -> Any:
    reordered, places = A[order], np.empty(len(order), A.indices.dtype)
    reordered.eliminate_zeros()
    places[order] = np.arange(len(order))
    np.take(places, reordered.indices, out=reordered.indices)
    reordered.has_sorted_indices = False
    reordered.sort_indices()
    return reordered


def _factorised(setup: Setup, analysis: Analysis) -> Preconditioned:
    traits = setup.matrix.traits
    if traits.hermitian or traits.complex_symmetric:
        return cholesky.set_up(setup, cholesky.analyse(setup, analysis))
    return lu_symmetric.set_up(setup, lu_symmetric.analyse(setup, analysis))


def _inverse(A: Any, setup: Setup, build: Callable[[Setup], Preconditioned]) -> TwoWay:
    """Large factors are rounded to single precision. The vectors are not, so it stays linear."""
    matrix = as_matrix(A)
    system = build(dataclasses.replace(setup, matrix=matrix, careful=False, rounded_for=1))
    assert system.adjoint
    inverse = TwoWay(system.inverse, system.adjoint)
    if not matrix.exponent:
        return inverse
    return adjoint.composed(adjoint.diagonal(np.full(matrix.n, 2.0**-matrix.exponent, matrix.dtype)), inverse, matrix.n)
