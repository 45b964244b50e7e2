"""What a preconditioner is built from, and what it yields."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator, chain
from precondor.compiled.sparse import bytes_of, product_operator
from precondor.compiled.team import SOLO, Team
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
from precondor.factor.analysis import Analysis
from precondor.factor.factors import Factors
from precondor.factor.supernodal.ldu import LDU
from precondor.factor.triangular import eisenstat_product, inverse_of, split
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.matrix.traits import NO_ENTRY, zero_diagonal
from precondor.multigrid.hierarchy import Hierarchy

_EISENSTAT_FROM = 6  # entries a row
_EISENSTAT_GROWTH = 1e3  # its rounding errors grow with the pivots


@dataclass
class Setup:
    matrix: Matrix
    budget: Budget
    team: Team = SOLO
    block_size: int | None = None
    near_null: Array | None = None
    choices: Mapping[str, float] = field(default_factory=dict)
    # The caller's, by preconditioner. It may come from an earlier attempt, or from any earlier matrix.
    analyses: dict[str, Analysis] = field(default_factory=dict)
    careful: bool = False  # a factorisation is to pivot for accuracy, whatever the fill, and pass over no small pivot
    threads: int = 1  # for a factorisation, which can use more than a small matrix's team has
    rounded_for: float = math.inf  # so many right-hand sides may be refined from factors in single precision
    cycle_of: Callable[[Hierarchy, int], TwoWay] = Hierarchy.inverse  # with so many sweeps
    gradient: Any = None  # of edge elements, in CSR

    @property
    def blocks(self) -> int:
        return self.block_size or self.matrix.traits.block_size

    def with_stored_diagonal(self) -> Matrix:
        """For an incomplete factorisation, which takes a missing diagonal entry as a stored zero."""
        matrix = self.matrix
        if matrix.diagonal_at.min() == NO_ENTRY:
            self.budget.require(2 * bytes_of(matrix.nnz + matrix.n, matrix.n, matrix.dtype), "storing the diagonal")
            self.budget.spend(work.graph_pass(matrix.nnz, matrix.n))
        return matrix.with_stored_diagonal()

    def system(self, inverse: TwoWay, product: Operator | None = None, exact: bool = False) -> Preconditioned:
        A, n = product_operator(self.matrix.rows, self.team), self.matrix.n
        product = product or chain(A, inverse.forward, n)
        others = {name: value for name, value in inverse._asdict().items() if name != "forward"}
        return Preconditioned(n, A, inverse.forward, product, self.team, exact, **others)

    def factorised(self, factors: Factors) -> Preconditioned:
        inverse = factors.inverse(self.team) if isinstance(factors, LDU) else factors.inverse()
        return dataclasses.replace(self.system(inverse), exact=True, factors=factors)

    def relaxation(self, pivots: Array) -> Preconditioned:
        """M = (E + L)·E⁻¹·(E + U), with A's own L and U."""
        matrix = self.matrix
        factors = split(matrix.rows, pivots, self.team, self.budget)
        if matrix.nnz < _EISENSTAT_FROM * matrix.n or (np.abs(pivots) > _EISENSTAT_GROWTH * matrix.row_max).any():
            return self.system(inverse_of(factors, self.team))
        self.budget.reserve(3 * pivots.nbytes, "the factors")
        return self.system(inverse_of(factors, self.team), eisenstat_product(factors, pivots, matrix.diagonal))


def failure(detail: str) -> Halt:
    return Halt(Status.SETUP_FAILED, detail)


def require_nonzero_diagonal(matrix: Matrix) -> None:
    row = matrix.diagonal_at.argmin()
    if matrix.diagonal_at[row] == NO_ENTRY:
        raise failure(f"row {row} has no diagonal entry")
    if (negligible := zero_diagonal(matrix.diagonal, matrix.row_max)).any():
        raise failure(f"the diagonal entry of row {np.argmax(negligible)} is zero or negligible")
