"""Iterates on one of PyTorch's devices. Factorisations, and the check's own arithmetic, stay on the host."""

from precondor.advisor.recommendation import Recommendation
from precondor.backends.native.backend import Native
from precondor.core.options import Options
from precondor.cost.budget import Budget
from precondor.device.choice import counterparts, for_a_device
from precondor.krylov.method import Method, Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate


class Device(Native):
    def __init__(self, matrix: Matrix, options: Options) -> None:
        from precondor.device.engine import Engine

        super().__init__(matrix, options)
        self.device, self._engine = options.device, Engine(self.matrix, options.device)

    def advise(self, solves: int) -> Recommendation:
        options = self.options
        advice = options.advisor.advise(self.matrix, counterparts(options.names), solves, options.block_size)
        return for_a_device(advice, options.names, self.matrix.traits, solves)

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        return chosen.build(setup) if chosen.preconditioner.exact else self._engine.build(chosen, setup)

    def _method(self, chosen: Candidate, system: Preconditioned, budget: Budget) -> Method:
        if system.on_device:
            return self._engine.method(chosen.method_name, system.on_device, self._plan_for(chosen))
        return super()._method(chosen, system, budget)


def backend_for(matrix: Matrix, options: Options) -> Native:
    return (Device if options.device else Native)(matrix, options)
