"""A supernodal factorisation as two sparse triangles."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.factor.supernodal.factor import BELOW, DIAGONAL, Factor
from precondor.factor.supernodal.ldu import LDU


class Triangles(NamedTuple):
    """In SciPy's terms: A[i, j] is (L·U)[perm_r[i], perm_c[j]], and L has a unit diagonal."""

    L: Any
    U: Any
    perm_r: Array
    perm_c: Array


def triangles_of(factors: LDU) -> Triangles:
    factor, how, taken = factors.factor, factors.arrangement, factors.factor.taken
    rows, columns = how.rows[factor.names[0, taken]], how.columns[factor.names[-1, taken]]
    L = _unit_triangle(factor, 0)
    U = (L.conj() if factor.hermitian else L).T if factor.halves == 1 else _unit_triangle(factor, 1).T
    d, e = factor.pivots[DIAGONAL, taken], factor.pivots[BELOW, taken][:-1]
    D = sp.diags_array([e, d, e.conj() if factor.hermitian else e], offsets=[-1, 0, 1], format="csr")
    if len(first := np.flatnonzero(e)):
        # With its rows exchanged, a 2 × 2 pivot has an LU of its own.
        order = np.arange(len(d))
        order[first], order[first + 1] = first + 1, first
        multipliers = sp.csr_array((d[first] / e[first], (first + 1, first)), shape=D.shape)
        rows, L, D = rows[order], L[order][:, order], D[order]
        L, D = L + L @ multipliers, sp.triu(D - multipliers @ D)
    row_scale, column_scale = how.row_scale[rows], how.column_scale[columns]
    L = sp.diags_array(1 / row_scale) @ L @ sp.diags_array(row_scale)
    L.setdiag(1)
    U = sp.diags_array(1 / row_scale) @ D @ U @ sp.diags_array(1 / column_scale)
    return Triangles(L.tocsc(), U.tocsc(), np.argsort(rows).astype(np.int32), np.argsort(columns).astype(np.int32))


def _unit_triangle(factor: Factor, half: int) -> Any:
    """L or Uᵀ, numbered by the order of elimination."""
    panels, n = factor.panels, int(factor.panels["width"].sum())
    step_of = np.empty(n, np.int32)
    step_of[factor.names[half, factor.taken]] = np.arange(n)
    rows, values, counts = [], [], []
    for slot, width, summed, height, below, *offsets in panels.tolist():
        names = np.concatenate((factor.names[half, slot : slot + summed], factor.rows[below + summed : below + height]))
        columns = factor.values[offsets[half] :][: width * height].reshape(width, height)
        kept = (np.arange(height) > np.arange(width)[:, None]) & (columns != 0)
        rows.append(step_of[names][kept.nonzero()[1]])
        values.append(columns[kept])
        counts.append(kept.sum(axis=1))
    starts = np.concatenate(([0], np.cumsum(np.concatenate(counts))))
    strict = sp.csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=(n, n))
    return strict + sp.eye_array(n, format="csc")
