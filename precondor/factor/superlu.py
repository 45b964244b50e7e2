"""Complete LU by SciPy's SuperLU, whose supernodes pay where the factors are dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.blas import serial_blas
from precondor.compiled.callback import python_operator
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, bytes_of, csr_of, rows_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arranged, Arrangement
from precondor.factor.factors import Determinant, exchanges_between, product_of
from precondor.factor.row_solve import RowFactors
from precondor.factor.tree import Estimate

_JITTER = 4e-15
_PERIOD = 1009


def jitter(count: int, size: float = _JITTER) -> Array:
    """Factors near 1. After a pivot of exactly zero SuperLU may print or crash, and such a change avoids one."""
    return np.resize(1 + size * np.sin(np.arange(_PERIOD) ** 2), count)


def scipy_splu(*arguments: Any, **options: Any) -> Any:
    """From the module that defines it, since a caller may have put ours under SciPy's public name."""
    from scipy.sparse.linalg._dsolve.linsolve import splu

    return splu(*arguments, **options)


@dataclass(frozen=True)
class SuperLU:
    """`lu` is of Bᵀ: Pr·Bᵀ·Pc = L·U."""

    lu: Any
    dtype: Any

    def inverse(self) -> TwoWay:
        lu, n = self.lu, self.lu.shape[0]
        cost = work.superlu_solve(lu.nnz, n)
        return TwoWay(
            python_operator(lambda x: lu.solve(x, "T"), n, self.dtype, cost),
            lambda: python_operator(lambda x: lu.solve(x.conj()).conj(), n, self.dtype, cost),
        )

    def determinant(self) -> Determinant:
        return product_of(self.lu.U.diagonal()).times(exchanges_between(self.lu.perm_r, self.lu.perm_c))

    def inertia(self) -> None:
        return None

    def __reduce__(self) -> tuple[type[Arranged], tuple[Arrangement, RowFactors]]:
        """SciPy's object cannot be pickled, so its triangles come back as ours."""
        lu, ones = self.lu, np.ones(self.lu.shape[0])
        rows, columns = (np.argsort(places).astype(np.int32) for places in (lu.perm_c, lu.perm_r))
        lower, upper = rows_of(sp.tril(lu.U.T, -1, "csr")), rows_of(sp.triu(lu.L.T, 1, "csr"))
        return Arranged, (Arrangement(rows, columns, ones, ones), RowFactors(lower, upper, 1 / lu.U.diagonal()))


def factorise(rows: Rows, estimate: Estimate, threshold: float, symmetric: bool, budget: Budget) -> SuperLU:
    """Uses up a scaled and ordered matrix. SuperLU sees its transpose, and so pivots over its columns."""
    n, dtype = len(rows.starts) - 1, rows.values.dtype
    if estimate.entries >= 2**31:
        raise Halt(Status.MEMORY_LIMIT, "the factors would have more than 2³¹ entries")
    budget.reserve(1.5 * bytes_of(estimate.entries + 40 * n, n, dtype), "the factors")
    budget.commit(work.superlu(estimate.entries, estimate.multiplications, dtype.kind == "c"), "the factorisation")
    np.multiply(rows.values, jitter(len(rows.values)), out=rows.values)
    matrix = csr_of(rows, n).T
    try:
        with serial_blas():
            lu = scipy_splu(matrix, "NATURAL", threshold, options={"SymmetricMode": symmetric, "Equil": False})
    except MemoryError:
        raise Halt(Status.MEMORY_LIMIT, "SuperLU ran out of memory") from None
    except RuntimeError as error:
        raise Halt(Status.SETUP_FAILED, f"SuperLU gave up: {str(error).strip().lower()}") from None
    return SuperLU(lu, dtype)
