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
    row_scale: Array
    column_scale: Array
    growth: float  # of a scaled entry of U, or of L·D


class _Scratch(NamedTuple):
    w: Array  # the row and the column in hand, interleaved
    ends: Array  # of the columns so far
    largest: Array  # in each row of U and column of L·D, interleaved, without the pivot's own scale


def factorise(values: Array, skeleton: Skeleton, limits: Limits, budget: Budget) -> tuple[Factor, float] | None:
    """With the largest scaled entry. None if a pivot is too small."""
    n, dtype, bounds = len(skeleton.diagonal), values.dtype, skeleton.bounds
    lower, upper = np.empty((2, len(skeleton.below.members)), dtype)
    coupling = skeleton.coupling._replace(values=values.take(skeleton.coupling.values))
    factor = Factor(bounds, skeleton.below, lower, upper, np.ones(n, dtype), coupling)
    scratch = _Scratch(np.zeros(2 * n, dtype), skeleton.below.starts[:-1].copy(), np.zeros(2 * n))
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
        in_upper, in_lower = scratch.largest[::2] / limits.column_scale, scratch.largest[1::2] * limits.column_scale
        growth = float(np.maximum(in_upper.max(), in_lower.max()))
    return (factor, growth) if growth < limits.growth else None


@sparse_kernel
def _entry(values: Array, source: int) -> Any:
    """Without a branch, which could not be predicted."""
    return values[unsigned(max(source, 0))] * (source != FILL)


@sparse_kernel
def _take(values: Array, sources: Array, w: Array, e: int, k: int) -> tuple[Any, Any]:
    """The entries of L and U at place `e` of a row's list, as far as they have been updated."""
    one, two = unsigned(1), unsigned(2)
    left, above = w[two * k], w[two * k + one]
    w[two * k] = w[two * k + one] = 0
    return left + _entry(values, sources[two * e]), above + _entry(values, sources[two * e + one])


@sparse_kernel
def _append(f: Factor, s: _Scratch, k: int, left: Any, above: Any, scale: tuple[float, float]) -> Any:
    """Returns what the pivot loses."""
    end, above = s.ends[k], above * f.inverse_pivots[k]
    f.lower[end], f.upper[end], s.ends[k] = left * f.inverse_pivots[k], above, end + 1
    in_upper, in_lower = unsigned(2) * k, unsigned(2) * k + unsigned(1)
    s.largest[in_upper] = max(s.largest[in_upper], (abs(above.real) + abs(above.imag)) * scale[1])
    s.largest[in_lower] = max(s.largest[in_lower], (abs(left.real) + abs(left.imag)) * scale[0])
    return left * above


@sparse_kernel
def _eliminate(
    values: Array, skeleton: Skeleton, f: Factor, limits: Limits, s: _Scratch, first: int, end: int
) -> tuple[int, int]:
    """Returns the next step, negated if a pivot was negligible, and the pairs of multiplications done."""
    (starts, below), (bounds, before), sources, w = f.below, skeleton.before, skeleton.sources, s.w
    lower, upper, one, two, pairs = f.lower, f.upper, unsigned(1), unsigned(2), 0
    for i in range(first, end):
        pivot, scale = _entry(values, skeleton.diagonal[i]), (limits.row_scale[i], limits.column_scale[i])
        e, last = unsigned(bounds[i]), unsigned(bounds[i + 1])
        while e < last:
            k = unsigned(before[e])
            left, above = _take(values, sources, w, e, k)
            at, stop, e = unsigned(starts[k]), unsigned(s.ends[k]), e + one
            pairs += signed(stop - at) + 1
            pivot -= _append(f, s, k, left, above, scale)
            twin, k = unsigned(starts[k + one]), k + one
            if (before[min(e, last - one)] == k) & (below[at] == k) & (stop - at == s.ends[k] - twin + one):
                # The next column has the same rows, so both are subtracted in one pass.
                next_left, next_above = _take(values, sources, w, e, k)
                next_left, next_above = next_left - left * upper[at], next_above - above * lower[at]
                pairs, at, e = pairs + signed(stop - at), at + one, e + one
                pivot -= _append(f, s, k, next_left, next_above, scale)
                while at < stop:
                    j = two * unsigned(below[at])
                    w[j] -= left * upper[at] + next_left * upper[twin]
                    w[j + one] -= above * lower[at] + next_above * lower[twin]
                    at, twin = opaque(at + one), twin + one
            while at < stop:
                j = two * unsigned(below[at])
                w[j], w[j + one] = w[j] - left * upper[at], w[j + one] - above * lower[at]
                at = opaque(at + one)
        if not limits.least[i] < abs(pivot.real) + abs(pivot.imag) < np.inf:
            return -i - 1, pairs
        f.inverse_pivots[i] = 1 / pivot
        if pairs > _SLICE:
            return i + 1, pairs
    return end, pairs
