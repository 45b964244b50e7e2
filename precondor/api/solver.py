"""A solver that keeps its set-up."""

from collections import defaultdict
from typing import Any, Literal, cast

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.api.vectors import checked_vectors, solve_vectors
from precondor.backends.choice import backend_for
from precondor.backends.native.backend import Native
from precondor.backends.native.transposes import Transposes
from precondor.checks import whole_number
from precondor.core.call import begun, delivered
from precondor.core.driver import Driver
from precondor.core.guess import Guesser
from precondor.core.options import Options, checked_options
from precondor.core.solution import Solution, changed
from precondor.errors import InputError
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix
from precondor.matrix.matrix_free import system_matrix
from precondor.preconditioners.candidates import candidate
from precondor.version import __version__

_CONJUGATE = "conjugate"


class Solver:
    """Chooses and sets up once, on its own copy of A, and then solves for any number of right-hand sides.

    `solves` is about how many there will be: the more, the more expensive a set-up may be. The other options are those
    of `solve`, with the limits counted for each call. Calls from several threads take turns.
    A pickle holds A and the choice but no set-up and no token, and only the same version of Precondor reads it.
    """

    def __init__(self, A: Any, solves: int = 100, *, approximation: Any = None, **options: Any) -> None:
        checked = checked_options(options)
        with begun(checked) as budget:
            self._start(system_matrix(A, approximation, copy=True), solves, checked)
            self._transposes.plain.prepare_first(budget)

    def _start(self, A: Any, solves: int, options: Options, advice: Recommendation | None = None) -> None:
        backend = backend_for(system_matrix(A, None, copy=True), options)
        self._options, self._transposes = (
            options,
            Transposes(Driver(backend, whole_number("solves", solves, 1), advice)),
        )
        self._guessers: dict[bool, Guesser] | None = None  # for A and for its adjoint, from the first update on
        self._lock = Lock()

    def _recover(self) -> None:
        """After a fork in the middle of another thread's call, the child sets up anew."""
        if self._lock.was_interrupted:
            plain = self._transposes.plain
            self._start(self._transposes.matrix, plain.solves, self._options, plain.advice)

    def __repr__(self) -> str:
        driver, matrix = self._transposes.plain, self._transposes.matrix
        state = "set up" if driver.prepared and not driver.prepared.stale else "next"
        return f"<Solver: {matrix.n:,} rows, {matrix.nnz:,} entries of {matrix.dtype}; {driver.first.name} is {state}>"

    def __getstate__(self) -> dict[str, Any]:
        """A set-up points into this process's memory, so the copy makes its own, at its first solve."""
        with self._lock:
            driver = self._transposes.plain
            start = self._transposes.matrix.as_given(), driver.solves, self._options, driver.advice
            return {"version": __version__, "start": start, "first": driver.first.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["version"]) != __version__:
            raise InputError(
                f"This Solver was pickled by Precondor {version}, and this is {__version__}. Make it anew."
            )
        self._start(*state["start"])
        self._transposes.plain.first = candidate(state["first"])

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
            rtol: For this call, in place of the Solver's own.
            atol: Likewise.
            transpose: True solves Aᵀx = b, and "conjugate" Aᴴx = b, with the set-up that serves Ax = b. The first such
                call stores a transposed copy of A. `null_space` counts only if it holds left null vectors too.
        """
        adjoint = transpose is not False and is_transposed(transpose)
        options = self._options.with_tolerances(rtol, atol)
        self._recover()
        with self._lock, begun(options) as budget:
            matrix = self._transposes.matrix
            b, x0 = checked_vectors(b, x0, matrix)
            driver = self._transposes.facing(adjoint, budget)
            # Aᵀx = b is Aᴴx̄ = b̄, with the same residuals.
            if conjugated := adjoint and transpose != _CONJUGATE and matrix.dtype.kind == "c":
                b, x0 = b.conj(), None if x0 is None else x0.conj()
            guessing = self._guessers is not None and b.ndim == 1 and b.dtype == matrix.dtype
            guesser = self._guessers[adjoint] if guessing else None  # type: ignore[index]
            if guesser and x0 is None and not driver.is_direct:
                x0 = guesser.guess(cast(Native, driver.backend).product(), driver.backend.matrix.exponent, b)
            driver.backend.options = options
            if options is not self._options and (plain := self._transposes.plain).remembered:
                plain.remembered = plain.remembered.for_options(options)
            solution = solve_vectors(driver, b, x0, budget)
            if guesser and solution.solved:
                guesser.remember(solution.x)
        if conjugated and solution.x.flags.writeable:  # else it is a broadcast zero
            np.conjugate(solution.x, out=solution.x)
            solution = changed(solution, null_space=None if solution.null_space is None else solution.null_space.conj())
        return delivered(solution, options, budget.logbook)

    def update(self, A: Any, *, approximation: Any = None) -> None:
        """Takes a copy of the next matrix. The preconditioner is reused while that is cheaper than a new one.

        A Solver that has an approximation keeps it, unless a new one is given.
        """
        self._recover()
        with self._lock:
            earlier, old = self._transposes, self._transposes.plain
            matrix = system_matrix(A, approximation, copy=True, after=earlier.matrix)
            if matrix.n != earlier.matrix.n:
                raise InputError(f"The new matrix has {matrix.n:,} rows, but this Solver's has {earlier.matrix.n:,}.")
            backend = backend_for(matrix, self._options)
            alike = (type(matrix), matrix.dtype) == (type(earlier.matrix), earlier.matrix.dtype)
            alike = alike and _same_options(old, backend.matrix)
            # A service is asked only once.
            is_outdated = not self._options.advisor.url and old.experience.needs_advice(old.backend.matrix)
            transposes = Transposes(Driver(backend, old.solves, old.advice if alike and not is_outdated else None))
            if alike:
                transposes.inherit(earlier)
            self._transposes, self._guessers = transposes, (alike and self._guessers) or defaultdict(Guesser)


def is_transposed(transpose: Any) -> bool:
    if not (isinstance(transpose, bool | np.bool_) or (isinstance(transpose, str) and transpose == _CONJUGATE)):
        raise InputError(f'transpose must be False, True or "{_CONJUGATE}", not {transpose!r}.')
    return bool(transpose)


def _same_options(old: Driver, matrix: Matrix) -> bool:
    """Whether the candidates that were ruled in and out would be the same for the new matrix."""
    if old.advice is None:
        return True
    before, after = old.backend.matrix.traits, matrix.traits
    return all(getattr(before, name) == getattr(after, name) for name in ("hermitian", "zero_diagonals"))
