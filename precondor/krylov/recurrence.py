"""What the methods with short recurrences share: a residual that is updated, and a correction that grows."""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.basis import empty_basis
from precondor.compiled.jit import Array
from precondor.compiled.vectors import VECTOR_WORK
from precondor.cost.budget import Budget
from precondor.krylov.method import Preconditioned


class Recurrence(NamedTuple):
    correction: Array
    r: Array
    vectors: Array  # the method's own; rows may be longer than r
    scalars: Array  # carried from step to step; zero at the start of a round
    weights: Array  # of the norm; empty for the plain one
    sums: Array
    board: Array


class ShortRecurrence:
    monotone = False
    patience = 1000

    def __init__(self, system: Preconditioned, budget: Budget, name: str, vectors: int, sweeps: int) -> None:
        n, dtype = system.n, system.matrix.dtype
        self.memory = (vectors + 2) * (n + 300) * dtype.itemsize
        budget.require(self.memory, name)
        self._system, self.team = system, system.team
        self._state = Recurrence._make(
            [
                *empty_basis(2, n, dtype)[:, :n],
                empty_basis(vectors, n, dtype),
                np.zeros(4, dtype),
                np.empty(0),
                np.empty((self.team.size, 16), dtype),
                self.team.board,
            ]
        )
        self._vector_work = VECTOR_WORK * sweeps * n + 100
        self._target = math.inf

    def start(self, residual: Array, target: float) -> None:
        state = self._state
        state.correction[:], state.r[:], state.scalars[:] = 0, residual, 0
        self._target = target

    def _run(self, steps: Any, estimates: Array) -> tuple[int, int]:
        system = self._system
        result: tuple[int, int] = steps(
            system.matrix.handle, system.inverse.handle, self._state, self._target, estimates
        )
        return result

    def finish(self, x: Array, improved: Array) -> None:
        with np.errstate(all="ignore"):
            np.add(x, self._state.correction, out=improved)

    def weigh(self, weights: Array | None) -> None:
        self._state = self._state._replace(weights=np.empty(0) if weights is None else weights)

    def suspicion(self) -> str:
        return ""

    def strengthen(self, reduction: float, promised: float) -> bool:
        return False
