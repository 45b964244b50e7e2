"""A preconditioner for other people's solvers."""

import math
import warnings
from typing import Any, cast

import numpy as np
from scipy.sparse.linalg import LinearOperator

from precondor.backends.device import Device
from precondor.backends.matrix_free import ExpensiveProducts
from precondor.backends.native.backend import Native, NativePrepared
from precondor.checks import whole_number
from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.options import Options, checked_options
from precondor.core.solution import SolveError
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError, PrecondorWarning
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix, as_matrix, times_power_of_two


def preconditioner(A: Any, name: str = "auto", method: str = "gmres", *, solves: int = 1, **options: Any) -> Any:
    """Builds a `LinearOperator` that approximates the inverse of A, for any solver's `M=`.

    The result's `name` says which preconditioner it is, and its `update(A)` builds it anew for the next matrix.
    Its adjoint shares the set-up.

    Args:
        A: A square sparse matrix.
        name: A preconditioner's name. "auto" returns one that solves a trial system in few steps, since your
            solver's products count as expensive. A named one that cannot be built for A raises `InputError`.
        method: The Krylov method that will use it. For "cg" the result is symmetric.
        solves: About how many systems it will serve. The more, the more expensive its set-up may be.
        **options: As for `solve`.
    """
    checked = checked_options(
        {"error_limit": math.inf}
        | options
        | {"preconditioner": name, "method": "auto" if "+" in str(name) else method, "threads": 1}
    )
    return _Inverse(as_matrix(A, copy=True), checked, whole_number("solves", solves, 1))


def _backend(matrix: Matrix, options: Options) -> Native:
    return (Device if options.device else ExpensiveProducts)(matrix, options)


def _chosen(backend: Native, solves: int) -> NativePrepared:
    driver, matrix = Driver(backend, solves), backend.matrix
    if backend.options.automatic:
        trial = matrix.csr @ np.random.default_rng(0).uniform(0.5, 1.5, matrix.n)
        with warnings.catch_warnings(action="ignore", category=PrecondorWarning):
            solution = solve_column(driver, trial, None, Budget.starting_now(backend.options.time_limit))
        if not solution.solved:
            raise SolveError(solution)
    try:
        return cast(NativePrepared, driver.prepared or backend.set_up(driver.first.name, Budget()))
    except Halt as halt:
        name = driver.first.preconditioner_name
        raise InputError(f"{name} cannot be built for this matrix: {halt.detail}.") from None


class _Inverse(LinearOperator):  # type: ignore[misc]
    def __init__(self, matrix: Matrix, options: Options, solves: int) -> None:
        super().__init__(matrix.dtype, (matrix.n, matrix.n))
        self._backend, self._solves, self._lock = _backend(matrix, options), solves, Lock()
        # Factors in single precision would not be a linear operator, which the caller's method relies on.
        self._backend.needs_double = True
        self._prepared = _chosen(self._backend, solves)

    @property
    def name(self) -> str:
        return self._prepared.candidate.preconditioner_name

    def update(self, A: Any, residual: Any = None) -> None:
        """Builds the same kind of preconditioner for a new matrix, with the old order or coarsening if that serves.

        If that kind cannot be built, "auto" chooses again. If this raises, the old preconditioner stays in use.
        SciPy's `newton_krylov` calls any `update` with its iterate and `residual`, and that changes nothing.
        """
        if residual is not None:
            return
        with self._lock:
            earlier = self._backend
            matrix = as_matrix(A, copy=True, after=earlier.original)
            if (matrix.n, matrix.dtype) != (earlier.n, self.dtype):
                has, had = (f"{each.n:,} rows of {each.dtype}" for each in (matrix, earlier.matrix))
                raise InputError(f"The new matrix has {has}, but the old one has {had}.")
            backend = _backend(matrix, earlier.options)
            backend.inherit(earlier)
            backend.needs_double = True
            try:
                prepared = backend.set_up(self._prepared.candidate.name, Budget())
            except Halt:
                prepared = _chosen(backend, self._solves)
            self._backend, self._prepared = backend, prepared

    def _matvec(self, x: Array) -> Array:
        with self._lock:
            return self._apply(self._prepared.system.inverse, x)

    def _rmatvec(self, x: Array) -> Array:
        with self._lock:
            return self._apply(self._prepared.adjoint_inverse, x)

    def _apply(self, operator: Operator, x: Array) -> Array:
        x, exponent = np.asarray(x).ravel(), self._backend.matrix.exponent
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            return self._apply(operator, x.real) + 1j * self._apply(operator, x.imag)
        y = operator(x)
        raise_pending()
        return times_power_of_two(y, -exponent) if exponent else y
