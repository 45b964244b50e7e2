"""The true residual, and the rule that decides whether an iterate is good enough."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from precondor.compiled.jit import Array, strict_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import norm, weighted_norm
from precondor.matrix.canonical import Matrix

SCALED_SLACK = 100


class Norms(NamedTuple):
    """‖r‖, and the same with each row divided by its largest |aᵢⱼ|."""

    plain: float
    scaled: float


class Equations(Protocol):
    b: Array
    row_scale: Array
    size: Norms
    target: Norms

    def residual(self, x: Array, r: Array) -> Norms: ...


def satisfies(norms: Norms, target: Norms) -> bool:
    return norms.plain <= target.plain and norms.scaled <= target.scaled


@dataclass
class Iterate:
    x: Array
    norms: Norms

    def beats(self, other: "Iterate", target: Norms) -> bool:
        """Among converged iterates the scaled residual decides, and elsewhere the plain one."""
        if max(self.norms.plain, other.norms.plain) <= target.plain:
            return self.norms.scaled < other.norms.scaled
        return self.norms.plain < other.norms.plain


class MatrixEquations:
    """Ax = b, for a nonzero b that has been brought near unit size."""

    def __init__(self, matrix: Matrix, b: Array, rtol: float, atol: float, check_scaled: bool) -> None:
        self._rows = matrix.rows
        self.b = b
        self.row_scale = matrix.row_scale
        self.size = Norms(norm(b), weighted_norm(b, self.row_scale))
        # An atol that even x = 0 would meet says nothing about the accuracy wanted.
        relative = max(rtol, atol / self.size.plain) if atol < self.size.plain or rtol == 0 else rtol
        self.target = Norms(
            max(rtol * self.size.plain, atol), SCALED_SLACK * relative * self.size.scaled if check_scaled else math.inf
        )

    def tightened(self, rtol: float) -> "MatrixEquations":
        tighter = copy.copy(self)
        tighter.target = Norms(rtol * self.size.plain, self.target.scaled)
        return tighter

    def residual(self, x: Array, r: Array) -> Norms:
        _residual(self._rows, self.b, x, r)
        return Norms(norm(r), weighted_norm(r, self.row_scale))


@strict_kernel
def _residual(rows: Rows, b: Array, x: Array, r: Array) -> None:
    """Rounds as SciPy's `b - A @ x` does, so that a caller who checks our answer finds the same."""
    starts, columns, values = rows
    for i in range(len(r)):
        total = x.dtype.type(0)
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            total += values[k] * x[columns[k]]
        r[i] = b[i] - total
