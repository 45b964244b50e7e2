"""Products of sparse matrices, row by row (Gustavson, 1978)."""

import functools
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.small import on_stack
from precondor.cost.budget import SLICE_WORK
from precondor.cost.work import PRODUCT_MULTIPLICATION, PRODUCT_ROW, PRODUCT_TERM
from precondor.multigrid.blocks import Blocks, room_for
from precondor.multigrid.crew import Crew


class _Row(NamedTuple):
    """A sparse row while it is added up. Between rows, `sums` and `seen` are all zeros."""

    sums: Array
    seen: Array
    found: Array


def product(left: Blocks, right: Blocks, crew: Crew) -> Blocks:
    shape = room_for(0, 0, right.span, left.tall, right.wide, left.values.dtype)

    def filler() -> Any:
        return functools.partial(_multiply, left, right, _row(left, right))

    return crew.build(filler, shape, len(left.columns), left.starts)


def galerkin(restrict: Blocks, matrix: Blocks, prolong: Blocks, crew: Crew) -> Blocks:
    """R·A·P. Of R·A there is never more than one row."""
    shape = room_for(0, 0, prolong.span, restrict.tall, prolong.wide, matrix.values.dtype)
    expected = min(len(matrix.values) // shape.area, prolong.span**2)

    def filler() -> Any:
        sums = _row(restrict, matrix), _row(restrict, prolong)
        return functools.partial(_multiply_three, restrict, matrix, prolong, *sums)

    rows = crew.threads * matrix.span * (5 + len(restrict.tall) * len(matrix.wide) * matrix.values.itemsize)
    with crew.budget.holding(rows, "a coarse matrix"):
        return crew.build(filler, shape, expected, restrict.starts)


def _row(left: Blocks, right: Blocks) -> _Row:
    sums = np.zeros(right.span * len(left.tall) * len(right.wide), left.values.dtype)
    return _Row(sums, np.zeros(right.span, np.uint8), np.empty(right.span + 1, np.uint32))


@sparse_kernel
def _add_row(factors: Array, place: Any, height: Any, right: Blocks, j: Any, row: _Row, count: Any) -> Any:
    """Adds the block at `place` in `factors`, times row j of `right`. Returns the number of columns found."""
    tall, inner, wide = unsigned(len(height)), unsigned(len(right.tall)), unsigned(len(right.wide))
    totals, first = on_stack(factors, right.wide), factors[place * tall * inner]
    k, end = unsigned(right.starts[j]), unsigned(right.starts[j + unsigned(1)])
    while k < end:
        column = unsigned(right.columns[k])
        row.found[count] = column
        count += unsigned(row.seen[column] == 0)
        row.seen[column] = 1
        for a in range(tall):
            for b in range(wide):
                totals[b] = row.sums[(column * tall + a) * wide + b]
            for m in range(inner):
                factor = factors[(place * tall + a) * inner + m] if a or m else first
                for b in range(wide):
                    totals[b] += factor * right.values[(k * inner + m) * wide + b]
            for b in range(wide):
                row.sums[(column * tall + a) * wide + b] = totals[b]
        k = opaque(k + unsigned(1))
    return count


@kernel
def _add_up(left: Blocks, i: int, right: Blocks, row: _Row) -> tuple[Any, int]:
    """Row i of the product. Returns its number of columns, and of terms."""
    count, terms = unsigned(0), 0
    for k in range(unsigned(left.starts[i]), unsigned(left.starts[i + 1])):
        j = unsigned(left.columns[k])
        count = _add_row(left.values, k, left.tall, right, j, row, count)
        terms += signed(right.starts[j + unsigned(1)]) - signed(right.starts[j])
    return count, terms


@sparse_kernel
def _write(row: _Row, count: Any, result: Blocks, i: int) -> None:
    area, end = unsigned(len(result.tall) * len(result.wide)), unsigned(result.starts[i])
    k = unsigned(0)
    while k < count:
        column = unsigned(row.found[k])
        result.columns[end + k], row.seen[column] = column, 0
        for at in range(area):
            result.values[(end + k) * area + at], row.sums[column * area + at] = row.sums[column * area + at], 0
        k = opaque(k + unsigned(1))
    result.starts[i + 1] = end + count


@kernel
def _multiply(left: Blocks, right: Blocks, row: _Row, first: int, end: int, result: Blocks) -> tuple[int, float]:
    rate, work = PRODUCT_TERM + PRODUCT_MULTIPLICATION * len(left.tall) * len(right.tall) * len(right.wide), 0.0
    for i in range(end - first):
        if work > SLICE_WORK or result.starts[i] + result.span > len(result.columns):
            return i, work
        count, terms = _add_up(left, first + i, right, row)
        _write(row, count, result, i)
        work += rate * terms + PRODUCT_ROW
    return end - first, work


@kernel
def _multiply_three(
    left: Blocks, middle: Blocks, right: Blocks, inner: _Row, row: _Row, first: int, end: int, result: Blocks
) -> tuple[int, float]:
    area = unsigned(len(left.tall) * len(middle.wide))
    rate, work = PRODUCT_TERM + PRODUCT_MULTIPLICATION * area * len(right.wide), 0.0
    for i in range(end - first):
        if work > SLICE_WORK or result.starts[i] + result.span > len(result.columns):
            return i, work
        reached, terms = _add_up(left, first + i, middle, inner)
        count = unsigned(0)
        for k in range(reached):
            j = unsigned(inner.found[k])
            count = _add_row(inner.sums, j, left.tall, right, j, row, count)
            terms += signed(right.starts[j + unsigned(1)]) - signed(right.starts[j])
            inner.seen[j] = 0
            for at in range(area):
                inner.sums[j * area + at] = 0
        _write(row, count, result, i)
        work += rate * terms + PRODUCT_ROW * signed(reached)
    return end - first, work
