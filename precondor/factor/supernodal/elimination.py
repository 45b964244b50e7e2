"""Computes the panels of a factor, each from B and the panels before it.

A square is factorised without a look at the rows below it, and its pivots are tested against them afterwards (Duff,
Hogg and Lopez, 2020). If any fail, it is factorised again without them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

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
from precondor.factor.arrangement import Arrangement
from precondor.factor.supernodal.factor import BELOW, DIAGONAL, INVERSE_BELOW, INVERSE_DIAGONAL, Factor
from precondor.factor.supernodal.panels import WIDEST

# Places on the board that the threads share. A flag for each finished panel follows.
NEXT_TASK, STOP, BROKEN, FULL, ENTRIES, SLOTS, WIDTH, EXTRA_MULTIPLICATIONS, DONE = 0, 16, 17, 18, 32, 33, 34, 35, 48
_ROWS_AHEAD = 4  # of A, which the order visits at random
_BLAS_FROM, _TRSM_FROM = 48, 64  # columns; with fewer, the BLAS spends more on packing than it gains
_ALIGNED = 16  # entries; some BLAS round differently at another alignment, which would depend on the threads' timing


class Side(NamedTuple):
    """Column q of a half has, for each entry j of row order[q]: own[q]·value·other[p] in row p = place[j]."""

    entries: Rows
    order: Array
    place: Array
    own: Array
    other: Array


class Limits(NamedTuple):
    threshold: float  # a pivot is delayed if it is below this share of the entries beside it, and of their product
    least: float  # a smaller one ends the factorisation
    noise: float  # a smaller entry may be nothing but rounding errors
    negligible: float  # a smaller pivot amid noise marks a dependent row, whose unknown is set to zero
    flushed: float  # smaller entries are dropped, since their products would be subnormal and slow


class Job(NamedTuple):
    factor: Factor
    sides: tuple[Side, Side]
    planned: Array  # the layout's panels
    updates: Array
    eliminated: int  # unknowns; the later ones are left as a Schur complement
    tasks: Array  # ranges of panels, in an order that never makes the earliest unfinished one wait
    task_work: Array
    board: Array
    limits: Limits
    blas: Blas


class Scratch(NamedTuple):
    """One thread's."""

    local: Array  # for each half: the place in the panel at hand of a row, or of a column
    places: Array
    scaled: Array
    product: Array
    failed: Array  # for each pivot of the square


class _Block(NamedTuple):
    """A square with the rows and columns beyond it, as a panel holds them. All but the sizes are pointers."""

    lower: Any
    upper: Any
    stride: int
    width: int
    height: int
    rows: Any  # of the square
    columns: Any
    others: Any  # from `width` on


def side_of(rows: Rows, arrangement: Arrangement) -> Side:
    place = np.empty(len(arrangement.columns), np.int32)
    place[arrangement.columns] = np.arange(len(place), dtype=np.int32)
    own, other = arrangement.row_scale[arrangement.rows], arrangement.column_scale[arrangement.columns]
    return Side(rows, arrangement.rows, place, own, other)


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
def _is_halted(board: Array) -> bool:
    return bool(acquire(board, STOP) | acquire(board, BROKEN) | acquire(board, FULL))


@kernel
def _take_updates(job: Job, scratch: Scratch, p: int, half: int, target: Columns) -> bool:
    """Subtracts L·D·U of the sources. The square belongs to the first half. False if one will never be ready."""
    f, gemm = job.factor, job.blas.gemm
    local, places, scaled, product = at(scratch[0], 0), at(scratch[1], 0), at(scratch[2], 0), at(scratch[3], 0)
    slots, lanes = f.pivots.shape[1], lane_count(product)
    for u in range(job.planned[p].updates, job.planned[p + 1].updates):
        update, spins = job.updates[u], signed(0)
        while not acquire(job.board, DONE + update.source):
            if _is_halted(job.board):
                return False
            spins = wait(spins)
        source, n = f.panels[update.source], signed(update.count)
        offset = signed(update.offset + source.summed - job.planned[update.source].width)
        k, stride, m = signed(source.width), signed(source.height), signed(source.height - offset)
        if k == 0:
            continue
        rows, lower, upper = at(f.rows, source.rows + offset), source.lower + offset, source.upper + offset
        own, other = at(f.values, upper if half else lower), at(f.values, lower if half else upper)
        for i in range(m):
            places[i] = local[signed(rows[i])]
        d, e = at(f.pivots, DIAGONAL * slots + source.slot), at(f.pivots, BELOW * slots + source.slot)
        _times_pivots(Columns(other, stride), n, k, d, e, f.hermitian, scaled)
        by_blas = min(n, k) >= _BLAS_FROM
        strip = len(scratch.product) // n // lanes * lanes if by_blas else lanes
        if by_blas and places[m - 1] - places[0] == m - 1:
            a, c = at(own, half * n), at(target.values, places[0] * (target.stride + 1) + half * n)
            fortran(gemm, (PLAIN, TRANSPOSED, m - half * n, n, k, -1.0, a, stride, scaled, n, 1.0, c, target.stride))
            continue
        for top in range(half * n, m, strip):
            count, a = min(strip, m - top), at(own, top)
            width = n if f.halves == 2 else min(n, top + count)
            if by_blas:
                fortran(gemm, (PLAIN, TRANSPOSED, count, width, k, -1.0, a, stride, scaled, n, 0.0, product, strip))
            else:
                negated_tiles(Columns(a, stride), Columns(scaled, n), width, k, product)
            scatter(Columns(product, strip), at(places, top), count, places, width, target)
    return True


@kernel
def _sum_up(job: Job, scratch: Scratch, p: int) -> bool:
    """Fills the layout's place for the panel."""
    f, plan, local = job.factor, job.planned[p], at(scratch.local, 0)
    first, width, height, rows = signed(plan.first), signed(plan.width), signed(plan.height), at(f.rows, plan.rows)
    for i in range(height):
        local[signed(rows[i])] = i
    for half in range(f.halves):
        target = Columns(at(f.values, half * job.planned[-1].values + plan.values), height)
        _assemble(job.sides[half], first, width, first + half * width, f.hermitian, local, target)
        if not _take_updates(job, scratch, p, half, target):
            return False
    return True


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
def _test_pivots(panel: Panel, job: Job, may_delay: bool, failed: Any) -> int:
    """Returns how many fail. Until one does, it inverts them and divides what lies below the square."""
    (lower, upper, width, height, _, _, d, e), limits = panel, job.limits
    slots, hermitian = job.factor.pivots.shape[1], job.factor.hermitian
    inverse_d, inverse_e = at(d, INVERSE_DIAGONAL * slots), at(d, INVERSE_BELOW * slots)
    t, failures, zero, flushed = 0, 0, as_entry(d, 0), as_entry(d, limits.flushed).real
    while t < width:
        pair, top, end = e[t] != 0, t * height + width, (t + 1) * height
        down = _norm(lower, top, end) + (_norm(lower, top + height, end + height) if pair else 0.0)
        across = _norm(upper, top, end) if job.factor.halves == 2 else down
        size, product = size_of(e[t] if pair else d[t]), down * across
        dependent = size <= limits.negligible and max(down, across) <= limits.noise
        is_weak = size <= flushed or size < limits.threshold * min(product, math.sqrt(product))
        failed[t] = failed[t + pair] = may_delay and is_weak and not dependent
        failures += failed[t] * (1 + pair)
        if not math.isfinite(down + across + size) or (size < limits.least and not failures):
            release(job.board, BROKEN, 1)
            return 0
        if not failures:
            if pair and not dependent:
                inverse_d[t], inverse_d[t + 1], inverse_e[t] = inverse_of_pair(d[t], d[t + 1], e[t], hermitian)
            elif not dependent and size > flushed:
                inverse_d[t] = 1 / d[t]
            p = inverse_d[t]
            for i in range(top, end if pair else top):
                u, v, r = lower[i], lower[i + height], inverse_e[t]
                lower[i], lower[i + height] = u * p + v * r, u * mirrored(r, hermitian) + v * inverse_d[t + 1]
            for half in range(0 if pair else job.factor.halves):
                column = upper if half else lower
                for i in range(top, end):
                    column[i] = column[i] * p if size_of(column[i] * p) > flushed else zero
        t += 1 + pair
    return failures


@kernel
def _take_pivots(job: Job, scratch: Scratch, p: int, may_delay: bool) -> int:
    """As many as the panel's width says. Returns how many fail, and then leaves its values of no use."""
    f, stored = job.factor, job.factor.panels[p]
    slots, width, height = f.pivots.shape[1], signed(stored.width), signed(stored.height)
    lower, upper = at(f.values, stored.lower), at(f.values, stored.upper)
    rows, pivots = at(f.names, stored.slot), at(f.pivots, stored.slot)
    for t in range(stored.summed):
        for row in range(len(f.pivots)):
            pivots[row * slots + t] = 0
    d, e = at(pivots, DIAGONAL * slots), at(pivots, BELOW * slots)
    panel = Panel(lower, upper, width, height, rows, at(rows, (f.halves - 1) * slots), d, e)
    if f.halves == 1:
        factorise_symmetric(panel, f.hermitian, job.limits.flushed)
    else:
        factorise_general(panel, job.limits.flushed)
    for half in range(f.halves if width else 0):
        own, other = (upper, lower) if half else (lower, upper)
        _solve_below(own, other, width, height, f.hermitian, job.blas.trsm, at(scratch.product, 0))
    return _test_pivots(panel, job, may_delay, at(scratch.failed, 0))


@kernel
def _delayed_from(job: Job, source: int, p: int) -> int:
    plan, stored = job.planned[source], job.factor.panels[source]
    passes_on = plan.parent == p and plan.first + plan.width <= job.eliminated
    return signed((stored.summed - stored.width) * passes_on)


@kernel
def _left_over(f: Factor, p: int) -> _Block:
    stored = f.panels[p]
    k, height = signed(stored.width), signed(stored.height)
    lower, upper = at(f.values, stored.lower + k * (height + 1)), at(f.values, stored.upper + k * (height + 1))
    rows, columns = at(f.names, stored.slot + k), at(f.names, (f.halves - 1) * f.names.shape[1] + stored.slot + k)
    return _Block(
        lower, upper, height, signed(stored.summed) - k, height - k, rows, columns, at(f.rows, stored.rows + k)
    )


@kernel
def _copy_in(f: Factor, block: _Block, p: int, row_at: Any, column_at: Any) -> None:
    """Beside the pivots that the panel is to take, a row belongs to its upper half."""
    stored = f.panels[p]
    lower, upper, height = at(f.values, stored.lower), at(f.values, stored.upper), signed(stored.height)
    for t in range(block.width):
        for half in range(f.halves):
            values = at(block.upper if half else block.lower, t * block.stride)
            own = row_at[signed(block.rows[t])] if half else column_at[signed(block.columns[t])]
            for i in range(block.width if half else t * (f.halves == 1), block.height):
                other = (column_at if half else row_at)[signed(block.rows[i] if i < block.width else block.others[i])]
                r, c = (own, other) if half else (other, own)
                if c > r and (f.halves == 1 or c >= (stored.width if r < stored.width else stored.summed)):
                    upper[r * height + c] = mirrored(values[i], f.hermitian)
                else:
                    lower[c * height + r] = values[i]


@kernel
def _fill(job: Job, scratch: Scratch, p: int) -> None:
    """Brings the layout's place and the delayed pivots together, in the order of the panel's names."""
    f, plan, stored = job.factor, job.planned[p], job.factor.panels[p]
    row_at, column_at = at(scratch.local, 0), at(scratch.local, (f.halves - 1) * scratch.local.shape[1])
    for half in range(f.halves):
        place, values = column_at if half else row_at, at(f.values, stored.upper if half else stored.lower)
        for i in range(stored.height):
            place[signed(f.names[half, stored.slot + i] if i < stored.summed else f.rows[stored.rows + i])] = i
        for k in range(stored.summed * stored.height):
            values[k] = 0
    lower, rows, height = at(f.values, plan.values), at(f.rows, plan.rows), signed(plan.height)
    own = _Block(lower, at(lower, job.planned[-1].values), height, signed(plan.width), height, rows, rows, rows)
    _copy_in(f, own, p, row_at, column_at)
    for u in range(plan.updates, job.planned[p + 1].updates):
        if _delayed_from(job, signed(job.updates[u].source), p):
            _copy_in(f, _left_over(f, signed(job.updates[u].source)), p, row_at, column_at)


@kernel
def _move(job: Job, scratch: Scratch, p: int, summed: int) -> bool:
    """Finds the panel a larger place, and lists its square's names. False if the factor has to grow first."""
    f, plan, stored, board = job.factor, job.planned[p], job.factor.panels[p], job.board
    height = signed(plan.height - plan.width) + summed
    size = (summed * height + _ALIGNED) // _ALIGNED * _ALIGNED
    lower, slot = fetch_and_add(board, ENTRIES, f.halves * size), fetch_and_add(board, SLOTS, summed)
    is_too_wide = summed > len(scratch.failed)
    if is_too_wide:
        release(board, WIDTH, summed)
    if is_too_wide or lower + f.halves * size + _ALIGNED > len(f.values) or slot + summed > f.names.shape[1]:
        release(board, FULL, 1)
        return False
    stored.slot, stored.summed, stored.height, stored.rows = slot, summed, height, plan.rows + plan.width - summed
    stored.lower, stored.upper = lower, lower + (f.halves - 1) * size
    for half in range(f.halves):
        names, count = at(f.names, half * f.names.shape[1] + slot), signed(plan.width)
        for t in range(count):
            names[t] = f.names[half, plan.first + t]
        for u in range(plan.updates, job.planned[p + 1].updates):
            source = signed(job.updates[u].source)
            for t in range(_delayed_from(job, source, p)):
                names[count] = f.names[half, f.panels[source].slot + f.panels[source].width + t]
                count += 1
    return True


@kernel
def _set_aside(f: Factor, p: int, failed: Any) -> None:
    stored = f.panels[p]
    for t in range(stored.width - 1, -1, -1):
        if failed[t]:
            stored.width -= 1
            for half in range(f.halves):
                names = at(f.names, half * f.names.shape[1] + stored.slot)
                names[t], names[stored.width] = names[stored.width], names[t]


@kernel
def _update_left_over(job: Job, scratch: Scratch, p: int) -> None:
    f, stored, scaled = job.factor, job.factor.panels[p], at(scratch.scaled, 0)
    k, summed, height, slots = signed(stored.width), signed(stored.summed), signed(stored.height), f.pivots.shape[1]
    d, e = at(f.pivots, DIAGONAL * slots + stored.slot), at(f.pivots, BELOW * slots + stored.slot)
    for half in range(f.halves if k else 0):
        own, top = at(f.values, stored.upper if half else stored.lower), summed if half else k
        other = at(f.values, stored.lower if half else stored.upper)
        for first in range(k, summed, WIDEST):
            n, a, c = min(WIDEST, summed - first), at(own, top), at(own, first * height + top)
            _times_pivots(Columns(at(other, first), height), n, k, d, e, f.hermitian, scaled)
            fortran(job.blas.gemm, (PLAIN, TRANSPOSED, height - top, n, k, -1.0, a, height, scaled, n, 1.0, c, height))


@kernel
def _eliminate_panel(job: Job, scratch: Scratch, p: int) -> bool:
    """False if it has to be begun again."""
    f, plan, stored, failed = job.factor, job.planned[p], job.factor.panels[p], at(scratch.failed, 0)
    stored.slot, stored.width, stored.summed, stored.height = plan.first, plan.width, plan.width, plan.height
    stored.rows, stored.lower, stored.upper = (
        plan.rows,
        plan.values,
        plan.values + (f.halves - 1) * job.planned[-1].values,
    )
    if not _sum_up(job, scratch, p):
        return False
    for t in range(plan.width):
        f.names[0, plan.first + t] = f.names[f.halves - 1, plan.first + t] = plan.first + t
        failed[t] = plan.first + t >= job.eliminated
    summed, has_kept = signed(plan.width), failed[plan.width - 1]
    for u in range(plan.updates, job.planned[p + 1].updates):
        summed += _delayed_from(job, signed(job.updates[u].source), p)
    may_delay = plan.height > plan.width and not has_kept
    if summed == plan.width and failed[0]:
        stored.width = 0
        return True
    if summed == plan.width and not has_kept:
        if not _take_pivots(job, scratch, p, may_delay):
            return True
        _sum_up(job, scratch, p)
    if not _move(job, scratch, p, summed):
        return False
    for t in range(plan.width, summed):
        failed[t] = False
    stored.width, failures = summed, 1
    while failures and not _is_halted(job.board):
        _set_aside(f, p, failed)
        _fill(job, scratch, p)
        failures = _take_pivots(job, scratch, p, may_delay)
        fetch_and_add(job.board, EXTRA_MULTIPLICATIONS, summed * summed * stored.height)
    if not failures:
        _update_left_over(job, scratch, p)
    return not failures


@kernel
def eliminate(job: Job, scratch: Scratch, allowed: float) -> float:
    """Takes tasks until there are none, or `allowed` work is done. Returns the work."""
    board, work = job.board, 0.0
    while work < allowed and not _is_halted(board):
        task = fetch_and_add(board, NEXT_TASK, 1)
        if task >= len(job.tasks):
            break
        work += job.task_work[task]
        for p in range(job.tasks[task, 0], job.tasks[task, 1]):
            if not acquire(board, DONE + p):
                if not _eliminate_panel(job, scratch, p):
                    break
                release(board, DONE + p, 1)
    return work
