"""Factorises for SciPy's callers, and keeps the analyses of the patterns that they have used."""

import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import SuperLU as TheirFactors

from precondor.api.checked_factors import Analyses, CheckedFactors, solved_as_scipy
from precondor.compiled import ahead
from precondor.compiled.jit import Array
from precondor.compiled.traces import traces
from precondor.lazy import cached_property
from precondor.locks import Lock
from precondor.matrix.canonical import as_matrix
from precondor.patching.stand_in import Compressed, Declined, NotReady

_MOST_PATTERNS, _MOST_BYTES = 16, 2**28
_LONGEST_REST = 64  # calls on a pattern that go straight to SciPy, after its matrices were singular
_SINGULAR = "the matrix is singular, or nearly so"


class _Known:
    def __init__(self) -> None:
        self.analyses: Analyses | None = None  # None too while a thread is using them
        self.rest = self.next_rest = 0


class Server:
    def __init__(self) -> None:
        self._known: dict[tuple[bytes, str], _Known] = {}  # the latest is last
        self._lock, self._call = Lock(), threading.local()

    def run(self, A: Compressed, call: Callable[[], Any], may_compile: Callable[[], bool]) -> tuple[Any, str]:
        """Also says whether the pattern was known."""
        is_complex = A.data.dtype.kind == "c"
        wanted = (name for name in traces() if name.endswith("splu") and name.startswith("complex") == is_complex)
        with np.errstate(all="ignore"):
            try:
                with ahead.without_pausing(wanted):
                    result = call()
            except ahead.NotCompiled:
                if not may_compile():
                    raise NotReady("quicker than compiling our kernels") from None
                result = call()
        return result, "a known pattern" if self._call.was_known else "a new pattern"

    def solve(self, A: Compressed, b: Array) -> Array:
        if not (b.ndim <= 2 and b.size and b.dtype == A.data.dtype and np.isfinite(b).all()):
            raise Declined("b is empty or not finite")
        return np.asfortranarray(solved_as_scipy(self._factors(A), b, b.dtype, "N"))

    def factorise(self, A: Compressed, theirs: Callable[[], Any], on_reading: Callable[[], None]) -> "SuperLU":
        return SuperLU(self._factors(A), A.data.dtype, theirs, on_reading)

    def _factors(self, A: Compressed) -> CheckedFactors:
        layout = sp.csc_array if A.by_columns else sp.csr_array
        matrix = as_matrix(layout((A.data, A.indices, A.indptr), shape=(A.n, A.n)))
        matrix.given, key = None, (matrix.pattern, matrix.dtype.kind)
        with self._lock:
            known = self._known[key] = self._known.pop(key, _Known())
            analyses, known.analyses = known.analyses, None
            is_resting, known.rest = known.rest > 0, max(known.rest - 1, 0)
            self._trim()
        self._call.was_known = analyses is not None
        factors = None if is_resting else CheckedFactors.if_regular(matrix, analyses)
        with self._lock:
            known.analyses = factors.release_analyses() if factors else analyses
            if not is_resting:
                known.rest = 0 if factors else known.next_rest
                known.next_rest = 0 if factors else min(2 * known.next_rest + 1, _LONGEST_REST)
            self._trim()
        if factors is None:
            raise Declined(_SINGULAR)
        return factors

    def _trim(self) -> None:
        known = self._known
        while (
            len(known) > _MOST_PATTERNS
            or sum(each.analyses.nbytes for each in known.values() if each.analyses) > _MOST_BYTES
        ):
            del known[next(iter(known))]


class SuperLU:
    """Solves with our factors. Whatever else is asked of it goes to SciPy's, which are then made."""

    def __init__(
        self, factors: CheckedFactors, dtype: Any, theirs: Callable[[], Any], on_reading: Callable[[], None]
    ) -> None:
        self._factors, self._dtype, self._make_theirs, self._on_reading = factors, dtype, theirs, on_reading
        self.shape = factors.matrix.n, factors.matrix.n

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`."""
        return TheirFactors

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        is_usual = isinstance(rhs, np.ndarray) and np.can_cast(rhs.dtype, self._dtype) and trans in ("N", "T", "H")
        if not (is_usual and rhs.ndim in (1, 2) and len(rhs) == self.shape[0] and rhs.size):
            return self._theirs.solve(rhs, trans)
        x = np.asfortranarray(solved_as_scipy(self._factors, np.asarray(rhs), self._dtype, trans))
        return x if type(rhs) is np.ndarray else x.view(type(rhs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(TheirFactors, name):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        self._on_reading()
        if isinstance(found := getattr(self._theirs, name), np.ndarray):  # as in SciPy, it is a view into the factors
            return np.asarray(SimpleNamespace(__array_interface__=found.__array_interface__, owner=self))
        return found

    @cached_property
    def _theirs(self) -> Any:
        return self._make_theirs()
