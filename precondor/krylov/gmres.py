"""Restarted GMRES, preconditioned on the right (Saad and Schultz, 1986).

Modified Gram-Schmidt is computed as h = (I + L)⁻¹Vᴴw, with L the strict lower triangle of VᴴV (Świrydowicz
et al., 2021). That has its stability, yet reads the basis in two sweeps as classical Gram-Schmidt does.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.basis import project, subtract
from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import apply, chain
from precondor.compiled.vectors import EPSILON, VECTOR_WORK, diagonal_operator, norm, squared
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, ROUND_OVER, Preconditioned

DEFAULT_RESTART = 30
_NOT_FINITE, _SINGULAR = FIRST_BREAKDOWN, FIRST_BREAKDOWN + 1


class _Cycle(NamedTuple):
    basis: Array
    w: Array
    gram: Array  # row j: vₖᴴvⱼ
    triangle: Array  # row j: column j of the Hessenberg matrix, rotated
    cosines: Array
    sines: Array
    rhs: Array  # of the small least-squares problem; its last entry is the residual's norm
    scratch: Array


class Gmres:
    patience = 300
    breakdowns: tuple[str, ...] = (
        "a Krylov vector overflowed or was not a number",
        "the preconditioned matrix is singular on the Krylov space",
    )

    def __init__(self, system: Preconditioned, restart: int = DEFAULT_RESTART) -> None:
        self._system = system
        self._product, self._inverse = system.product, system.inverse
        self._weights: Array | None = None
        self._passes = 1
        self._allocate(restart)

    def _allocate(self, restart: int) -> None:
        n, dtype = self._system.n, self._system.matrix.dtype
        m = self.restart = min(restart, n)
        self._cycle = _Cycle(
            np.empty((m + 1, n), dtype),
            np.empty(n, dtype),
            *np.empty((2, m, m + 4), dtype),
            *np.empty((4, m + 4), dtype),
        )
        self.step_work = self._product.work + VECTOR_WORK * n * (m + 5)

    def start(self, residual: Array, target: float) -> None:
        self._steps, self._target = 0, target
        _start(self._cycle, residual if self._weights is None else self._weights * residual)

    def advance(self, estimates: Array) -> tuple[int, int]:
        taken, self._steps, outcome = _advance(
            self._product.handle, self._cycle, self._steps, self._passes, self._target, estimates
        )
        return taken, outcome

    def finish(self, x: Array, improved: Array) -> None:
        _finish(self._inverse.handle, self._cycle, self._steps, x, improved)

    def weigh(self, weights: Array) -> None:
        """Works on W·A·M⁻¹·W⁻¹, whose residual is the weighted one."""
        n, dtype = self._system.n, self._system.matrix.dtype
        unweigh = diagonal_operator(1 / weights, dtype)
        self._weights = weights
        self._inverse = chain(self._system.inverse, unweigh, n)
        self._product = chain(diagonal_operator(weights, dtype), chain(self._system.product, unweigh, n), n)

    def strengthen(self, reduction: float, promised: float) -> bool:
        return False


@kernel
def _start(cycle: _Cycle, residual: Array) -> None:
    size = norm(residual)
    cycle.rhs[0] = size
    first, scale = cycle.basis[0], 1 / size
    for i in range(len(residual)):
        first[i] = scale * residual[i]


@kernel
def _orthogonalise(cycle: _Cycle, j: int, passes: int) -> float:
    """Takes v₀..vⱼ out of w, leaving their coefficients in row j of the triangle. Returns ‖w‖."""
    column, h, gram = cycle.triangle[j], cycle.scratch, cycle.gram
    for k in range(j + 1):
        column[k] = 0
    size = 0.0
    for _ in range(passes):
        project(cycle.basis, j + 1, cycle.w, cycle.basis[j], h, gram[j])
        for k in range(j + 1):
            overlap = h.dtype.type(0)
            for i in range(k):
                overlap += gram[k, i].conjugate() * h[i]
            h[k] -= overlap
            column[k] += h[k]
        size = subtract(cycle.basis, j + 1, h, cycle.w)
    return size


@kernel
def _advance(
    product: Array, cycle: _Cycle, j: int, passes: int, target: float, estimates: Array
) -> tuple[int, int, int]:
    """Arnoldi steps from step j. Returns the steps taken, the usable columns, and the outcome."""
    basis, w, _, triangle, cosines, sines, rhs, _ = cycle
    for step in range(len(estimates)):
        apply(product, basis[j], w)
        below = _orthogonalise(cycle, j, passes)
        column = triangle[j]
        length = math.hypot(norm(column[: j + 1]), below)
        for k in range(j):
            upper, lower = column[k], column[k + 1]
            column[k] = cosines[k].conjugate() * upper + sines[k] * lower
            column[k + 1] = cosines[k] * lower - sines[k] * upper
        pivot = math.sqrt(squared(column[j]) + below * below)
        if not EPSILON * length < pivot < math.inf:
            estimates[step] = abs(rhs[j])
            return step + 1, j, _SINGULAR if math.isfinite(length) else _NOT_FINITE
        # The rotation [[c̄, s], [-s, c]] zeroes the entry below the diagonal; s is real.
        cosines[j], sines[j], column[j] = column[j] * (1 / pivot), below / pivot, pivot
        rhs[j + 1] = -sines[j] * rhs[j]
        rhs[j] *= cosines[j].conjugate()
        j += 1
        estimates[step] = abs(rhs[j])
        if estimates[step] <= target or j == len(triangle) or below <= EPSILON * length:
            return step + 1, j, ROUND_OVER
        following, scale = basis[j], 1 / below
        for i in range(len(w)):
            following[i] = scale * w[i]
    return len(estimates), j, GOING


@kernel
def _finish(inverse: Array, cycle: _Cycle, steps: int, x: Array, improved: Array) -> None:
    """improved = x + M⁻¹·V·y, where y solves the triangular system."""
    y, w = cycle.rhs, cycle.w
    for j in range(steps - 1, -1, -1):
        y[j] *= 1 / cycle.triangle[j, j].real
        for k in range(j):
            y[k] -= cycle.triangle[j, k] * y[j]
    for i in range(len(w)):
        w[i] = 0
    subtract(cycle.basis, steps, y, w)
    apply(inverse, w, improved)
    for i in range(len(x)):
        improved[i] = x[i] - improved[i]
