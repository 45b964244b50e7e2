"""What every complete factorisation can say of its matrix."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.factor.adjoint import TwoWay


class Determinant(NamedTuple):
    """As NumPy's `slogdet` gives it: the determinant is sign·exp(logabsdet)."""

    sign: Any
    logabsdet: float

    def times(self, other: "Determinant") -> "Determinant":
        return Determinant(self.sign * other.sign, self.logabsdet + other.logabsdet)

    def reciprocal(self) -> "Determinant":
        return Determinant(self.sign.conjugate(), -self.logabsdet) if self.sign else self


class Inertia(NamedTuple):
    """How many eigenvalues are of each kind."""

    positive: int
    negative: int
    zero: int


class Factors(Protocol):
    """Plain arrays, which can be pickled."""

    def inverse(self) -> TwoWay: ...

    def determinant(self) -> Determinant: ...

    def inertia(self) -> Inertia | None:
        """Of the factors of a Hermitian matrix. None if they have exchanged rows, and so do not show it."""


def product_of(numbers: Array) -> Determinant:
    sizes = np.abs(numbers)
    if not sizes.all():
        return Determinant(numbers.dtype.type(0), -math.inf)
    sign = np.prod(numbers / sizes) if numbers.dtype.kind == "c" else (-1.0) ** np.count_nonzero(numbers < 0)
    return Determinant(sign / abs(sign), float(np.log(sizes).sum()))


def signs_of(pivots: Array) -> Inertia:
    positive, negative = int(np.count_nonzero(pivots.real > 0)), int(np.count_nonzero(pivots.real < 0))
    return Inertia(positive, negative, len(pivots) - positive - negative)


def exchanges_between(rows: Array, columns: Array) -> Determinant:
    """What taking the rows in one order and the columns in another does to a determinant."""
    if rows is columns or np.array_equal(rows, columns):
        return Determinant(1, 0.0)
    column_of = np.empty(len(rows), np.int32)
    column_of[rows] = columns
    return Determinant(-1 if _exchanges_to_sort(column_of) % 2 else 1, 0.0)


@kernel
def _exchanges_to_sort(order: Array) -> int:
    count = 0
    for i in range(len(order)):
        while order[i] != i:
            j = order[i]
            order[i], order[j], count = order[j], j, count + 1
    return count
