"""A finished supernodal factorisation of A, and what its pivots show."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.team import SOLO, Team
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arrangement, undone
from precondor.factor.factors import Determinant, Inertia, exchanges_between, product_of, signs_of
from precondor.factor.supernodal import many
from precondor.factor.supernodal.factor import BELOW, DIAGONAL, INVERSE_BELOW, INVERSE_DIAGONAL, Factor
from precondor.factor.supernodal.panels import Layout
from precondor.factor.supernodal.substitution import inverse_of


class LDU(NamedTuple):
    factor: Factor
    layout: Layout
    arrangement: Arrangement
    dtype: Any  # of A; the factor may be in single precision

    def inverse(self, team: Team = SOLO) -> TwoWay:
        return undone(self.arrangement, inverse_of(self.factor, self.layout, self.dtype, team))

    def determinant(self) -> Determinant:
        own = product_of(self.diagonal())
        if self.factor.halves == 2:
            own = own.times(exchanges_between(*self.factor.names[:, self.factor.taken]))
        return own.times(self.arrangement.determinant().reciprocal())

    def inertia(self) -> Inertia | None:
        return signs_of(self.diagonal()) if self.factor.halves == 1 else None

    def diagonal(self) -> Array:
        """D in the order of elimination, with zero for a dependent row.

        A 2 × 2 block stands as two numbers with its determinant. If it is Hermitian, they also have its eigenvalues'
        signs: such a block is taken only where the entry beside the diagonal is far the largest.
        """
        pivots = self.factor.pivots[:, self.factor.taken].astype(self.dtype, copy=False)
        d = np.where(pivots[INVERSE_DIAGONAL] != 0, pivots[DIAGONAL], 0)
        first = np.flatnonzero(pivots[INVERSE_BELOW] != 0)
        e, (a, c) = pivots[BELOW, first], pivots[DIAGONAL, [first, first + 1]]
        d[first] = size = np.abs(e)
        d[first + 1] = a / size * c - (size if self.factor.hermitian else e / size * e)
        return d

    def half_solve(self, Z: Array) -> Array:
        """G·Z, with G·Gᴴ = A⁻¹ for a positive definite A. Here G = S·Pᵀ·L⁻ᴴ·D^-½, for B = P·S·A·S·Pᵀ."""
        factor, order = self.factor, self.arrangement.columns
        Y, X = np.zeros((factor.names.shape[1], Z.shape[1]), Z.dtype), np.empty(Z.shape, Z.dtype)
        Y[factor.taken] = Z.conj() / np.sqrt(self.diagonal().real)[:, None]
        many.back_substitute(factor, 0, X, Y)
        Y[order] = X.conj()
        scaled: Array = Y[: len(Z)] * self.arrangement.column_scale[:, None]
        return scaled
