"""ILUT(p, τ) without pivoting (Saad, 1994), with Xabclib's dropping rules.

A multiplier is dropped below τ, and an entry of U below τ times its row's mean magnitude. Of the rest a row
keeps the p largest in L, and the p - 1 largest in U beside the diagonal.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.heap import pop, push
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows, bytes_of, empty_rows, trimmed
from precondor.compiled.team import Team
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.errors import Halt, Status
from precondor.factor.triangular import Factors, triangle_of


class _Row(NamedTuple):
    """The row under elimination. Column j is present where `owner[j]` is the row's number."""

    values: Array
    owner: Array
    waiting: Array
    left: Array
    right: Array
    sizes: Array


def factorise(rows: Rows, fill: Array, threshold: float, least_pivot: float, team: Team, budget: Budget) -> Factors:
    """`fill` is each row's p. A pivot up to `least_pivot` times its row's mean magnitude is replaced."""
    n, dtype, capacity = len(fill), rows.values.dtype, int(fill.sum())
    if capacity >= 2**32:
        raise Halt(Status.MEMORY_LIMIT, "the factors could have more than 2³² entries")
    budget.require(3 * bytes_of(capacity + 2 * n, n, dtype), "the factors")
    lower, upper = empty_rows(n, capacity, dtype), empty_rows(n, capacity, dtype)
    inverse_pivots = np.empty(n, dtype)
    scratch = _Row(
        values=np.empty(n, dtype),
        owner=np.full(n, -1, np.int32),
        waiting=np.empty(n, np.uint32),
        left=np.empty(n, np.uint32),
        right=np.empty(n, np.uint32),
        sizes=np.empty(n),
    )
    row = 0
    while row < n:
        row, work = _eliminate(rows, lower, upper, inverse_pivots, scratch, fill, threshold, least_pivot, row)
        budget.spend(work)
    _undo_division(lower, inverse_pivots)
    below = triangle_of(trimmed(lower), inverse_pivots, False, team, budget)
    del lower
    return Factors(below, triangle_of(trimmed(upper), inverse_pivots, True, team, budget), inverse_pivots)


@kernel
def _undo_division(lower: Rows, inverse_pivots: Array) -> None:
    for k in range(lower.starts[len(inverse_pivots)]):
        lower.values[k] /= inverse_pivots[lower.columns[k]]


@kernel
def _eliminate(
    rows: Rows,
    lower: Rows,
    upper: Rows,
    inverse_pivots: Array,
    row: _Row,
    fill: Array,
    threshold: float,
    least_pivot: float,
    first: int,
) -> tuple[int, int]:
    """Factorises rows from `first` on. Returns the next row, and the work done."""
    w, owner, waiting, left, right, sizes = row
    work = 0
    for i in range(first, len(w)):
        if work > SLICE_WORK:
            return i, work
        pending = lefts = rights = 0
        mean = 0.0
        w[i], owner[i] = 0, i
        for k in range(rows.starts[i], rows.starts[i + 1]):
            j = rows.columns[k]
            w[j], owner[j] = rows.values[k], i
            mean += abs(w[j])
            if j < i:
                push(waiting, pending, j)
                pending += 1
            elif j > i:
                right[rights] = j
                rights += 1
        mean = mean / (rows.starts[i + 1] - rows.starts[i]) if mean else 1.0

        while pending > 0:
            k = pop(waiting, pending)
            pending -= 1
            w[k] = factor = w[k] * inverse_pivots[k]
            work += 30
            if not abs(factor) > threshold:
                continue
            left[lefts] = k
            lefts += 1
            work += 4 * (upper.starts[k + 1] - upper.starts[k])
            for at in range(upper.starts[k], upper.starts[k + 1]):
                j = upper.columns[at]
                if owner[j] != i:
                    w[j], owner[j] = 0, i
                    if j < i:
                        push(waiting, pending, j)
                        pending += 1
                    else:
                        right[rights] = j
                        rights += 1
                w[j] -= factor * upper.values[at]

        work += 15 * (lefts + rights)
        _keep_largest(w, left[:lefts], sizes, 0.0, fill[i], lower, i)
        _keep_largest(w, right[:rights], sizes, threshold * mean, fill[i] - 1, upper, i)
        if abs(w[i]) > least_pivot * mean:
            inverse_pivots[i] = 1 / w[i]
        else:
            inverse_pivots[i] = 1 / ((1e-4 + threshold) * mean)
    return len(w), work


@kernel
def _keep_largest(w: Array, columns: Array, sizes: Array, floor: float, most: int, factor: Rows, i: int) -> None:
    """Makes row i of `factor` from the `most` largest entries of w above `floor`; the earlier wins a tie."""
    count = 0
    for j in columns:
        if abs(w[j]) > floor:
            sizes[count] = abs(w[j])
            count += 1
    ties = 0
    if count > most:
        floor = _select(sizes[:count], most)
        for k in range(most):
            ties += sizes[k] == floor
    end = signed(factor.starts[i])
    for j in columns:
        tied = ties > 0 and abs(w[j]) == floor
        if abs(w[j]) > floor or tied:
            factor.columns[end], factor.values[end] = j, w[j]
            end += 1
            ties -= tied
    factor.starts[i + 1] = end


@kernel
def _select(sizes: Array, most: int) -> float:
    """Hoare's selection: moves the `most` largest to the front, and returns the next largest."""
    low, high = 0, len(sizes) - 1
    while low < high:
        pivot, i, j = sizes[most], low, high
        while i <= j:
            while sizes[i] > pivot:
                i += 1
            while sizes[j] < pivot:
                j -= 1
            if i <= j:
                sizes[i], sizes[j] = sizes[j], sizes[i]
                i, j = i + 1, j - 1
        if j < most:
            low = i
        if most < i:
            high = j
    size: float = sizes[most]
    return size
