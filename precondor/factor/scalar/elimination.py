"""Computes a row of L and a column of U in each step. It searches for nothing, so it serves any number of matrices."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.factor.scalar.skeleton import FILL, NO_CORE, Lists, Skeleton

_SLICE = SLICE_WORK // 2  # pairs of multiplications


class Factor(NamedTuple):
    """Of a diagonal block, L·D·U. Both triangles have unit diagonals, and the layout of `below`."""

    bounds: Array
    below: Lists
    lower: Array
    upper: Array
    inverse_pivots: Array
    coupling: Rows


class Limits(NamedTuple):
    """Scaling changes no digit while the pivots are fixed, so it enters only where they are judged."""

    least: Array  # for each pivot
    column_scale: Array
    growth: float  # of a scaled entry of U


class _Scratch(NamedTuple):
    w: Array  # the row and the column in hand, interleaved
    ends: Array  # of the columns so far
    largest: Array  # in each row of U, with only the column's own scale


def factorise(values: Array, skeleton: Skeleton, limits: Limits, budget: Budget) -> tuple[Factor, float] | None:
    """With the largest scaled entry of U. None if a pivot is too small."""
    n, dtype, bounds = len(skeleton.diagonal), values.dtype, skeleton.bounds
    lower, upper = np.empty((2, len(skeleton.below.members)), dtype)
    coupling = skeleton.coupling._replace(values=values.take(skeleton.coupling.values))
    factor = Factor(bounds, skeleton.below, lower, upper, np.ones(n, dtype), coupling)
    scratch = _Scratch(np.zeros(2 * n, dtype), skeleton.below.starts[:-1].copy(), np.zeros(n))
    core = (n, n) if skeleton.core == NO_CORE else bounds[skeleton.core : skeleton.core + 2].tolist()
    for step, end in ((0, core[0]), (core[1], n)):
        while step < end:
            reached, pairs = _eliminate(values, skeleton, factor, limits, scratch, step, end)
            entries = 2 * int(skeleton.before.starts[abs(reached)] - skeleton.before.starts[step])
            budget.spend(work.scalar_lu(entries, 2 * pairs, abs(reached) - step, dtype.kind == "c"))
            if reached < 0:
                return None
            step = reached
    with np.errstate(all="ignore"):
        growth = float((scratch.largest / limits.column_scale).max())
    return (factor, growth) if growth < limits.growth else None


@sparse_kernel
def _entry(values: Array, source: int) -> Any:
    """Without a branch, which could not be predicted."""
    return values[unsigned(max(source, 0))] * (source != FILL)


@sparse_kernel
def _eliminate(
    values: Array, skeleton: Skeleton, f: Factor, limits: Limits, s: _Scratch, first: int, end: int
) -> tuple[int, int]:
    """Returns the next step, negated if a pivot was negligible, and the pairs of multiplications done."""
    (starts, below), before, sources, w = f.below, skeleton.before, skeleton.sources, s.w
    one, two, pairs = unsigned(1), unsigned(2), 0
    for i in range(first, end):
        pivot, scale = _entry(values, skeleton.diagonal[i]), limits.column_scale[i]
        for e in range(unsigned(before.starts[i]), unsigned(before.starts[i + 1])):
            k = unsigned(before.members[e])
            left = w[two * k] + _entry(values, sources[two * e])
            above = w[two * k + one] + _entry(values, sources[two * e + one])
            w[two * k] = w[two * k + one] = 0
            at, stop = unsigned(starts[k]), unsigned(s.ends[k])
            pairs += signed(stop - at) + 1
            while at < stop:
                j = two * unsigned(below[at])
                w[j], w[j + one] = w[j] - left * f.upper[at], w[j + one] - above * f.lower[at]
                at = opaque(at + one)
            above *= f.inverse_pivots[k]
            f.lower[stop], f.upper[stop], s.ends[k] = left * f.inverse_pivots[k], above, stop + one
            pivot -= left * above
            s.largest[k] = max(s.largest[k], (abs(above.real) + abs(above.imag)) * scale)
        if not limits.least[i] < abs(pivot.real) + abs(pivot.imag) < np.inf:
            return -i - 1, pairs
        f.inverse_pivots[i] = 1 / pivot
        if pairs > _SLICE:
            return i + 1, pairs
    return end, pairs
