"""Ax = b over all ranks. Every array holds this rank's rows, and every size is the whole system's."""

import numpy as np

from precondor.backends.petsc.operand import Operand
from precondor.compiled.jit import Array
from precondor.compiled.vectors import norm, weighted_norm
from precondor.krylov.equations import MatrixEquations, Norms
from precondor.krylov.residual import Sizes


class SharedEquations(MatrixEquations):
    """Where the caller's operator is not the very matrix whose entries we read, the residual is that operator's."""

    def __init__(self, operand: Operand, b: Array) -> None:
        self._operand = operand
        super().__init__(operand.halo.matrix, b)

    def norms_of(self, r: Array) -> Norms:
        return Norms(*self._added([norm(r), weighted_norm(r, self.row_scale)]))

    def sizes(self, x: Array, r: Array) -> Sizes:
        own, operand = super().sizes(x, r), self._operand
        if operand.operator != operand.aij:
            with np.errstate(all="ignore"):
                np.subtract(self.b, operand.times(x), out=r)
                peak = float(np.abs(r * self.row_scale).max(initial=0.0))
            own = own._replace(plain=norm(r), scaled=weighted_norm(r, self.row_scale), peak=peak)
            own = own if operand.has_entries else own._replace(backward_error=1.0)
        return Sizes(*self._added(own[:4]), *operand.ranks.max(own[4:]).tolist())

    def exact_residual(self, x: Array) -> Array:
        return super().exact_residual(x) if self._operand.has_entries else self.b - self._operand.times(x)

    def _columns_of(self, x: Array) -> Array:
        return self._operand.halo.extended(x)

    def _added(self, norms: "list[float] | tuple[float, ...]") -> list[float]:
        with np.errstate(all="ignore"):
            whole: list[float] = np.sqrt(self._operand.ranks.sum(np.square(norms))).tolist()
        return whole
