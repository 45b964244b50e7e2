"""Computes the panels of a factor, each from B and the panels before it. A pivot that is too small is raised."""

import math
from typing import Any, NamedTuple

from precondor.compiled.blas import CONJUGATED, LOWER, PLAIN, RIGHT, TRANSPOSED, UNIT, Blas, fortran
from precondor.compiled.hints import prefetch
from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.lanes import as_entry, at, lane_count
from precondor.compiled.sparse import Rows
from precondor.compiled.squares import (
    Panel,
    factorise_general,
    factorise_symmetric,
    inverse_of_pair,
    mirrored,
    size_of,
)
from precondor.compiled.team import acquire, fetch_and_add, release, wait
from precondor.compiled.tiles import Columns, negated_tiles, scatter, solve_from_right
from precondor.factor.supernodal.factor import BELOW, DIAGONAL, INVERSE_BELOW, INVERSE_DIAGONAL, Factor

# Places on the board that the threads share. A flag for each finished panel follows.
NEXT_TASK, STOP, BROKEN, DONE = 0, 16, 17, 32
_ROWS_AHEAD = 4  # of A, which the order visits at random
_BLAS_FROM, _TRSM_FROM = 48, 64  # columns; with fewer, the BLAS spends more on packing than it gains


class Side(NamedTuple):
    """Column q of a half has, for each entry j of row order[q]: own[q]·value·other[p] in row p = place[j]."""

    entries: Rows
    order: Array
    place: Array
    own: Array
    other: Array


class Limits(NamedTuple):
    growth: float  # a pivot is raised to this share of the entries beside it
    least: float  # and to this size
    noise: float  # a smaller entry may be nothing but rounding errors
    negligible: float  # a smaller pivot amid noise marks a dependent row, whose unknown is set to zero
    flushed: float  # smaller entries are dropped, since their products would be subnormal and slow
    may_raise: bool  # if not, a pivot that is too small ends the factorisation


class Job(NamedTuple):
    factor: Factor
    sides: tuple[Side, Side]
    updates: Array
    tasks: Array  # ranges of panels, in an order that never makes the earliest unfinished one wait
    task_work: Array
    board: Array
    limits: Limits
    blas: Blas


class Scratch(NamedTuple):
    """One thread's."""

    local: Array  # a row's place in the panel at hand
    places: Array
    scaled: Array
    product: Array


@kernel
def _assemble(side: Side, first: int, width: int, least: int, conjugate: bool, local: Any, target: Columns) -> None:
    """B's entries from row `least` down."""
    starts, columns, values = at(side.entries.starts, 0), at(side.entries.columns, 0), at(side.entries.values, 0)
    place, other = at(side.place, 0), at(side.other, 0)
    for k in range(width * target.stride):
        target.values[k] = 0
    for t in range(width):
        i, later = side.order[first + t], side.order[min(first + t + _ROWS_AHEAD, len(side.order) - 1)]
        for k in range(0, signed(starts[later + 1] - starts[later]), 8):
            prefetch(columns, starts[later] + k)
            prefetch(values, starts[later] + k)
        prefetch(starts, side.order[min(first + t + 2 * _ROWS_AHEAD, len(side.order) - 1)])
        own, column = side.own[first + t], at(target.values, t * target.stride)
        for k in range(signed(starts[i]), signed(starts[i + 1])):
            j = signed(columns[k])
            if place[j] >= least and values[k] != 0:
                column[signed(local[place[j]])] = mirrored(values[k] * (own * other[place[j]]), conjugate)


@kernel
def _times_pivots(rows: Columns, count: int, width: int, d: Any, e: Any, hermitian: bool, out: Any) -> None:
    """(D·U)ᵀ, for `count` columns of U."""
    for t in range(width):
        column, pivot = at(rows.values, t * rows.stride), d[t]
        for j in range(count):
            out[t * count + j] = pivot * mirrored(column[j], hermitian)
        if t and e[t - 1] != 0:
            for j in range(count):
                out[(t - 1) * count + j] += mirrored(e[t - 1] * column[j], hermitian)
                out[t * count + j] += e[t - 1] * mirrored(column[j - rows.stride], hermitian)


@kernel
def _take_updates(job: Job, scratch: Scratch, p: int, half: int, target: Columns) -> None:
    """Subtracts L·D·U of the sources. The square belongs to the first half."""
    f, gemm = job.factor, job.blas.gemm
    local, places, scaled, product = at(scratch[0], 0), at(scratch[1], 0), at(scratch[2], 0), at(scratch[3], 0)
    size, order, lanes = f.panels[-1].values, f.pivots.shape[1], lane_count(product)
    for u in range(f.panels[p].updates, f.panels[p + 1].updates):
        update, spins = job.updates[u], signed(0)
        while not acquire(job.board, DONE + update.source):
            spins = wait(spins)
        source, n = f.panels[update.source], signed(update.count)
        k, stride, m = signed(source.width), signed(source.height), signed(source.height - update.offset)
        rows, values = at(f.rows, source.rows + update.offset), at(f.values, source.values + update.offset)
        for i in range(m):
            places[i] = local[signed(rows[i])]
        d, e = at(f.pivots, DIAGONAL * order + source.first), at(f.pivots, BELOW * order + source.first)
        _times_pivots(Columns(at(values, (f.halves - 1 - half) * size), stride), n, k, d, e, f.hermitian, scaled)
        by_blas = min(n, k) >= _BLAS_FROM
        strip = len(scratch.product) // n // lanes * lanes if by_blas else lanes
        if by_blas and places[m - 1] - places[0] == m - 1:
            a, c = at(values, half * (size + n)), at(target.values, places[0] * (target.stride + 1) + half * n)
            fortran(gemm, (PLAIN, TRANSPOSED, m - half * n, n, k, -1.0, a, stride, scaled, n, 1.0, c, target.stride))
            continue
        for top in range(half * n, m, strip):
            count, a = min(strip, m - top), at(values, half * size + top)
            width = n if f.halves == 2 else min(n, top + count)
            if by_blas:
                fortran(gemm, (PLAIN, TRANSPOSED, count, width, k, -1.0, a, stride, scaled, n, 0.0, product, strip))
            else:
                negated_tiles(Columns(a, stride), Columns(scaled, n), width, k, product)
            scatter(Columns(product, strip), at(places, top), count, places, width, target)


@kernel
def _solve_below(own: Any, other: Any, width: int, height: int, hermitian: bool, trsm: int, spare: Any) -> None:
    """What lies below the square becomes L·D, by substitution with U's part of the square."""
    below = at(own, width)
    if height > width and (hermitian or width >= _TRSM_FROM):
        how = CONJUGATED if hermitian else TRANSPOSED
        fortran(trsm, (RIGHT, LOWER, how, UNIT, height - width, width, 1.0, other, height, below, height))
    else:
        solve_from_right(Columns(below, height), height - width, Columns(other, height), width, spare)


@kernel
def _norm(x: Any, first: int, end: int) -> float:
    total = as_entry(x, 0).real
    for i in range(first, end):
        total += x[i].real * x[i].real + x[i].imag * x[i].imag
    return math.sqrt(total)


@kernel
def _settle_pivots(panel: Panel, halves: int, hermitian: bool, inverse: Columns, limits: Limits, doubtful: Any) -> bool:
    """Raises the pivots that are too small, inverts them, and divides what lies below the square. False on failure."""
    lower, upper, width, height, _, _, d, e = panel
    inverse_d, inverse_e = inverse.values, at(inverse.values, inverse.stride)
    t, zero, flushed = 0, as_entry(d, 0), as_entry(d, limits.flushed).real
    while t < width:
        pair, top, end = e[t] != 0, t * height + width, (t + 1) * height
        down = _norm(lower, top, end) + (_norm(lower, top + height, end + height) if pair else 0.0)
        across = _norm(upper, top, end) if halves == 2 else down
        pivot = e if pair else d
        size, floor = size_of(pivot[t]), max(limits.growth * min(down * across, math.sqrt(down * across)), limits.least)
        if not math.isfinite(down + across + size) or (size < floor and not limits.may_raise):
            return False
        dependent = size <= limits.negligible and max(down, across) <= limits.noise
        doubtful[0] += size < max(floor, limits.noise)
        if size < floor:
            pivot[t] = pivot[t] * (floor / size) if size > flushed else floor
        if pair and not dependent:
            inverse_d[t], inverse_d[t + 1], inverse_e[t] = inverse_of_pair(d[t], d[t + 1], e[t], hermitian)
        elif not dependent:
            inverse_d[t] = 1 / d[t]
        p = inverse_d[t]
        for i in range(top, end if pair else top):
            u, v, r = lower[i], lower[i + height], inverse_e[t]
            lower[i], lower[i + height] = u * p + v * r, u * mirrored(r, hermitian) + v * inverse_d[t + 1]
        for half in range(0 if pair else halves):
            column = upper if half else lower
            for i in range(top, end):
                column[i] = column[i] * p if size_of(column[i] * p) > flushed else zero
        t += 1 + pair
    return True


@kernel
def eliminate(job: Job, scratch: Scratch, allowed: float) -> float:
    """Takes tasks until there are none, or `allowed` work is done. Returns the work."""
    f, board, work = job.factor, job.board, 0.0
    size, n, local, spare = f.panels[-1].values, f.pivots.shape[1], at(scratch.local, 0), at(scratch.product, 0)
    while work < allowed and not (acquire(board, STOP) or acquire(board, BROKEN)):
        task = fetch_and_add(board, NEXT_TASK, 1)
        if task >= len(job.tasks):
            break
        work += job.task_work[task]
        for p in range(job.tasks[task, 0], job.tasks[task, 1]):
            first, width, height = signed(f.panels[p].first), signed(f.panels[p].width), signed(f.panels[p].height)
            rows, lower = at(f.rows, f.panels[p].rows), at(f.values, f.panels[p].values)
            for i in range(height):
                local[signed(rows[i])] = i
            for half in range(f.halves):
                target = Columns(at(lower, half * size), height)
                _assemble(job.sides[half], first, width, first + half * width, f.hermitian, local, target)
                _take_updates(job, scratch, p, half, target)
            upper, moved = at(lower, (f.halves - 1) * size), at(f.moved, first)
            d, e = at(f.pivots, DIAGONAL * n + first), at(f.pivots, BELOW * n + first)
            panel = Panel(lower, upper, width, height, moved, at(moved, (f.halves - 1) * n), d, e)
            if f.halves == 1:
                factorise_symmetric(panel, f.hermitian, job.limits.flushed)
            else:
                factorise_general(panel, job.limits.flushed)
            for half in range(f.halves):
                own, other = (upper, lower) if half else (lower, upper)
                _solve_below(own, other, width, height, f.hermitian, job.blas.trsm, spare)
            inverse = Columns(at(f.pivots, INVERSE_DIAGONAL * n + first), (INVERSE_BELOW - INVERSE_DIAGONAL) * n)
            if not _settle_pivots(panel, f.halves, f.hermitian, inverse, job.limits, at(f.doubtful, p)):
                release(board, BROKEN, 1)
            release(board, DONE + p, 1)
    return work
