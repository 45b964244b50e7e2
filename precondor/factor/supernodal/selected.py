"""The entries of B⁻¹ that lie on the pattern of its factors (Takahashi, Fagan and Chin, 1973).

G = B⁻ᵀ takes the layout of the factor, with each square in full. With V = Uᵀ, a panel's pivots 1 and its other rows 2,

    G₂₁ = -G₂₂·V₂₁·V₁₁⁻¹,    G₁₁ = L₁₁⁻ᵀ·(D⁻¹ + L₂₁ᵀ·G₂₂·V₂₁)·V₁₁⁻¹,

and G₁₂ᵀ is the same with L and V exchanged. G₂₂ lies in the panels that this one updated. So the panels go in reverse,
and each hands its part of G₂₂·V₂₁ back to its sources. For a Hermitian B, the same is done for B⁻¹ itself.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from precondor.compiled.blas import (
    CONJUGATED,
    LEFT,
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    UNIT,
    Blas,
    blas_for,
    fortran,
    serial_blas,
)
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import at
from precondor.compiled.sparse import Rows, rows_of
from precondor.compiled.squares import mirrored
from precondor.compiled.tiles import Columns
from precondor.cost.budget import SLICE_WORK
from precondor.factor.supernodal.elimination import Side, side_of
from precondor.factor.supernodal.factor import INVERSE_BELOW, INVERSE_DIAGONAL, Factor
from precondor.factor.supernodal.ldu import LDU

_SLICE = 10 * SLICE_WORK  # multiplications


class _Job(NamedTuple):
    factor: Factor
    planned: Array
    updates: Array
    inverse: Array  # G
    wanted: tuple[Side, Side]  # their values are written
    blas: Blas
    local: Array  # for each half: the place of a row, or of a column, in the panel at hand
    places: Array
    gathered: Array


def selected_inverse(factors: LDU, pattern: Any) -> Any:
    """A⁻¹ on a pattern in CSR, whose transpose the layout must allow for."""
    factor, layout, how, dtype = factors
    by_columns = sp.csr_array(
        (np.arange(pattern.nnz, dtype=np.int32), pattern.indices, pattern.indptr), pattern.shape
    ).tocsc()
    below, above = (Rows(*rows_of(each)[:2], np.zeros(pattern.nnz, dtype)) for each in (pattern, by_columns))
    tallest, widest = int(factor.panels["height"].max()), int(factor.panels["summed"].max())
    job = _Job(
        factor,
        layout.panels,
        layout.updates,
        np.zeros(len(factor.values), dtype),
        (side_of(below, how.transposed()), side_of(above, how)),
        blas_for(dtype),
        np.empty((factor.halves, layout.n), np.int32),
        np.empty((factor.halves, tallest), np.int64),
        np.empty((factor.halves, tallest * widest), dtype),
    )
    left = len(factor.panels)
    with serial_blas():
        while left:
            left = _invert(job, left, _SLICE)
    below.values[by_columns.data] += above.values
    return sp.csr_array((below.values, pattern.indices, pattern.indptr), pattern.shape)


@kernel
def _finish(job: _Job, p: int) -> None:
    """From -G₂₂·V₂₁, which lies where G₂₁ belongs."""
    f, panel, (gemm, trsm) = job.factor, job.factor.panels[p], job.blas
    k, h, turned = signed(panel.width), signed(panel.height), CONJUGATED if f.hermitian else TRANSPOSED
    for half in range(f.halves):
        offset, opposite = (panel.upper, panel.lower) if half else (panel.lower, panel.upper)
        g, own, other = at(job.inverse, offset), at(f.values, offset), at(f.values, opposite)
        for t in range(k):
            g[t * h + t], beside = f.pivots[INVERSE_DIAGONAL, panel.slot + t], f.pivots[INVERSE_BELOW, panel.slot + t]
            if beside != 0:
                g[t * h + t + 1], g[(t + 1) * h + t] = beside, mirrored(beside, f.hermitian)
        fortran(gemm, (turned, PLAIN, k, k, h - k, -1.0, at(own, k), h, at(g, k), h, 1.0, g, h))
        if k > 1:
            fortran(trsm, (LEFT, LOWER, turned, UNIT, k, k, 1.0, own, h, g, h))
            fortran(trsm, (RIGHT, LOWER, PLAIN, UNIT, h, k, 1.0, other, h, g, h))
    lower, upper = at(job.inverse, panel.lower), at(job.inverse, panel.upper)
    for c in range(k, panel.summed):
        for r in range(k):
            lower[c * h + r], upper[c * h + r] = (
                mirrored(upper[r * h + c], f.hermitian),
                mirrored(lower[r * h + c], f.hermitian),
            )


@kernel
def _hand_back(job: _Job, p: int, s: int, offset: int, n: int, lower: Columns, upper: Columns) -> None:
    """The source's n rows from `offset` on are columns of panel p. Their part of G is gathered in the last two."""
    f, target, source = job.factor, job.factor.panels[p], job.factor.panels[s]
    k, h, m, turned = (
        signed(source.width),
        signed(source.height),
        signed(source.height) - offset,
        CONJUGATED if f.hermitian else TRANSPOSED,
    )
    for half in range(f.halves):
        for i in range(offset, h):
            name = f.names[half, source.slot + i] if i < source.summed else f.rows[source.rows + i]
            job.places[half, i - offset] = job.local[half, name]
    for half in range(f.halves):
        g, rows, part = (
            at(job.inverse, target.upper if half else target.lower),
            at(job.places[half], 0),
            upper if half else lower,
        )
        for j in range(n):
            column, out = at(g, job.places[f.halves - 1 - half, j] * target.height), at(part.values, j * part.stride)
            for i in range(m):
                out[i] = column[rows[i]]
    for half in range(f.halves):
        own, opposite = (source.upper, source.lower) if half else (source.lower, source.upper)
        (a, stride), across = (upper, lower.values) if half else (lower, upper.values)
        g, v = at(job.inverse, own + offset), at(f.values, opposite + offset)
        fortran(job.blas.gemm, (PLAIN, PLAIN, m, k, n, -1.0, a, stride, v, h, 1.0, g, h))
        if m > n:
            fortran(job.blas.gemm, (turned, PLAIN, n, k, m - n, -1.0, at(across, n), stride, at(v, n), h, 1.0, g, h))


@kernel
def _read_out(job: _Job, p: int) -> None:
    """The wanted entries that the elimination would have assembled into this panel."""
    f, plan, panel = job.factor, job.planned[p], job.factor.panels[p]
    for half in range(2):
        side, own, other = job.wanted[half], min(half, f.halves - 1), min(1 - half, f.halves - 1)
        (starts, columns, values), g = side.entries, at(job.inverse, panel.upper if half else panel.lower)
        for q in range(plan.first, plan.first + plan.width):
            column = at(g, signed(job.local[other, q] * panel.height))
            for k in range(starts[side.order[q]], starts[side.order[q] + 1]):
                name = signed(side.place[columns[k]])
                if name >= plan.first + half * plan.width:
                    entry = mirrored(column[signed(job.local[own, name])], f.hermitian and half == 0)
                    values[k] = entry * (side.own[q] * side.other[name])


@kernel
def _invert(job: _Job, left: int, allowed: float) -> int:
    """Goes on from panel `left` - 1. Returns how many are left once it has done the multiplications allowed."""
    f = job.factor
    while left and allowed > 0:
        p = left = left - 1
        panel = f.panels[p]
        _finish(job, p)
        for half in range(f.halves):
            for i in range(panel.height):
                job.local[half, f.names[half, panel.slot + i] if i < panel.summed else f.rows[panel.rows + i]] = i
        _read_out(job, p)
        for u in range(job.planned[p].updates, job.planned[p + 1].updates):
            s = signed(job.updates[u].source)
            source, k, h = f.panels[s], signed(f.panels[s].width), signed(f.panels[s].height)
            if job.planned[s].parent == p and source.summed > k:
                lower, upper = at(job.inverse, source.lower + k * h + k), at(job.inverse, source.upper + k * h + k)
                _hand_back(job, p, s, k, signed(source.summed) - k, Columns(lower, h), Columns(upper, h))
            offset = signed(job.updates[u].offset + source.summed - job.planned[s].width)
            lower, upper = at(job.gathered[0], 0), at(job.gathered[f.halves - 1], 0)
            _hand_back(
                job, p, s, offset, signed(job.updates[u].count), Columns(lower, h - offset), Columns(upper, h - offset)
            )
        allowed -= job.planned[p].multiplications
    return left
