"""Dense products and substitutions on panels, a tile of one vector by four columns at a time.

Unlike the BLAS they copy neither operand, which pays on thin panels. They may read a vector past a panel's end.
"""

from typing import Any, NamedTuple

from precondor.compiled.jit import kernel, signed
from precondor.compiled.lanes import at, lane_count, load, minus_product, plus, store, zero_lanes


class Columns(NamedTuple):
    """Entry (i, j) is values[j·stride + i]."""

    values: Any
    stride: int


@kernel
def negated_tiles(a: Columns, b: Columns, count: int, depth: int, out: Any) -> None:
    """One vector of rows of -a·bᵀ, for `count` rows of b, rounded up to four."""
    lanes = lane_count(out)
    for j in range(0, count, 4):
        p = q = r = s = zero_lanes(out)
        for t in range(depth):
            column, row = load(a.values, t * a.stride, out), at(b.values, t * b.stride + j)
            p, q = minus_product(p, column, row[0]), minus_product(q, column, row[1])
            r, s = minus_product(r, column, row[2]), minus_product(s, column, row[3])
        store(out, j * lanes, p, lanes)
        store(out, (j + 1) * lanes, q, lanes)
        store(out, (j + 2) * lanes, r, lanes)
        store(out, (j + 3) * lanes, s, lanes)


@kernel
def scatter(source: Columns, rows: Any, height: int, columns: Any, width: int, target: Columns) -> None:
    """target[rows[i], columns[j]] += source[i, j]. The rows rise."""
    lanes = lane_count(source.values)
    for top in range(0, height, lanes):
        count, first = min(lanes, height - top), signed(rows[top])
        if count == lanes and rows[top + count - 1] - first == lanes - 1:
            for j in range(width):
                out = at(target.values, columns[j] * target.stride + first)
                store(out, 0, plus(load(out, 0, out), load(source.values, j * source.stride + top, out)), lanes)
        else:
            for i in range(top, top + count):
                out, row = at(target.values, rows[i]), at(source.values, i)
                for j in range(width):
                    out[columns[j] * target.stride] += row[j * source.stride]


@kernel
def solve_from_right(x: Columns, height: int, lower: Columns, width: int, spare: Any) -> None:
    """x = x·L⁻ᵀ, for the unit triangle L. `spare` holds width + 4 vectors."""
    lanes = lane_count(spare)
    for top in range(0, height, lanes):
        for first in range(0, width, 4):
            beside, tiles = Columns(at(lower.values, first), lower.stride), at(spare, first * lanes)
            negated_tiles(Columns(spare, lanes), beside, signed(1), first, tiles)
            for j in range(first, min(first + 4, width)):
                column = plus(load(x.values, j * x.stride + top, spare), load(spare, j * lanes, spare))
                for t in range(first, j):
                    column = minus_product(column, load(spare, t * lanes, spare), lower.values[t * lower.stride + j])
                store(spare, j * lanes, column, lanes)
                store(x.values, j * x.stride + top, column, height - top)
