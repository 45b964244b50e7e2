"""A factorisation that is checked once on a probe, and then solves with a direct solver's accuracy.

Diagonal pivots are quick but may leave the factors approximate, and every solve is then refined. Where that does not
converge, free pivoting takes over. A matrix that defeats even this, or shows a null vector, is singular to working
precision, and whether it is exactly so is left to SuperLU, since a caller expects its verdict.
"""

import inspect
import math
import threading
import warnings
from functools import partial
from typing import Any

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.cost.budget import Budget
from precondor.errors import Halt, PrecondorWarning, Status
from precondor.factor.matching import has_full_matching
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.preconditioners.table import PRECONDITIONERS
from precondor.solver.accuracy.stability import Quality, quality_of, refine_to_floor
from precondor.solver.at_once import chunk_width
from precondor.solver.block_residual import by_rows
from precondor.solver.executor import Executor, Prepared
from precondor.solver.options import Options

_LARGEST_EXPONENT = 1000  # of a power of two that is itself a double
_NEARLY_SINGULAR = "A is singular to working precision, so x may have no correct digit, or be one of many that fit."


class ExactlySingular(RuntimeError):
    def __init__(self, message: str = "Factor is exactly singular") -> None:  # SciPy's words
        super().__init__(message)


class _Ours:
    def __init__(self, prepared: Prepared, dtype: Any) -> None:
        self._system, self.entries = prepared.system, int(prepared.memory / dtype.itemsize)
        self._adjoint: Operator | None = None

    def solve(self, b: Array, adjoint: bool) -> Array:
        system = self._system
        if b.ndim == 2 and b.shape[1] > 1 and system.solve_block:
            return system.solve_block(b, adjoint)
        if b.ndim == 2:
            return np.array([self.solve(column, adjoint) for column in by_rows(b.T)]).T
        if adjoint and self._adjoint is None:
            assert system.adjoint
            self._adjoint = system.adjoint()
        x = self._adjoint(b) if adjoint and self._adjoint else system.inverse(b)
        raise_pending()
        return x


class _SuperLU:
    def __init__(self, matrix: Matrix) -> None:
        from scipy.sparse.linalg import splu

        csc = matrix.csr.tocsc()
        # A structurally singular matrix can crash SuperLU.
        if not matrix.diagonal.all() and not has_full_matching(matrix.rows, Budget()):
            raise ExactlySingular
        try:
            self._lu = splu(csc)
        except RuntimeError as error:
            raise ExactlySingular from error
        self.entries = int(self._lu.nnz)

    def solve(self, b: Array, adjoint: bool) -> Array:
        x: Array = self._lu.solve(b, "H" if adjoint else "N")
        return x


class Direct:
    """Raises ExactlySingular, here or from a later solve that had to factorise again. Calls take turns."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._adjoint_matrix: Matrix | None = None
        self._untried = exact_candidates(matrix)
        self._factors: _Ours | _SuperLU | None = None
        self._qualities: dict[bool, Quality] = {}  # of those factors, for A and for its adjoint
        self._lock = threading.Lock()
        self._verified(adjoint=False)

    @property
    def entries(self) -> int:
        """About how many numbers the factors hold."""
        with self._lock:
            return self._verified(adjoint=False)[0].entries

    def solve(self, b: Array, adjoint: bool = False, refine: bool = False) -> Array:
        """For b in the matrix's dtype, of shape (n,) or (n, k). `refine` asks for that even with stable factors."""
        with self._lock:
            if b.ndim == 1 or b.shape[1] <= (width := chunk_width(self.matrix)):
                return self._solve(b, adjoint, refine)
            x, width = np.empty_like(b), math.ceil(b.shape[1] / math.ceil(b.shape[1] / width))
            for first in range(0, b.shape[1], width):
                x[:, first : first + width] = self._solve(b[:, first : first + width], adjoint, refine)
            return x

    def _solve(self, b: Array, adjoint: bool, refine: bool) -> Array:
        factors, quality = self._verified(adjoint)
        refine = quality == Quality.APPROXIMATE or (refine and quality == Quality.STABLE)
        if not (refine or self.matrix.exponent):
            return factors.solve(b, adjoint)
        # In units near 1, no square of a residual can overflow.
        columns = b.reshape(len(b), -1)
        exponents = np.frexp(np.abs(columns).max(axis=0))[1]
        columns = _shifted(columns, -exponents)
        x = by_rows(factors.solve(columns, adjoint))
        if refine and not refine_to_floor(self._side(adjoint), partial(factors.solve, adjoint=adjoint), columns, x):
            self._reject(Quality.USELESS)
            return self._solve(b, adjoint, refine)
        return _shifted(x, exponents - self.matrix.exponent).reshape(b.shape)

    def _side(self, adjoint: bool) -> Matrix:
        if adjoint and self._adjoint_matrix is None:
            self._adjoint_matrix = self.matrix.adjoint()
        return self._adjoint_matrix if adjoint and self._adjoint_matrix else self.matrix

    def _verified(self, adjoint: bool) -> tuple[_Ours | _SuperLU, Quality]:
        while self._factors is None or adjoint not in self._qualities:
            self._factors = self._factors or self._factorise()
            quality = quality_of(self._side(adjoint), partial(self._factors.solve, adjoint=adjoint))
            if quality.is_usable:
                self._qualities[adjoint] = quality
            else:
                self._reject(quality)
        return self._factors, self._qualities[adjoint]

    def _reject(self, quality: Quality) -> None:
        """Makes way for the next factorisation. The last stays, with a warning."""
        if isinstance(self._factors, _SuperLU):
            self._qualities = dict.fromkeys((False, True), Quality.SINGULAR)
            warnings.warn(_NEARLY_SINGULAR, PrecondorWarning, stacklevel=_frames_to_caller())
            return
        self._factors, self._qualities = None, {}
        hopeful = quality != Quality.SINGULAR
        self._untried = [each for each in self._untried if hopeful and each.preconditioner.pivots_freely]

    def _factorise(self) -> _Ours | _SuperLU:
        if not self.matrix.row_max.all():
            raise ExactlySingular
        # As in SciPy, the only limit on memory is the machine's.
        executor = Executor(self.matrix, Options(memory_limit=math.inf))
        while self._untried:
            try:
                return _Ours(executor.set_up(self._untried.pop(0), Budget()), self.matrix.dtype)
            except Halt as halt:
                if halt.status == Status.MEMORY_LIMIT:
                    raise MemoryError(f"A cannot be factorised: {halt.detail}.") from None
        return _SuperLU(self.matrix)


def exact_candidates(matrix: Matrix) -> list[Candidate]:
    """The factorisations that apply, the cheapest first, and those that pivot freely last."""
    rows = {name: row for name, row in PRECONDITIONERS.items() if row.exact and not row.objection(matrix.traits)}
    return [
        candidate(name) for name in sorted(rows, key=lambda name: (rows[name].pivots_freely, sum(rows[name].prior)))
    ]


def _frames_to_caller() -> int:
    """A factorisation may be rejected at several depths."""
    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, count = frame.f_back, count + 1
    return count


def _shifted(columns: Array, exponents: Array) -> Array:
    """Each column times its own power of two, as a new array that lies `by_rows`."""
    parts = by_rows(columns).view(np.float64)
    with np.errstate(all="ignore"):
        if np.abs(exponents).max() < _LARGEST_EXPONENT:
            shifted: Array = parts * np.repeat(2.0**exponents, parts.shape[1] // len(exponents))
        else:
            shifted = np.ldexp(parts, np.repeat(exponents, parts.shape[1] // len(exponents)))
    return shifted.view(columns.dtype)
