"""What a way of coarsening is given, and what it yields."""

from collections.abc import Callable
from typing import NamedTuple

from precondor.compiled.jit import Array
from precondor.multigrid.blocks import Blocks, Diagonal
from precondor.multigrid.crew import Crew


class Grid(NamedTuple):
    """`modes` are the vectors that A nearly annihilates, as columns. None stands for a constant in each component."""

    matrix: Blocks
    diagonal: Diagonal
    modes: Array | None
    depth: int = 0  # levels of aggregates or coarse points above it


class Transfer(NamedTuple):
    """`choice` says which nodes were joined or kept. It can serve again, for other values."""

    prolong: Blocks
    coarse_modes: Array | None
    choice: Array
    restrict: Blocks | None = None  # if it is not the adjoint of `prolong`


class Scheme(NamedTuple):
    coarsen: Callable[[Grid, Array | None, Crew], Transfer]  # given an earlier choice, if there is one
    symmetric: bool  # A is Hermitian
    flow_sign: float = 0.0  # the diagonal's, if the coarse matrices are to be kept upwind
