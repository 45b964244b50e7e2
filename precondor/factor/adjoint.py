"""Operators that can make their adjoints.

An adjoint is made only on request, from the arrays that the operator holds anyway.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator, chain
from precondor.compiled.sparse import Rows, csr_of, product_operator, rows_of
from precondor.compiled.team import SOLO, Team
from precondor.compiled.vectors import diagonal_operator


class TwoWay(NamedTuple):
    """`solve_block(B, adjoint)` applies either to many columns."""

    forward: Operator
    adjoint: Callable[[], Operator]
    solve_block: Callable[[Array, bool], Array] | None = None
    rounded: bool = False  # the factors are in single precision
    threaded: bool = False  # even one application is worth a team
    on_device: Any = None  # the same on a device's tensors, where it lives there


def diagonal(entries: Array, team: Team = SOLO) -> TwoWay:
    dtype = entries.dtype
    return TwoWay(diagonal_operator(entries, dtype, team), lambda: diagonal_operator(entries.conj(), dtype, team))


def product(rows: Rows, width: int, team: Team = SOLO) -> TwoWay:
    return TwoWay(
        product_operator(rows, team), lambda: product_operator(rows_of(csr_of(rows, width).conj().T.tocsr()), team)
    )


def composed(second: TwoWay, first: TwoWay, n: int) -> TwoWay:
    """The product second · first, where `first` gives n numbers."""
    return TwoWay(chain(second.forward, first.forward, n), lambda: chain(first.adjoint(), second.adjoint(), n))
