"""Computes one panel of B = L·D·U, from B and the panels before it.

L and U have unit diagonals. The first *half* of the values holds L's panels, column by column. An LU has a second
half, with Uᵀ in the same layout; otherwise U is Lᵀ or Lᴴ, and D may have 2 × 2 blocks. A pivot is sought within the
panel's own square, so the layout is fixed beforehand. One that is still too small is raised.
"""

import math
from typing import Any, NamedTuple

from precondor.compiled.blas import CONJUGATED, LOWER, PLAIN, RIGHT, TRANSPOSED, UNIT, Blas, fortran
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.team import acquire, fetch_and_add, release, wait
from precondor.compiled.vectors import squared

# Places on the board that the threads share. A flag for each finished panel follows.
NEXT_TASK, STOP, RAISED, BROKEN, DONE = 0, 16, 17, 18, 32
_THRESHOLD = 0.25  # of the largest entry in its column of the square, for a pivot on the diagonal
_LOOP_PRODUCT, _LOOP_WIDTH = 400, 24  # up to so many multiplications, or columns, our loops beat a call of the BLAS


class Factor(NamedTuple):
    panels: Array
    rows: Array
    values: Array
    halves: int
    hermitian: bool
    moved: Array  # for each half and pivot: the row of B, or column, that it came from
    pivots: Array  # D's diagonal, the entries below it, and the same of D⁻¹


class Side(NamedTuple):
    """Column q of a half has, for i = order[q] and each entry j of that row: own[i]·value·other[j] at place[j]."""

    entries: Rows
    order: Array
    place: Array
    own: Array
    other: Array


class Limits(NamedTuple):
    growth: float  # a pivot is raised to this share of the entries beside it
    least: float  # and to this size
    negligible: float  # if it and they are no larger, the row depends on earlier ones, and its unknown is set to zero
    flushed: float  # smaller entries are dropped, since their products would be subnormal and slow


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


@sparse_kernel
def _size(value: Any) -> Any:
    return abs(value.real) + abs(value.imag)


@sparse_kernel
def _mirrored(value: Any, hermitian: bool) -> Any:
    return value.conjugate() if hermitian else value


@sparse_kernel
def _subtract_columns(y: Array, a: Array, stride: int, weights: Array, step: int, count: int) -> None:
    """y -= Σ weights[t·step] · (column t of a)."""
    for t in range(0, count - 3, 4):
        p, q, r, s = weights[t * step], weights[(t + 1) * step], weights[(t + 2) * step], weights[(t + 3) * step]
        b, c, d, e = a[t * stride :], a[(t + 1) * stride :], a[(t + 2) * stride :], a[(t + 3) * stride :]
        for i in range(len(y)):
            y[i] -= (p * b[i] + q * c[i]) + (r * d[i] + s * e[i])
    for t in range(count & ~3, count):
        p, b = weights[t * step], a[t * stride :]
        for i in range(len(y)):
            y[i] -= p * b[i]


@kernel
def _assemble(side: Side, first: int, width: int, least: int, conjugate: bool, local: Array, target: Array) -> None:
    """B's entries from row `least` down."""
    starts, columns, values = side.entries
    height = len(target) // width
    for k in range(len(target)):
        target[k] = 0
    for t in range(width):
        i, column = side.order[first + t], target[t * height :]
        for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
            j = columns[k]
            if side.place[j] >= least and values[k] != 0:
                value = values[k] * side.own[i] * side.other[j]
                column[local[unsigned(side.place[j])]] = _mirrored(value, conjugate)


@kernel
def _take_updates(f: Factor, updates: Array, board: Array, blas: Blas, scratch: Scratch, p: int, half: int) -> None:
    """Subtracts L·D·U of the sources. The square belongs to the first half."""
    local, places, scaled, product = scratch
    size, height = f.panels[-1].values, signed(f.panels[p].height)
    target = f.values[half * size + f.panels[p].values :]
    for update in updates:
        spins = 0
        while not acquire(board, DONE + update.source):
            spins = wait(spins)
        source, n = f.panels[update.source], signed(update.count)
        k, stride, skip = signed(source.width), signed(source.height), half * n
        m = stride - update.offset
        if m == skip:
            continue
        rows = f.rows[source.rows + update.offset :]
        for i in range(m):
            places[i] = local[rows[i]]
        other = f.values[(f.halves - 1 - half) * size + source.values + update.offset :]
        for t in range(k):
            d, column, out = f.pivots[0, source.first + t], other[t * stride :], scaled[t * n :]
            for j in range(n):
                out[j] = d * _mirrored(column[j], f.hermitian)
        for t in range(k - 1):
            e = f.pivots[1, source.first + t]
            if e != 0:
                for j in range(n):
                    scaled[t * n + j] += _mirrored(e * other[(t + 1) * stride + j], f.hermitian)
                    scaled[(t + 1) * n + j] += e * _mirrored(other[t * stride + j], f.hermitian)
        own = f.values[half * size + source.values + update.offset :]
        if places[m - 1] - places[0] == m - 1 and m * n * k > _LOOP_PRODUCT:
            a, c = own[skip:], target[places[0] * height + places[skip] :]
            fortran(blas.gemm, (PLAIN, TRANSPOSED, m - skip, n, k, -1.0, a, stride, scaled, n, 1.0, c, height))
            continue
        strip = len(product) // n
        for top in range(skip, m, strip):
            count, a = min(strip, m - top), own[top:]
            if count * n * k > _LOOP_PRODUCT:
                fortran(blas.gemm, (PLAIN, TRANSPOSED, count, n, k, -1.0, a, stride, scaled, n, 0.0, product, count))
            else:
                for i in range(count * n):
                    product[i] = 0
                for j in range(n):
                    _subtract_columns(product[j * count : (j + 1) * count], a, stride, scaled[j:], n, k)
            where = places[top:]
            for j in range(n):
                column, out = product[j * count :], target[places[j] * height :]
                for i in range(count):
                    out[where[i]] += column[i]


@sparse_kernel
def _swap(a: Array, i: int, step_i: int, j: int, step_j: int, count: int) -> None:
    for k in range(count):
        here, there = unsigned(i + k * step_i), unsigned(j + k * step_j)
        a[here], a[there] = a[there], a[here]


@kernel
def _largest_beside(a: Array, height: int, width: int, done: int, j: int) -> tuple[float, int]:
    """In row and column j of what is left of a symmetric square."""
    largest, where = 0.0, j
    for i in range(done, width):
        size = _size(a[unsigned(min(i, j) * height + max(i, j))])
        if size > largest and i != j:
            largest, where = size, i
    return largest, where


@kernel
def _exchange(a: Array, height: int, moved: Array, t: int, j: int, hermitian: bool) -> None:
    """Rows and columns t and j ≥ t of a symmetric panel."""
    if j > t:
        moved[t], moved[j] = moved[j], moved[t]
        _swap(a, t, height, j, height, t)
        _swap(a, t * height + t, 1, j * height + j, 1, 1)
        _swap(a, t * height + j + 1, 1, j * height + j + 1, 1, height - j - 1)
        for i in range(t + 1, j):
            here, there = t * height + i, i * height + j
            a[here], a[there] = _mirrored(a[there], hermitian), _mirrored(a[here], hermitian)
        a[t * height + j] = _mirrored(a[t * height + j], hermitian)


@kernel
def _symmetric_square(a: Array, height: int, moved: Array, d: Array, e: Array, hermitian: bool, tiny: float) -> None:
    """Rook pivoting (Ashcraft, Grimes and Lewis, 1998) bounds L, so a pivot can be raised afterwards."""
    width, t, one = len(moved), 0, a.dtype.type(1)
    while t < width:
        largest, rival = _largest_beside(a, height, width, t, t)
        j, pair = t, False
        while _size(a[j * height + j]) < _THRESHOLD * largest and not pair:
            beside, further = _largest_beside(a, height, width, t, rival)
            pair = beside <= largest and _size(a[rival * height + rival]) < _THRESHOLD * beside
            if not pair:
                j, rival, largest = rival, further, beside
        _exchange(a, height, moved, t, min(j, rival) if pair else j, hermitian)
        u, v = a[t * height :], a[(t + 1) * height :]
        if pair and largest > tiny:
            _exchange(a, height, moved, t + 1, max(j, rival), hermitian)
            d[t], d[t + 1], e[t], e[t + 1], u[t + 1] = u[t], v[t + 1], u[t + 1], 0, 0
            p, q, r = _inverse_of_pair(d[t], d[t + 1], e[t], hermitian)
            for j in range(t + 2, width):
                x, y, column = u[j] * p + v[j] * r, u[j] * _mirrored(r, hermitian) + v[j] * q, a[j * height :]
                for i in range(unsigned(j), unsigned(width)):
                    column[i] -= u[i] * _mirrored(x, hermitian) + v[i] * _mirrored(y, hermitian)
                u[j], v[j] = x, y
            t += 2
        else:
            d[t], e[t] = u[t].real if hermitian else u[t], 0
            p = one / d[t] if _size(d[t]) > tiny else one - one
            for j in range(t + 1, width):
                x, column = u[j] * p, a[j * height :]
                for i in range(unsigned(j), unsigned(width)):
                    column[i] -= u[i] * _mirrored(x, hermitian)
                u[j] = x
            t += 1


@kernel
def _inverse_of_pair(first: Any, second: Any, below: Any, hermitian: bool) -> tuple[Any, Any, Any]:
    """Its diagonal, and the entry below. The quotients keep the determinant from underflowing."""
    above = _mirrored(below, hermitian)
    p, q = first / below, second / above
    scale = p * q - below / below
    return q / below / scale, p / above / scale, -(below / below) / above / scale


@kernel
def _general_square(a: Array, upper: Array, height: int, rows: Array, columns: Array, d: Array, tiny: float) -> None:
    """Rook pivoting bounds both L and U. A row's entries beyond the square are a column of `upper`."""
    width, one = len(d), a.dtype.type(1)
    for t in range(width):
        row = column = t
        settled = False
        while not settled:
            settled, largest = True, _size(a[column * height + row]) / _THRESHOLD
            for i in range(t, width):
                size = _size(a[unsigned(column * height + i)])
                if size > largest:
                    row, largest = i, size
            largest = _size(a[column * height + row]) / _THRESHOLD
            for j in range(t, width):
                size = _size(a[unsigned(j * height + row)])
                if size > largest:
                    column, largest, settled = j, size, False
        if row != t:
            rows[t], rows[row] = rows[row], rows[t]
            _swap(a, t, height, row, height, width)
            _swap(upper, t * height + width, 1, row * height + width, 1, height - width)
        if column != t:
            columns[t], columns[column] = columns[column], columns[t]
            _swap(a, t * height, 1, column * height, 1, height)
        u = a[t * height :]
        d[t] = u[t]
        p = one / d[t] if _size(d[t]) > tiny else one - one
        for j in range(t + 1, width):
            rest = a[j * height :]
            rest[t] = x = rest[t] * p
            for i in range(unsigned(t + 1), unsigned(width)):
                rest[i] -= u[i] * x
        for i in range(unsigned(t + 1), unsigned(width)):
            u[i] *= p
    for t in range(width):
        for j in range(t + 1, width):
            upper[t * height + j] = a[j * height + t]


@kernel
def _solve_below(own: Array, other: Array, width: int, height: int, hermitian: bool, blas: Blas, spare: Array) -> None:
    """What lies below the square becomes L·D, by substitution with U's part of the square."""
    below = own[width:]
    if width > _LOOP_WIDTH and height > width:
        how = CONJUGATED if hermitian else TRANSPOSED
        fortran(blas.trsm, (RIGHT, LOWER, how, UNIT, height - width, width, 1.0, other, height, below, height))
    elif height > width:
        for j in range(1, width):
            for t in range(j):
                spare[t] = _mirrored(other[t * height + j], hermitian)
            _subtract_columns(below[j * height : (j + 1) * height - width], below, height, spare, signed(1), j)


@kernel
def _settle_pivots(f: Factor, p: int, limits: Limits, board: Array) -> None:
    """Raises the pivots that are too small, inverts them, and divides what lies below the square."""
    panel, size, one = f.panels[p], f.panels[-1].values, f.values.dtype.type(1)
    width, height, own = signed(panel.width), signed(panel.height), slice(panel.first, panel.first + panel.width)
    d, e, inverse_d, inverse_e = f.pivots[0, own], f.pivots[1, own], f.pivots[2, own], f.pivots[3, own]
    t, flushed = 0, one.real * limits.flushed
    while t < width:
        count, lower, upper = 1 if e[t] == 0 else 2, 0.0, 0.0
        for half in range(f.halves):
            total = (one - one).real
            for j in range(t, t + count):
                column = f.values[half * size + panel.values + j * height :]
                for i in range(unsigned(width), unsigned(height)):
                    total += squared(column[i])
            upper = math.sqrt(total)
            lower = lower if half else upper
        pivot = d if count == 1 else e
        floor = max(limits.growth * min(lower * upper, math.sqrt(lower * upper)), limits.least)
        if not math.isfinite(lower + upper + abs(pivot[t])):
            release(board, BROKEN, 1)
        dependent = max(lower, upper, abs(pivot[t])) <= limits.negligible
        if abs(pivot[t]) < floor or dependent:
            fetch_and_add(board, RAISED, 1)
            pivot[t] = floor * (pivot[t] / abs(pivot[t]) if abs(pivot[t]) > flushed else one)
        if count == 1:
            inverse_d[t] = one - one if dependent else one / d[t]
        elif not dependent:
            inverse_d[t], inverse_d[t + 1], inverse_e[t] = _inverse_of_pair(d[t], d[t + 1], e[t], f.hermitian)
        for half in range(f.halves):
            begin = half * size + panel.values + t * height
            u, v, x = f.values[begin + width : begin + height], f.values[begin + height + width :], inverse_d[t]
            if count == 1:
                for i in range(len(u)):
                    value = u[i] * x
                    u[i] = value if _size(value) > flushed else one - one
            else:
                y, z = inverse_d[t + 1], inverse_e[t]
                for i in range(len(u)):
                    u[i], v[i] = u[i] * x + v[i] * z, u[i] * _mirrored(z, f.hermitian) + v[i] * y
        t += count


@kernel
def eliminate(job: Job, scratch: Scratch, allowed: float) -> float:
    """Takes tasks until there are none, or `allowed` work is done. Returns the work."""
    f, board, work = job.factor, job.board, 0.0
    size, tiny = f.panels[-1].values, job.limits.flushed
    while work < allowed and not (acquire(board, STOP) or acquire(board, BROKEN)):
        task = fetch_and_add(board, NEXT_TASK, 1)
        if task >= len(job.tasks):
            break
        work += job.task_work[task]
        for p in range(job.tasks[task, 0], job.tasks[task, 1]):
            panel, after = f.panels[p], f.panels[p + 1]
            first, width, height = signed(panel.first), signed(panel.width), signed(panel.height)
            for i in range(height):
                scratch.local[f.rows[panel.rows + i]] = i
            for half in range(f.halves):
                target = f.values[half * size + panel.values : half * size + after.values]
                _assemble(job.sides[half], first, width, first + half * width, f.hermitian, scratch.local, target)
                _take_updates(f, job.updates[panel.updates : after.updates], board, job.blas, scratch, p, half)
            own = slice(first, first + width)
            lower, upper = f.values[panel.values :], f.values[(f.halves - 1) * size + panel.values :]
            if f.halves == 1:
                _symmetric_square(lower, height, f.moved[0, own], f.pivots[0, own], f.pivots[1, own], f.hermitian, tiny)
            else:
                _general_square(lower, upper, height, f.moved[0, own], f.moved[1, own], f.pivots[0, own], tiny)
                _solve_below(upper, lower, width, height, f.hermitian, job.blas, scratch.scaled)
            _solve_below(lower, upper, width, height, f.hermitian, job.blas, scratch.scaled)
            _settle_pivots(f, p, job.limits, board)
            release(board, DONE + p, 1)
    return work
