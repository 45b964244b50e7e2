"""The shortest x that minimises ‖b - Cx‖, from what the two sides of C can do.

The columns' side fits, and the rows' side finds the shortest solution of a consistent system. With full rank, the
smaller side is enough. Otherwise a few null vectors are projected out, and where there are many, both sides work.
"""

from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm
from precondor.cost.logbook import LOGGER
from precondor.errors import Halt
from precondor.least_squares.side import Effort, Probed, Side

_MOST_NULL_VECTORS = 6
_NEW_DIRECTION = 1e-6  # of a null vector: a smaller part outside the others' span is rounding
_MARGIN = 0.1  # on the fit's reduction, where its x is handed on


class PseudoInverse:
    """`examine` comes first, and again whenever a preconditioner has changed. C has no empty row or column."""

    def __init__(self, C: Any, floor: float, effort: Effort) -> None:
        self._C, self._floor, self._effort, self._is_tall = C, floor, effort, C.shape[0] >= C.shape[1]
        self.small_side = self._side(self._is_tall)
        self._large_side: Side | None = None
        self._probed: dict[bool, Probed] = {}  # by whether it is the columns' side
        self._null: Array | None = None  # orthonormal rows, which span the small side's null space
        self.is_deficient = False
        self.doubt: Halt | None = None  # why the slowest modes are not known to be resolved

    @property
    def is_factorised(self) -> bool:
        return all(side.factors for side in self._sides.values())

    def strengthen(self, why: str) -> bool:
        sides = sorted(self._sides.values(), key=lambda side: side.factors is not None)
        return any(side.strengthen(why) for side in sides)

    def examine(self) -> None:
        small, self._probed, self._null, self.doubt = self.small_side, {}, None, None
        try:
            self._probed[self._is_tall] = probed = small.probe()
            self.is_deficient = probed.null is not None
            if probed.null is not None and (small.factors or not small.is_even):
                self._null = _null_basis(small, probed.null) if small.factors else None
                LOGGER.info("A is rank-deficient, by %s.", "more than a few" if self._null is None else len(self._null))
                if self._null is None:
                    self._large_side = self._large_side or self._side(not self._is_tall)
                    self._probed[not self._is_tall] = self._large_side.probe()
                    return
            self._large_side = None
        except Halt as halt:
            self.doubt = halt

    def apply(self, r: Array, reduction: float, start: float) -> Array:
        sides = self._sides
        if self._large_side:
            return sides[False].shortest(self._C @ sides[True].fit(r, _MARGIN * reduction, start), reduction, start)
        if self._is_tall:
            return self._without_null(self.small_side.fit(r, reduction, start))
        return self.small_side.shortest(self._without_null(r), reduction, start)

    def error(self, r: Array, change: Array) -> float:
        """About max|error| of an x that leaves the residual r, and was last corrected by `change`."""
        fits = True in self._probed
        side, probed = self._sides[fits], self._probed[fits]
        if not side.factors:
            return side.error_of_fit(r, probed) if fits else side.error_of_shortest(r, probed)
        errors = [np.abs(change).max()]
        if fits:
            errors.append(side.hidden_error(r, probed))
        if fits and not self._large_side:
            errors.append(np.abs(self._without_null(side.noise(r))).max())
        return float(max(errors))

    @property
    def _sides(self) -> dict[bool, Side]:
        large = {not self._is_tall: self._large_side} if self._large_side else {}
        return {self._is_tall: self.small_side} | large

    def _side(self, columns: bool) -> Side:
        return Side(self._C if columns else self._C.conj().T.tocsr(), self._floor, self._effort)

    def _without_null(self, v: Array) -> Array:
        return v if self._null is None else _outside(self._null, v)


def _null_basis(side: Side, first: Array) -> Array | None:
    """Draws null vectors until one adds nothing. None if there are too many."""
    basis = first[None] / norm(first)
    while len(basis) <= _MOST_NULL_VECTORS and (drawn := side.probe().null) is not None:
        new = _outside(basis, _outside(basis, drawn))
        if norm(new) <= _NEW_DIRECTION * norm(drawn):
            return basis
        basis = np.vstack([basis, new / norm(new)])
    return None


def _outside(basis: Array, v: Array) -> Array:
    rest: Array = v - np.einsum("k,ki", np.einsum("ki,i", basis.conj(), v), basis)
    return rest
