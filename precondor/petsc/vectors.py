"""Solves with PETSc's vectors, through the solve loop."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from petsc4py import PETSc

from precondor.backends.petsc.backend import Petsc
from precondor.backends.petsc.operand import NotFiniteError, Operand
from precondor.backends.petsc.ranks import MpiRanks
from precondor.compiled.jit import Array
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.solution import Solution
from precondor.cost import clock
from precondor.cost.budget import Budget
from precondor.errors import InputError


@dataclasses.dataclass
class _SharedBudget(Budget):
    ranks: MpiRanks | None = None

    @property
    def is_overdue(self) -> bool:
        return self.ranks is not None and self.ranks.any(clock.now() > self.deadline)


def solve_into(driver: Driver, b: Any, x: Any, budget: Budget, from_x: bool = False) -> Solution:
    """The answer goes to the vector x, and this rank's part of it into the Solution too."""
    backend = cast(Petsc, driver.backend)
    operand, options = backend.operand, backend.options
    with operand.ranks.sharing_errors():
        own, guess = _own_part(operand, b, "b", True), _own_part(operand, x, "x", from_x)
    shared = _SharedBudget(budget.deadline, logbook=budget.logbook)
    shared.ranks = None if options.time_limit is None else operand.ranks
    backend.options = copy.copy(options)
    backend.options.callback = options.callback and _collective(options.callback, operand.ranks)
    try:
        solution = solve_column(driver, own, guess if from_x else None, shared)
    finally:
        backend.options = options
    x.array[:] = solution.x
    return solution


def _collective(callback: Callable[[int, float], object], ranks: MpiRanks) -> Callable[[int, float], bool]:
    def on_all(step: int, residual: float) -> bool:
        with ranks.sharing_errors():
            answer = callback(step, residual)
        return ranks.any(isinstance(answer, bool | np.bool_) and answer)

    return on_all


def _own_part(operand: Operand, vector: Any, name: str, is_read: bool) -> Array:
    if not isinstance(vector, PETSc.Vec):
        raise InputError(f"{name} must be a petsc4py Vec, not {type(vector).__name__}.")
    if vector.getSizes() != (operand.count, operand.n):
        own, whole = vector.getSizes()
        raise InputError(
            f"{name} has {whole:,} entries, {own:,} of them on rank {operand.ranks.rank}, "
            f"where A has {operand.n:,} rows and {operand.count:,}."
        )
    values: Array = vector.array_r.copy()
    if is_read and not (finite := np.isfinite(values)).all():
        raise NotFiniteError(f"{name}[{operand.first + finite.argmin()}] is NaN or infinite.")
    return values
