"""Cheap experiments on the whole matrix: relaxation, a diagonal factorisation, and a search of its graph."""

import math

import numpy as np

from precondor.compiled.hints import opaque, prefetch
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows, short_sum
from precondor.compiled.vectors import magnitude, squared
from precondor.matrix.canonical import Matrix

PROBES = (
    "size of A·x",
    "size of A·x, rows scaled",
    "rows that carry A·x",
    "rows that matter in A·x",
    "pivots that change sign",
    "pivots replaced",
    "least pivot",
    "greatest pivot",
    "mean pivot",
    "factorised: error",
    "factorised: residual",
    "factorised: scaled residual",
    "relaxed: change going forward",
    "relaxed: change going back",
    "relaxed: residual going back",
    "relaxed: error",
    "search: depth",
    "search: width",
    "search: work of a factorisation by levels",
    "search: pieces",
    "longest row",
    "smallest row",
)
_WIDEST = 14.0  # decades
_AHEAD = 6  # rows


def probe(matrix: Matrix) -> Array:
    n, results = matrix.n, np.empty(len(PROBES))
    x, b, y, pivots = np.empty((4, n), matrix.dtype)
    cursor, queue = np.empty((2, n + 1), np.uint32)
    _multiply(matrix.rows, matrix.row_scale, x, b, results[0:4])
    _factorise(matrix.rows, matrix.row_max, matrix.traits.hermitian, cursor, b, y, pivots, results[4:9])
    _finish_solve(matrix.rows, matrix.row_scale, cursor, x, b, y, pivots, results[9:12])
    _relax(matrix.rows, matrix.diagonal, matrix.row_max, x, results[12:16])
    _search(matrix.rows, matrix.row_max, np.empty(n, np.uint8), queue, results[16:])
    return results


@kernel
def _gain(after: float, before: float) -> float:
    """The logarithm of a ratio of norms, from their squares. Overflow counts as the worst."""
    if not after < math.inf:
        return math.asinh(2 * _WIDEST)
    decades = math.log10(after / before) / 2 if after > 0 and before > 0 else -_WIDEST
    return math.asinh(2 * min(max(decades, -10.0), _WIDEST))


@sparse_kernel
def _multiply(rows: Rows, row_scale: Array, x: Array, b: Array, results: Array) -> None:
    """x is spread over (0.5, 1.5) by a fixed generator, and b = A·x."""
    n, state = len(x), np.uint32(1)
    for i in range(n):
        state = np.uint32(state * np.uint32(1664525) + np.uint32(1013904223))
        x[i] = 0.5 + state / 2.0**32
    plain = scaled = fourth = sizes = 0.0
    for i in range(n):
        b[i] = short_sum(rows.columns, rows.values, x, unsigned(rows.starts[i]), unsigned(rows.starts[i + 1]))
        plain, fourth = plain + squared(b[i]), fourth + squared(b[i]) ** 2
        scaled, sizes = scaled + squared(b[i] * row_scale[i]), sizes + row_scale[i] ** -2
    mattering = 0
    for i in range(n):
        mattering += squared(b[i]) * n > 1e-16 * plain
    results[0], results[1] = _gain(plain, sizes), _gain(scaled, 1.0 * n)
    results[2], results[3] = (math.log10(plain**2 / fourth) if fourth > 0 else 0.0, math.log10((mattering + 1) / n))


@sparse_kernel
def _factorise(
    rows: Rows, row_max: Array, hermitian: bool, cursor: Array, b: Array, y: Array, inverse: Array, results: Array
) -> None:
    """Diagonal ILU's pivots, and y = (E + L)⁻¹b in the same pass."""
    starts, columns, values = rows
    n, flipped, replaced, least, greatest, mean = len(b), 0, 0, 1.0, 1.0, 0.0
    for i in range(n):
        k, end = unsigned(starts[i]), unsigned(starts[i + 1])
        lost, rest = values.dtype.type(0), b[i]
        while k < end and columns[k] < i:
            j = columns[k]
            rest -= values[k] * y[j]
            if hermitian:
                lost += squared(values[k]) * inverse[j]
            else:
                at = unsigned(cursor[j])
                while at < starts[j + 1] and columns[at] < i:
                    at = opaque(at + unsigned(1))
                cursor[j] = at
                if at < starts[j + 1] and columns[at] == i:
                    lost += values[k] * values[at] * inverse[j]
            k = opaque(k + unsigned(1))
        own = values[k] if k < end and columns[k] == i else values.dtype.type(0)
        pivot, cursor[i] = own - lost, k
        if not magnitude(pivot) > 1e-13 * row_max[i]:
            pivot, replaced = values.dtype.type(max(row_max[i], 1e-100)), replaced + 1
        elif own != 0:
            ratio = magnitude(pivot) / magnitude(own)
            flipped += (pivot * own.conjugate()).real < 0
            least, greatest, mean = min(least, ratio), max(greatest, ratio), mean + min(ratio, 2.0)
        inverse[i] = 1 / pivot
        y[i] = rest * inverse[i]
    results[0], results[1], results[4] = math.log10(1 + flipped), math.log10(1 + replaced), mean / n
    results[2], results[3] = _gain(least**2, 1.0), _gain(greatest**2, 1.0)


@sparse_kernel
def _finish_solve(
    rows: Rows, row_scale: Array, cursor: Array, x: Array, b: Array, y: Array, inverse: Array, results: Array
) -> None:
    """How far y = M⁻¹b is from x, and A·y from b. The residual is taken on every third row."""
    starts, columns, values = rows
    error = 0.0
    for i in range(len(x) - 1, -1, -1):
        k, total = signed(starts[i + 1]) - 1, y.dtype.type(0)
        while k >= starts[i] and columns[unsigned(k)] > i:
            total += values[unsigned(k)] * y[columns[unsigned(k)]]
            k = opaque(k - 1)
        y[i] -= inverse[i] * total
        error += squared(y[i] - x[i])
    plain = scaled = plain_b = scaled_b = 0.0
    for first in range(0, len(x), 24):
        for i in range(first, min(first + 8, len(x))):
            left = b[i] - short_sum(columns, values, y, unsigned(starts[i]), unsigned(starts[i + 1]))
            plain, scaled = plain + squared(left), scaled + squared(left * row_scale[i])
            plain_b, scaled_b = plain_b + squared(b[i]), scaled_b + squared(b[i] * row_scale[i])
    results[0], results[1], results[2] = (_gain(error, 1.0 * len(x)), _gain(plain, plain_b), _gain(scaled, scaled_b))


@sparse_kernel
def _relax(rows: Rows, diagonal: Array, row_max: Array, x: Array, results: Array) -> None:
    """One symmetric Gauss-Seidel sweep on A·x = 0. Rows with no diagonal stay as they are."""
    n, last_change, last_residual = len(x), 1.0 * len(x), 1.0
    for sweep in range(2):
        change = residual = size = 0.0
        for step in range(n):
            i = unsigned(n - 1 - step if sweep else step)
            if magnitude(diagonal[i]) > 1e-15 * row_max[i]:
                first, end = unsigned(rows.starts[i]), unsigned(rows.starts[i + unsigned(1)])
                left = short_sum(rows.columns, rows.values, x, first, end)
                move = left * (1 / diagonal[i])
                x[i] -= move
                change, residual = change + squared(move), residual + squared(left)
            size += squared(x[i])
        results[sweep], results[2], results[3] = (
            _gain(change, last_change),
            _gain(residual, last_residual),
            _gain(size, 1.0 * n),
        )
        last_change, last_residual = change, residual


@sparse_kernel
def _search(rows: Rows, row_max: Array, seen: Array, queue: Array, results: Array) -> None:
    """Breadth first. A level separates the graph, so its width stands in for the fill of a factorisation."""
    n, end, depth, width, pieces, longest, work = len(seen), 0, 0, 0, 0, 1, 0.0
    least, largest = math.inf, 0.0
    for i in range(n):
        seen[i], longest = 0, max(longest, signed(rows.starts[i + 1]) - rows.starts[i])
        least, largest = min(least, row_max[i]), max(largest, row_max[i])
    for root in range(n):
        if seen[root]:
            continue
        front, queue[end], seen[root], levels, widest = end, root, 1, 0, 0
        end, pieces = end + 1, pieces + 1
        while front < end:
            level_end = end
            for place in range(front, level_end):
                prefetch(rows.starts, queue[min(place + 2 * _AHEAD, end - 1)])
                prefetch(rows.columns, rows.starts[queue[min(place + _AHEAD, end - 1)]])
                k, stop = unsigned(rows.starts[queue[place]]), unsigned(rows.starts[queue[place] + 1])
                while k < stop:
                    j = queue[unsigned(end)] = rows.columns[k]
                    end, seen[j], k = end + 1 - seen[j], 1, opaque(k + unsigned(1))
            front, levels, widest = level_end, levels + 1, max(widest, level_end - front)
        depth, width, work = max(depth, levels), max(width, widest), work + float(widest) ** 3
    results[0], results[1], results[2] = math.log10(depth), math.log10(width), math.log10(work / n)
    results[3], results[4], results[5] = math.log10(pieces), math.log10(longest), _gain(least**2, largest**2)
