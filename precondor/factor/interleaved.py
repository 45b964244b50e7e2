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
    """Of the matrices whose values are the rows of `values`."""

    def __init__(self, pattern: Pattern, values: Array) -> None:
        (count, nnz), n, lanes = values.shape, len(pattern.rows), lanes_of(values.dtype)
        groups = math.ceil(count / lanes)
        self._pattern, self._scratch = pattern, _in_lines(2 * n + nnz + 1, values.dtype)
        self._factors = _in_lines(groups * pattern.entries, values.dtype).reshape(groups, -1)
        _factorise(pattern, values, self._scratch, np.empty(n, np.int64), self._factors)

    def solve(self, b: Array) -> Array:
        """For b of shape (matrices, right-hand sides, n), in C order."""
        _substitute(self._pattern, self._factors, b, self._scratch, x := np.empty_like(b))
        return x


def _in_lines(count: int, dtype: Any) -> Array:
    """Room for so many vectors, none of which straddles two cache lines."""
    room = np.empty((count + 1) * lanes_of(dtype), dtype)
    return room[-room.ctypes.data % LINE_BYTES // dtype.itemsize :][: count * lanes_of(dtype)]


@kernel
def _factorise(p: Pattern, values: Array, scratch: Array, ends: Array, factors: Array) -> None:
    """A group's factors are L and U, interleaved, and then the negated inverses of the pivots."""
    (count, nnz), n, lanes, zero = values.shape, len(ends), lane_count(scratch), zero_lanes(scratch)
    w, given, (starts, below) = at(scratch, 0), at(scratch, 2 * n * lanes), p.below
    for group in range(len(factors)):
        f = at(factors, group * factors.shape[1])
        inverses = at(f, len(p.sources) * lanes)
        for lane in range(lanes):
            own = at(values, min(group * lanes + lane, count - 1) * nnz)
            for k in range(nnz):
                given[k * lanes + lane] = own[k]
        store(given, nnz * lanes, zero, lanes)
        for i in range(n):
            store(w, 2 * i * lanes, zero, lanes)
            store(w, (2 * i + 1) * lanes, zero, lanes)
            pivot, ends[i] = load(given, p.diagonal[i] * lanes, scratch), starts[i]
            for e in range(signed(p.before.starts[i]), signed(p.before.starts[i + 1])):
                k = signed(p.before.members[e])
                left = plus(load(w, 2 * k * lanes, scratch), load(given, p.sources[2 * e] * lanes, scratch))
                above = plus(load(w, (2 * k + 1) * lanes, scratch), load(given, p.sources[2 * e + 1] * lanes, scratch))
                store(w, 2 * k * lanes, zero, lanes)
                store(w, (2 * k + 1) * lanes, zero, lanes)
                for t in range(signed(starts[k]), ends[k]):
                    to, of = at(w, 2 * signed(below[t]) * lanes), at(f, 2 * t * lanes)
                    store(to, 0, minus_product(load(to, 0, scratch), left, load(of, lanes, scratch)), lanes)
                    store(to, lanes, minus_product(load(to, lanes, scratch), above, load(of, 0, scratch)), lanes)
                inverse = load(inverses, k * lanes, scratch)
                upper = minus_product(zero, above, inverse)
                store(f, 2 * ends[k] * lanes, minus_product(zero, left, inverse), lanes)
                store(f, (2 * ends[k] + 1) * lanes, upper, lanes)
                pivot = minus_product(pivot, left, upper)
                ends[k] += 1
            store(inverses, i * lanes, pivot, lanes)
            for k in range(i * lanes, (i + 1) * lanes):
                value = inverses[k]  # numba would raise on a complex division by zero
                inverses[k] = -1 / value if value != 0 else value * np.nan


@kernel
def _substitute(p: Pattern, factors: Array, b: Array, y: Array, x: Array) -> None:
    (count, sides, n), lanes, zero, (starts, below) = b.shape, lane_count(y), zero_lanes(y), p.below
    w = at(y, 0)
    for turn in range(len(factors) * sides):
        group, side = turn // sides, turn % sides
        f = at(factors, group * factors.shape[1])
        for lane in range(lanes):
            given = at(b, (min(group * lanes + lane, count - 1) * sides + side) * n)
            for i in range(n):
                w[i * lanes + lane] = given[p.rows[i]]
        for i in range(n):
            own = load(w, i * lanes, y)
            for t in range(signed(starts[i]), signed(starts[i + 1])):
                to = at(w, signed(below[t]) * lanes)
                store(to, 0, minus_product(load(to, 0, y), own, load(f, 2 * t * lanes, y)), lanes)
            store(w, i * lanes, minus_product(zero, own, load(f, (len(p.sources) + i) * lanes, y)), lanes)
        for i in range(n - 1, -1, -1):
            own = load(w, i * lanes, y)
            for t in range(signed(starts[i + 1]) - 1, signed(starts[i]) - 1, -1):
                own = minus_product(own, load(w, signed(below[t]) * lanes, y), load(f, (2 * t + 1) * lanes, y))
            store(w, i * lanes, own, lanes)
        for lane in range(min(lanes, count - group * lanes)):
            found = at(x, ((group * lanes + lane) * sides + side) * n)
            for i in range(n):
                found[p.columns[i]] = w[i * lanes + lane]
