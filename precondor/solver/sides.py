"""A matrix and its adjoint, each with a driver of its own, which lend each other their set-ups."""

import copy
import dataclasses
from weakref import WeakSet

from precondor.compiled.operator import Operator
from precondor.cost.budget import Budget
from precondor.krylov.method import Preconditioned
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
        if adjoint and other.prepared is None:
            self.plain.prepare_first(budget)
        driver, other = (other, self.plain) if adjoint else (self.plain, other)
        if (offer := other.prepared) and offer.system.inverse not in self._offered and _wants(driver.prepared, offer):
            self._lend(offer, other, driver)
        driver.executor.memory = self._memory - _bytes(other.prepared)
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
            plain, matrix = self.plain, self.plain.matrix.adjoint()
            if matrix is plain.matrix:
                self._adjoint = plain
            else:
                options = copy.copy(plain.options)
                if not (plain.null_space and plain.null_space.also_left):
                    options.null_space = None
                self._adjoint = Driver(matrix, options, plain.solves, plain.advice)
                self._memory -= matrix.copied_bytes
        return self._adjoint

    def _lend(self, offer: Prepared, lender: Driver, borrower: Driver) -> None:
        """Where memory does not hold both, the lender gives way."""
        borrower.prepared, borrower.first = None, offer.candidate
        # Factors that take blocks either way are read in place. Any others may be copied.
        copied = 0.0 if offer.system.solve_block else offer.memory
        share = (self._memory - offer.memory - copied) / 2
        if lender.options.memory_limit is not None:
            # Its method was free to grow into all the room.
            lender.prepared = lender.executor.house(dataclasses.replace(offer, memory_left=share))
        if lender.prepared and share > 0:
            system, per_digit = _mirrored(offer.system), offer.work_per_digit if offer.stale else 0.0
            fresh = dataclasses.replace(offer, system=system, sensitivity=None, measured=0, work_per_digit=per_digit)
            borrower.prepared = borrower.executor.house(dataclasses.replace(fresh, memory=copied, memory_left=share))
            self._offered |= {offer.system.inverse, system.inverse}
        if borrower.prepared is None:
            lender.prepared = None


def _wants(own: Prepared | None, offer: Prepared) -> bool:
    return own is None or (not offer.stale and (own.stale or not own.work_per_digit))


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
    )
