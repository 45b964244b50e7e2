"""Block triangular preconditioner for the saddle point [[F, G], [B, 0]], in any ordering of the unknowns.

Multigrid stands for F⁻¹, or two levels where F is a flow on elements of a higher order. With D the diagonal of F and
L = B·D⁻¹·G, the Schur complement's inverse is a multiple of diag(L)⁻¹ where F is a symmetric Laplacian of some kind,
as in Stokes flow. Elsewhere it is the least-squares commutator -L⁻¹·(B·D⁻¹·F·D⁻¹·G)·L⁻¹ (Elman et al., 2006), with
multigrid for L⁻¹.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, bytes_of, csr_of, rows_of
from precondor.cost import work
from precondor.factor import adjoint
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.matrix.traits import zero_diagonal
from precondor.multigrid.advection import flow_sign
from precondor.multigrid.blocks import scalar_blocks
from precondor.multigrid.crew import Crew
from precondor.multigrid.products import product
from precondor.preconditioners.amg_sa import aggregation_cycle
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.block_triangular import block_triangular
from precondor.preconditioners.two_level import two_levels

_BALANCED = 0.01  # of the diagonal: a Laplacian's usual row sum is below this
_OVER_DIAGONAL = 4  # the Schur complement over diag(L), since F⁻¹ magnifies smooth fields more than D⁻¹ does


def set_up(setup: Setup) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    zero = zero_diagonal(matrix.diagonal, matrix.row_max)
    if zero.all() or not zero.any():
        raise failure("there is no zero block on the diagonal")
    budget.reserve(2 * bytes_of(matrix.nnz + 4 * matrix.n, matrix.n, matrix.dtype), "the blocks")
    budget.commit(work.splitting_a_saddle_point(matrix.nnz), "splitting the matrix")
    first, second = np.flatnonzero(~zero), np.flatnonzero(zero)
    F, G = _columns(matrix.csr, first, first, second)
    B, diagonal = matrix.csr[second][:, first], matrix.diagonal[first]
    is_flow = not matrix.traits.hermitian and flow_sign(rows_of(F), diagonal)
    inverse_F = (is_flow and two_levels(F, setup, "schur")) or aggregation_cycle(F, setup)
    coupling = adjoint.product(rows_of(G), len(second), setup.team)
    return setup.system(block_triangular(first, second, inverse_F, coupling, _schur_inverse(F, G, B, diagonal, setup)))


def _columns(A: Any, rows: Array, *sets: Array) -> list[Any]:
    strip = A[rows]
    return [strip[:, each] for each in sets]


def _schur_inverse(F: Any, G: Any, B: Any, diagonal: Array, setup: Setup) -> TwoWay:
    inverse_diagonal = sp.diags_array(1 / diagonal, format="csr")
    scaled_G = inverse_diagonal @ G
    left, right = (scalar_blocks(rows_of(each), each.shape[1]) for each in (B, scaled_G))
    L = csr_of(Rows(*product(left, right, Crew(1, setup.budget))[:3]), B.shape[0])
    L.sort_indices()
    if setup.matrix.traits.hermitian and np.median(np.abs(F.sum(axis=1) / diagonal)) < _BALANCED:
        sizes = L.diagonal()
        return adjoint.diagonal(-1 / (_OVER_DIAGONAL * np.where(sizes != 0, sizes, 1)))
    F.eliminate_zeros()
    inverse = inverse_L = aggregation_cycle(L, setup)
    for factor in (scaled_G, F, B @ -inverse_diagonal):
        width = factor.shape[1]
        inverse = adjoint.composed(adjoint.product(rows_of(factor), width, setup.team), inverse, width)
    return adjoint.composed(inverse_L, inverse, B.shape[0])
