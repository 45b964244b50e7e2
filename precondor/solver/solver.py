"""A solver that keeps its set-up."""

import threading
from typing import Any

from precondor.checks import whole_number
from precondor.cost.budget import Budget
from precondor.errors import InputError
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.solver.columns import checked_vectors, solve_columns
from precondor.solver.driver import Driver
from precondor.solver.guess import Guesser
from precondor.solver.options import checked_options
from precondor.solver.solution import Solution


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
            if guesser and solution.solved:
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
                new.inherit(old)
            self._driver, self._complex_driver = new, None
            self._guesser = (alike and self._guesser) or Guesser()


def _same_options(old: Driver, matrix: Matrix) -> bool:
    """Whether the candidates that were ruled in and out would be the same for the new matrix."""
    if old.advice is None:
        return True
    before, after = old.matrix.traits, matrix.traits
    return all(getattr(before, name) == getattr(after, name) for name in ("hermitian", "zero_diagonals"))
