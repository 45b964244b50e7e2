"""Times whole solves over all ranks, for the tuner and the labeller."""

import contextlib
import copy
import dataclasses
import warnings
from typing import Any, NamedTuple

from petsc4py import PETSc

from precondor.backends.petsc.backend import Petsc, advice_for
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import packages, wishes_under
from precondor.checks import PETSC
from precondor.core.driver import Driver
from precondor.core.options import Options
from precondor.core.settings import Settings
from precondor.core.solution import Solution
from precondor.cost import clock
from precondor.cost.budget import Budget
from precondor.errors import InputError, PrecondorWarning
from precondor.krylov.parameter import Parameter
from precondor.petsc.vectors import solve_into
from precondor.preconditioners.candidates import candidate
from precondor.preconditioners.petsc_options import parameters_of
from precondor.tuning.tune import Tuner


class Tuned(NamedTuple):
    """Only rank 0 has the tuner."""

    settings: Settings
    tuner: Tuner | None


def timed_solve(operand: Operand, b: Any, options: Options, settings: Settings, limit: float | None) -> Solution:
    """Its seconds are the slowest rank's. Settings that fail are not replaced."""
    options = copy.copy(options)
    options.tuned, options.time_limit, x = settings, limit, b.duplicate()
    operand.ranks.mpi.Barrier()
    budget, began = Budget.starting_now(limit), clock.now()
    driver = Driver(Petsc(operand, options, wishes_under(None)), 1)
    driver.falls_back = False
    with warnings.catch_warnings(action="ignore", category=PrecondorWarning):
        solution = solve_into(driver, b, x, budget)
    setup, total = operand.ranks.max([budget.logbook.seconds().get("setup", 0.0), clock.now() - began]).tolist()
    del driver
    PETSc.garbage_cleanup(operand.aij.comm)
    return dataclasses.replace(solution, seconds={"setup": setup, "iteration": total - setup})


class _Bench:
    """Rank 0 decides what is timed next, so that no rounding of its own can lead another rank astray."""

    engine = PETSC

    def __init__(self, operand: Operand, b: Any, options: Options) -> None:
        self._operand, self._b, self._options = operand, b, options
        self.ranking = advice_for(operand, options).ranking

    def parameters(self, name: str) -> tuple[Parameter, ...]:
        return parameters_of(candidate(name), packages())

    def timed(self, settings: Settings, limit: float | None) -> tuple[float, Solution]:
        self._operand.ranks.mpi.bcast((settings, limit))
        solution = timed_solve(self._operand, self._b, self._options, settings, limit)
        return sum(solution.seconds.values()), solution

    def follow(self) -> None:
        while order := self._operand.ranks.mpi.bcast(None):
            with contextlib.suppress(InputError):  # rank 0 has it too, and hands it on
                timed_solve(self._operand, self._b, self._options, *order)


def tuned(operand: Operand, b: Any, options: Options, time_limit: float) -> Tuned:
    bench, ranks, tuner, settings = _Bench(operand, b, options), operand.ranks, None, None
    with ranks.sharing_errors():
        if ranks.rank:
            bench.follow()
        else:
            try:
                tuner = Tuner(bench, time_limit)
                settings = tuner.run()
            finally:
                ranks.mpi.bcast(None)
    return Tuned(ranks.mpi.bcast(settings), tuner)
