"""`gmres`, `cg` and `bicgstab` with SciPy's arguments and results. See docs/reference/scipy.md."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from precondor.backends.native.backend import Native
from precondor.checks import amount, whole_number
from precondor.compiled.callback import python_operator, raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator, chain
from precondor.compiled.sparse import product_operator
from precondor.compiled.vectors import norm
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.options import Options
from precondor.core.singular import plain_inconsistency
from precondor.core.state import SolveState
from precondor.core.thresholds import ERROR_SLACK, LOOSEST_ERROR
from precondor.cost.budget import Budget
from precondor.errors import InputError, Status, warn_caller
from precondor.krylov.equations import Iterate, Norms
from precondor.krylov.iteration import Iteration, Rules
from precondor.krylov.method import Plan, Preconditioned
from precondor.krylov.table import METHODS
from precondor.matrix.canonical import as_array, as_matrix, times_power_of_two
from precondor.preconditioners.none import identity

Callback = Callable[[Any], object] | None
_BREAKDOWN = -10
_UNEVEN = "The residual meets the tolerance, but not with the rows scaled, so x may be far off. Try M=None."
_SINGLE_SHARE = 0.7  # of the tolerance; the rest is left for rounding x to single precision


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
    callback_type: str | None = None,
) -> tuple[Array, int]:
    """As `scipy.sparse.linalg.gmres`, except that M=None selects a preconditioner where A is a matrix.

    `maxiter` counts restart cycles. M is applied on the right, so "pr_norm" reports the true relative residual.
    """
    if callback is not None and callback_type is None:
        message = "gmres called without specifying `callback_type`; the default, 'legacy', makes maxiter count steps."
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise InputError(f"Unknown callback_type: {callback_type!r}.")
    call = _Call("gmres", A, b, x0, rtol, atol, maxiter, M)
    call.restart = None if restart is None else whole_number("restart", restart, 1)
    call.counts_cycles = callback is None or callback_type in ("x", "pr_norm")
    if callback_type == "x":
        call.on_iterate = callback
    else:
        call.on_residual = callback
    return call.run()


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> tuple[Array, int]:
    """As `scipy.sparse.linalg.cg`, except that M=None selects a preconditioner where A is a matrix."""
    return _Call("cg", A, b, x0, rtol, atol, maxiter, M, callback).run()


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callback = None,
) -> tuple[Array, int]:
    """As `scipy.sparse.linalg.bicgstab`, except that M=None selects a preconditioner where A is a matrix."""
    return _Call("bicgstab", A, b, x0, rtol, atol, maxiter, M, callback).run()


class _OperatorEquations:
    def __init__(self, A: Operator, b: Array, target: float) -> None:
        self._A, self.b, self.row_scale = A, b, np.empty(0)
        self.size, self.target = Norms(norm(b), 0.0), Norms(target, math.inf)

    def measure(self, x: Array, r: Array) -> Iterate:
        np.subtract(self.b, self._A(x), out=r)
        raise_pending()
        size = norm(r)
        return Iterate(x, Norms(size if math.isfinite(size) and np.isfinite(x).all() else math.inf, 0.0))


class _Call:
    def __init__(
        self,
        method: str,
        A: Any,
        b: Any,
        x0: Any,
        rtol: Any,
        atol: Any,
        maxiter: Any,
        M: Any,
        callback: Callback = None,
    ) -> None:
        self.method, self.on_iterate = method, callback
        self.on_residual: Callback = None
        self.restart: int | None = None
        self.counts_cycles = False
        self.rtol, self.atol = (min(amount(*each, infinite=True), 1e300) for each in (("rtol", rtol), ("atol", atol)))
        self.maxiter = None if maxiter is None else whole_number("maxiter", maxiter, 0)
        if M is None and hasattr(A, "psolve"):
            M = LinearOperator(A.shape, A.psolve, dtype=A.dtype)
        self.A, self.M = (aslinearoperator(each) if hasattr(each, "matvec") else each for each in (A, M))
        self.matrix = None if isinstance(self.A, LinearOperator) else as_matrix(A)
        self.n = self.matrix.n if self.matrix else self.A.shape[0]
        for name, operator in (("A", self.A), ("M", self.M)):
            if operator is not None and np.shape(operator) != (self.n, self.n):
                raise InputError(f"{name} has shape {np.shape(operator)}, but ({self.n}, {self.n}) is needed.")
        self.b = self._vector(b, "b")
        if isinstance(x0, str) and x0 == "Mb":
            x0 = self.b if M is None else self.M @ self.b
        self.x0 = None if x0 is None else self._vector(x0, "x0")
        given = np.result_type(*(getattr(each, "dtype", float) for each in (self.A, b)))
        parts = self.matrix or self.A, self.M, self.b, self.x0
        self.dtype = np.result_type(
            float, *(1j for each in parts if np.dtype(getattr(each, "dtype", float)).kind == "c")
        )
        if self.matrix and self.matrix.dtype != self.dtype:
            self.matrix = self.matrix.as_complex()
        single = given in (np.float32, np.complex64)
        self._share = _SINGLE_SHARE if single else 1.0
        self.result_dtype = (np.complex64 if self.dtype.kind == "c" else np.float32) if single else self.dtype

    def _vector(self, values: Any, name: str) -> Array:
        vector = as_array(values, name)
        if vector.shape not in ((self.n,), (self.n, 1)):
            raise InputError(f"{name} has shape {vector.shape}, but A needs ({self.n},) or ({self.n}, 1).")
        return vector.ravel()

    def run(self) -> tuple[Array, int]:
        cycle = min(self.restart or 20, self.n) if self.counts_cycles else 1
        most = 10 * self.n if self.maxiter is None else self.maxiter
        selects = self.M is None and self.matrix and (self.method != "cg" or self.matrix.traits.hermitian)
        b, x0 = self.b.astype(self.dtype), None if self.x0 is None else self.x0.astype(self.dtype)
        x, status, steps = self._selecting(b, x0, most * cycle) if selects else self._as_given(b, x0, most, cycle)
        with np.errstate(over="ignore"):
            x = x.astype(self.result_dtype, copy=False)
        met = status in (Status.CONVERGED, Status.INACCURATE)
        if met if x.dtype == self.dtype else self._still_solves(x, b):
            info = 0
        elif status == Status.BREAKDOWN and self.method == "bicgstab":
            info = _BREAKDOWN
        else:
            info = max(1, most if status == Status.ITERATION_LIMIT else -(-steps // cycle))
        return x, info

    def _still_solves(self, rounded: Array, b: Array) -> bool:
        """Rounding x to single precision can cost more than the tolerance, and it is that x which counts."""
        x, size = rounded.astype(self.dtype), np.linalg.norm(b)
        with np.errstate(all="ignore"):
            r = b - (times_power_of_two(self.matrix.csr @ x, self.matrix.exponent) if self.matrix else self.A @ x)
        return bool(np.linalg.norm(r) <= max(self.rtol * size, self.atol))

    def _hear(self, residual: float) -> None:
        if self.on_residual:
            self.on_residual(np.float64(residual))

    def _selecting(self, b: Array, x0: Array | None, steps: int) -> tuple[Array, Status, int]:
        assert self.matrix
        options = Options(
            self._share * self.rtol,
            self._share * self.atol,
            method=self.method,
            restart=self.restart or (20 if self.maxiter is not None and self.counts_cycles else None),
            max_iterations=None if self.maxiter is None else steps,
            error_limit=min(ERROR_SLACK * self.rtol, LOOSEST_ERROR) if self._share < 1 else None,
            callback=(lambda _, residual: self._hear(residual)) if self.on_residual else None,
        )
        solution = solve_column(Driver(Native(self.matrix, options), 1), b, x0, Budget(), self.on_iterate)
        return solution.x, solution.status, solution.iterations

    def _as_given(self, b: Array, x0: Array | None, most: int, cycle: int) -> tuple[Array, Status, int]:
        if not b.any():
            return b, Status.CONVERGED, 0
        n, exponent = self.n, math.frexp(np.abs(b).max())[1]
        if self.matrix:
            A, to_caller = product_operator(self.matrix.rows), exponent - self.matrix.exponent
        else:
            A, to_caller = self._wrapped(self.A), exponent
        inverse = identity(n, self.dtype) if self.M is None else self._wrapped(self.M)
        b, atol = times_power_of_two(b, -exponent), times_power_of_two(np.array([self.atol]), -exponent)[0]
        equations = _OperatorEquations(A, b, self._share * max(self.rtol * norm(b), float(atol)))
        start = Iterate(np.zeros_like(b), equations.size)
        if x0 is not None and x0.any():
            start = equations.measure(times_power_of_two(x0, -to_caller), np.empty_like(b))
        hook = self.on_iterate
        rules = Rules(
            most * cycle,
            Budget(),
            on_step=self._hear if self.on_residual else None,
            on_iterate=(lambda x: hook(times_power_of_two(x, to_caller))) if hook else None,
            max_rounds=most if self.counts_cycles else math.inf,
        )
        system = Preconditioned(n, A, inverse, chain(A, inverse, n))
        method = METHODS[self.method].make(system, Plan(self.restart or 20, compress=False), rules.budget)
        method.patience = rules.max_steps + 1  # SciPy goes on for as long as it is told to
        run = Iteration(equations, method, start).run(rules)
        x = times_power_of_two(run.best.x, to_caller)
        return x, self._verdict(x) if self.matrix and run.arrived else run.status, len(run.history)

    def _verdict(self, x: Array) -> Status:
        """On an x from the caller's M, which is judged by its residuals as a named preconditioner's is."""
        assert self.matrix
        options = Options(self._share * self.rtol, self._share * self.atol, preconditioner="none", method=self.method)
        backend = Native(self.matrix, options)
        state = SolveState(backend, self.b.astype(self.dtype), x, Budget())
        if plain_inconsistency(backend, state.equations):
            return Status.INCONSISTENT
        if state.verdict == Status.INACCURATE and x.any():
            warn_caller(_UNEVEN)
        return state.verdict or Status.STAGNATION

    def _wrapped(self, operator: Any) -> Operator:
        linear = aslinearoperator(
            operator if sp.issparse(operator) or hasattr(operator, "matvec") else np.asarray(operator)
        )
        return python_operator(lambda x: linear.matvec(x.copy()), self.n, self.dtype, 10.0 * self.n + 1e4)
