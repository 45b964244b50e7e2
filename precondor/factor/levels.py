"""Level scheduling of a substitution, in chunks of consecutive rows, which keep it streaming through memory."""

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.triangle import LINE, Triangle

NO_CHUNKS = np.empty((0, 3), np.int64)
_CHUNK_WORK = 4000  # entries and rows; a smaller chunk is over before another core has heard of it
_LEAST_WIDTH = 1.9  # chunks to a level


def scheduled(triangle: Triangle) -> Triangle:
    """The same triangle, with chunks if enough of them can run side by side."""
    n = len(triangle.near)
    chunk_of, cuts = np.empty(n, np.int32), np.empty(n + 1, np.int64)
    count = _cut(triangle, cuts, chunk_of)
    levels = np.empty(count, np.int64)
    _latest_needed(triangle, cuts, chunk_of, levels, levels)
    if count < _LEAST_WIDTH * levels.max():
        return triangle
    order = np.argsort(levels, kind="stable")
    needs = np.empty(count, np.int64)
    _latest_needed(triangle, cuts, chunk_of, np.argsort(order), needs)
    chunks = np.column_stack([cuts[order], cuts[order + 1], needs[order]])
    return triangle._replace(chunks=chunks, counters=np.zeros(LINE * (count + 2), np.int64))


@kernel
def _cut(triangle: Triangle, cuts: Array, chunk_of: Array) -> int:
    """Cuts where a row needs the least recent unknowns: on a grid, at the start of a plane or a line."""
    starts, n = triangle.starts, len(chunk_of)
    first = count = 0
    while first < n:
        best, best_gap = n, -1
        for step in range(first + 1, n):
            work = signed(starts[step]) - signed(starts[first]) + 4 * (step - first)
            if work > 2 * _CHUNK_WORK and best_gap >= 0:
                break
            gap = step
            if triangle.near[step] != 0:
                gap = 1
            elif starts[step + 1] > starts[step]:
                column = signed(triangle.columns[starts[step + 1] - 1])
                gap = step - (n - 1 - column if triangle.upper else column)
            # An early cut is taken only where the row is free of far more than this chunk.
            if (work >= _CHUNK_WORK or gap > 2 * (step - first) > 64) and gap > best_gap:
                best, best_gap = step, gap
        cuts[count] = first
        for step in range(first, best):
            chunk_of[n - 1 - step if triangle.upper else step] = count
        first, count = best, count + 1
    cuts[count] = n
    return count


@kernel
def _latest_needed(triangle: Triangle, cuts: Array, chunk_of: Array, rank: Array, needs: Array) -> None:
    """For each chunk in turn, one more than the highest rank among the other chunks that it reads."""
    for chunk in range(len(needs)):
        latest = rank[chunk - 1] if triangle.near[cuts[chunk]] != 0 else -1
        for k in range(triangle.starts[cuts[chunk]], triangle.starts[cuts[chunk + 1]]):
            other = chunk_of[triangle.columns[k]]
            if other != chunk:
                latest = max(latest, rank[other])
        needs[chunk] = latest + 1
