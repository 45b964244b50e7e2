"""Ax = b over all ranks. Every array holds this rank's rows, and every size is the whole system's."""

import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.krylov.equations import MatrixEquations, Norms
from precondor.krylov.residual import Sizes, exact_residual, plain_residual
from precondor.petsc.operand import Operand


class SharedEquations(MatrixEquations):
    def __init__(self, operand: Operand, b: Array) -> None:
        self.operand = operand
        super().__init__(operand.halo.matrix, b)

    def norms_of(self, r: Array) -> Norms:
        with np.errstate(all="ignore"):
            squares = np.abs(r) ** 2
            own = squares.sum(), (squares * self.row_scale**2).sum()
        return Norms(*np.sqrt(self.operand.ranks.sum(own)).tolist())

    def largest(self, x: Array) -> float:
        own = float(np.abs(x).max(initial=0.0))
        return float(self.operand.ranks.max(own if own == own else math.inf))

    def sizes(self, x: Array, r: Array) -> Sizes:
        own = plain_residual(self.matrix.rows, self.row_scale, self.b, self.operand.halo.extended(x), r)
        with np.errstate(all="ignore"):
            norms = np.sqrt(self.operand.ranks.sum(np.square(own[:4]))).tolist()
        return Sizes(*norms, *self.operand.ranks.max(own[4:]).tolist())

    def exact_residual(self, x: Array) -> Array:
        return exact_residual(self.matrix.rows, self.b, self.operand.halo.extended(x))
