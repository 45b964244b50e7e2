"""What is measured of an iterate, and whether that meets a target or has reached the rounding floor."""

import copy
import math
from typing import NamedTuple, Protocol

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON, norm, weighted_norm
from precondor.krylov.residual import Sizes, add_terms, exact_residual, plain_residual
from precondor.matrix.canonical import Matrix

# Residuals, as multiples of `Iterate.rounding`.
ROUNDED_SOLUTION = 0.1  # what the true x leaves once it is rounded
FLOOR = 4.0  # what any stable method reaches
WIDE_FLOOR = 300.0  # the same where rows have thousands of entries
_ORDER_MATTERS = 1e6  # below it, the order of a row's sum shows in the reported digits
_CHANCE = 4.0  # how far past the target the exact residual may lie before a computed one is disbelieved


class Norms(NamedTuple):
    """‖r‖, and the same with each row divided by its largest |aᵢⱼ|."""

    plain: float
    scaled: float


class Iterate(NamedTuple):
    """`rounding` is ε·‖|A||x| + |b|‖, the size of the errors made in computing the residual.

    `peak` is the scaled residual's largest entry, and `peak_terms` that of |A||x| + |b|.
    """

    x: Array
    norms: Norms
    rounding: Norms = Norms(0.0, 0.0)
    backward_error: float = 1.0
    largest: float = 0.0  # max|x|
    peak: float = math.inf
    peak_terms: float = 0.0

    @property
    def above_floor(self) -> float:
        """The residual over its rounding errors, in the norm where that is more."""
        return max(size / floor if floor else math.inf for size, floor in zip(self.norms, self.rounding, strict=True))

    def meets(self, target: Norms) -> bool:
        """The plain residual must; the scaled one need only be as small as rounding lets it be."""
        return self.norms.plain <= target.plain and self.at_floor(target)

    def at_floor(self, target: Norms, floor: float = FLOOR) -> bool:
        """Whether each norm meets its target or is down to its rounding errors."""
        plain, scaled = self.norms
        return (
            plain < math.inf
            and plain <= max(target.plain, floor * self.rounding.plain)
            and scaled <= max(target.scaled, floor * self.rounding.scaled)
        )

    def beats(self, other: "Iterate", target: Norms) -> bool:
        """The plain residual decides until both have done all that it asks, and then the scaled one."""
        plain_only = Norms(target.plain, math.inf)
        alike = (self.norms.plain <= target.plain) == (other.norms.plain <= target.plain)
        if alike and self.at_floor(plain_only) and other.at_floor(plain_only):
            return self.norms.scaled < other.norms.scaled
        return self.norms.plain < other.norms.plain


class Equations(Protocol):
    b: Array
    row_scale: Array
    size: Norms  # of b: the unit of a relative residual
    target: Norms

    def measure(self, x: Array, r: Array) -> Iterate:
        """Leaves the residual in r."""


class MatrixEquations:
    """Ax = b, for a b of about unit size."""

    def __init__(self, matrix: Matrix, b: Array) -> None:
        self.matrix, self.b, self.row_scale = matrix, b, matrix.row_scale
        self.size = self.norms_of(b)
        self.target = Norms(0.0, 0.0)

    def aiming_at(self, target: Norms) -> "MatrixEquations":
        aiming = copy.copy(self)
        aiming.target = target
        return aiming

    def norms_of(self, r: Array) -> Norms:
        return Norms(norm(r), weighted_norm(r, self.row_scale))

    def at_zero(self) -> Iterate:
        rounding = Norms(EPSILON * self.size.plain, EPSILON * self.size.scaled)
        return Iterate(np.zeros(len(self.b), self.b.dtype), self.size, rounding)

    def sizes(self, x: Array, r: Array) -> Sizes:
        return Sizes._make(plain_residual(*self.matrix.rows, self.row_scale, self.b, self._columns_of(x), r))

    def exact_residual(self, x: Array) -> Array:
        return exact_residual(self.matrix.rows, self.b, self._columns_of(x))

    def terms(self, x: Array) -> Array:
        """|A||x|."""
        terms = np.zeros(len(x))
        add_terms(self.matrix.rows, self._columns_of(x), terms)
        return terms

    def _columns_of(self, x: Array) -> Array:
        """The entries that these rows multiply."""
        return x

    def measure_sum(self, x: Array, change: Array, r: Array | None = None) -> Iterate:
        """A sum that overflows has an infinite residual."""
        with np.errstate(all="ignore"):
            return self.measure(x + change, r)

    def measure(self, x: Array, r: Array | None = None) -> Iterate:
        r = np.empty_like(x) if r is None else r
        sizes = self.sizes(x, r)
        if not math.isfinite(sizes.largest_x + sizes.plain + sizes.terms_plain):
            return Iterate(x, Norms(math.inf, math.inf))
        norms, target = Norms(sizes.plain, sizes.scaled), self.target.plain
        rounding = Norms(EPSILON * sizes.terms_plain, EPSILON * sizes.terms_scaled)
        if self.matrix.given is not None and target > 0 and norms.plain < _ORDER_MATTERS * rounding.plain:
            norms = self.norms_of(np.subtract(self.b, self.matrix.given @ x, out=r))
        # A residual below its own rounding error proves nothing: a huge x can cancel to zero.
        if norms.plain <= target < rounding.plain:
            exact = self.exact_residual(x)
            if (exact_norms := self.norms_of(exact)).plain > _CHANCE * target:
                r[:], norms = exact, exact_norms
        return Iterate(x, norms, rounding, sizes.backward_error, sizes.largest_x, sizes.peak, sizes.peak_terms)
