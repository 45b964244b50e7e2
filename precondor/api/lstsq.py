"""The least-squares solver."""

import math
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.backends.native.backend import Native
from precondor.checks import amount
from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm
from precondor.core.call import begun, delivered
from precondor.core.options import Options
from precondor.core.report import digits_in_words, digits_of, singularity, together
from precondor.core.solution import Solution, changed
from precondor.core.thresholds import DATA_NOISE, ROUNDED_SUM
from precondor.core.verdict import VERDICTS
from precondor.errors import Halt, InputError, PrecondorWarning, Status
from precondor.least_squares.problem import Problem, checked_matrix
from precondor.least_squares.pseudo_inverse import PseudoInverse
from precondor.least_squares.side import Effort
from precondor.least_squares.state import METHOD, FitState
from precondor.matrix.canonical import as_columns, as_matrix, times_power_of_two

_PRECONDITIONERS = ("auto", "none", "jacobi", "cholesky", "lu")
_REMEDIES = {
    Status.ITERATION_LIMIT: "Raise max_iterations.",
    Status.TIME_LIMIT: "Raise time_limit.",
    Status.MEMORY_LIMIT: "Raise memory_limit.",
}
_DAMP = "More damp would make the problem better conditioned."


def lstsq(
    A: Any,
    b: Any,
    damp: float = 0.0,
    *,
    rtol: float = 1e-8,
    atol: float = 0.0,
    error_limit: float | None = None,
    preconditioner: str = "auto",
    max_iterations: int | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
    progress: bool = False,
    raise_on_failure: bool = True,
) -> Solution:
    """The x that minimises ‖b - Ax‖₂² + damp²·‖x‖₂², and the shortest one if there are several.

    A is a SciPy sparse matrix or dense array of any shape and rank; b has shape (m,) or (m, k).

    The verdict is that of `solve`, on the normal equations. With g = Aᴴ(b - Ax) - damp²·x, `converged` means
    ‖g‖₂ ≤ max(rtol·‖Aᴴb‖₂, atol), and `optimality` is ‖g‖₂ / ‖Aᴴb‖₂. `scaled_residual`, `backward_error`,
    `history` and the attempts speak of g too. `residual` is ‖b - Ax‖₂ / ‖b‖₂, which need not be small.

    Args:
        preconditioner: for LSMR. "jacobi" scales the columns, "cholesky" and "lu" factorise the augmented system,
            and "auto" moves on through those three as far as that pays or the accuracy needs.

    The other options are those of `solve`. `error_estimate` is against the shortest minimiser.
    """
    if preconditioner not in _PRECONDITIONERS:
        raise InputError(f"Unknown preconditioner {preconditioner!r}. Choose from: {', '.join(_PRECONDITIONERS)}.")
    options = Options(**{name: value for name, value in locals().items() if name not in ("A", "b", "damp")})
    with begun(options) as budget:
        damp, A = amount("damp", damp), checked_matrix(A)
        b = as_columns(b, "b", A.shape[0])
        A, floats = (A, "") if damp else _without_rounding_leaks(A)
        dtype = np.result_type(A.dtype, b)
        columns = b.astype(dtype, copy=False).reshape(len(b), -1)
        x = np.zeros((A.shape[1], columns.shape[1]), dtype)
        effort = Effort(options, budget, options.memory - x.nbytes, columns.shape[1])
        solver = _Solver(Problem(A.astype(dtype, copy=False), damp), effort) if A.nnz else None
        solutions = [
            solver.solve(columns[:, k], x[:, k]) if solver else _zero(columns[:, k], x[:, k], Status.CONVERGED)
            for k in range(columns.shape[1])
        ]
    if floats:
        solutions = [_told_of(floats, each) for each in solutions]
    solution = solutions[0] if b.ndim == 1 else together(x, solutions)
    if solution.status == Status.INACCURATE:
        warnings.warn(solution.message, PrecondorWarning, stacklevel=2)
    return delivered(solution, options, budget.logbook)


def _without_rounding_leaks(A: Any) -> tuple[Any, str]:
    """Where only the rounding of its entries keeps a square A from being singular, that is undone, and told of."""
    if A.shape[0] != A.shape[1] or not A.nnz:
        return A, ""
    backend = Native(as_matrix(A), Options(preconditioner="none"))
    structure = backend.structure
    for axis, floating in ((1, structure.by_rows), (0, structure.by_columns)):
        if floating and floating.noise > DATA_NOISE * ROUNDED_SUM:
            leaks = A.sum(axis=axis) * structure.blocks.spread(floating.blocks)
            words = f"Sums of up to {floating.noise:.0e} of A's entries were taken for rounding. {singularity(backend)}"
            return sp.csr_array(A - sp.diags_array(leaks)), words.rstrip()
    return A, ""


def _told_of(floats: str, solution: Solution) -> Solution:
    """The tolerance was met for the mended matrix, and not for the caller's."""
    status = Status.ROUNDING_LIMIT if solution.status == Status.CONVERGED else solution.status
    return changed(solution, converged=False, status=status, message=f"{solution.message} {floats}")


class _Solver:
    def __init__(self, problem: Problem, effort: Effort) -> None:
        self._problem, self._effort = problem, effort
        self._inverse: PseudoInverse | None = None

    def solve(self, b: Array, x: Array) -> Solution:
        """Writes to x."""
        problem, effort = self._problem, self._effort
        exponent = math.frexp(np.abs(b).max())[1]
        b = times_power_of_two(b, -exponent)
        atol = float(times_power_of_two(np.array([effort.options.atol]), -exponent - problem.exponent)[0])
        fit = FitState(problem, b[problem.rows], atol, effort)
        if fit.is_orthogonal:
            return _zero(b, x, Status.CONVERGED if fit.size.plain <= atol else Status.ROUNDING_LIMIT)
        try:
            examined = self._inverse is not None
            self._inverse = self._inverse or PseudoInverse(problem.stacked, problem.damp, effort)
            fit.run(self._inverse, examined)
        except Halt as halt:
            fit.halt = halt
        shift, found = exponent - problem.exponent, fit.best.found
        if found.largest and not -1000 < math.frexp(found.largest)[1] + shift < 1024:
            fit = FitState(problem, b[problem.rows], atol, effort)
            fit.halt = Halt(Status.BREAKDOWN, "x lies outside the range of double precision")
        x[problem.columns] = times_power_of_two(fit.best.found.x, shift)
        residual = math.hypot(fit.misfit, norm(b[~problem.rows])) / norm(b)
        deficient = not problem.columns.all() and not problem.damp and len(x) <= len(b)
        return _reported(fit, x, residual, deficient or bool(self._inverse and self._inverse.is_deficient))


def _reported(fit: FitState, x: Array, residual: float, deficient: bool) -> Solution:
    (found, error, *_), size, halt = fit.best, fit.size, fit.halt
    status, optimality = fit.verdict or halt.status, found.norms.plain / size.plain
    estimated = status in VERDICTS and error < math.inf
    state = f"The residual is {residual:.1e}, and that of the normal equations {optimality:.1e}."
    digits = digits_in_words(digits_of(error)) if estimated else "No digit of x is certain."
    if status in (Status.CONVERGED, Status.ROUNDING_LIMIT):
        verb = "Converged" if status == Status.CONVERGED else "Solved as far as double precision allows,"
        shortest = " A is rank-deficient, and x is the shortest that fits." * deficient
        message = f"{verb} with {fit.winner}+{METHOD} in {len(fit.history):,} steps. {state} {digits}{shortest}"
    elif status == Status.INACCURATE:
        message = f"{state} But x may be far off: {halt.detail}. {digits} {_REMEDIES.get(halt.status, _DAMP)}"
    else:
        message = f"Not solved ({status}): {halt.detail}. {state} {_REMEDIES.get(status, _DAMP)}"
    return Solution(
        x=x,
        converged=bool(found.norms.plain <= fit.tolerances.target.plain),
        status=status,
        iterations=len(fit.history),
        residual=residual,
        scaled_residual=found.norms.scaled / size.scaled,
        preconditioner=fit.winner,
        method=METHOD,
        history=np.array([1.0, *fit.history]),
        attempts=fit.attempts,
        recommendation=None,
        message=message,
        backward_error=found.backward_error,
        error_estimate=min(error, 1.0) if estimated else None,
        trusted_digits=digits_of(error) if estimated else None,
        optimality=optimality,
    )


def _zero(b: Array, x: Array, status: Status) -> Solution:
    residual, converged = float(b.any()), status == Status.CONVERGED
    optimality = 0.0 if converged else 1.0
    return Solution(
        x=x,
        converged=converged,
        status=status,
        iterations=0,
        residual=residual,
        scaled_residual=optimality,
        preconditioner="none",
        method=METHOD,
        history=np.array([optimality]),
        attempts=[],
        recommendation=None,
        message="b is orthogonal to A's columns, so x is zero." if residual else "b is zero.",
        backward_error=0.0,
        error_estimate=0.0 if converged else None,
        optimality=optimality,
    )
