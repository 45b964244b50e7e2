"""A preconditioner for other people's solvers."""

import functools
import math
import threading
import warnings
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError, PrecondorWarning
from precondor.matrix.canonical import Matrix, as_matrix, times_power_of_two
from precondor.solver.column import solve_column
from precondor.solver.driver import Driver
from precondor.solver.options import Options, checked_options
from precondor.solver.solution import SolveError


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
    driver = Driver(matrix, checked, 1)
    if checked.automatic:
        trial = matrix.csr @ np.random.default_rng(0).uniform(0.5, 1.5, matrix.n)
        with warnings.catch_warnings(action="ignore", category=PrecondorWarning):
            solution = solve_column(driver, trial, None, Budget.starting_now(checked.time_limit))
        if not solution.solved:
            raise SolveError(solution)
    return _Inverse(driver)


class _Inverse(LinearOperator):  # type: ignore[misc]
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver.matrix.dtype, (driver.matrix.n, driver.matrix.n))
        self.name = driver.first.preconditioner_name
        self._matrix: Matrix = driver.matrix
        self._options: Options = driver.options
        self._lock = threading.Lock()
        try:
            prepared = driver.prepared or driver.executor.set_up(driver.first, Budget())
            self._inverse: Operator = prepared.system.inverse
        except Halt as halt:
            raise InputError(f"{self.name} cannot be built for this matrix: {halt.detail}.") from None

    def _matvec(self, x: Array) -> Array:
        x = np.asarray(x).ravel()
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            return self._matvec(x.real) + 1j * self._matvec(x.imag)
        with self._lock:
            y = self._inverse(x)
            raise_pending()
        return times_power_of_two(y, -self._matrix.exponent) if self._matrix.exponent else y

    def _rmatvec(self, x: Array) -> Array:
        return self._matvec(x) if self._matrix.traits.hermitian else self._for_adjoint._matvec(x)

    @functools.cached_property
    def _for_adjoint(self) -> "_Inverse":
        """The same kind of preconditioner, built for Aᴴ."""
        adjoint = as_matrix(self._matrix.csr.conj().T)
        adjoint.exponent += self._matrix.exponent
        return _Inverse(
            Driver(adjoint, Options(preconditioner=self.name, block_size=self._options.block_size, threads=1), 1)
        )
