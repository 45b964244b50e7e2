"""A matrix and its adjoint, each with a driver of its own, which lend each other their set-ups."""

import copy
import dataclasses
from typing import cast
from weakref import WeakSet

from precondor.backends.native.backend import Native, NativePrepared
from precondor.compiled.operator import Operator
from precondor.compiled.sparse import bytes_of
from precondor.core import reuse
from precondor.core.driver import Driver
from precondor.cost.budget import Budget
from precondor.krylov.method import Method


class Transposes:
    """Each set-up is offered to the other driver once, and taken unless that one's own has proved itself.

    So a driver with which a borrowed set-up fails recovers as usual, and from then on each keeps what works for it.
    """

    def __init__(self, plain: Driver) -> None:
        self.plain, self.matrix = plain, _backend(plain).original
        self._options = plain.backend.options
        self._adjoint: Driver | None = None
        self._adjoint_in_use = False
        self._memory = plain.backend.memory  # for the set-ups of both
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
        if self._is_wanted(_prepared(other), _prepared(driver)):
            self._lend(other, driver)
        if not adjoint and other.prepared is None and self._options.memory_limit is not None:
            # The copy of the matrix may be all that keeps A's own set-up from fitting.
            self._adjoint, self._memory = None, self._memory + other.backend.matrix.copied_bytes
        driver.backend.memory = self._memory - (other.prepared.held_bytes if other.prepared else 0.0)
        _confine(driver, driver.backend.memory)
        return driver

    def inherit(self, earlier: "Transposes") -> None:
        """Takes over what was learnt on a matrix of the same kind. An adjoint that lay idle is let go."""
        reuse.inherit(self.plain, earlier.plain)
        old = earlier._adjoint if earlier._adjoint_in_use else None
        if old and old is not earlier.plain and (adjoint := self._adjoint_driver()) is not self.plain:
            reuse.inherit(adjoint, old)
            self._offered = earlier._offered

    def _adjoint_driver(self) -> Driver:
        if self._adjoint is None:
            plain = self.plain
            _confine(plain, self._memory - bytes_of(self.matrix.nnz, self.matrix.n, self.matrix.dtype))
            if (matrix := self.matrix.adjoint()) is self.matrix:
                self._adjoint = plain
            else:
                options = copy.copy(self._options)
                options.null_space = options.null_space if plain.backend.given_left_null else None
                self._adjoint = Driver(type(_backend(plain))(matrix, options), plain.solves, plain.advice)
                self._memory -= matrix.copied_bytes
        return self._adjoint

    def _is_wanted(self, offer: NativePrepared | None, own: NativePrepared | None) -> bool:
        if offer is None or offer.system.inverse in self._offered:
            return False
        return own is None or (not offer.stale and (own.stale or not own.work_per_digit))

    def _lend(self, lender: Driver, borrower: Driver) -> None:
        """Where memory does not hold both, the lender gives way."""
        offer = _prepared(lender)
        assert offer
        borrower.prepared, borrower.first, held = None, offer.candidate, offer.memory
        # Factors that take blocks either way are read in place. Any others may be copied.
        copied = 0.0 if offer.system.solve_block else held
        share = (self._memory - held - copied) / 2
        _confine(lender, held + share)
        if (offer := _prepared(lender)) and share > 0:
            lent = mirrored(offer)
            lent.life, lent.memory, lent.memory_left = None, copied, share
            lent.work_per_digit *= offer.stale
            borrower.prepared = _backend(borrower).house(lent)
            self._offered |= {offer.system.inverse, lent.system.inverse}
        if borrower.prepared is None:
            lender.prepared = None


def mirrored(prepared: NativePrepared) -> NativePrepared:
    """With M⁻ᴴ for M⁻¹. It is still to be housed by the adjoint's backend."""
    system = prepared.system
    inverse, block = system.inverse, system.solve_block
    turned = dataclasses.replace(
        system,
        inverse=prepared.adjoint_inverse,
        adjoint=lambda: inverse,
        solve_block=block and (lambda b, adjoint: block(b, not adjoint)),
        on_device=system.on_device and system.on_device.adjoint(),
    )
    return dataclasses.replace(prepared, system=turned)


def _backend(driver: Driver) -> Native:
    return cast(Native, driver.backend)


def _prepared(driver: Driver) -> NativePrepared | None:
    return cast(NativePrepared | None, driver.prepared)


def _confine(driver: Driver, room: float) -> None:
    """A method may grow into all the room that it was made with, so under a limit it is made anew with less."""
    prepared = _prepared(driver)
    if prepared and driver.backend.options.memory_limit is not None and prepared.memory_left > room - prepared.memory:
        # The old method's vectors are freed before the new one's are taken.
        prepared.method, prepared.memory_left = cast(Method, None), room - prepared.memory
        driver.prepared = None
        driver.prepared = _backend(driver).house(prepared)
