"""A preconditioner for other people's solvers."""

import math
import warnings
from typing import Any, cast

import numpy as np
from scipy.sparse.linalg import LinearOperator

from precondor.backends.device import backend_for
from precondor.backends.native.backend import NativePrepared
from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.options import checked_options
from precondor.core.solution import SolveError
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError, PrecondorWarning
from precondor.locks import Lock
from precondor.matrix.canonical import as_matrix, times_power_of_two


def preconditioner(A: Any, name: str = "auto", method: str = "gmres", **options: Any) -> Any:
    """A LinearOperator that approximates the inverse of A, for any solver's `M=`. It is symmetric for "cg".

    "auto" returns the one that solves a trial system with `method`; its `name` says which. The options are
    those of `solve`. A named preconditioner that cannot be built for A raises `InputError`.
    """
    checked = checked_options(
        {"error_limit": math.inf}
        | options
        | {"preconditioner": name, "method": "auto" if "+" in str(name) else method, "threads": 1}
    )
    matrix = as_matrix(A, copy=True)
    driver = Driver(backend_for(matrix, checked), 1)
    if checked.automatic:
        trial = matrix.csr @ np.random.default_rng(0).uniform(0.5, 1.5, matrix.n)
        with warnings.catch_warnings(action="ignore", category=PrecondorWarning):
            solution = solve_column(driver, trial, None, Budget.starting_now(checked.time_limit))
        if not solution.solved:
            raise SolveError(solution)
    return _Inverse(driver)


class _Inverse(LinearOperator):  # type: ignore[misc]
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.backend.matrix.dtype, (driver.backend.matrix.n, driver.backend.matrix.n))
        self.name, self._exponent = driver.first.preconditioner_name, driver.backend.matrix.exponent
        self._lock = Lock()
        try:
            self._prepared = cast(NativePrepared, driver.prepared or driver.backend.set_up(driver.first.name, Budget()))
        except Halt as halt:
            raise InputError(f"{self.name} cannot be built for this matrix: {halt.detail}.") from None

    def _matvec(self, x: Array) -> Array:
        return self._apply(self._prepared.system.inverse, x)

    def _rmatvec(self, x: Array) -> Array:
        return self._apply(self._prepared.adjoint_inverse, x)

    def _apply(self, operator: Operator, x: Array) -> Array:
        x = np.asarray(x).ravel()
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            return self._apply(operator, x.real) + 1j * self._apply(operator, x.imag)
        with self._lock:
            y = operator(x)
            raise_pending()
        return times_power_of_two(y, -self._exponent) if self._exponent else y
