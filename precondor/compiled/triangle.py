"""Substitution and multiplication with a strictly triangular matrix T, stored in the order of use.

Each row's entry beside the diagonal is kept apart, so that the unknown just found stays in a register. A team
substitutes chunks of rows, level by level; the result is the same as one thread's.
"""

from typing import Any, NamedTuple

from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import long_sum, short_sum
from precondor.compiled.team import acquire, fetch_and_add, release, share, span, wait

LINE = 8  # counters lie a cache line apart


class Triangle(NamedTuple):
    """Step s holds row s of a lower triangle, or row n - 1 - s of an upper one."""

    starts: Array
    columns: Array
    values: Array
    near: Array
    upper: bool
    long_rows: bool
    chunks: Array  # in the order of work: first step, end, and how many chunks must be done before; or empty
    counters: Array  # the next chunk to take, the number of this pass, and the pass in which each chunk was done
    board: Array


@sparse_kernel
def _substitute_steps(triangle: Triangle, scale: Array, x: Array, y: Array, first: int, end: int) -> None:
    starts, columns, values, near = triangle.starts, triangle.columns, triangle.values, triangle.near
    stride = -1 if triangle.upper else 1
    row = len(x) - 1 - first if triangle.upper else first
    last = y[row - stride] if near[first] != 0 else y.dtype.type(0)
    for step in range(unsigned(first), unsigned(end)):
        i, k, stop = unsigned(row), unsigned(starts[step]), unsigned(starts[step + unsigned(1)])
        own = scale[i] * x[i] if len(scale) else x[i]
        if triangle.long_rows:
            own -= long_sum(columns, values, y, k, stop)
        else:
            own -= short_sum(columns, values, y, k, stop)
        y[i] = last = own - near[step] * last
        row += stride


@kernel
def _substitute_chunks(triangle: Triangle, scale: Array, x: Array, y: Array, part: int, parts: int) -> None:
    """Chunks are taken in order, so the earliest unfinished one never waits."""
    chunks, counters = triangle.chunks, triangle.counters
    this_pass, done = counters[LINE], 0
    mine = fetch_and_add(counters, 0, 1)
    while mine < len(chunks):
        spins = 0
        while done < chunks[mine, 2]:
            if acquire(counters, LINE * (done + 2)) == this_pass:
                done += 1
            else:
                spins = wait(spins)
        _substitute_steps(triangle, scale, x, y, chunks[mine, 0], chunks[mine, 1])
        release(counters, LINE * (mine + 2), this_pass)
        mine = fetch_and_add(counters, 0, 1)


@kernel
def substitute(triangle: Triangle, scale: Array, x: Array, y: Array) -> None:
    """y = (I + T)⁻¹·(scale · x). An empty scale stands for ones, and y may be x."""
    if len(triangle.chunks):
        triangle.counters[0] = 0
        triangle.counters[LINE] += 1
        share(triangle.board, _substitute_chunks, (triangle, scale, x, y))
    else:
        _substitute_steps(triangle, scale, x, y, signed(0), len(x))


@sparse_kernel
def row_product(triangle: Triangle, x: Array, step: Any, neighbour: Any) -> Any:
    """One row of T·x, given the entry of x beside the diagonal."""
    k, stop = unsigned(triangle.starts[step]), unsigned(triangle.starts[step + unsigned(1)])
    if triangle.long_rows:
        return long_sum(triangle.columns, triangle.values, x, k, stop) + triangle.near[step] * neighbour
    return short_sum(triangle.columns, triangle.values, x, k, stop) + triangle.near[step] * neighbour


@sparse_kernel
def _remainder_part(triangle: Triangle, scale: Array, b: Array, x: Array, y: Array, part: int, parts: int) -> None:
    mine = span(len(x), part, parts)
    stride = -1 if triangle.upper else 1
    row = len(x) - 1 - mine.start if triangle.upper else mine.start
    neighbour = x[row - stride] if mine.start else x.dtype.type(0)
    for step in range(unsigned(mine.start), unsigned(mine.stop)):
        i = unsigned(row)
        own = scale[i] * b[i] if len(b) else y.dtype.type(0)
        y[i] = own - row_product(triangle, x, step, neighbour)
        neighbour = x[i]
        row += stride


@kernel
def remainder(triangle: Triangle, scale: Array, b: Array, x: Array, y: Array) -> None:
    """y = scale · b - T·x. An empty b stands for zeros."""
    share(triangle.board, _remainder_part, (triangle, scale, b, x, y))
