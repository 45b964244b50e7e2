"""What a preconditioner is built from, and what it yields."""

from dataclasses import dataclass

import numpy as np

from precondor.compiled.operator import Operator, chain
from precondor.compiled.vectors import EPSILON
from precondor.errors import Halt, Status
from precondor.krylov.budget import Budget
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import NO_ENTRY, Matrix
from precondor.matrix.traits import Traits


@dataclass
class Setup:
    matrix: Matrix
    budget: Budget

    def system(self, inverse: Operator) -> Preconditioned:
        A, n = self.matrix.operator(), self.matrix.n
        return Preconditioned(n, A, inverse, chain(A, inverse, n))


def failure(detail: str) -> Halt:
    return Halt(Status.SETUP_FAILED, detail)


def no_objection(traits: Traits) -> str:
    return ""


def needs_stored_diagonal(traits: Traits) -> str:
    return f"{rows_have(traits.missing_diagonals)} no diagonal entry" if traits.missing_diagonals else ""


def needs_nonzero_diagonal(traits: Traits) -> str:
    if traits.zero_diagonals > traits.missing_diagonals:
        return f"{rows_have(traits.zero_diagonals)} a zero or negligible diagonal"
    return needs_stored_diagonal(traits)


def rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


def require_stored_diagonal(matrix: Matrix) -> None:
    row = np.argmin(matrix.diagonal_at)
    if matrix.diagonal_at[row] == NO_ENTRY:
        raise failure(f"row {row} has no diagonal entry")


def require_nonzero_diagonal(matrix: Matrix) -> None:
    require_stored_diagonal(matrix)
    if (negligible := np.abs(matrix.diagonal) <= EPSILON * matrix.row_max).any():
        raise failure(f"the diagonal entry of row {np.argmax(negligible)} is zero or negligible")
