"""(BᴴB + δ²I)⁻¹, for a B with columns of about unit length, from a factorisation of the augmented system.

    ⎡ δ²/α   Bᴴ ⎤
    ⎣  B     -α ⎦

The quick form eliminates B's short rows beforehand, and factorises what is left by Cholesky or LDLᵀ. That squares the
condition number. The stable form keeps every row, takes a small α (Björck, 1967), and pivots freely.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.backends.native.backend import Native
from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.sparse import bytes_of
from precondor.core.options import Options
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.lazy import cached_property
from precondor.least_squares.lsmr import Map
from precondor.matrix.canonical import as_matrix

_LONG_ROW, _MOST_LONG_ROWS = 4, 0.25  # a long row's clique has this multiple of n entries; and their share of n
_PRODUCT_WORK, _ENTRY_WORK = 3.0, 30.0  # for each multiplication of BᴴB, and for each entry until it is checked
_COPIES, _SAMPLED = 3, 40


class Form(NamedTuple):
    """δ makes a rank-deficient B factorisable. LSMR takes it out again."""

    factorisation: str
    alpha: float
    delta: float
    reduced: bool


QUICK, STABLE = Form("cholesky", 1.0, 3e-7, reduced=True), Form("lu", 1e-7, 1e-10, reduced=False)


class Factors(NamedTuple):
    form: Form
    inverse: Map
    work: float  # of one application
    memory: float


class _Plan(NamedTuple):
    kept: Array  # the rows that are not eliminated beforehand
    entries: float
    forming: float  # work


class Augmented:
    """Keeps its analysis if the factorisation is refused, so that asking again costs little."""

    def __init__(self, B: Any, form: Form, options: Options) -> None:
        self._B, self.form, self._options = B, form, options

    @property
    def analysis_work(self) -> float:
        return self._plan.forming + work.ordering(int(self._plan.entries), self._B.shape[1])

    def factorise(self, budget: Budget, limit: float, memory: float) -> Factors:
        """Raises Halt if that needs more work than `limit`, or more bytes than `memory`."""
        if "_backend" not in vars(self):
            budget.memory = memory
            budget.require(
                _COPIES * bytes_of(self._plan.entries, sum(self._B.shape), self._B.dtype), "the augmented system"
            )
            budget.commit(self._plan.forming, "the augmented system")
        backend, n = self._backend, self._B.shape[1]
        matrix = backend.matrix
        held = bytes_of(matrix.nnz, matrix.n, matrix.dtype)
        backend.memory = memory - held
        prepared = backend.set_up(self.form.factorisation, budget, limit)
        operator, padded = prepared.system.inverse, np.zeros(matrix.n, matrix.dtype)
        unit = math.ldexp(1 / self.form.alpha, -matrix.exponent)

        def inverse(v: Array) -> Array:
            np.multiply(v, unit, out=padded[:n])
            x = operator(padded)[:n]
            raise_pending()
            return x

        return Factors(self.form, inverse, operator.work, held + prepared.memory)

    @cached_property
    def _plan(self) -> _Plan:
        (m, n), lengths = self._B.shape, np.diff(self._B.indptr).astype(float)
        long = lengths**2 > _LONG_ROW * n
        kept = long & (long.sum() <= _MOST_LONG_ROWS * n) if self.form.reduced else np.ones(m, bool)
        multiplications = float(np.square(lengths[~kept]).sum())
        entries = multiplications * _distinct_share(self._B, ~kept, lengths) + (2 * lengths[kept] + 1).sum() + n
        return _Plan(kept, entries, _PRODUCT_WORK * multiplications + _ENTRY_WORK * entries)

    @cached_property
    def _backend(self) -> Native:
        B, kept, (_, alpha, delta, _) = self._B, self._plan.kept, self.form
        short, long = (B[~kept], B[kept]) if kept.any() else (B, None)
        # Transposing sorts the rows faster than sorting does.
        corner = (short.T.tocsr() @ short.conj(copy=False)).T.tocsr() + delta**2 * sp.eye_array(
            B.shape[1], format="csr"
        )
        corner.data /= alpha
        if long is None:
            return Native(as_matrix(corner), self._options)
        whole = sp.block_array([[corner, long.conj().T], [long, -alpha * sp.eye_array(long.shape[0])]], format="csr")
        return Native(as_matrix(whole), self._options)


def _distinct_share(B: Any, rows: Array, lengths: Array) -> float:
    """The entries of these rows' BᴴB for each multiplication, from a sample of its columns."""
    sample = np.zeros(B.shape[1], bool)
    sample[:: B.shape[1] // _SAMPLED | 1] = True
    at = np.flatnonzero(sample[B.indices])
    met = np.searchsorted(B.indptr, at, "right") - 1
    counted = rows[met]
    picks = sp.csr_array((np.ones(counted.sum()), (B.indices[at[counted]], met[counted])), B.shape[::-1])
    return float((picks @ B).nnz / max(lengths[met[counted]].sum(), 1))
