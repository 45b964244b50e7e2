"""min ‖b - Ax‖² + damp²·‖x‖² in units near 1, and what is measured of an x: its normal equations' residual."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON, norm, weighted_norm
from precondor.errors import InputError
from precondor.krylov.equations import Iterate, Norms
from precondor.least_squares.side import column_lengths, with_values
from precondor.matrix.canonical import as_csr, times_power_of_two, working_dtype

_MOST_DAMPING = 1e100  # of A's largest entry
_LEAST_DAMPING = 1e-14  # of the shortest column: less lies below the singular values that count as zero


def checked_matrix(A: Any) -> Any:
    """A copy in tidy CSR, without stored zeros."""
    csr = as_csr(A, square=False)
    dtype = working_dtype(csr.dtype, "A")
    try:
        own = sp.csr_array((csr.data.astype(dtype), csr.indices.copy(), csr.indptr.copy()), csr.shape)
        own.check_format()
    except ValueError as error:
        raise InputError(f"A's arrays are corrupt: {error}") from error
    own.sum_duplicates()
    if not (finite := np.isfinite(own.data)).all():
        k = finite.argmin()
        row = np.searchsorted(own.indptr, k, "right") - 1
        raise InputError(f"A[{row}, {own.indices[k]}] is {own.data[k]}; entries must be finite.")
    own.eliminate_zeros()
    return own


class Measured(NamedTuple):
    found: Iterate
    misfit: float  # ‖b - Ax‖


class Problem:
    """A is the caller's times 2^-exponent, without its empty `rows` and `columns`. It must have an entry.

    `stacked` takes the damping in: A above damp·I or, if A is wide, beside it. x is the head of its solution.
    """

    def __init__(self, A: Any, damp: float) -> None:
        self.exponent = math.frexp(np.abs(A.data).max())[1]
        self.rows, self.columns = np.diff(A.indptr) > 0, np.bincount(A.indices, minlength=A.shape[1]) > 0
        A = A if self.rows.all() and self.columns.all() else A[self.rows][:, self.columns]
        self.A = A = with_values(A, times_power_of_two(A.data, -self.exponent))
        self.damp = float(times_power_of_two(np.array([damp]), -self.exponent)[0])
        if self.damp > _MOST_DAMPING:
            raise InputError(f"damp is over {_MOST_DAMPING:.0e} times A's largest entry.")
        lengths = column_lengths(A)
        if self.damp <= _LEAST_DAMPING * lengths.min():
            self.damp = 0.0
        self.stacked, (m, n) = A, A.shape
        if self.damp:
            stack = sp.vstack if m >= n else sp.hstack
            self.stacked = sp.csr_array(stack([A, self.damp * sp.eye_array(min(m, n), format="csr")], format="csr"))
        self._adjoint, self._magnitudes = A.conj(copy=False).T, with_values(A, np.abs(A.data))
        self._scale = 1 / np.hypot(lengths, self.damp)

    def padded(self, b: Array) -> Array:
        """For `stacked`."""
        return np.concatenate([b, np.zeros(self.stacked.shape[0] - len(b))])

    def hidden_error(self, solution: Array) -> float:
        """Beside a wide A, x = Aᴴs / damp, with s the solution's tail. No residual shows the rounding in that."""
        tail = solution[self.A.shape[1] :]
        return EPSILON * float(np.abs(tail).max()) / self.damp if len(tail) else 0.0

    def measure(self, b: Array, x: Array) -> Measured:
        r, sizes = b - self.A @ x, np.abs(x)
        gradient = np.abs(self._adjoint @ r - self.damp**2 * x)
        terms = self._magnitudes.T @ (self._magnitudes @ sizes + np.abs(b)) + self.damp**2 * sizes
        if not math.isfinite(norm(terms)):
            return Measured(Iterate(x, Norms(math.inf, math.inf)), math.inf)
        backward = float(np.divide(gradient, terms, out=np.zeros_like(terms), where=terms > 0).max())
        found = Iterate(x, self._norms(gradient), self._norms(EPSILON * terms), backward, float(sizes.max()))
        return Measured(found, norm(r))

    def _norms(self, v: Array) -> Norms:
        return Norms(norm(v), weighted_norm(v, self._scale))
