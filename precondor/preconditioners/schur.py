"""Block triangular preconditioner for the saddle point [[F, G], [B, 0]], in any ordering of the unknowns.

Multigrid stands for F⁻¹. With D the diagonal of F and L = B·D⁻¹·G, the Schur complement's inverse is taken as
-diag(L)⁻¹ where F is a symmetric Laplacian of some kind, as in Stokes flow. Elsewhere it is the least-squares
commutator -L⁻¹·(B·D⁻¹·F·D⁻¹·G)·L⁻¹ (Elman et al., 2006), with multigrid for L⁻¹.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind, chain
from precondor.compiled.sparse import bytes_of, product_operator, rows_of
from precondor.compiled.vectors import diagonal_operator
from precondor.krylov.method import Preconditioned
from precondor.matrix.traits import zero_diagonal
from precondor.preconditioners.amg_sa import aggregation_cycle
from precondor.preconditioners.base import Setup, failure
from precondor.preconditioners.multigrid import multiply


class _Blocks(NamedTuple):
    first: Array
    second: Array
    first_inverse: Any
    coupling: Any
    negated_schur_inverse: Any
    u: Array
    u_rhs: Array
    p: Array
    p_rhs: Array


def build(setup: Setup) -> Preconditioned:
    matrix, budget = setup.matrix, setup.budget
    zero = zero_diagonal(matrix.diagonal, matrix.row_max)
    if zero.all() or not zero.any():
        raise failure("there is no zero block on the diagonal")
    budget.reserve(4 * bytes_of(matrix.nnz + 2 * matrix.n, matrix.n, matrix.dtype), "the blocks")
    budget.commit(30 * matrix.nnz + 2e6, "splitting the matrix")
    first, second = np.flatnonzero(~zero), np.flatnonzero(zero)
    upper = matrix.csr[first]
    F, G, B = upper[:, first], upper[:, second], matrix.csr[second][:, first]
    inverse_diagonal = sp.diags_array(1 / F.diagonal(), format="csr")
    scaled_G = inverse_diagonal @ G
    L = multiply(B, scaled_G, budget)
    L.sort_indices()
    if matrix.traits.hermitian and np.median(np.abs(F.sum(axis=1) / F.diagonal())) < 0.01:
        sizes = L.diagonal()
        negated = diagonal_operator(1 / np.where(sizes != 0, sizes, 1), matrix.dtype)
    else:
        negated = inverse_L = aggregation_cycle(L, setup)
        for factor in (scaled_G, F, B @ inverse_diagonal):
            negated = chain(product_operator(rows_of(factor), setup.team), negated, factor.shape[1])
        negated = chain(inverse_L, negated, len(second))
    parts = aggregation_cycle(F, setup), product_operator(rows_of(G), setup.team), negated
    vectors = *np.empty((2, len(first)), matrix.dtype), *np.empty((2, len(second)), matrix.dtype)
    work = sum(part.work for part in parts) + 4 * matrix.n
    return setup.system(Operator(_bind, _Blocks(first, second, *parts, *vectors), matrix.dtype, work))


@kernel
def _apply(blocks: _Blocks, x: Array, y: Array) -> None:
    for k, i in enumerate(blocks.second):
        blocks.p_rhs[k] = -x[i]
    apply(blocks.negated_schur_inverse, blocks.p_rhs, blocks.p)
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
