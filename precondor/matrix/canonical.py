"""The one form in which the library holds a matrix, and the checks on the way there."""

import hashlib
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows, csr_of, empty_rows, rows_of, trimmed
from precondor.compiled.vectors import magnitude
from precondor.errors import InputError, TooLargeError
from precondor.lazy import cached_property
from precondor.matrix.traits import NO_ENTRY, Traits, traits_of

MAX_INDEX = 2**31 - 1
# Inside 2^±40 no square of an entry comes near overflow, so such a matrix is used without a copy.
_SAFE_EXPONENT = 40
_WORKING_TYPES = np.dtype(np.float64), np.dtype(np.complex128)
_TIDY, _UNSORTED, _CORRUPT = range(3)
_CORRUPT_MESSAGE = "A's index arrays are corrupt: they point outside the matrix or its entries."
_OPERATOR_MESSAGE = (
    "A is an operator, but a preconditioner is built from the entries of a matrix. "
    "solve and Solver take it with approximation=, an assembled matrix that resembles it, or else the identity."
)
_FEW_ENTRIES = 50_000


class Matrix:
    """A square, finite float64 or complex128 matrix in sorted CSR, without repeats; stored zeros are kept.

    It equals the caller's matrix times 2^-exponent. It may share the caller's arrays, and never writes to them.
    `given` is the caller's matrix, if its product with a vector adds the terms in another order than ours.
    """

    def __init__(
        self, rows: Rows, diagonal_at: Array, diagonal: Array, row_max: Array, exponent: int, copied_bytes: int
    ) -> None:
        self.copied_bytes = copied_bytes
        self.given: Any = None
        self.sorted_here = False
        self.rows = rows
        self.diagonal_at = diagonal_at
        self.diagonal = diagonal
        self.row_max = row_max
        self.exponent = exponent
        self.n = len(rows.starts) - 1
        self.nnz = len(rows.values)
        self.dtype = rows.values.dtype

    @cached_property
    def csr(self) -> Any:
        return csr_of(self.rows, self.n)

    @cached_property
    def pattern(self) -> bytes:
        return digest_of(self.rows.starts, self.rows.columns)

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.rows, self.diagonal_at, self.diagonal, self.row_max)

    @cached_property
    def row_scale(self) -> Array:
        """An empty row counts like the largest. The floor keeps the squares of scaled entries finite."""
        largest = float(self.row_max[self.row_max.argmax()]) or 1.0
        if self.row_max[self.row_max.argmin()] > 1e-140 * largest:
            return 1 / self.row_max
        return 1 / np.where(self.row_max > 0, np.maximum(self.row_max, 1e-140 * largest), largest)

    def as_given(self) -> Any:
        """In the caller's units."""
        if self.given is not None:
            return self.given
        values = self.rows.values
        return csr_of(
            self.rows._replace(values=times_power_of_two(values, self.exponent) if self.exponent else values), self.n
        )

    def as_complex(self) -> "Matrix":
        rows = self.rows._replace(values=self.rows.values.astype(np.complex128))
        copied = self.copied_bytes + rows.values.nbytes
        matrix = Matrix(rows, self.diagonal_at, self.diagonal + 0j, self.row_max, self.exponent, copied)
        matrix.given = self.given
        return matrix

    def with_stored_diagonal(self) -> "Matrix":
        """With a stored zero for each diagonal entry that is missing."""
        missing, (starts, columns, values) = np.flatnonzero(self.diagonal_at == NO_ENTRY), self.rows
        if not missing.size:
            return self
        own = self.csr[missing]
        is_before = own.indices < np.repeat(missing, np.diff(own.indptr))
        places = starts[missing] + np.diff(np.append(0, np.cumsum(is_before))[own.indptr])
        starts = starts + np.searchsorted(missing, np.arange(self.n + 1)).astype(starts.dtype)
        rows = Rows(starts, np.insert(columns, places, missing), np.insert(values, places, 0))
        return _canonical(csr_of(rows, self.n), copy=False)

    def adjoint(self) -> "Matrix":
        """The conjugate transpose, in the same units; this very matrix if they are equal to the last bit."""
        csr = self.csr.T.tocsr()
        np.conjugate(csr.data, out=csr.data)
        # The caller's matrix may add the terms of a column in another order than those of a row.
        if self.given is None and all(map(np.array_equal, rows_of(csr), self.rows)):
            return self
        matrix = _canonical(csr, copy=False)
        matrix.exponent, matrix.copied_bytes = self.exponent, csr.data.nbytes + csr.indices.nbytes
        if self.given is not None:
            matrix.given = self.given.T.conj(copy=False)
            matrix.copied_bytes += 2 * self.given.data.nbytes
        return matrix


def digest_of(*arrays: Array) -> bytes:
    """Unlike a reference, a digest keeps no old matrix alive, and notices arrays that were changed in place."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.data)
    return digest.digest()


def as_matrix(A: Any, *, copy: bool = False, after: Matrix | None = None) -> Matrix:
    """Checks any SciPy sparse matrix or dense array, and brings it to the canonical form.

    `after` is an earlier copy, which lends its indices and their digest if A has the same.
    """
    if isinstance(A, Matrix):
        return A
    matrix = _canonical(A, copy, after)
    if after and matrix.rows.starts is after.rows.starts and "pattern" in vars(after):
        matrix.pattern = after.pattern
    layout = getattr(A, "format", "")
    reordered = matrix.sorted_here if layout == "csr" else layout in ("coo", "bsr", "dia")
    if not matrix.exponent and (reordered or (layout == "csc" and matrix.nnz < A.nnz)):
        matrix.given = A.copy() if copy else A
        matrix.copied_bytes += copy * 2 * A.data.nbytes
    return matrix


def _canonical(A: Any, copy: bool, after: Matrix | None = None) -> Matrix:
    by_columns = _is_small_by_columns(A)
    source = A if by_columns else as_csr(A)
    rows, n = rows_of(source), source.shape[0]
    if rows.values.dtype not in _WORKING_TYPES:
        rows = rows._replace(values=rows.values.astype(working_dtype(rows.values.dtype, "A")))
    if by_columns:
        columns, rows = rows, empty_rows(n, len(rows.values), rows.values.dtype)
        if len(columns.starts) != n + 1 or not _transpose(columns, rows):
            raise InputError(_CORRUPT_MESSAGE)
    if after and all(map(np.array_equal, rows[:2], after.rows[:2])):
        rows = after.rows._replace(values=rows.values.copy() if copy else rows.values)
    elif copy:
        rows = Rows(*(part.copy() for part in rows))
    shared = source is A and not (copy or by_columns) and A.dtype == rows.values.dtype and A.indices.dtype == np.int32
    return matrix_of(rows, n, shared, after)


def matrix_of(rows: Rows, n: int, shared: bool = True, after: Matrix | None = None) -> Matrix:
    """From rows in a working type. Unless they are `shared` with someone else, they count as a copy."""
    diagonal_at, diagonal, row_max = np.empty(n, np.int32), np.empty(n, rows.values.dtype), np.empty(n)
    state = survey_rows(rows, diagonal_at, diagonal, row_max) if len(rows.starts) == n + 1 else _CORRUPT
    if state == _CORRUPT:
        raise InputError(_CORRUPT_MESSAGE)
    if not rows.starts[n] == len(rows.columns) == len(rows.values):
        rows = trimmed(rows)
    size = rows.values.nbytes + rows.columns.nbytes
    matrix = Matrix(rows, diagonal_at, diagonal, row_max, 0, 0 if shared else size)
    if state == _UNSORTED:
        tidy = matrix.csr.copy()
        tidy.sum_duplicates()
        matrix = _canonical(tidy, False, after)
        matrix.copied_bytes += size
        matrix.sorted_here = True
        return matrix
    largest = float(row_max[row_max.argmax()])  # a third of the time of max(), at a small size
    if not math.isfinite(largest):
        row = int(np.argmin(np.isfinite(row_max)))
        entries = slice(rows.starts[row], rows.starts[row + 1])
        worst = entries.start + np.argmax(np.abs(rows.values[entries]))
        raise InputError(f"A[{row}, {rows.columns[worst]}] is {rows.values[worst]}; entries must be finite.")
    exponent = math.frexp(largest)[1]
    if abs(exponent) <= _SAFE_EXPONENT:
        return matrix
    scaled_max = times_power_of_two(row_max, -exponent)
    if (lost := (scaled_max < 1e-305) & (row_max > 0)).any():
        raise InputError(f"Row {lost.argmax()} of A is over 1e305 times smaller than the largest; scale the rows.")
    rows = rows._replace(values=times_power_of_two(rows.values, -exponent))
    return Matrix(rows, diagonal_at, times_power_of_two(diagonal, -exponent), scaled_max, exponent, size)


def transposed(rows: Rows) -> Rows:
    """Of a square matrix."""
    made = empty_rows(len(rows.starts) - 1, len(rows.values), rows.values.dtype)
    _transpose(rows, made)
    return made


def _is_small_by_columns(A: Any) -> bool:
    """SciPy takes over 0.1 ms to check and convert any CSC matrix."""
    if getattr(A, "format", "") != "csc" or A.indices.dtype != np.int32:
        return False
    return bool(0 < A.shape[0] == A.shape[1] and len(A.indices) == len(A.data) < _FEW_ENTRIES)


def working_dtype(dtype: Any, name: str) -> Any:
    if dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, but its dtype is {dtype}.")
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def times_power_of_two(values: Array, exponent: int) -> Array:
    """A new array; exact unless the result overflows or underflows."""
    with np.errstate(over="ignore", under="ignore"):
        if abs(exponent) < 1000:
            return values * 2.0**exponent
        scaled: Array = np.ldexp(np.ascontiguousarray(values).view(np.float64), exponent)
    return scaled.view(values.dtype)


def as_array(values: Any, name: str) -> Array:
    """Dense float64 or complex128, with every entry finite."""
    array = values if type(values) is np.ndarray and values.dtype in _WORKING_TYPES else _converted(values, name)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        place = tuple(int(i) for i in np.argwhere(~np.isfinite(array))[0])
        raise InputError(f"{name}[{', '.join(map(str, place))}] is {array[place]}; entries must be finite.")
    return array


def _converted(values: Any, name: str) -> Array:
    if not sp.issparse(values) and (hasattr(values, "todense") or getattr(values, "is_sparse", False) is True):
        raise InputError(f"{name} is a sparse {type(values).__name__} of another package; convert it to SciPy's.")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; fill them first.")
    try:
        array = np.asarray(values.toarray() if sp.issparse(values) else values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from error
    return array.astype(working_dtype(array.dtype, name), copy=False)


def as_columns(values: Any, name: str, n: int) -> Array:
    """One vector of n numbers, or several side by side."""
    array = as_array(values, name)
    if array.ndim not in (1, 2) or array.shape[0] != n or array.size == 0:
        raise InputError(f"{name} has shape {array.shape}, but A needs ({n},) or ({n}, k).")
    return array


def as_csr(A: Any, square: bool = True) -> Any:
    """It may be A itself, and then its indices are not yet checked."""
    if not (is_sparse := sp.issparse(A)):
        if hasattr(A, "matvec"):
            raise InputError(_OPERATOR_MESSAGE)
        A = as_array(A, "A")
    shape = A.shape
    is_matrix = len(shape) == 2 and 0 not in shape
    if not is_matrix or (square and shape[0] != shape[1]):
        hint = " For a least-squares solution, use precondor.lstsq." * is_matrix
        raise InputError(
            f"A must be a {'square ' * square}matrix with at least one row, but its shape is {A.shape}.{hint}"
        )
    if not is_sparse:
        return sp.csr_array(A)
    if max(*shape, A.size) > MAX_INDEX:
        raise TooLargeError(f"A has more than {MAX_INDEX:,} rows or stored entries.")
    try:
        if A.format == "coo":
            # Repeats are added in floating point, where small integers cannot wrap round.
            A = sp.coo_array((A.data.astype(working_dtype(A.dtype, "A")), A.coords), shape=A.shape)
        elif A.format in ("csc", "bsr") or (A.format == "csr" and A.indices.dtype != np.int32):
            # Conversion and narrowing trust the indices.
            type(A)((A.data, A.indices, A.indptr), shape=A.shape).check_format()
    except ValueError as error:
        raise InputError(f"A's arrays are corrupt: {error}") from error
    return A.tocsr()


@sparse_kernel
def _transpose(given: Rows, made: Rows) -> bool:
    """False if the indices are corrupt. `made` starts empty."""
    n = len(made.starts) - 1
    for j in range(n):
        if not given.starts[0] == 0 <= given.starts[j] <= given.starts[j + 1] <= len(given.columns):
            return False
    for i in given.columns[: given.starts[n]]:
        if i >= n:
            return False
        made.starts[i] += 1
    for i in range(n):
        made.starts[i + 1] += made.starts[i]
    for j in range(n - 1, -1, -1):
        k, first = unsigned(given.starts[j + 1]), unsigned(given.starts[j])
        while k > first:
            k = opaque(k - unsigned(1))
            at = made.starts[given.columns[k]] = np.uint32(made.starts[given.columns[k]] - 1)
            made.columns[at], made.values[at] = j, given.values[k]
    return True


@sparse_kernel
def survey_rows(rows: Rows, diagonal_at: Array, diagonal: Array, row_max: Array) -> int:
    """Checks the indices, and finds each row's diagonal and largest magnitude (infinite for a NaN)."""
    starts, columns, values = rows
    n, stored = len(row_max), min(len(columns), len(values))
    disorder = 0
    if starts[0] != 0 or starts[n] > stored:
        return _CORRUPT
    for i in range(n):
        k, end = unsigned(starts[i]), unsigned(starts[i + 1])
        if k > end or end > stored:
            return _CORRUPT
        largest, total, previous, found = 0.0, 0.0, -1, NO_ENTRY
        while k < end:
            j, size = signed(columns[k]), magnitude(values[k])
            disorder |= j - previous - 1  # negative if ever a column does not rise
            found = signed(k) if j == i else found
            largest = size if size > largest else largest
            previous, total, k = j, total + size, opaque(k + unsigned(1))
        if previous >= n:
            return _CORRUPT
        diagonal_at[i], diagonal[i] = found, values[found] if found != NO_ENTRY else 0
        row_max[i] = largest if total == total else math.inf
    for k in range(starts[n] if disorder < 0 else 0):
        if columns[k] >= n:
            return _CORRUPT
    return _UNSORTED if disorder < 0 else _TIDY
