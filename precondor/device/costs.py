"""What a device's work is worth in the host's. These are projections for a mid-range GPU, and are not measured.

CPU tensors are given the same, so that they take the decisions that a GPU would.
"""

from typing import NamedTuple

from precondor.compiled.vectors import VECTOR_WORK

_SPEED = 40.0  # 600 GB/s, against the 15 of one core
_LAUNCH = 5000.0  # 4 µs for each kernel


class Cost(NamedTuple):
    entries: float = 0.0  # of a matrix in double precision, or as many bytes
    launches: float = 0.0

    def plus(self, other: "Cost", times: float = 1.0) -> "Cost":
        return Cost(self.entries + times * other.entries, self.launches + times * other.launches)

    @property
    def work(self) -> float:
        return self.entries / _SPEED + _LAUNCH * self.launches


class Steps(NamedTuple):
    """What one step of a method does."""

    products: int
    sweeps: float  # over a vector
    launches: int


STEPS = {"cg": Steps(1, 14, 22), "bicgstab": Steps(2, 28, 45), "gmres": Steps(1, 70, 14)}


def product_cost(entries: float, n: float) -> Cost:
    return Cost(entries + 3 * VECTOR_WORK * n, 1)


def vector_cost(n: float, sweeps: float, launches: float) -> Cost:
    return Cost(sweeps * VECTOR_WORK * n, launches)


def term_cost(entries: float, n: float) -> Cost:
    """Of a polynomial in single precision."""
    return Cost(0.67 * entries + 5 * VECTOR_WORK * n, 4)


def step_cost(method: str, entries: float, n: int, inverse: Cost) -> Cost:
    steps = STEPS[method]
    return vector_cost(n, steps.sweeps, steps.launches).plus(product_cost(entries, n).plus(inverse), steps.products)
