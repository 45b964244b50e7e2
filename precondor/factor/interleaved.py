"""L·D·U of many matrices on one pattern, with one order of pivots. Each matrix takes one lane of a vector.

No pivot is tested. A bad one spoils only its own lane, and shows in that system's residual.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import LINE_BYTES, at, lane_count, load, minus_product, plus, store, zero_lanes
from precondor.cost.budget import Budget
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import with_strong_diagonal
from precondor.factor.scalar.skeleton import FILL, NO_CORE, Lists, skeleton_of
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix

_MOST_ENTRIES = 500_000  # of the factors, each of which takes a cache line
_MULTIPLICATION_WORK, _ENTRY_WORK = 0.9, 8.0  # for all lanes together


class Pattern(NamedTuple):
    """As in `Skeleton`, but fill reads the zero that follows A's values."""

    rows: Array
    columns: Array
    below: Lists
    before: Lists
    sources: Array
    diagonal: Array

    @property
    def entries(self) -> int:
        return len(self.sources) + len(self.diagonal)


def lanes_of(dtype: Any) -> int:
    return int(LINE_BYTES // dtype.itemsize)


def pattern_of(typical: Matrix, count: int, budget: Budget) -> Pattern:
    """For `count` matrices like one that stores no zeros. Raises Halt if they need more work than `budget.rival`."""

    def check(estimate: Estimate) -> None:
        work = _MULTIPLICATION_WORK * estimate.multiplications + _ENTRY_WORK * estimate.entries
        groups = math.ceil(count / lanes_of(typical.dtype))
        budget.foresee(groups * work if estimate.entries <= _MOST_ENTRIES else math.inf, "the factorisation")

    how = with_strong_diagonal(typical, budget)
    how, _ = Analysis().ordered(typical.rows, how, budget, symmetric=True, skip_zeros=False, check=check)
    skeleton = skeleton_of(typical.rows, np.ones(typical.nnz, np.bool_), how, np.array([0, typical.n]), NO_CORE, budget)
    sources, diagonal = (np.where(each == FILL, typical.nnz, each) for each in (skeleton.sources, skeleton.diagonal))
    return Pattern(how.rows, how.columns, skeleton.below, skeleton.before, sources, diagonal)


class Factors:
    """Of the matrices whose values are the rows of `values`. If they are symmetric, U is Lᵀ, and is not stored."""

    def __init__(self, pattern: Pattern, values: Array, are_symmetric: bool) -> None:
        (count, nnz), n = values.shape, len(pattern.rows)
        self._pattern, groups = pattern, math.ceil(count / lanes_of(values.dtype))
        self._halves = 1 if are_symmetric and np.array_equal(pattern.rows, pattern.columns) else 2
        entries = n + self._halves * len(pattern.below.members)
        self._factors = _in_lines(groups * entries, values.dtype).reshape(groups, -1)
        scratch = _in_lines(2 * n + nnz + 1, values.dtype)
        _factorise(pattern, self._halves, values, scratch, np.empty(n, np.int64), self._factors)

    def solve(self, b: Array) -> Array:
        """For b of shape (matrices, right-hand sides, n), in C order."""
        _substitute(
            self._pattern, self._halves, self._factors, b, _in_lines(b.shape[2], b.dtype), x := np.empty_like(b)
        )
        return x


def _in_lines(count: int, dtype: Any) -> Array:
    """Room for so many vectors, none of which straddles two cache lines."""
    room = np.empty((count + 1) * lanes_of(dtype), dtype)
    return room[-room.ctypes.data % LINE_BYTES // dtype.itemsize :][: count * lanes_of(dtype)]


@kernel
def _factorise(p: Pattern, halves: int, values: Array, scratch: Array, ends: Array, factors: Array) -> None:
    """A group's factors are the negated inverses of the pivots, and then L and U, entry by entry."""
    (count, nnz), n, lanes, zero = values.shape, len(ends), lane_count(scratch), zero_lanes(scratch)
    w, given, (starts, below) = at(scratch, 0), at(scratch, 2 * n * lanes), p.below
    step, across = halves * lanes, (halves - 1) * lanes  # to the next entry, and from L's to U's
    for group in range(len(factors)):
        inverses = at(factors, group * factors.shape[1])
        f, first, last = at(inverses, n * lanes), group * lanes, min(lanes, count - group * lanes) - 1
        for k in range(nnz):
            for lane in range(lanes):
                given[k * lanes + lane] = at(values, (first + min(lane, last)) * nnz)[k]
        store(given, nnz * lanes, zero, lanes)
        for i in range(n):
            store(w, i * step, zero, lanes)
            store(w, i * step + across, zero, lanes)
            pivot, ends[i] = load(given, p.diagonal[i] * lanes, scratch), starts[i]
            for e in range(signed(p.before.starts[i]), signed(p.before.starts[i + 1])):
                k = signed(p.before.members[e])
                left = plus(load(w, k * step, scratch), load(given, p.sources[2 * e] * lanes, scratch))
                above = left
                if across:
                    above = plus(
                        load(w, k * step + across, scratch), load(given, p.sources[2 * e + 1] * lanes, scratch)
                    )
                store(w, k * step, zero, lanes)
                store(w, k * step + across, zero, lanes)
                for t in range(signed(starts[k]), ends[k]):
                    to, of = at(w, signed(below[t]) * step), at(f, t * step)
                    store(to, 0, minus_product(load(to, 0, scratch), left, load(of, across, scratch)), lanes)
                    if across:
                        store(to, lanes, minus_product(load(to, lanes, scratch), above, load(of, 0, scratch)), lanes)
                inverse = load(inverses, k * lanes, scratch)
                upper = minus_product(zero, above, inverse)
                store(f, ends[k] * step, minus_product(zero, left, inverse), lanes)
                store(f, ends[k] * step + across, upper, lanes)
                pivot = minus_product(pivot, left, upper)
                ends[k] += 1
            store(inverses, i * lanes, pivot, lanes)
            for k in range(i * lanes, (i + 1) * lanes):
                value = inverses[k]  # numba would raise on a complex division by zero
                inverses[k] = -1 / value if value != 0 else value * np.nan


@kernel
def _substitute(p: Pattern, halves: int, factors: Array, b: Array, y: Array, x: Array) -> None:
    (count, sides, n), lanes, zero, (starts, below) = b.shape, lane_count(y), zero_lanes(y), p.below
    w, step, across = at(y, 0), halves * lanes, (halves - 1) * lanes
    for turn in range(len(factors) * sides):
        group, side = turn // sides, turn % sides
        inverses = at(factors, group * factors.shape[1])
        f = at(inverses, n * lanes)
        for lane in range(lanes):
            given = at(b, (min(group * lanes + lane, count - 1) * sides + side) * n)
            for i in range(n):
                w[i * lanes + lane] = given[p.rows[i]]
        for i in range(n):
            own = load(w, i * lanes, y)
            for t in range(signed(starts[i]), signed(starts[i + 1])):
                to = at(w, signed(below[t]) * lanes)
                store(to, 0, minus_product(load(to, 0, y), own, load(f, t * step, y)), lanes)
            store(w, i * lanes, minus_product(zero, own, load(inverses, i * lanes, y)), lanes)
        for i in range(n - 1, -1, -1):
            own = load(w, i * lanes, y)
            for t in range(signed(starts[i + 1]) - 1, signed(starts[i]) - 1, -1):
                own = minus_product(own, load(w, signed(below[t]) * lanes, y), load(f, t * step + across, y))
            store(w, i * lanes, own, lanes)
        for lane in range(min(lanes, count - group * lanes)):
            found = at(x, ((group * lanes + lane) * sides + side) * n)
            for i in range(n):
                found[p.columns[i]] = w[i * lanes + lane]
