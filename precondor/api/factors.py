"""A complete factorisation that is checked once, and then solves with a direct solver's accuracy.

Diagonal pivots are quick but may leave the factors approximate, and every solve is then refined. Where that does not
converge, free pivoting takes over. A matrix that defeats even this is singular to working precision.
"""

import math
from typing import NamedTuple

import numpy as np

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
from precondor.core.thresholds import CORRECT_DIGIT, LOOSEST_ERROR, STABLE
from precondor.core.verdict import is_final
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status, warn_caller
from precondor.krylov.iteration import Rules
from precondor.locks import Lock
from precondor.matrix.canonical import Matrix, times_power_of_two
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.preconditioners.table import PRECONDITIONERS

_MOST_STEPS = 12  # factors that need more are made again with free pivots
# As in SciPy, x is to be at rounding level, and the only limit on memory is the machine's.
_OPTIONS = Options(rtol=0.0, error_limit=LOOSEST_ERROR, service="")
_UNLIMITED = Options(rtol=0.0, error_limit=LOOSEST_ERROR, memory_limit=math.inf)
_NO_DIGIT = "A is singular to working precision, so x may have no correct digit, or be one of many that fit."


class ExactlySingular(RuntimeError):
    def __init__(self, message: str = "Factor is exactly singular") -> None:  # SciPy's words
        super().__init__(message)


class _Checked(NamedTuple):
    """For A, or for its adjoint. Factors that are `stable` need no refinement."""

    backend: Native
    prepared: NativePrepared
    stable: bool


def exact_candidates(matrix: Matrix) -> list[Candidate]:
    """The factorisations that apply, the cheapest first, and those that pivot freely last."""
    rows = {name: row for name, row in PRECONDITIONERS.items() if row.exact and not row.objection(matrix.traits)}
    return [
        candidate(name) for name in sorted(rows, key=lambda name: (rows[name].pivots_freely, sum(rows[name].prior)))
    ]


def solve_once(matrix: Matrix, b: Array) -> Array:
    """For a factorisation that is not kept, so that one column of b can serve as its check."""
    if matrix.row_max.all() and (prepared := small_factors(matrix, b.size // matrix.n, _OPTIONS, Budget())):
        backend = Native(matrix, _OPTIONS)
        if not any(backend.null_spaces[:2]) and (x := _solved(backend, prepared, b)) is not None:
            return x
    if b.ndim == 1 and b.any() and np.isfinite(b).all():
        return Factors(matrix, b).trial_solution
    return Factors(matrix).solve(b)


class Factors:
    """Raises ExactlySingular, here or from a later solve that had to factorise again. Calls take turns."""

    def __init__(self, matrix: Matrix, trial: Array | None = None) -> None:
        if not matrix.row_max.all():
            raise ExactlySingular
        self.matrix, self._lock, self._is_singular = matrix, Lock(), False
        self._backend = backend = Native(matrix, _UNLIMITED)
        first, *_, last = [*(names := [each.name for each in exact_candidates(matrix)]), names[-1]]
        self._untried = [last] if first == last or any(backend.null_spaces[:2]) else [first, last]
        self._checked: dict[bool, _Checked] = {}
        self._factorise(trial)

    @property
    def entries(self) -> int:
        """About how many numbers the factors hold."""
        return int(self._checked[False].prepared.memory / self.matrix.dtype.itemsize)

    def is_regular(self, epsilon: float) -> bool:
        """In arithmetic of that precision, beyond doubt."""
        known = self._backend.amplification
        return not self._is_singular and known is not None and epsilon * known.safety * known.of_peak < CORRECT_DIGIT

    def solve(self, b: Array, adjoint: bool = False) -> Array:
        """For b in the matrix's dtype, of shape (n,) or (n, k)."""
        with self._lock:
            if b.ndim == 1 or b.shape[1] <= (width := widest_block(self.matrix)):
                return self._solve(b, adjoint)
            x, width = np.empty_like(b), math.ceil(b.shape[1] / math.ceil(b.shape[1] / width))
            for first in range(0, b.shape[1], width):
                x[:, first : first + width] = self._solve(b[:, first : first + width], adjoint)
            return x

    def _solve(self, b: Array, adjoint: bool) -> Array:
        if adjoint not in self._checked:
            backend = Native(self.matrix.adjoint(), _UNLIMITED)
            prepared = backend.house(mirrored(self._checked[False].prepared))
            assert prepared
            self._checked[True] = _Checked(backend, prepared, self._is_singular or _is_stable(backend, prepared))
        backend, prepared, stable = self._checked[adjoint]
        if not stable and (x := _solved(backend, prepared, b)) is not None:
            return x
        if not stable and self._untried:
            self._factorise(None)
            return self._solve(b, adjoint)
        if not stable:
            warn_caller(_NO_DIGIT)
        return _substituted(self.matrix, prepared, b)

    def _factorise(self, trial: Array | None) -> None:
        backend, prepared = self._backend, None
        s = draws_for(backend) * self.matrix.row_max
        b = times_power_of_two(s, self.matrix.exponent // 2) if trial is None else trial
        while self._untried:
            self._checked, prepared = {}, None
            try:
                prepared = backend.set_up(self._untried.pop(0), Budget())
            except Halt as halt:
                if halt.status == Status.MEMORY_LIMIT:
                    raise MemoryError(f"A cannot be factorised: {halt.detail}.") from None
                continue
            x = _solved(backend, prepared, b)
            if x is not None and not (backend.found_singular or any(backend.null_spaces[:2])):
                self._checked[False] = _Checked(backend, prepared, trial is None and _is_stable(backend, prepared))
                self.trial_solution = x
                return
        floats = prepared and trial is not None and x is not None and backend.structure.by_rows
        if prepared is None or not (_has_every_pivot(backend, prepared) or (floats and floats.blocks.any())):
            raise ExactlySingular
        self._is_singular, self._checked[False] = True, _Checked(backend, prepared, True)
        self.trial_solution = _substituted(self.matrix, prepared, b) if x is None else x
        warn_caller(f"{_NO_DIGIT} {singularity(backend)}".rstrip())


def _has_every_pivot(backend: Native, prepared: NativePrepared) -> bool:
    """Our LU passes over a row whose pivot is exactly zero, and sets an unknown to zero for it, whatever b is."""
    s = draws_for(backend)
    return bool(np.logical_or(*(prepared.substitute(b, Budget()) for b in (s, backend.matrix.csr @ s))).all())


def _is_stable(backend: Native, prepared: NativePrepared) -> bool:
    equations = backend.equations(backend.matrix.csr @ draws_for(backend))
    return equations.measure(prepared.substitute(equations.b, Budget())).backward_error <= STABLE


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
