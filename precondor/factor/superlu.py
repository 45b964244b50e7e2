"""Complete LU by SciPy's SuperLU, whose supernodes pay where the factors are dense."""

from typing import Any

import numpy as np

from precondor.compiled.blas import serial_blas
from precondor.compiled.callback import python_operator
from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows, bytes_of, csr_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor.adjoint import TwoWay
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


def factorise(rows: Rows, estimate: Estimate, threshold: float, symmetric: bool, budget: Budget) -> TwoWay:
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
    cost = work.superlu_solve(lu.nnz, n)
    return TwoWay(
        python_operator(lambda x: lu.solve(x, "T"), n, dtype, cost),
        lambda: python_operator(lambda x: lu.solve(x.conj()).conj(), n, dtype, cost),
    )
