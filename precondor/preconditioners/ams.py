"""Auxiliary-space multigrid for the lowest edge elements (Hiptmair and Xu, 2007).

Relaxation misses two kinds of error in a curl-curl problem: gradients G·φ, and smooth fields Π·u. Both φ and u live on
the vertices, where ordinary multigrid works. So Π leads to a cycle's first coarse level, and G·(GᵀAG)⁻¹·Gᵀ is added.
The latter sees the residual itself, since single precision would lose the tiny mass term that it inverts.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.small import side
from precondor.compiled.sparse import Rows, bytes_of, csr_of, rows_of
from precondor.cost import work
from precondor.factor import adjoint
from precondor.factor.adjoint import TwoWay
from precondor.factor.analysis import Analysis
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.multigrid import aggregation
from precondor.multigrid.blocks import Blocks, adjoint_of, scalar_blocks
from precondor.multigrid.coarsening import Scheme, Transfer
from precondor.multigrid.components import node_by_node
from precondor.multigrid.crew import Crew
from precondor.multigrid.descent import Choices, build
from precondor.multigrid.edge_vectors import DIMENSIONS, edge_vectors
from precondor.multigrid.gradient import are_soft, found_gradient, real_parts
from precondor.multigrid.numbering import Numbering, numbered
from precondor.multigrid.products import galerkin
from precondor.preconditioners.amg_sa import STRENGTH
from precondor.preconditioners.base import Setup, failure, require_nonzero_diagonal

_SCHEME = Scheme(functools.partial(aggregation.coarsen, STRENGTH.default, False), symmetric=True)
_NOISE = 1e-13  # of the diagonal; with no mass term, GᵀAG is nothing but rounding errors


class _Mesh(NamedTuple):
    pattern: bytes
    numbering: Numbering
    gradient: Any
    interpolation: Blocks  # Π, with its rows in that numbering


class _Sum(NamedTuple):
    first: Any
    second: Any
    b: Array
    x: Array
    more: Array


def set_up(setup: Setup) -> Preconditioned:
    """A complex symmetric K + i·M gets the real preconditioner of K + M."""
    matrix, budget, analysis = setup.matrix, setup.budget, setup.analyses.setdefault("ams", Analysis())
    require_nonzero_diagonal(matrix)
    stiffness, rows = real_parts(matrix)
    budget.reserve(2 * bytes_of(matrix.nnz + 20 * matrix.n, matrix.n, rows.values.dtype), "the auxiliary spaces")
    if (mesh := analysis.kept.get("mesh")) is None or mesh.pattern != matrix.pattern:
        mesh = analysis.kept["mesh"] = _mesh_of(matrix, stiffness, setup)
    began, (_, numbering, gradient, interpolation) = budget.work, mesh
    choices = Choices(numbering, is_surveyed=True, low_order=Transfer(interpolation, None, np.empty(0)))
    on_edges = build(rows, None, _SCHEME, choices, setup.team, budget).inverse(1)
    (n, vertices), dtype = gradient.shape, matrix.dtype
    down = adjoint.product(rows_of(gradient.T.tocsr()), n, setup.team)
    up = adjoint.product(rows_of(gradient), vertices, setup.team)
    nodal = _cycle(_on_vertices(rows, gradient, setup), setup)
    on_vertices = adjoint.composed(up, adjoint.composed(nodal, down, vertices), vertices)
    analysis.renewal = budget.work - began

    def summed(first: Operator, second: Operator) -> Operator:
        cost = (1 + (dtype.kind == "c")) * (first.work + second.work + 2 * n)
        return Operator(_bind, _Sum(first, second, *np.empty((3, n))), dtype, cost)

    forward = summed(on_edges.forward, on_vertices.forward)
    return setup.system(TwoWay(forward, lambda: summed(on_edges.adjoint(), on_vertices.adjoint())))


def _mesh_of(matrix: Matrix, stiffness: Rows, setup: Setup) -> _Mesh:
    gradient = whole = found_gradient(stiffness, setup.budget) if setup.gradient is None else setup.gradient
    if gradient.nnz:
        energies = _on_vertices(stiffness, gradient, setup).diagonal()
        gradient = gradient[:, np.flatnonzero(are_soft(energies, gradient, matrix.diagonal))]
    if not gradient.nnz:
        raise failure("A annihilates no gradients" + " that could be found" * (setup.gradient is None))
    setup.budget.commit(work.embedding(matrix.n), "placing the vertices")
    vectors = edge_vectors(whole, lambda laplacian: _cycle(laplacian, setup).forward)
    numbering = numbered(stiffness, node_by_node(matrix.n, 1), setup.budget)
    starts, columns, _ = rows_of(gradient[numbering.unknowns])
    halves = np.repeat(vectors[numbering.unknowns] / 2, starts[1:] - starts[:-1], axis=0)
    interpolation = Blocks(starts, columns, halves.ravel(), gradient.shape[1], side(1), side(DIMENSIONS))
    return _Mesh(matrix.pattern, numbering, gradient, interpolation)


def _on_vertices(rows: Rows, gradient: Any, setup: Setup) -> Any:
    """GᵀAG."""
    n, vertices = gradient.shape
    G, crew = scalar_blocks(rows_of(gradient), vertices), Crew(setup.team.size, setup.budget)
    product = csr_of(Rows(*galerkin(adjoint_of(G), scalar_blocks(rows, n), G, crew)[:3]), vertices)
    return product + sp.diags_array(_NOISE * (abs(gradient).T @ csr_of(rows, n).diagonal()))


def _cycle(laplacian: Any, setup: Setup) -> TwoWay:
    rows = rows_of(sp.csr_array(laplacian).sorted_indices())
    choices = Choices(numbered(rows, node_by_node(laplacian.shape[0], 1), setup.budget), is_surveyed=True)
    return build(rows, None, _SCHEME, choices, setup.team, setup.budget).inverse(1)


@kernel
def _apply(state: _Sum, b: Array, x: Array) -> None:
    """To the real part, and then to any imaginary one."""
    for part in range(b.itemsize // 8):
        for i in range(len(b)):
            state.b[i] = b[i].imag if part else b[i].real
        apply(state.first, state.b, state.x)
        apply(state.second, state.b, state.more)
        numbers = x.view(np.float64)[part :: b.itemsize // 8]
        for i in range(len(b)):
            numbers[i] = state.x[i] + state.more[i]


@kernel
def _bind(handle: Array, state: _Sum, vector: Array) -> None:
    bind(handle, _apply, state, vector)
