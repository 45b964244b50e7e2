"""A complete factorisation, and all that can be read from it."""

import functools
import math
import pickle
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from precondor.api.checked_factors import CheckedFactors, exact_candidates, solved_as_scipy
from precondor.api.inertia import by_shifts
from precondor.api.solver import Solver, is_transposed
from precondor.api.stored_order import StoredOrder
from precondor.api.vectors import joined_parts, parts_of
from precondor.compiled.jit import Array
from precondor.core.options import checked_options
from precondor.errors import InputError
from precondor.factor import strict
from precondor.factor.factors import Determinant, Inertia
from precondor.factor.supernodal.ldu import LDU
from precondor.factor.supernodal.selected import selected_inverse
from precondor.matrix.canonical import Matrix, as_columns, as_matrix, times_power_of_two
from precondor.version import __version__


class Factorization:
    """Factorises its own copy of A completely: as L·D·Lᴴ or L·D·Lᵀ if A is Hermitian or symmetric, and else as L·D·U.

    A may be singular. A pickle carries the factors, and only the same version of Precondor reads it.

    Args:
        definite: raise `numpy.linalg.LinAlgError` unless A is positive definite, here and in `update`.
        threads: as for `solve`.
    """

    def __init__(self, A: Any, definite: bool = False, *, threads: int | None = None) -> None:
        if not isinstance(definite, bool | np.bool_):
            raise InputError(f"definite must be True or False, not {definite!r}.")
        matrix, self._definite = _own_copy(A), bool(definite)
        self._order, self._threads = StoredOrder(A, matrix), checked_options({"threads": threads}).threads
        self._take(CheckedFactors(matrix, self._threads))

    def _take(self, checked: CheckedFactors) -> None:
        if self._definite:
            _require_definite(checked, "definite=True")
        self._checked = checked
        self._known: dict[str, Any] = {}

    def __repr__(self) -> str:
        matrix = self._checked.matrix
        return f"<Factorization: {matrix.n:,} rows, {matrix.nnz:,} entries of {matrix.dtype}>"

    def __getstate__(self) -> dict[str, Any]:
        """The inner pickle is opened only by the same version, and its arrays come back writable."""
        checked = self._checked
        parts = checked.matrix.as_given(), checked.stored, self._order, self._definite, self._threads
        return {"version": __version__, "parts": pickle.dumps(parts)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["version"]) != __version__:
            raise InputError(f"This Factorization was pickled by Precondor {version}, and this is {__version__}.")
        A, stored, self._order, self._definite, self._threads = pickle.loads(state["parts"])
        self._take(CheckedFactors(as_matrix(A), self._threads, stored=stored))

    @property
    def shape(self) -> tuple[int, int]:
        return self._checked.matrix.n, self._checked.matrix.n

    def update(self, A: Any) -> None:
        """Factorises a new matrix of the same size, with the old analysis if the pattern is the same.

        In place of the matrix, `A` may be a flat array of its values, in the order in which the first A stored them.
        If this raises, the old factors stay in use.
        """
        earlier = self._checked
        matrix = _own_copy(A if sp.issparse(A) or np.ndim(A) == 2 else self._order.filled(A), earlier.matrix)
        if matrix.n != earlier.matrix.n:
            raise InputError(f"The new matrix has {matrix.n:,} rows, but the old one has {earlier.matrix.n:,}.")
        self._take(CheckedFactors(matrix, self._threads, earlier.analyses))

    def solve(self, b: Any, transpose: bool | Literal["conjugate"] = False) -> Array:
        """x with A·x = b, shaped like b. `transpose=True` solves Aᵀx = b, and "conjugate" Aᴴx = b.

        For a singular A it does as `precondor.solve` does: it warns and gives one x of many, or raises `SolveError`.
        """
        checked, adjoint = self._checked, is_transposed(transpose)
        matrix = checked.matrix
        b = as_columns(b, "b", matrix.n)
        if not checked.is_regular():
            return self._singular_solver().solve(b, transpose=transpose).x.copy()
        trans = "H" if transpose == "conjugate" else "T" if adjoint else "N"
        return solved_as_scipy(checked, b, np.result_type(b, matrix.dtype), trans)

    def slogdet(self) -> Determinant:
        """(sign, logabsdet), as `numpy.linalg.slogdet` gives them. (0, -inf) if A is singular to working precision."""
        checked = self._checked
        matrix, (sign, log) = checked.matrix, checked.determinant() or (0, -math.inf)
        sign = np.sign(sign.real) if matrix.traits.hermitian else sign
        return Determinant(matrix.dtype.type(sign), np.float64(log + matrix.n * matrix.exponent * math.log(2)))

    @property
    def inertia(self) -> Inertia:
        """How many eigenvalues of a real symmetric or Hermitian A are (positive, negative, zero).

        One counts as zero if rounding A's entries could make it so. If the counts are in doubt, this raises
        `numpy.linalg.LinAlgError`.
        """
        checked, known = self._checked, self._known
        _require_hermitian(checked.matrix, "inertia")
        if "inertia" not in known:
            known["inertia"] = checked.inertia() or by_shifts(checked.matrix, checked.threads)
        inertia: Inertia = known["inertia"]
        return inertia

    @property
    def is_positive_definite(self) -> bool:
        """For a real symmetric or Hermitian A. False if it is singular to working precision."""
        _require_hermitian(self._checked.matrix, "is_positive_definite")
        return _is_definite(self._checked)

    def condition_estimate(self) -> float:
        """Of ‖A‖₁·‖A⁻¹‖₁, from below, and seldom by more than a factor of 3 (Higham, 1988). inf for a singular A."""
        checked, matrix = self._checked, self._checked.matrix
        if not checked.is_regular():
            return math.inf

        def solve(b: Array, adjoint: bool = False) -> Array:
            return checked.solve(b.astype(matrix.dtype), adjoint)

        inverse = spla.LinearOperator(self.shape, solve, functools.partial(solve, adjoint=True), dtype=matrix.dtype)
        # One column draws no random numbers. LAPACK's alternating vector catches what that is known to miss.
        alternating = np.linspace(1, 2, matrix.n) * (-1) ** np.arange(matrix.n)
        norm = max(spla.onenormest(inverse, t=1), np.abs(solve(alternating)).sum() / np.abs(alternating).sum())
        return float(norm * abs(matrix.as_given()).sum(axis=0).max())

    def sample(self, z: Any) -> Array:
        """G·z with G·Gᴴ = A⁻¹, for a positive definite A. So a standard normal z gives a sample of covariance A⁻¹."""
        checked, matrix = self._checked, self._checked.matrix
        z = as_columns(z, "z", matrix.n)
        _require_definite(checked, "sample")
        half_solve = (checked.precise_panels() or checked.strict_factors()).half_solve
        if z.dtype.kind == "c" != matrix.dtype.kind:
            x = joined_parts(half_solve(parts_of(z)), z.shape)
        else:
            x = half_solve(z.reshape(matrix.n, -1).astype(matrix.dtype, copy=False)).reshape(z.shape)
        return x * 2.0 ** (-matrix.exponent / 2) if matrix.exponent else x

    def selected_inverse(self) -> Any:
        """The entries of A⁻¹ wherever A stores one, and on the diagonal, as a sparse array in CSR."""
        checked, matrix = self._checked, self._checked.matrix
        if not (checked.faithful() or checked.is_regular()):
            raise np.linalg.LinAlgError("A is singular to working precision, so it has no inverse.")
        pattern = strict.with_diagonal(matrix)
        factors = checked.precise_panels()
        if not (factors and _allows_for_transpose(factors, matrix)):
            factors = checked.strict_factors(pattern.T)
        if not factors.diagonal().all():
            raise np.linalg.LinAlgError("A is too nearly singular for the entries of its inverse to be found.")
        inverse = selected_inverse(factors, pattern)
        inverse.data = times_power_of_two(inverse.data, -matrix.exponent) if matrix.exponent else inverse.data
        return inverse

    def _singular_solver(self) -> Solver:
        matrix, known = self._checked.matrix, self._known
        if "solver" not in known:
            names = [each.name for each in exact_candidates(matrix)]
            known["solver"] = Solver(matrix.as_given(), candidates=names, threads=self._threads, service="")
        solver: Solver = known["solver"]
        return solver


def _own_copy(A: Any, after: Matrix | None = None) -> Matrix:
    matrix = as_matrix(A, copy=True, after=after)
    matrix.given = None  # no residual is reported, so the order of its terms does not matter
    return matrix


def _allows_for_transpose(factors: LDU, matrix: Matrix) -> bool:
    """A layout is symmetric, but it may have left out the stored zeros of a saddle point."""
    how = factors.arrangement
    return np.array_equal(how.rows, how.columns) and (not matrix.traits.saddle or bool(matrix.rows.values.all()))


def _require_hermitian(matrix: Matrix, purpose: str) -> None:
    if not matrix.traits.hermitian:
        kind = "Hermitian" if matrix.traits.is_complex else "symmetric"
        raise np.linalg.LinAlgError(
            f"{purpose} needs a {kind} matrix, with both of its triangles stored, and A is not one."
        )


def _is_definite(checked: CheckedFactors) -> bool:
    n = checked.matrix.n
    return bool(checked.matrix.diagonal.real.min() > 0 and checked.inertia() == (n, 0, 0))


def _require_definite(checked: CheckedFactors, purpose: str) -> None:
    _require_hermitian(checked.matrix, purpose)
    if not _is_definite(checked):
        raise np.linalg.LinAlgError(
            f"{purpose} needs a positive definite matrix, and A is not one, to working precision."
        )
