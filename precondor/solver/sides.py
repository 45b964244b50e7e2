"""A matrix and its adjoint, each with a driver of its own, which lend each other their set-ups."""

import copy
import dataclasses
from typing import cast
from weakref import WeakSet

from precondor.compiled.operator import Operator
from precondor.compiled.sparse import bytes_of
from precondor.cost.budget import Budget
from precondor.krylov.method import Method, Preconditioned
from precondor.solver.driver import Driver
from precondor.solver.executor import Prepared


class Sides:
    """Each set-up is offered to the other side once, and taken unless that side's own has proved itself.

    So a side on which a borrowed set-up fails recovers as usual, and from then on each keeps what works for it.
    """

    def __init__(self, plain: Driver) -> None:
        self.plain = plain
        self._adjoint: Driver | None = None
        self._adjoint_in_use = False
        self._memory = plain.executor.memory  # for the set-ups of both sides
        self._offered: WeakSet[Operator] = WeakSet()

    def facing(self, adjoint: bool, budget: Budget) -> Driver:
        """The driver for A or for Aᴴ."""
        self._adjoint_in_use |= adjoint
        other = self._adjoint_driver() if adjoint else self._adjoint
        if other is None or other is self.plain:
            return self.plain
        if adjoint and (other.prepared is None or (other.prepared.stale and self.plain.is_direct)):
            self.plain.prepare_first(budget)
        driver, other = (other, self.plain) if adjoint else (self.plain, other)
        if self._is_wanted(other.prepared, driver.prepared):
            self._lend(other, driver)
        if not adjoint and other.prepared is None and driver.options.memory_limit is not None:
            # The copy of the matrix may be all that keeps A's own set-up from fitting.
            self._adjoint, self._memory = None, self._memory + other.matrix.copied_bytes
        driver.executor.memory = self._memory - _bytes(other.prepared)
        _confine(driver, driver.executor.memory)
        return driver

    def inherit(self, earlier: "Sides") -> None:
        """Takes over what was learnt on a matrix of the same kind. An adjoint that lay idle is let go."""
        self.plain.inherit(earlier.plain)
        old = earlier._adjoint if earlier._adjoint_in_use else None
        if old and old is not earlier.plain and (adjoint := self._adjoint_driver()) is not self.plain:
            adjoint.inherit(old)
            self._offered = earlier._offered

    def _adjoint_driver(self) -> Driver:
        if self._adjoint is None:
            plain = self.plain
            _confine(plain, self._memory - bytes_of(plain.matrix.nnz, plain.matrix.n, plain.matrix.dtype))
            matrix = plain.matrix.adjoint()
            if matrix is plain.matrix:
                self._adjoint = plain
            else:
                options = copy.copy(plain.options)
                if not (plain.null_space and plain.null_space.also_left):
                    options.null_space = None
                self._adjoint = Driver(matrix, options, plain.solves, plain.advice)
                self._memory -= matrix.copied_bytes
        return self._adjoint

    def _is_wanted(self, offer: Prepared | None, own: Prepared | None) -> bool:
        if offer is None or offer.system.inverse in self._offered:
            return False
        return own is None or (not offer.stale and (own.stale or not own.work_per_digit))

    def _lend(self, lender: Driver, borrower: Driver) -> None:
        """Where memory does not hold both, the lender gives way."""
        assert lender.prepared
        borrower.prepared, borrower.first, held = None, lender.prepared.candidate, lender.prepared.memory
        # Factors that take blocks either way are read in place. Any others may be copied.
        copied = 0.0 if lender.prepared.system.solve_block else held
        share = (self._memory - held - copied) / 2
        _confine(lender, held + share)
        if (offer := lender.prepared) and share > 0:
            system, per_digit = _mirrored(offer.system), offer.work_per_digit if offer.stale else 0.0
            fresh = dataclasses.replace(offer, system=system, sensitivity=None, measured=0, work_per_digit=per_digit)
            borrower.prepared = borrower.executor.house(
                dataclasses.replace(fresh, life=None, memory=copied, memory_left=share)
            )
            self._offered |= {offer.system.inverse, system.inverse}
        if borrower.prepared is None:
            lender.prepared = None


def _confine(driver: Driver, room: float) -> None:
    """A method may grow into all the room that it was made with, so under a limit it is made anew with less."""
    prepared = driver.prepared
    if prepared and driver.options.memory_limit is not None and prepared.memory_left > room - prepared.memory:
        # The old method's vectors are freed before the new one's are taken.
        prepared.method, prepared.memory_left = cast(Method, None), room - prepared.memory
        driver.prepared = None
        driver.prepared = driver.executor.house(prepared)


def _bytes(prepared: Prepared | None) -> float:
    return prepared.memory + prepared.method.memory if prepared else 0.0


def _mirrored(system: Preconditioned) -> Preconditioned:
    """With M⁻ᴴ for M⁻¹. The matrix and the product are still to be replaced."""
    assert system.adjoint
    inverse, block = system.inverse, system.solve_block
    return dataclasses.replace(
        system,
        inverse=system.adjoint(),
        adjoint=lambda: inverse,
        solve_block=block and (lambda b, adjoint: block(b, not adjoint)),
        on_device=system.on_device and system.on_device.adjoint(),
    )
