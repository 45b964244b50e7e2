"""Measures how much error a residual can hide, on a system whose answer is known: A·e = 0, from a random e.

Every mode starts with about unit weight, and the iterate is itself the error. If it vanishes, no mode is out of
the candidate's reach, and on the way it has shown how large an error goes with a given residual. If instead the
residual falls to rounding level, what is left is a null vector.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.vectors import EPSILON, norm
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import ROUNDED_SOLUTION, Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Iteration, Rules
from precondor.krylov.method import Method, Preconditioned
from precondor.matrix.canonical import Matrix

# ‖e‖₂ at which a probe ends. It is also about the chance of overlooking a single mode.
_VANISHED, _VANISHED_DIRECTLY = 0.02, 1e-4
# A singular matrix's rounding errors pass these tests by chance about as often as the thresholds say.
_CONTRACTION, _RECOVERY = 0.1, 0.02
_LEAST_CONSTANT_PART = 0.5  # of e, along a unit vector
_GLIMPSE_GAIN = 0.25  # of the residual, between two looks at e
_UNEVEN_ROWS = 100
_ROUNDED_SHARE, _MOST_ROUNDED_STEPS = 0.3, 12  # the solve and its correction each take about as many steps again
_LONGER = 1.5  # than the solve, up to which a probe is expected to end
_MULTIPLES = (0.7, 0.9, 1.1)
_SLOW_WEIGHT = 0.15  # in a geometric mean, of modes that have been taken out
_SLOW_SHARE, _NOISE_SHARE = 1e-3, 0.1  # of the largest amplification
# The worst residual does more harm than any that was seen: a factorisation's is only noise, spread over all modes.
_SAFETY, _DIRECT_SAFETY = 10.0, 1e4


class Sensitivity(NamedTuple):
    """max|error| for each unit of the scaled residual. `direct` says that plain refinement converges."""

    typical: float
    worst: float
    direct: bool = False
    steps: int = 0  # that the probe took

    def with_seen(self, amplification: float) -> "Sensitivity":
        return self._replace(worst=max(self.worst, _SAFETY * amplification))

    def with_measured(self, amplification: float, earlier: int) -> "Sensitivity":
        """The errors of real answers foretell the next better than a probe does."""
        typical = max(amplification, self.typical if earlier else 0.0)
        return self._replace(typical=typical, worst=max(self.worst, _DIRECT_SAFETY * amplification))

    def likely(self, seen: float, from_noise: bool) -> float:
        """Between typical and worst, by whether the slowest modes are still in the error.

        A correction that `seen` much amplification has taken them out. One that saw little has left in them
        whatever its residual held, and rounding noise holds some of every mode.
        """
        largest = self.worst / _SAFETY
        if seen > _SLOW_SHARE * largest:
            return float(self.typical ** (1 - _SLOW_WEIGHT) * largest**_SLOW_WEIGHT)
        if seen and from_noise:
            return max(self.typical, _NOISE_SHARE * largest)
        return math.sqrt(self.typical * largest)


class Singular(NamedTuple):
    """`largest` is the null vector's largest entry, from a start of about 1."""

    largest: float


def scaled_residual(found: Iterate) -> float:
    """As large as it may truly be."""
    return max(found.norms.scaled, ROUNDED_SOLUTION * found.rounding.scaled)


def probe_directly(matrix: Matrix, inverse: Operator, budget: Budget) -> Sensitivity | Singular:
    """By refinement with a factorisation. Unless the result is `direct`, it is only the start for a Probe."""
    equations, r = _homogeneous(matrix), np.empty(matrix.n, matrix.dtype)
    left = equations.measure(random_start(matrix.n, matrix.dtype), r)
    size, amplification = math.inf, 0.0
    while True:
        budget.work += inverse.work
        change = inverse(r)
        raise_pending()
        left = equations.measure_sum(left.x, change, r)
        before, size = size, norm(left.x)
        amplification = max(amplification, _amplification(left))
        if size <= _VANISHED_DIRECTLY:
            return Sensitivity(amplification, _DIRECT_SAFETY * amplification, direct=True)
        if not size < _CONTRACTION * before:
            if left.at_floor(equations.target):
                return Singular(left.largest)
            return Sensitivity(0.0, _SAFETY * amplification if amplification < math.inf else 0.0)


def vanishes_directly(first: float, second: float) -> bool:
    """From ‖e‖₂ after one step of refinement, and after two."""
    return first <= _VANISHED_DIRECTLY or second <= min(_VANISHED_DIRECTLY, _CONTRACTION * first)


def probe_rounded(
    matrix: Matrix, system: Preconditioned, method: Method, setup_work: float, budget: Budget
) -> Sensitivity | None:
    """None unless factors in single precision converge, for less than it would cost to make them again in double."""
    direct = probe_directly(matrix, system.inverse, budget)
    if isinstance(direct, Singular):
        return None
    if direct.direct:
        return direct
    steps = int(min(_ROUNDED_SHARE * setup_work / method.step_work, _MOST_ROUNDED_STEPS))
    try:
        found = Probe(matrix, method, steps, direct.worst).run(Rules(steps, budget))
    except Halt:
        budget.spend(0)
        return None
    return found if isinstance(found, Sensitivity) else None


def has_every_pivot(matrix: Matrix, inverse: Operator) -> bool:
    """A factorisation that passed over a dependent row sets an unknown to zero, whatever it should be."""
    return bool(inverse(random_start(matrix.n, matrix.dtype)).all())


def recovers(matrix: Matrix, inverse: Operator, x: Array) -> bool:
    """Whether a factorisation gets x back from A·x, under several roundings.

    Where x spans many magnitudes, it can be well determined though a random vector is not.
    """
    equations, r = _homogeneous(matrix), np.empty_like(x)
    with np.errstate(all="ignore"):
        starts = (equations.measure(multiple * x, r) for multiple in _MULTIPLES)
        return all(np.abs(start.x + inverse(r)).max() < _RECOVERY * start.largest for start in starts)


def hangs_on_rounding(equations: MatrixEquations, inverse: Operator, found: Iterate) -> bool:
    """Whether x is only the last bits of b, amplified, as when a singular A has a stray entry of 1e-20."""
    noise = inverse(EPSILON * np.abs(equations.b) * random_start(len(equations.b), equations.b.dtype))
    raise_pending()
    return not np.abs(noise).max() < _CONTRACTION * found.largest


class Probe:
    """By the candidate's own iteration. Like that, it can be abandoned and run again.

    `worst` is what was seen before. A nearly exact preconditioner can take a slow mode out between two glimpses.
    """

    def __init__(self, matrix: Matrix, method: Method, expected_steps: int, worst: float = 0.0) -> None:
        self._expected_steps = expected_steps
        equations = _homogeneous(matrix)
        start = equations.measure(_with_constant_part(random_start(matrix.n, matrix.dtype)))
        equations.size = start.norms if start.norms.plain else Norms(1.0, 1.0)
        uneven = matrix.row_scale.max() > _UNEVEN_ROWS * matrix.row_scale.min()
        self._iteration = Iteration(equations, method, start, matrix.row_scale if uneven else None)
        self._to_scaled = 1.0 if uneven else equations.size.scaled / equations.size.plain
        self._next_glimpse = self._aim = _VANISHED / self._to_scaled
        self._vanished = False
        self.seen = Sensitivity(0.0, worst)

    def run(self, rules: Rules) -> Sensitivity | Singular:
        """Raises Halt if it ends with neither."""

        outer = rules.watch

        def watch(needed: float) -> None:
            # Its early rate says less than the solve before it did.
            if outer and (left := _LONGER * self._expected_steps - self._iteration.steps) > 0:
                outer(min(needed, left))
            elif outer:
                outer(needed)

        own = dataclasses.replace(rules, watch=watch, steer=self._steer, on_step=None, on_iterate=None)
        run = self._iteration.run(own)
        if not self._vanished and run.status != Status.ABANDONED:
            self._inspect(run.best.x, scaled_residual(run.best) / self._to_scaled)
        if self._vanished:
            return self.seen._replace(steps=self._iteration.steps)
        # Where the null vector meets only zeros there is no floor, and the residual falls until it underflows.
        if run.arrived and (run.best.at_floor(Norms(0.0, 0.0)) or not all(run.best.norms)):
            return Singular(run.best.largest)
        status = Status.STAGNATION if run.arrived else run.status
        raise Halt(status, f"it could not resolve the slowest modes of a test system: {run.detail}")

    def _steer(self, residual: float) -> float:
        if residual <= self._next_glimpse:
            self._inspect(self._iteration.glimpse(), residual)
        if self._vanished:
            raise Halt(Status.STOPPED, "")
        return self._aim

    def _inspect(self, e: Array, residual: float) -> None:
        size = norm(e)
        self._vanished = size <= _VANISHED
        if residual > 0 and math.isfinite(size):
            typical = float(np.abs(e).max()) / (residual * self._to_scaled)
            self.seen = Sensitivity(typical, max(self.seen.worst, _SAFETY * typical))
            self._next_glimpse = _GLIMPSE_GAIN * residual
            self._aim = residual * _VANISHED / max(size, _VANISHED)


def _homogeneous(matrix: Matrix) -> MatrixEquations:
    return MatrixEquations(matrix, np.zeros(matrix.n, matrix.dtype))


def random_start(n: int, dtype: Any) -> Array:
    """Of unit variance, and the same each time."""
    return (_FIRST_DRAWS[:n] if n <= len(_FIRST_DRAWS) else _draws(n)).astype(dtype)


def _with_constant_part(e: Array) -> Array:
    """The commonest slow mode is nearly constant, so it is not left to chance that e has a part in it."""
    mean, least = float(e.real.mean()), _LEAST_CONSTANT_PART / math.sqrt(len(e))
    return e if abs(mean) >= least else e + (math.copysign(least, mean) - mean)


def _draws(n: int) -> Array:
    draws: Array = np.random.default_rng(0).uniform(-math.sqrt(3), math.sqrt(3), n)
    return draws


_FIRST_DRAWS = _draws(4096)  # a small system would feel the making of a generator


def _amplification(left: Iterate) -> float:
    residual = scaled_residual(left)
    return left.largest / residual if residual else 0.0
