"""A solver that keeps its set-up."""

import dataclasses
import threading
from typing import Any

import numpy as np

from precondor.checks import whole_number
from precondor.compiled.jit import Array
from precondor.compiled.operator import chain
from precondor.compiled.sparse import product_operator
from precondor.cost.budget import Budget
from precondor.errors import Halt, InputError, Status
from precondor.krylov.method import Preconditioned
from precondor.matrix.canonical import Matrix, as_columns, as_matrix
from precondor.solver.block import WIDEST_BLOCK, run_together
from precondor.solver.column import Column, solve_column
from precondor.solver.driver import Driver
from precondor.solver.guess import Guesser
from precondor.solver.options import checked_options
from precondor.solver.solution import Solution, SolveError


class Solver:
    """Chooses and sets up once, on its own copy of A, and then solves for any number of right-hand sides.

    `solves` is about how many there will be: the more, the dearer a set-up may be. The other options are those
    of `solve`, with the limits counted for each call. Calls from several threads take turns.
    """

    def __init__(self, A: Any, solves: int = 100, **options: Any) -> None:
        checked = checked_options(options)
        budget = Budget.starting_now(checked.time_limit)
        self._driver = Driver(as_matrix(A, copy=True), checked, whole_number("solves", solves, 1))
        self._driver.prepare_first(budget)
        self._complex_driver: Driver | None = None
        self._guesser: Guesser | None = None
        self._lock = threading.RLock()

    def solve(self, b: Any, x0: Any = None) -> Solution:
        """Solves with the current matrix. After an `update`, x0 defaults to the best mix of recent solutions."""
        with self._lock:
            driver = self._driver
            budget = Budget.starting_now(driver.options.time_limit)
            b, x0 = checked_vectors(b, x0, driver.matrix)
            if b.dtype != driver.matrix.dtype:
                driver = self._complex_driver = self._complex_driver or driver.in_complex()
            guesser = self._guesser if b.ndim == 1 and driver is self._driver else None
            if guesser and x0 is None:
                x0 = guesser.guess(driver.matrix, b)
            solution = solve_columns(driver, b, x0, budget)
            if guesser and solution.converged:
                guesser.remember(solution.x)
            return solution

    def update(self, A: Any) -> None:
        """Takes a copy of the next matrix. The preconditioner is reused while that is cheaper than a new one."""
        with self._lock:
            old, matrix = self._driver, as_matrix(A, copy=True)
            if matrix.n != old.matrix.n:
                raise InputError(f"The new matrix has {matrix.n:,} rows, but this Solver's has {old.matrix.n:,}.")
            alike = matrix.dtype == old.matrix.dtype and _same_options(old, matrix)
            new = Driver(matrix, old.options, old.solves, old.advice if alike else None)
            if alike:
                new.preferred = old.preferred
                _hand_over(old, new)
            self._driver, self._complex_driver = new, None
            self._guesser = (alike and self._guesser) or Guesser()


def _same_options(old: Driver, matrix: Matrix) -> bool:
    """Whether the candidates that were ruled in and out would be the same for the new matrix."""
    if old.advice is None:
        return True
    before, after = old.matrix.traits, matrix.traits
    return all(getattr(before, name) == getattr(after, name) for name in ("hermitian", "zero_diagonals"))


def _hand_over(old: Driver, new: Driver) -> None:
    prepared, n = old.prepared, new.matrix.n
    if prepared is None or prepared.setup_work < prepared.method.step_work or old.team.size != new.team.size:
        return
    if prepared.candidate.method.symmetric and not new.matrix.traits.hermitian:
        return
    new.team, inverse = old.team, prepared.system.inverse
    A = product_operator(new.matrix.rows, new.team)
    system = Preconditioned(n, A, inverse, chain(A, inverse, n), new.team, prepared.system.exact)
    old.prepared = None
    try:
        method = new.method_for(prepared.candidate, system, Budget(memory=prepared.memory_left))
    except Halt:
        return
    new.prepared = dataclasses.replace(prepared, system=system, method=method, stale=True)


def checked_vectors(b: Any, x0: Any, matrix: Matrix) -> tuple[Array, Array | None]:
    """b and x0, in the type that they and A need together."""
    b = as_columns(b, "b", matrix.n)
    if x0 is None:
        return b.astype(np.result_type(b, matrix.dtype), copy=False), None
    x0 = as_columns(x0, "x0", matrix.n)
    if x0.size != b.size:
        raise InputError(f"x0 has shape {x0.shape}, but b has shape {b.shape}.")
    dtype = np.result_type(b, x0, matrix.dtype)
    return b.astype(dtype, copy=False), x0.astype(dtype, copy=False).reshape(b.shape)


def solve_columns(driver: Driver, b: Array, x0: Array | None, budget: Budget) -> Solution:
    if b.ndim == 1:
        solution = solve_column(driver, np.ascontiguousarray(b), x0, budget)
    else:
        columns: list[Solution] = []
        while len(columns) < b.shape[1]:
            width = WIDEST_BLOCK if driver.first.method.block_form else 1
            block = [
                Column(driver, np.ascontiguousarray(b[:, k]), None if x0 is None else x0[:, k], budget, None)
                for k in range(len(columns), min(len(columns) + width, b.shape[1]))
            ]
            run_together(driver, [column.story for column in block if column.story])
            columns += map(Column.solve, block)
        k = max(range(len(columns)), key=lambda k: _badness(columns[k]))
        solution = dataclasses.replace(
            columns[k],
            x=np.column_stack([column.x for column in columns]),
            iterations=sum(column.iterations for column in columns),
            message=f"Column {k}: {columns[k].message}" if len(columns) > 1 else columns[k].message,
            columns=columns,
        )
    if driver.options.raise_on_failure and not solution.converged:
        raise SolveError(solution)
    return solution


def _badness(solution: Solution) -> tuple[bool, bool, float]:
    return not solution.converged, solution.status != Status.CONVERGED, solution.residual
