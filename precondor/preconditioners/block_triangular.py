"""The inverse of [[F, G], [0, S]], from G and from what stands for the inverses of F and S."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, apply, bind
from precondor.cost import work
from precondor.factor.adjoint import TwoWay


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


def block_triangular(
    first: Array, second: Array, first_inverse: TwoWay, coupling: TwoWay, second_inverse: TwoWay
) -> TwoWay:
    """`first` and `second` list the unknowns of F and of S. In the adjoint, the two change places."""
    return TwoWay(
        _substitution(first, second, first_inverse.forward, coupling.forward, second_inverse.forward),
        lambda: _substitution(second, first, second_inverse.adjoint(), coupling.adjoint(), first_inverse.adjoint()),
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
