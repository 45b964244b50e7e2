"""M = I."""

from typing import NamedTuple

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator, bind
from precondor.compiled.sparse import product_operator
from precondor.compiled.vectors import VECTOR_WORK, copy
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup


class _Identity(NamedTuple):
    n: int


def identity(n: int, dtype: object) -> Operator:
    return Operator(_bind, _Identity(n), dtype, 2 * VECTOR_WORK * n)


def set_up(setup: Setup) -> Preconditioned:
    A, n = product_operator(setup.matrix.rows, setup.team), setup.matrix.n
    inverse = identity(n, A.dtype)
    return Preconditioned(n, A, inverse, A, setup.team, adjoint=lambda: inverse)


@kernel
def _apply(identity: _Identity, x: Array, y: Array) -> None:
    copy(x, y)


@kernel
def _bind(handle: Array, identity: _Identity, vector: Array) -> None:
    bind(handle, _apply, identity, vector)
