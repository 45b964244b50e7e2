"""Restarted GMRES, preconditioned on the right (Saad and Schultz, 1986).

Modified Gram-Schmidt is computed as h = (I + L)⁻¹Vᴴw, with L the strict lower triangle of VᴴV (Świrydowicz
et al., 2021). That has its stability, yet reads the basis in two sweeps as classical Gram-Schmidt does.

Once a whole cycle has gained only a few digits, a long basis is stored in single precision (Aliaga et al.,
2023), which halves those sweeps' traffic. The true residual shows when that, or a single pass of Gram-Schmidt,
was not enough, and the next cycle does without.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.basis import basis_bytes, empty_basis, project, store, subtract
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.operator import apply, chain
from precondor.compiled.team import share
from precondor.compiled.vectors import EPSILON, VECTOR_WORK, diagonal_operator, norm, squared, total
from precondor.cost.budget import Budget
from precondor.krylov.method import DEFAULT_RESTART, FIRST_BREAKDOWN, GOING, ROUND_OVER, Plan, Preconditioned
from precondor.krylov.parameter import Parameter

RESTART = Parameter("restart", DEFAULT_RESTART, (4, 6, 9, 14, 20, 30, 45, 70, 100, 150, 220))
_NOT_FINITE, _SINGULAR = FIRST_BREAKDOWN, FIRST_BREAKDOWN + 1
_COMPRESS_FROM = 4096  # rows; a shorter basis stays in the cache anyway
_SINGLE_GAIN = 1e-6  # the most that one cycle in single precision is trusted to gain
_SHORTEST = 4
_BASIS_SHARE = 0.3  # of a product's work: what orthogonalising may cost from the first cycle on
_SLOW_CYCLE, _FAST_CYCLE = 0.7, 1e-4


class _Cycle(NamedTuple):
    basis: Array  # a cycle's last vector is never used, and so not stored
    w: Array
    v: Array  # the newest basis vector
    gram: Array  # row j: vₖᴴvⱼ
    triangle: Array  # row j: column j of the Hessenberg matrix, rotated
    cosines: Array
    sines: Array
    rhs: Array  # of the small least-squares problem; its last entry is the residual's norm
    h: Array
    sums: Array
    board: Array


class Gmres:
    patience = 300
    monotone = True
    breakdowns: tuple[str, ...] = (
        "a Krylov vector overflowed or was not a number",
        "the preconditioned matrix is singular on the Krylov space",
    )

    def __init__(self, system: Preconditioned, plan: Plan, budget: Budget) -> None:
        self._system, self._plan, self.team = system, plan, system.team
        self._passes, self._room = plan.passes, budget.memory
        self._single, self._may_compress = (False, plan.compress and system.n >= _COMPRESS_FROM and not system.exact)
        restart = min(plan.restart, system.n)
        while plan.may_shorten and restart > _SHORTEST and self._bytes(restart, self._single) > self._room:
            restart = restart * 4 // 5
        budget.require(self._bytes(restart, self._single), f"GMRES({restart})")
        self._space = np.empty(0, np.uint8)
        self._allocate(self._affordable(restart))
        self.step_work = self._step_work(restart)  # most runs end early in a long cycle
        self.weigh(None)

    def _affordable(self, restart: int) -> int:
        """Beside a dear preconditioner, a long basis costs little and saves many steps."""
        system = self._system
        longer = min(int(system.product.work / (VECTOR_WORK * system.n) * _BASIS_SHARE), self._plan.longest_restart)
        return longer if restart < longer < system.n and self._bytes(longer, False) <= self._room / 2 else restart

    @property
    def memory(self) -> float:
        return max(self._bytes(self.restart, self._single), len(self._space))

    def _bytes(self, restart: int, single: bool) -> float:
        numbers = (self._system.n + 300) * (restart / (2 if single else 1) + 2) + 2 * (restart + 8) ** 2
        return float(numbers * self._system.matrix.dtype.itemsize)

    def _allocate(self, m: int) -> None:
        n, dtype = self._system.n, self._system.matrix.dtype
        stored: Any = (np.complex64 if dtype.kind == "c" else np.float32) if self._single else dtype
        # Memory that was touched already is far cheaper than new, so the basis stays where it is if it fits.
        self.__dict__.pop("_cycle", None)
        if len(self._space) < basis_bytes(m, n, stored):
            del self._space
            self._space = np.empty(basis_bytes(m, n, stored), np.uint8)
        self.restart = m
        w, v = empty_basis(2, n, dtype)[:, :n]
        gram, triangle = np.empty((2, m, m + 4), dtype)
        cosines, sines, rhs, h = np.empty((4, m + 4), dtype)
        basis, sums = empty_basis(m, n, stored, self._space), np.empty((self.team.size, 2 * m + 24), dtype)
        self._cycle = _Cycle(basis, w, v, gram, triangle, cosines, sines, rhs, h, sums, self.team.board)
        self.step_work = self._step_work(m)

    def _step_work(self, m: int) -> float:
        sweeps = self._passes * (2 if self._system.exact else m) * (0.7 if self._single else 1)
        return self._system.product.work + VECTOR_WORK * self._system.n * (sweeps + 5) + 20 * m

    def start(self, residual: Array, target: float) -> None:
        size = _start(self._cycle, residual if self._weights is None else self._weights * residual)
        self._steps, self._target = 0, max(target, _SINGLE_GAIN * size) if self._single else target

    def advance(self, estimates: Array) -> tuple[int, int]:
        taken, self._steps, outcome = _advance(
            self._product.handle, self._cycle, self._steps, self._passes, self._target, estimates
        )
        return taken, outcome

    def finish(self, x: Array, improved: Array) -> None:
        _finish(self._inverse.handle, self._cycle, self._steps, x, improved)

    def weigh(self, weights: Array | None) -> None:
        """Works on W·A·M⁻¹·W⁻¹, whose residual is the weighted one."""
        self._weights, self._product, self._inverse = weights, self._system.product, self._system.inverse
        if weights is not None:
            n, dtype = self._system.n, self._system.matrix.dtype
            unweigh = diagonal_operator(1 / weights, dtype, self.team)
            self._inverse = chain(self._inverse, unweigh, n)
            self._product = chain(diagonal_operator(weights, dtype, self.team), chain(self._product, unweigh, n), n)

    def stretches(self) -> tuple[float, float]:
        """The Hessenberg matrix's extreme singular values, which bracket the Ritz values."""
        steps = min(self._steps, DEFAULT_RESTART)
        triangle = np.tril(self._cycle.triangle[:steps, :steps])
        if not (steps and np.isfinite(triangle).all()):
            return 1.0, 1.0
        values = np.linalg.svd(triangle, compute_uv=False)
        return float(values[-1]), float(values[0])

    def suspicion(self) -> str:
        return ""

    def strengthen(self, reduction: float, promised: float) -> bool:
        # Rounding errors have cost a fair part of the cycle's gain, counted in digits.
        spoiled = not reduction <= 1.001 * max(promised, 1e-300) ** 0.8
        stuck = not reduction < 0.999
        if self._single and (spoiled or stuck) and self._bytes(self.restart, False) <= self._room:
            self._single = False
            self._allocate(self.restart)
            return True
        if spoiled and self._passes == 1 and self._plan.longest_restart:
            self._passes = 2
            return True
        longer = min(self.restart * 3 // 2, self._plan.longest_restart, self._system.n)
        slow = reduction > _SLOW_CYCLE and self._steps == self.restart
        compress = self._may_compress and self._steps == self.restart and _FAST_CYCLE < reduction < 0.99 and not spoiled
        if compress:
            self._single, self._may_compress = True, False
        grow = slow and longer > self.restart and self._bytes(longer, self._single) <= self._room
        if grow or compress:
            self._allocate(longer if grow else self.restart)
        return grow


@kernel
def _start(cycle: _Cycle, residual: Array) -> float:
    cycle.rhs[0] = size = norm(residual)
    share(cycle.board, store, (cycle.basis, signed(0), 1 / size, residual, cycle.v))
    return size


@kernel
def _subtract(cycle: _Cycle, count: int, weights: Array) -> float:
    """w -= V·weights. Returns ‖w‖."""
    for k in range(count, count + 3):
        weights[k] = 0
    share(cycle.board, subtract, (cycle.basis, count, weights, cycle.w, cycle.sums))
    return math.sqrt(total(cycle.sums, signed(0)).real)


@kernel
def _orthogonalise(cycle: _Cycle, j: int, passes: int) -> float:
    """Takes v₀..vⱼ out of w, leaving their coefficients in row j of the triangle. Returns ‖w‖."""
    column, h, gram = cycle.triangle[j], cycle.h, cycle.gram
    for k in range(j + 1):
        column[k] = 0
    size = 0.0
    for _ in range(passes):
        share(cycle.board, project, (cycle.basis, j + 1, cycle.w, cycle.v, cycle.sums))
        for k in range(j + 1):
            gram[j, k] = total(cycle.sums, 2 * k + 1)
        for k in range(j + 1):
            overlap = h.dtype.type(0)
            for i in range(k):
                overlap += gram[k, i].conjugate() * h[i]
            h[k] = total(cycle.sums, 2 * k) - overlap
            column[k] += h[k]
        size = _subtract(cycle, j + 1, h)
    return size


@kernel
def _advance(
    product: Array, cycle: _Cycle, j: int, passes: int, target: float, estimates: Array
) -> tuple[int, int, int]:
    """Arnoldi steps from step j. Returns the steps taken, the usable columns, and the outcome."""
    cosines, sines, rhs = cycle.cosines, cycle.sines, cycle.rhs
    for step in range(len(estimates)):
        apply(product, cycle.v, cycle.w)
        below = _orthogonalise(cycle, j, passes)
        column = cycle.triangle[j]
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
        if estimates[step] <= target or j == len(cycle.triangle) or below <= EPSILON * length:
            return step + 1, j, ROUND_OVER
        share(cycle.board, store, (cycle.basis, j, 1 / below, cycle.w, cycle.v))
    return len(estimates), j, GOING


@kernel
def _finish(inverse: Array, cycle: _Cycle, steps: int, x: Array, improved: Array) -> None:
    """improved = x + M⁻¹·V·y, where y solves the triangular system."""
    y, w = cycle.h, cycle.w  # both are scratch, so the cycle can go on afterwards
    for j in range(steps):
        y[j] = cycle.rhs[j]
    for j in range(steps - 1, -1, -1):
        y[j] *= 1 / cycle.triangle[j, j].real
        for k in range(j):
            y[k] -= cycle.triangle[j, k] * y[j]
    for i in range(len(w)):
        w[i] = 0
    if steps:
        _subtract(cycle, steps, y)
    apply(inverse, w, improved)
    for i in range(len(x)):
        improved[i] = x[i] - improved[i]
