"""A complete factorisation that is checked once, and then solves with a direct solver's accuracy.

Pivots near the diagonal are quick but may leave the factors approximate, and every solve is then refined. Where that
does not converge, free pivoting takes over. A matrix that defeats even this is singular to working precision.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from precondor.api.recovery import recovers
from precondor.api.vectors import joined_parts, parts_of
from precondor.backends.native.backend import Native, NativePrepared, widest_block
from precondor.backends.native.small import small_factors
from precondor.backends.native.transposes import mirrored
from precondor.compiled.jit import Array
from precondor.core.attempt import substitute_together
from precondor.core.backend import Prepared
from precondor.core.condition import draws_for
from precondor.core.options import Options
from precondor.core.report import singularity
from precondor.core.state import SolveState
from precondor.core.thresholds import LOOSEST_ERROR, PRECISE, RECOVERED, STABLE
from precondor.core.verdict import is_final
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status, warn_caller
from precondor.factor import strict
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arranged
from precondor.factor.factors import Determinant, Inertia
from precondor.factor.supernodal.ldu import LDU
from precondor.krylov.iteration import Rules
from precondor.krylov.method import Preconditioned
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix, times_power_of_two
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.preconditioners.table import PRECONDITIONERS

_MOST_STEPS = 12  # factors that need more are made again with free pivots
_ANALYSIS_ROW_BYTES, _ANALYSIS_ENTRY_BYTES = 200, 8
_USES = 20  # a pattern that comes a second time is taken to come so often
# As in SciPy, x is to be at rounding level, and the only limit on memory is the machine's.
_OPTIONS = Options(rtol=0.0, error_limit=LOOSEST_ERROR, service="")
_UNLIMITED = Options(rtol=0.0, error_limit=LOOSEST_ERROR, memory_limit=math.inf)
_NO_DIGIT = "A is singular to working precision, so x may have no correct digit, or be one of many that fit."


class ExactlySingular(RuntimeError):
    def __init__(self, message: str = "Factor is exactly singular") -> None:  # SciPy's words
        super().__init__(message)


class Stored(NamedTuple):
    """Factors, and the candidate that made them."""

    candidate: str
    factors: Arranged | LDU


class Analyses(NamedTuple):
    """What a factorisation of the same pattern can start from."""

    pattern: bytes
    quick: dict[str, Analysis]
    strict: dict[bool, Analysis]
    nbytes: float  # about


class _Trial(NamedTuple):
    """Of one substitution for A·e, with a random e."""

    backward_error: float
    error: float

    @property
    def is_stable(self) -> bool:
        """So no x needs refinement."""
        return self.backward_error <= STABLE

    @property
    def is_accurate(self) -> bool:
        """So A is regular."""
        return self.error <= RECOVERED

    @property
    def is_precise(self) -> bool:
        """So stricter pivots would add little to a result that cannot be refined."""
        return min(self.backward_error, self.error) <= PRECISE


class _Checked(NamedTuple):
    """For A, or for its adjoint."""

    backend: Native
    prepared: NativePrepared
    trial: _Trial


class _Restoring(Native):
    """Its next set-up takes factors that were made elsewhere."""

    stored: Stored | None = None

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        stored, self.stored = self.stored, None
        return setup.factorised(stored.factors) if stored else super()._build(chosen, setup)


def exact_candidates(matrix: Matrix) -> list[Candidate]:
    """The factorisations that apply, the cheapest first, and those that pivot freely last."""
    rows = {name: row for name, row in PRECONDITIONERS.items() if row.exact and not row.objection(matrix.traits)}
    return [
        candidate(name) for name in sorted(rows, key=lambda name: (rows[name].pivots_freely, sum(rows[name].prior)))
    ]


def solve_once(matrix: Matrix, b: Array) -> Array:
    """Raises ExactlySingular."""
    if matrix.row_max.all() and (prepared := small_factors(matrix, b.size // matrix.n, _OPTIONS, Budget())):
        backend = Native(matrix, _OPTIONS)
        if not any(backend.null_spaces[:2]) and (x := _solved(backend, prepared, b)) is not None:
            return x
    checked = CheckedFactors(matrix)
    x = checked.require_pivots(b if b.ndim == 1 and b.any() and np.isfinite(b).all() else None)
    return checked.solve(b) if x is None else x


def in_type_of(matrix: Matrix, solve: Callable[[Array], Array], b: Array, dtype: Any) -> Array:
    """`solve` takes only the matrix's own type."""
    if dtype.kind == "c" != matrix.dtype.kind:
        x = joined_parts(solve(parts_of(b)), b.shape)
    else:
        x = solve(b.astype(matrix.dtype, copy=False))
    if x.dtype == dtype:
        return x
    with np.errstate(over="ignore"):
        return x.astype(dtype)


def solved_as_scipy(factors: "CheckedFactors", b: Array, dtype: Any, trans: str) -> Array:
    """`trans` is "N", "T" or "H"."""
    solve = functools.partial(factors.solve, adjoint=trans != "N")
    if trans == "T" and factors.matrix.dtype.kind == "c":
        return in_type_of(factors.matrix, solve, b.conj(), dtype).conj()
    return in_type_of(factors.matrix, solve, b, dtype)


class CheckedFactors:
    """Calls take turns."""

    def __init__(
        self,
        matrix: Matrix,
        threads: int | None = None,
        earlier: Analyses | None = None,
        stored: Stored | None = None,
        is_deferred: bool = False,
    ) -> None:
        self.matrix, self._lock = matrix, Lock()
        self._backend = backend = _Restoring(
            matrix, dataclasses.replace(_UNLIMITED, threads=threads) if threads else _UNLIMITED
        )
        backend.stored, backend.analyses = stored, earlier.quick if earlier else {}
        for analysis in backend.analyses.values() if earlier and earlier.pattern == matrix.pattern else ():
            analysis.uses = _USES
        self._strict_analyses: dict[bool, Analysis] = earlier.strict if earlier else {}
        self._strict: dict[bool, LDU] = {}
        self._faithful: list[Arranged | LDU | None] = []
        self._checked: dict[bool, _Checked] = {}
        self._is_regular: bool | None = None
        first, *_, last = [*(names := [each.name for each in exact_candidates(matrix)]), names[-1]]
        self._untried = list(dict.fromkeys([stored.candidate if stored else first, last])) * bool(matrix.row_max.all())
        if not is_deferred:
            self._factorise()

    @classmethod
    def if_regular(cls, matrix: Matrix, earlier: Analyses | None) -> Self | None:
        """For a caller who has another solver at hand: it gives up early on a singular A, and after one candidate."""
        factors = cls(matrix, earlier=earlier, is_deferred=True)
        if any(factors._backend.null_spaces[:2]):
            return None
        factors._untried, last_resort = factors._untried[:1], factors._untried[1:]
        if not (factors._factorise() and factors.is_regular()):
            return None
        factors._untried = last_resort
        return factors

    @property
    def analyses(self) -> Analyses:
        matrix, quick = self.matrix, self._backend.analyses
        skeletons = sum(
            each.pivots.fixed.skeleton.nbytes for each in quick.values() if each.pivots and each.pivots.fixed
        )
        size = skeletons + _ANALYSIS_ROW_BYTES * matrix.n + _ANALYSIS_ENTRY_BYTES * matrix.nnz
        return Analyses(matrix.pattern, quick, self._strict_analyses, size)

    def release_analyses(self) -> Analyses:
        """So that another thread may use them."""
        analyses, self._backend.analyses, self._strict_analyses = self.analyses, {}, {}
        return analyses

    @property
    def threads(self) -> int:
        return self._backend.threads

    @property
    def factors(self) -> Arranged | LDU | None:
        """Those that `solve` uses. None if there is an empty row, or they overflowed."""
        return self._checked[False].prepared.system.factors if self._checked else None

    @property
    def stored(self) -> Stored | None:
        with self._lock:
            return self.factors and Stored(self._checked[False].prepared.candidate.name, self.factors)

    @property
    def entries(self) -> int:
        """About how many numbers the factors hold."""
        return int(self._checked[False].prepared.memory / self.matrix.dtype.itemsize)

    def is_regular(self) -> bool:
        """To working precision, and without a block that floats."""
        if self._is_regular is None:
            self._settle(None)
        return bool(self._is_regular)

    def require_pivots(self, b: Array | None = None) -> Array | None:
        """Raises ExactlySingular or warns, as SciPy's functions should. Gives x, if the check came to solve for b."""
        x = self._settle(b)
        if not self._is_regular:
            backend, by_rows = self._backend, self._backend.structure.by_rows
            fits = b is not None and x is not None and by_rows and by_rows.blocks.any()
            if not (self._checked and (fits or _has_every_pivot(backend, self._checked[False].prepared))):
                raise ExactlySingular
            warn_caller(f"{_NO_DIGIT} {singularity(backend)}".rstrip())
        return None if b is None else x

    def faithful(self) -> Arranged | LDU | None:
        """Factors that are shown to have the inertia and the determinant of A, if any are."""
        if not self._faithful and self._checked:
            trial, factors = self._checked[False].trial, self.factors
            if not (trial.is_accurate or (factors and recovers(self.matrix, factors))):
                factors = self._strict_if_faithful()
            self._faithful.append(factors)
        return self._faithful[0] if self._faithful else None

    def determinant(self) -> Determinant | None:
        """None if A is singular to working precision."""
        factors = self.faithful()
        if factors and not self._checked[False].trial.is_precise:
            factors = self._strict_if_faithful() or factors
        factors = factors or (self.factors if self.is_regular() else None)
        return factors and factors.determinant()

    def inertia(self) -> Inertia | None:
        """Of a Hermitian A. None if it is too nearly singular."""
        if (factors := self.faithful()) and not (inertia := factors.inertia()):
            return (factors := self._strict_if_faithful()) and factors.inertia()
        return factors and inertia

    def precise_panels(self) -> LDU | None:
        """The factors, if they are supernodal, and as good as strict ones."""
        factors = self.factors
        return factors if isinstance(factors, LDU) and self._checked[False].trial.is_precise else None

    def strict_factors(self, pattern: Any = None) -> LDU:
        """Made at first use. Their layout allows for the entries of `pattern` too, which must always be the same."""
        with self._lock:
            if (key := pattern is not None) not in self._strict:
                matrix = strict.padded(self.matrix, pattern) if key else self.matrix
                analysis = self._strict_analyses.setdefault(key, Analysis())
                self._strict[key] = strict.factorise(matrix, analysis, self.threads)
            return self._strict[key]

    def solve(self, b: Array, adjoint: bool = False) -> Array:
        """For b in the matrix's dtype, of shape (n,) or (n, k). It comes after `is_regular` or `require_pivots`."""
        with self._lock:
            if b.ndim == 1 or b.shape[1] <= (width := widest_block(self.matrix)):
                return self._solve(b, adjoint)
            x, width = np.empty_like(b), math.ceil(b.shape[1] / math.ceil(b.shape[1] / width))
            for first in range(0, b.shape[1], width):
                x[:, first : first + width] = self._solve(b[:, first : first + width], adjoint)
            return x

    def _strict_if_faithful(self) -> LDU | None:
        with contextlib.suppress(np.linalg.LinAlgError):
            if recovers(self.matrix, factors := self.strict_factors()):
                return factors
        return None

    def _solve(self, b: Array, adjoint: bool) -> Array:
        if adjoint not in self._checked:
            backend = Native(self.matrix.adjoint(), self._backend.options)
            prepared = backend.house(mirrored(self._checked[False].prepared))
            assert prepared
            self._checked[True] = _Checked(backend, prepared, _tried(backend, prepared))
        backend, prepared, trial = self._checked[adjoint]
        if self._is_regular and not trial.is_stable:
            if (x := _solved(backend, prepared, b)) is not None:
                return x
            if self._factorise():
                return self._solve(b, adjoint)
            warn_caller(_NO_DIGIT)
        return _substituted(self.matrix, prepared, b)

    def _factorise(self) -> bool:
        """By the next candidate that succeeds."""
        while self._untried:
            try:
                prepared = self._backend.set_up(self._untried.pop(0), Budget())
            except Halt as halt:
                if halt.status == Status.MEMORY_LIMIT:
                    raise MemoryError(f"A cannot be factorised: {halt.detail}.") from None
            else:
                self._checked = {False: _Checked(self._backend, prepared, _tried(self._backend, prepared))}
                return True
        return False

    def _settle(self, b: Array | None) -> Array | None:
        """Finds out whether A is regular. If the trial has not shown that, it solves for b, or for a random one."""
        backend, x = self._backend, None
        with self._lock:
            is_regular = False
            while self._checked:
                _, prepared, trial = self._checked[False]
                if is_regular := trial.is_accurate and not any(backend.null_spaces[:2]):
                    break
                if b is None:
                    b = times_power_of_two(draws_for(backend) * self.matrix.row_max, self.matrix.exponent // 2)
                x = _solved(backend, prepared, b)
                is_regular = x is not None and not (backend.found_singular or any(backend.null_spaces[:2]))
                if is_regular or not self._factorise():
                    break
            self._is_regular = is_regular
        return x


def _has_every_pivot(backend: Native, prepared: NativePrepared) -> bool:
    """Our LU passes over a row whose pivot is exactly zero, and sets an unknown to zero for it, whatever b is."""
    s = draws_for(backend)
    return bool(np.logical_or(*(prepared.substitute(b, Budget()) for b in (s, backend.matrix.csr @ s))).all())


def _tried(backend: Native, prepared: NativePrepared) -> _Trial:
    e = draws_for(backend)
    equations = backend.equations(backend.matrix.csr @ e)
    x = prepared.substitute(equations.b, Budget())
    return _Trial(equations.measure(x).backward_error, float(np.abs(x - e).max()))


def _substituted(matrix: Matrix, prepared: NativePrepared, b: Array) -> Array:
    solve_block = prepared.system.solve_block
    if b.ndim == 2 and not (b.shape[1] > 1 and solve_block):
        return np.array([_substituted(matrix, prepared, column) for column in b.T]).T
    x = solve_block(b, False) if b.ndim == 2 and solve_block else prepared.substitute(b, Budget())
    return times_power_of_two(x, -matrix.exponent) if matrix.exponent else x


def _solved(backend: Native, prepared: Prepared, b: Array) -> Array | None:
    """Refined and checked. None unless every column of b is solved, apart from those that are not finite."""
    rules, rows = Rules(_MOST_STEPS, Budget()), np.array(b.reshape(len(b), -1).T, order="C")
    states = {k: SolveState(backend, row, None, rules.budget) for k, row in enumerate(rows) if np.isfinite(row).all()}
    attempts = {k: state.attempt_with(prepared, state.best.found) for k, state in states.items() if not state.is_zero}
    if len(attempts) > 1:
        substitute_together(list(attempts.values()), [rules] * len(attempts))
    for k in range(len(rows)):
        if k in attempts:
            states[k].best = attempts[k].advance(rules).answer
            if not is_final(states[k].best, states[k].tolerances):
                return None
            rows[k] = states[k].x_in_callers_units()
        elif k not in states:
            rows[k] = np.nan
    return rows.T.reshape(b.shape)
