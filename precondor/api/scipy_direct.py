"""`spsolve`, `splu` and `factorized` with SciPy's arguments and results. See docs/reference/scipy.md."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from precondor.api.checked_factors import CheckedFactors, ExactlySingular, in_type_of, solve_once, solved_as_scipy
from precondor.backends.native.backend import widest_block
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.factor.superlu import jitter, scipy_splu
from precondor.factor.supernodal.triangles import Triangles, triangles_of
from precondor.lazy import cached_property
from precondor.matrix.canonical import Matrix, as_matrix, times_power_of_two

_ORDERS = ("NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD")
_JITTER = 16  # roundings: enough to keep SuperLU from an exactly zero pivot
_TOO_DEEP = "object too deep for desired array"  # here and below, callers may be matching SciPy's words


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """As `scipy.sparse.linalg.spsolve`. The order is always our own choice, and UMFPACK is never used."""
    _check_order(permc_spec)
    A, b = _sparse(A), b if sp.issparse(b) else np.asarray(b)
    dtype, n = _floating(np.promote_types(_floating(A.dtype), b.dtype)), A.shape[0]
    if A.shape != (n, n):
        raise InputError(f"matrix must be square (has shape {A.shape})")
    if b.ndim > 2:
        raise InputError(_TOO_DEEP)
    if b.shape[:1] != (n,):
        raise InputError(f"matrix - rhs dimension mismatch ({A.shape} - {b.shape})")
    if b.shape[1:] in ((), (1,)):
        b = (b.toarray() if sp.issparse(b) else b).ravel()
    if sp.issparse(b):
        kind = type(A) if A.format in ("csc", "csr") else sp.csc_array
        return kind(_solve_sparse(_factorised(_matrix(A)), b, dtype) if 0 not in b.shape else b, dtype=dtype)
    if b.size == 0:
        return np.empty(b.shape, dtype)
    matrix = _matrix(A)
    try:
        return in_type_of(matrix, functools.partial(solve_once, matrix), b, dtype)
    except ExactlySingular:
        warnings.warn("Matrix is exactly singular", spla.MatrixRankWarning, stacklevel=2)
        return np.full(b.shape, np.nan, dtype)


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, Any] | None = None,
) -> "SuperLU":
    """As `scipy.sparse.linalg.splu`. All but A bear only on the result's `L`, `U`, `perm_r` and `perm_c`."""
    _check_order(permc_spec)
    return SuperLU(_sparse(A), (permc_spec, diag_pivot_thresh, relax, panel_size, options and dict(options)))


def factorized(A: Any) -> Callable[..., Array]:
    """As `scipy.sparse.linalg.factorized`: a function that solves Ax = b for x."""
    return SuperLU(_sparse(A), ()).solve


class SuperLU:
    """Stands in for SciPy's class of that name.

    `L`, `U`, `perm_r` and `perm_c` are made at first use. They agree with each other, and `solve` does not use them.
    """

    def __init__(self, A: Any, arguments: tuple[Any, ...]) -> None:
        self._dtype, self._arguments, n = _floating(A.dtype), arguments, A.shape[0]
        if A.shape != (n, n):
            raise InputError("can only factor square matrices")
        self.shape: tuple[int, int] = (n, n)
        self._factors = _factorised(_matrix(A, keep=True)) if n else None

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        """Solves Ax = rhs; with "T", Aᵀx = rhs; with "H", Aᴴx = rhs. `rhs` has shape (n,) or (n, k), as has x."""
        if trans not in ("N", "T", "H", "n", "t", "h"):
            raise InputError("trans must be N, T, or H")
        b = np.asarray(rhs, None if isinstance(rhs, np.ndarray) else self._dtype)
        if not np.can_cast(b.dtype, self._dtype):
            raise TypeError(f"Cannot cast array data from {b.dtype!r} to {self._dtype!r} according to the rule 'safe'")
        if b.ndim > 2:
            raise InputError(_TOO_DEEP)
        if b.shape[:1] != self.shape[:1]:
            raise InputError(f"b is of incompatible size: its shape is {b.shape}, and A's is {self.shape}")
        if self._factors is None or b.size == 0:
            return np.empty(b.shape, self._dtype)
        return solved_as_scipy(self._factors, b, self._dtype, trans.upper())

    @property
    def nnz(self) -> int:
        """About how many numbers our factors hold."""
        return self._factors.entries if self._factors else 0

    @property
    def L(self) -> Any:
        return self._triangles.L

    @property
    def U(self) -> Any:
        return self._triangles.U

    @property
    def perm_r(self) -> Any:
        return self._triangles.perm_r

    @property
    def perm_c(self) -> Any:
        return self._triangles.perm_c

    @cached_property
    def _triangles(self) -> Any:
        """SciPy's, where the caller has steered its order or its pivots, or ours have passed over a row."""
        checked = self._factors
        if checked and checked.faithful() and all(argument is None for argument in self._arguments):
            L, U, *orders = triangles_of(checked.precise_panels() or checked.strict_factors())
            U.data = times_power_of_two(U.data, checked.matrix.exponent)
            return Triangles(L.astype(self._dtype), U.astype(self._dtype), *orders)
        A = (checked.matrix.as_given().tocsc() if checked else sp.csc_array(self.shape)).astype(self._dtype)
        if checked and not (checked.faithful() and np.finfo(self._dtype).bits == 64):
            A.data *= jitter(A.nnz, _JITTER * np.finfo(self._dtype).eps)
        return scipy_splu(A, *self._arguments)


def _check_order(permc_spec: Any) -> None:
    if isinstance(permc_spec, str) and permc_spec.upper() not in _ORDERS:
        raise InputError(f"Unknown permc_spec {permc_spec!r}. Choose from: {', '.join(_ORDERS)}.")


def _sparse(A: Any) -> Any:
    return A if sp.issparse(A) else sp.csc_array(A)


def _floating(dtype: Any) -> Any:
    """The type in which SciPy would compute, and so that of x."""
    if dtype.kind not in "biufc" or not np.can_cast(dtype, np.complex128):
        raise TypeError(f"cannot upcast [{dtype}] to a floating point format")
    return np.promote_types(dtype, np.float32)


def _matrix(A: Any, keep: bool = False) -> Matrix:
    """With `keep`, it outlives changes to A. Any format but CSR is copied anyway."""
    matrix = as_matrix(A, copy=keep and A.format == "csr")
    matrix.given = None  # no residual is reported, so the order of its terms does not matter
    return matrix


def _factorised(matrix: Matrix) -> CheckedFactors:
    factors = CheckedFactors(matrix)
    factors.require_pivots()
    return factors


def _solve_sparse(factors: CheckedFactors, b: Any, dtype: Any) -> Any:
    """Only a chunk of columns is ever dense."""
    b, width = sp.csc_array(b), widest_block(factors.matrix)
    chunks = (b[:, first : first + width].toarray() for first in range(0, b.shape[1], width))
    return sp.hstack([sp.csc_array(solved_as_scipy(factors, chunk, dtype, "N")) for chunk in chunks], format="csc")
