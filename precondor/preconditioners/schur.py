"""Block triangular preconditioner for the saddle point [[F, G], [B, 0]], in any ordering of the unknowns.

Multigrid stands for F⁻¹. With D the diagonal of F and L = B·D⁻¹·G, the Schur complement's inverse is taken as
-diag(L)⁻¹ where F is a symmetric Laplacian of some kind, as in Stokes flow. Elsewhere it is the least-squares
commutator -L⁻¹·(B·D⁻¹·F·D⁻¹·G)·L⁻¹ (Elman et al., 2006), with multigrid for L⁻¹.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.sparse import Rows, bytes_of, csr_of, rows_of
from precondor.cost import work
from precondor.factor import adjoint
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.matrix.traits import zero_diagonal
from precondor.multigrid.blocks import scalar_blocks
from precondor.multigrid.crew import Crew
from precondor.multigrid.products import product
from precondor.preconditioners.amg_sa import aggregation_cycle
from precondor.preconditioners.base import Setup, failure


class _Blocks(NamedTuple):
    first: Array
    second: Array
    first_inverse: Any
    coupling: Any
    second_inverse: Any
    u: Array
    u_rhs: Array
    p: Array
    p_rhs: Array


def set_up(setup: Setup) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    zero = zero_diagonal(matrix.diagonal, matrix.row_max)
    if zero.all() or not zero.any():
        raise failure("there is no zero block on the diagonal")
    budget.reserve(4 * bytes_of(matrix.nnz + 2 * matrix.n, matrix.n, matrix.dtype), "the blocks")
    budget.commit(work.splitting_a_saddle_point(matrix.nnz), "splitting the matrix")
    first, second = np.flatnonzero(~zero), np.flatnonzero(zero)
    upper = matrix.csr[first]
    F, G, B = upper[:, first], upper[:, second], matrix.csr[second][:, first]
    inverse_diagonal = sp.diags_array(1 / F.diagonal(), format="csr")
    scaled_G = inverse_diagonal @ G
    left, right = (scalar_blocks(rows_of(each), each.shape[1]) for each in (B, scaled_G))
    L = csr_of(Rows(*product(left, right, Crew(1, budget))[:3]), len(second))
    L.sort_indices()
    if matrix.traits.hermitian and np.median(np.abs(F.sum(axis=1) / F.diagonal())) < 0.01:
        sizes = L.diagonal()
        schur_inverse = adjoint.diagonal(-1 / np.where(sizes != 0, sizes, 1))
    else:
        schur_inverse = inverse_L = aggregation_cycle(L, setup)
        for factor in (scaled_G, F, B @ -inverse_diagonal):
            width = factor.shape[1]
            schur_inverse = adjoint.composed(adjoint.product(rows_of(factor), width, setup.team), schur_inverse, width)
        schur_inverse = adjoint.composed(inverse_L, schur_inverse, len(second))
    inverse_F, coupling = aggregation_cycle(F, setup), adjoint.product(rows_of(G), len(second), setup.team)
    forward = _substitution(first, second, inverse_F.forward, coupling.forward, schur_inverse.forward)
    # The adjoint is block lower triangular, so the two sets of unknowns change places.
    return setup.system(
        TwoWay(
            forward,
            lambda: _substitution(second, first, schur_inverse.adjoint(), coupling.adjoint(), inverse_F.adjoint()),
        )
    )


def _substitution(
    first: Array, second: Array, first_inverse: Operator, coupling: Operator, second_inverse: Operator
) -> Operator:
    """Solves for the second set of unknowns, and then for the first."""
    dtype = coupling.dtype
    blocks = _Blocks(
        first=first,
        second=second,
        first_inverse=first_inverse,
        coupling=coupling,
        second_inverse=second_inverse,
        u=np.empty(len(first), dtype),
        u_rhs=np.empty(len(first), dtype),
        p=np.empty(len(second), dtype),
        p_rhs=np.empty(len(second), dtype),
    )
    parts = first_inverse.work + coupling.work + second_inverse.work
    return Operator(_bind, blocks, dtype, parts + work.permuting_there_and_back(len(first) + len(second)))


@kernel
def _apply(blocks: _Blocks, x: Array, y: Array) -> None:
    for k, i in enumerate(blocks.second):
        blocks.p_rhs[k] = x[i]
    apply(blocks.second_inverse, blocks.p_rhs, blocks.p)
    apply(blocks.coupling, blocks.p, blocks.u_rhs)
    for k, i in enumerate(blocks.first):
        blocks.u_rhs[k] = x[i] - blocks.u_rhs[k]
    apply(blocks.first_inverse, blocks.u_rhs, blocks.u)
    for k, i in enumerate(blocks.first):
        y[i] = blocks.u[k]
    for k, i in enumerate(blocks.second):
        y[i] = blocks.p[k]


@kernel
def _bind(handle: Array, blocks: _Blocks, vector: Array) -> None:
    bind(handle, _apply, blocks, vector)
