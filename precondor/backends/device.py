"""Iterates on one of PyTorch's devices. Factorisations, and the check's own arithmetic, stay on the host."""

import contextlib
import dataclasses
from typing import Self

from precondor.advisor.ranking import for_small_systems
from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.advisor.recommendation import Recommendation
from precondor.backends.native import block_krylov
from precondor.backends.native.backend import Native, NativePrepared
from precondor.core.backend import Prepared
from precondor.core.options import Options
from precondor.core.state import SolveState
from precondor.cost.budget import Budget
from precondor.device.choice import counterparts, for_a_device
from precondor.errors import Halt
from precondor.krylov.method import Method, Preconditioned
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import Candidate

_BLOCK_METHODS = ("cg", "bicgstab")


class Device(Native):
    def __init__(self, matrix: Matrix, options: Options) -> None:
        from precondor.device.engine import Engine

        super().__init__(matrix, options)
        self.device, self._engine = options.device, Engine(self.matrix, options.device)

    def advise(self, solves: int) -> Recommendation:
        options = self.options
        is_small = self.matrix.nnz < SMALL_ENTRIES and bool(for_small_systems(options.names))
        advice = options.advisor.advise(self.matrix, counterparts(options.names), solves, options.block_size, is_small)
        return for_a_device(advice, options.names, self.matrix.traits, solves, is_small)

    def inherit(self, earlier: Self) -> None:
        super().inherit(earlier)
        self._engine.inherit(earlier._engine)

    def block_width(self, prepared: Prepared | None, first: Candidate) -> int:
        if first.preconditioner.exact or first.method_name not in _BLOCK_METHODS:
            return super().block_width(prepared, first)
        # No scheduler watches a block, so the automatic solver proves its candidate on one column first.
        return block_krylov.WIDEST if self._engine.has_iterated or not self.options.automatic else 1

    def iterate_together(self, prepared: Prepared, states: list[SolveState]) -> None:
        assert isinstance(prepared, NativePrepared)
        chosen, inverse = prepared.candidate, prepared.system.on_device
        if inverse and chosen.method_name in _BLOCK_METHODS and (prepared.life or not self.options.automatic):
            method = dataclasses.replace(
                chosen.method, make=lambda system, plan, budget: self._engine.method(chosen.method_name, inverse, plan)
            )
            on_device = dataclasses.replace(chosen, method=method)
            with contextlib.suppress(Halt):  # the device is full, so each column goes on alone
                block_krylov.iterate(on_device, prepared.system, self._plan_for(chosen), prepared.memory_left, states)

    def _build(self, chosen: Candidate, setup: Setup) -> Preconditioned:
        return chosen.build(setup) if chosen.preconditioner.exact else self._engine.build(chosen, setup)

    def _method(self, chosen: Candidate, system: Preconditioned, budget: Budget) -> Method:
        if system.on_device:
            return self._engine.method(chosen.method_name, system.on_device, self._plan_for(chosen))
        return super()._method(chosen, system, budget)
