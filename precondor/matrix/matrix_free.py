"""An A that is known only by its products, beside an assembled matrix that resembles it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix, as_matrix, times_power_of_two, working_dtype

_ASYMMETRY = 1e-10  # of uᴴAv, up to which an operator counts as Hermitian


class Pair(NamedTuple):
    """As the caller gave them."""

    operator: Any
    approximation: Any


class Approximated(Matrix):
    """The entries are the approximation's. The exponent brings the operator to their size, whatever its own units."""

    def __init__(self, operator: Any, entries: Matrix) -> None:
        entries = entries.as_complex() if np.dtype(operator.dtype).kind == "c" else entries
        super().__init__(entries.rows, entries.diagonal_at, entries.diagonal, entries.row_max, 0, entries.copied_bytes)
        self.operator, self.entries = operator, entries
        self._v = v = np.random.default_rng(0).uniform(-1, 1, self.n).astype(self.dtype)
        self._image = image = self.times(v)
        if not np.isfinite(image).all():
            raise InputError("The product of A with a finite vector is not finite.")
        self.exponent = math.frexp(np.abs(image).max())[1] - math.frexp(np.abs(entries.csr @ v).max())[1]

    def times(self, x: Array) -> Array:
        """A·x, in the units of the entries. The operator gets a copy of x, which it may keep or change."""
        if self.dtype.kind == "c" != np.dtype(self.operator.dtype).kind:
            y = self._product(x.real) + 1j * self._product(x.imag)
        else:
            y = self._product(x)
        if y.dtype.kind == "c" != self.dtype.kind:
            raise InputError(f"A's dtype is {self.operator.dtype}, but its product is complex.")
        return times_power_of_two(y.astype(self.dtype, copy=False), -self.exponent)

    def _product(self, x: Array) -> Array:
        return np.array(self.operator.matvec(x.copy())).ravel()

    @cached_property
    def is_hermitian(self) -> bool:
        u = np.random.default_rng(1).uniform(-1, 1, self.n).astype(self.dtype)
        image = times_power_of_two(self._image, -self.exponent)
        return bool(abs(np.vdot(u, image) - np.vdot(self.times(u), self._v)) <= _ASYMMETRY * np.linalg.norm(image))

    def as_given(self) -> Pair:
        return Pair(self.operator, self.entries.as_given())

    def adjoint(self) -> "Approximated":
        try:
            self.operator.rmatvec(self._v.real.copy())
        except NotImplementedError:
            raise InputError("A transposed solve needs an operator that has rmatvec.") from None
        return Approximated(self.operator.H, self.entries.adjoint())


def system_matrix(A: Any, approximation: Any, *, copy: bool = False, after: Matrix | None = None) -> Matrix:
    """As `as_matrix`. An operator that comes `after` another keeps its approximation, unless it has a new one."""
    if isinstance(A, Pair):
        A, approximation = A
    if isinstance(after, Approximated):
        after = after.entries
        approximation = after if approximation is None else approximation
    if approximation is None:
        return as_matrix(A, copy=copy, after=after)
    if hasattr(approximation, "matvec"):
        raise InputError("approximation must be an assembled matrix that resembles A, not an operator.")
    entries = as_matrix(approximation, copy=copy, after=after)
    operator = aslinearoperator(A if hasattr(A, "matvec") else as_matrix(A, copy=copy).as_given())
    if operator.shape != (entries.n, entries.n):
        raise InputError(f"A has shape {operator.shape}, but its approximation has {(entries.n, entries.n)}.")
    working_dtype(np.dtype(operator.dtype), "A")
    return Approximated(operator, entries)
