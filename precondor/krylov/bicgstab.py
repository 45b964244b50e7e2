"""BiCGSTAB (van der Vorst, 1992), preconditioned on the right. One step has two products with A."""

import math
from typing import Any

from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import apply
from precondor.compiled.team import share, span
from precondor.compiled.vectors import copy, shared_dot, take_step
from precondor.cost.budget import Budget
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, ROUND_OVER, Plan, Preconditioned
from precondor.krylov.recurrence import Recurrence, ShortRecurrence

_NOT_FINITE, _RHO, _PIVOT, _OMEGA = range(FIRST_BREAKDOWN, FIRST_BREAKDOWN + 4)


class Bicgstab(ShortRecurrence):
    patience = 500
    breakdowns: tuple[str, ...] = (
        "a search direction overflowed or was not a number",
        "ρ vanished: the residual became orthogonal to the shadow residual",
        "the pivot vanished: A·p became orthogonal to the shadow residual",
        "ω vanished: the stabilising step gained nothing",
    )

    def __init__(self, system: Preconditioned, plan: Plan, budget: Budget) -> None:
        super().__init__(system, budget, "BiCGSTAB", vectors=5, sweeps=23)
        self.step_work = 2 * (system.matrix.work + system.inverse.work) + self._vector_work

    def stretches(self) -> tuple[float, float]:
        lengths = [abs(each) or 1.0 for each in self._state.scalars[1:3].tolist()]
        return 1 / max(lengths), 1 / min(lengths)

    def advance(self, estimates: Array) -> tuple[int, int]:
        return self._run(_advance, estimates)


@kernel
def _turn(beta: Any, omega: Any, r: Array, v: Array, p: Array, part: int, parts: int) -> None:
    mine = span(len(r), part, parts)
    r, v, p = r[mine], v[mine], p[mine]
    for i in range(len(r)):
        p[i] = r[i] + beta * (p[i] - omega * v[i])


@kernel
def _advance(matrix: Array, inverse: Array, state: Recurrence, target: float, estimates: Array) -> tuple[int, int]:
    r, board, sums, scalars, own = state.r, state.board, state.sums, state.scalars, state.vectors
    n = len(r)
    shadow, p, v, z, t = own[0, :n], own[1, :n], own[2, :n], own[3, :n], own[4, :n]
    for step in range(len(estimates)):
        last_rho, alpha, omega = scalars[0], scalars[1], scalars[2]
        if last_rho == 0:
            copy(r, shadow)
            copy(r, p)
        rho = shared_dot(board, sums, shadow, r)
        if rho == 0:
            return step, _RHO
        if last_rho != 0:
            share(board, _turn, ((rho / last_rho) * (alpha / omega), omega, r, v, p))
        apply(inverse, p, z)
        apply(matrix, z, v)
        pivot = shared_dot(board, sums, shadow, v)
        if pivot == 0:
            return step, _PIVOT
        alpha = rho / pivot
        if not math.isfinite(abs(alpha)):
            return step, _NOT_FINITE
        estimates[step] = take_step(state, alpha, z, v)
        if estimates[step] <= target:
            return step + 1, ROUND_OVER
        apply(inverse, r, z)
        apply(matrix, z, t)
        length = shared_dot(board, sums, t, t).real
        if not math.isfinite(length):
            return step + 1, _NOT_FINITE
        omega = shared_dot(board, sums, t, r) * (1 / length if length else 0.0)
        if omega == 0:
            return step + 1, _OMEGA
        scalars[0], scalars[1], scalars[2] = rho, alpha, omega
        estimates[step] = take_step(state, omega, z, t)
        if estimates[step] <= target:
            return step + 1, ROUND_OVER
    return len(estimates), GOING
