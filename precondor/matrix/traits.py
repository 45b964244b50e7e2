"""Facts about a matrix that decide which candidates apply. None depends on its units."""

from dataclasses import dataclass

import numpy as np

from precondor.compiled.vectors import EPSILON
from precondor.matrix.canonical import NO_ENTRY, Matrix


@dataclass(frozen=True)
class Traits:
    n: int
    nnz: int
    missing_diagonals: int  # rows that store no diagonal entry
    zero_diagonals: int  # those, and rows where it is negligible


def traits_of(matrix: Matrix) -> Traits:
    return Traits(
        n=matrix.n,
        nnz=matrix.nnz,
        missing_diagonals=int(np.count_nonzero(matrix.diagonal_at == NO_ENTRY)),
        zero_diagonals=int(np.count_nonzero(np.abs(matrix.diagonal) <= EPSILON * matrix.row_max)),
    )
