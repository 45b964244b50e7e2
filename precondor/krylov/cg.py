"""Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), for a Hermitian A and M.

If either is indefinite the method has no guarantee, but usually converges all the same. So it goes on, and
names the indefiniteness only if it then fails.
"""

import math
from typing import Any

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import apply
from precondor.compiled.team import share, span
from precondor.compiled.vectors import shared_dot, take_step
from precondor.cost.budget import Budget
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, ROUND_OVER, Plan, Preconditioned
from precondor.krylov.recurrence import Recurrence, ShortRecurrence

_NOT_FINITE, _INDEFINITE_M, _INDEFINITE_A = range(FIRST_BREAKDOWN, FIRST_BREAKDOWN + 3)


class Cg(ShortRecurrence):
    breakdowns: tuple[str, ...] = (
        "a search direction overflowed or was not a number",
        "the preconditioner is not definite: rᴴM⁻¹r vanished or changed sign",
        "the matrix is not definite: pᴴAp vanished or changed sign",
    )

    def __init__(self, system: Preconditioned, plan: Plan, budget: Budget) -> None:
        super().__init__(system, budget, "CG", vectors=2, sweeps=13)
        self.step_work = system.matrix.work + system.inverse.work + self._vector_work

    def advance(self, estimates: Array) -> tuple[int, int]:
        return self._run(_advance, estimates)

    def stretches(self) -> tuple[float, float]:
        rho, curvature = self._state.scalars[:2].tolist()
        return (abs(curvature / rho),) * 2 if rho else (1.0, 1.0)

    def suspicion(self) -> str:
        found = int(self._state.scalars[2].real)
        return self.breakdowns[found - FIRST_BREAKDOWN] if found else ""


@kernel
def _turn(beta: float, z: Array, p: Array, part: int, parts: int) -> None:
    mine = span(len(z), part, parts)
    z, p = z[mine], p[mine]
    for i in range(len(z)):
        p[i] = z[i] + beta * p[i] if beta else z[i]


@kernel
def _advance(matrix: Array, inverse: Array, state: Recurrence, target: float, estimates: Array) -> tuple[int, int]:
    r, board, sums, scalars = state.r, state.board, state.sums, state.scalars
    p, z = state.vectors[0, : len(r)], state.vectors[1, : len(r)]
    q: Any = z  # A·p takes the place of z, which by then is spent
    for step in range(len(estimates)):
        last_rho, last_curvature = scalars[0].real, scalars[1].real
        apply(inverse, r, z)
        rho = shared_dot(board, sums, r, z).real
        if not math.isfinite(rho):
            return step, _NOT_FINITE
        if rho == 0:
            return step, _INDEFINITE_M
        if last_rho != 0 and (rho < 0) != (last_rho < 0):
            scalars[2] = _INDEFINITE_M
        share(board, _turn, (rho / last_rho if last_rho else 0.0, z, p))
        apply(matrix, p, q)
        curvature = shared_dot(board, sums, p, q).real
        if not math.isfinite(curvature):
            return step, _NOT_FINITE
        if curvature == 0:
            return step, _INDEFINITE_A
        if last_curvature != 0 and (curvature < 0) != (last_curvature < 0):
            scalars[2] = _INDEFINITE_A
        scalars[0], scalars[1] = rho, curvature
        estimates[step] = take_step(state, r.dtype.type(rho / curvature), p, q)
        if estimates[step] <= target:
            return step + 1, ROUND_OVER
    return len(estimates), GOING
