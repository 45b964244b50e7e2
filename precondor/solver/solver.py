"""A solver that keeps its set-up."""

import threading
from collections import defaultdict
from typing import Any, Literal

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.checks import whole_number
from precondor.errors import InputError
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.candidates import candidate
from precondor.solver.again import solve_again
from precondor.solver.call import announced, begun, delivered
from precondor.solver.columns import checked_vectors, solve_columns
from precondor.solver.driver import Driver
from precondor.solver.guess import Guesser
from precondor.solver.options import Options, checked_options
from precondor.solver.sides import Sides
from precondor.solver.solution import Solution
from precondor.version import __version__

_CONJUGATE = "conjugate"


class Solver:
    """Chooses and sets up once, on its own copy of A, and then solves for any number of right-hand sides.

    `solves` is about how many there will be: the more, the dearer a set-up may be. The other options are those
    of `solve`, with the limits counted for each call. Calls from several threads take turns.
    A pickle holds A and the choice but no set-up, and only the same version of Precondor reads it.
    """

    def __init__(self, A: Any, solves: int = 100, **options: Any) -> None:
        checked = checked_options(options)
        with begun(checked) as budget:
            self._start(A, solves, checked)
            self._sides.plain.prepare_first(budget)

    def _start(self, A: Any, solves: int, options: Options, advice: Recommendation | None = None) -> None:
        self._sides = Sides(Driver(as_matrix(A, copy=True), options, whole_number("solves", solves, 1), advice))
        self._complex_sides: Sides | None = None
        self._guessers: dict[bool, Guesser] | None = None  # for A and for its adjoint, from the first update on
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        driver = self._sides.plain
        matrix, state = driver.matrix, "set up" if driver.prepared and not driver.prepared.stale else "next"
        return f"<Solver: {matrix.n:,} rows, {matrix.nnz:,} entries of {matrix.dtype}; {driver.first.name} is {state}>"

    def __getstate__(self) -> dict[str, Any]:
        """A set-up points into this process's memory, so the copy makes its own, at its first solve."""
        with self._lock:
            driver = self._sides.plain
            start = driver.matrix.as_given(), driver.solves, driver.options, driver.advice
            return {"version": __version__, "start": start, "first": driver.first.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["version"]) != __version__:
            raise InputError(
                f"This Solver was pickled by Precondor {version}, and this is {__version__}. Make it anew."
            )
        self._start(*state["start"])
        self._sides.plain.first = candidate(state["first"])

    def solve(
        self,
        b: Any,
        x0: Any = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        transpose: bool | Literal["conjugate"] = False,
    ) -> Solution:
        """Solves with the current matrix. After an `update`, x0 defaults to the best mix of recent solutions.

        Args:
            rtol, atol: for this call, in place of the Solver's own.
            transpose: True solves Aᵀx = b, and "conjugate" Aᴴx = b, with the set-up that serves Ax = b.
        """
        adjoint = transpose is not False and _is_transposed(transpose)
        with self._lock:
            sides, plain = self._sides, self._sides.plain
            options = plain.options.with_tolerances(rtol, atol)
            if x0 is None and not adjoint and (solution := solve_again(plain, b, options)):
                return announced(solution, options)
            with begun(options) as budget:
                b, x0 = checked_vectors(b, x0, plain.matrix)
                if b.dtype != plain.matrix.dtype:
                    sides = self._complex_sides = self._complex_sides or Sides(plain.in_complex())
                driver = sides.facing(adjoint, budget)
                # Aᵀx = b is Aᴴx̄ = b̄, with the same residuals.
                if conjugated := adjoint and transpose != _CONJUGATE and plain.matrix.dtype.kind == "c":
                    b, x0 = b.conj(), None if x0 is None else x0.conj()
                guessing = b.ndim == 1 and sides is self._sides
                guesser = self._guessers[adjoint] if guessing and self._guessers is not None else None
                if guesser and x0 is None and not driver.is_direct:
                    x0 = guesser.guess(driver.matrix, b)
                own = driver.options
                driver.options = own.with_tolerances(rtol, atol)
                try:
                    solution = solve_columns(driver, b, x0, budget)
                finally:
                    driver.options = own
            if guesser and solution.solved:
                guesser.remember(solution.x)
            if conjugated and solution.x.flags.writeable:  # else it is a broadcast zero
                np.conjugate(solution.x, out=solution.x)
            return delivered(solution, options, budget.logbook)

    def update(self, A: Any) -> None:
        """Takes a copy of the next matrix. The preconditioner is reused while that is cheaper than a new one."""
        with self._lock:
            old = self._sides.plain
            matrix = as_matrix(A, copy=True, after=old.matrix)
            if matrix.n != old.matrix.n:
                raise InputError(f"The new matrix has {matrix.n:,} rows, but this Solver's has {old.matrix.n:,}.")
            alike = matrix.dtype == old.matrix.dtype and _same_options(old, matrix)
            new = Sides(
                Driver(matrix, old.options, old.solves, old.advice if alike and not old.has_old_advice else None)
            )
            if alike:
                new.inherit(self._sides)
            self._sides, self._complex_sides = new, None
            self._guessers = (alike and self._guessers) or defaultdict(Guesser)


def _is_transposed(transpose: Any) -> bool:
    if not (isinstance(transpose, bool | np.bool_) or (isinstance(transpose, str) and transpose == _CONJUGATE)):
        raise InputError(f'transpose must be False, True or "{_CONJUGATE}", not {transpose!r}.')
    return bool(transpose)


def _same_options(old: Driver, matrix: Matrix) -> bool:
    """Whether the candidates that were ruled in and out would be the same for the new matrix."""
    if old.advice is None:
        return True
    before, after = old.matrix.traits, matrix.traits
    return all(getattr(before, name) == getattr(after, name) for name in ("hermitian", "zero_diagonals"))
