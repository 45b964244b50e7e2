"""Complete LU, row by row, with threshold pivoting over columns (Gilbert and Peierls, 1988).

The searches are pruned as Eisenstat and Liu (1992) describe. On sparse factors this beats a supernodal code. It
can be interrupted, and it passes over a row that depends on earlier ones, so it solves consistent singular systems.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows, bytes_of, empty_rows
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.cost.work import ROW_LU_ENTRY, ROW_LU_MULTIPLICATION
from precondor.errors import Halt, Status
from precondor.factor.row_solve import RowFactors

_NONE = -1


class _Rates(NamedTuple):
    """An argument, because a cached kernel would keep the old value of another file's constant."""

    entry: float
    multiplication: float


_RATES = _Rates(entry=ROW_LU_ENTRY, multiplication=ROW_LU_MULTIPLICATION)


class _State(NamedTuple):
    """Until the end, the columns of U are those of the matrix."""

    w: Array
    inverse_pivots: Array
    step_of: Array  # the row whose pivot a column is
    column_of: Array
    wanted: Array  # the column that a row prefers
    wanted_by: Array
    seen: Array
    stack: Array
    finished: Array
    search_end: Array  # a search need not go beyond this place in a row of U
    cursor: Array
    pruned: Array


def factorise(
    rows: Rows, entries: float, threshold: float, negligible: float, budget: Budget
) -> tuple[RowFactors, Array]:
    """The factors of the matrix with its columns permuted, and that permutation.

    The diagonal is the pivot while it is above `threshold` times the best. A row whose best is at most
    `negligible` counts as dependent, and its unknown is set to zero. `entries` is a guess at the factors' size.
    """
    n, dtype = len(rows.starts) - 1, rows.values.dtype
    state = _State(
        w=np.zeros(n, dtype),
        inverse_pivots=np.zeros(n, dtype),
        step_of=np.full(n, _NONE, np.int32),
        column_of=np.full(n, _NONE, np.int32),
        wanted=np.arange(n, dtype=np.int32),
        wanted_by=np.arange(n, dtype=np.int32),
        seen=np.full(n, _NONE, np.int32),
        stack=np.empty(n, np.int32),
        finished=np.empty(n, np.int32),
        search_end=np.zeros(n, np.uint32),
        cursor=np.zeros(n, np.uint32),
        pruned=np.zeros(n, np.bool_),
    )
    lower = upper = empty_rows(n, 0, dtype)
    row, capacity, full = 0, int(0.55 * entries) + n, True
    while row < n:
        if full:
            if capacity >= 2**32:
                raise Halt(Status.MEMORY_LIMIT, "the factors would have more than 2³² entries")
            budget.require(3 * bytes_of(capacity + 3 * n, n, dtype), "the factors")
            lower, upper = _widened(lower, row, capacity), _widened(upper, row, capacity)
            capacity = 3 * capacity // 2 + n
        row, work, full = _eliminate(rows, lower, upper, state, threshold, negligible, _RATES, row, SLICE_WORK)
        budget.spend(work)
    _renumber(upper, state)
    for starts, *parts in (lower, upper):
        for part in parts:
            part.resize(starts[n], refcheck=False)  # gives the unused end back, without a copy
    if not all(np.isfinite(part).all() for part in (lower.values, upper.values, state.inverse_pivots)):
        raise Halt(Status.SETUP_FAILED, "the factors overflowed")
    budget.reserve(bytes_of(len(lower.values) + len(upper.values) + 5 * n, 2 * n, dtype), "the factors")
    return RowFactors(lower, upper, state.inverse_pivots), state.column_of


def _widened(rows: Rows, done: int, capacity: int) -> Rows:
    wider, used = empty_rows(len(rows.starts) - 1, capacity, rows.values.dtype), rows.starts[done]
    if done:
        wider.starts[:], wider.columns[:used], wider.values[:used] = (
            rows.starts,
            rows.columns[:used],
            rows.values[:used],
        )
    return wider


@kernel
def _find_pattern(rows: Rows, upper: Rows, s: _State, i: int) -> tuple[int, int]:
    """Depth-first search. Leaves the steps that update row i at the end of `finished`, in a valid order.

    Its other columns go to the next row of U. Returns where the former begin, and where the latter end.
    """
    top, end = len(s.w), unsigned(upper.starts[i])
    for k in range(rows.starts[i], rows.starts[i + 1]):
        j, depth = rows.columns[k], -1
        s.w[j] = rows.values[k]
        while True:
            if s.seen[j] != i:
                s.seen[j] = i
                step = s.step_of[j]
                if step == _NONE:
                    upper.columns[end] = j
                    end += unsigned(1)
                else:
                    depth += 1
                    s.stack[depth], s.cursor[depth] = step, upper.starts[step]
            while depth >= 0:
                at, stop = unsigned(s.cursor[depth]), unsigned(s.search_end[s.stack[depth]])
                while at < stop and s.seen[upper.columns[at]] == i:
                    at += unsigned(1)
                if at < stop:
                    j, s.cursor[depth] = upper.columns[at], at + unsigned(1)
                    break
                top, depth = top - 1, depth - 1
                s.finished[top] = s.stack[depth + 1]
            if depth < 0:
                break
    return top, signed(end)


@kernel
def _prune(upper: Rows, s: _State, step: int, pivot_column: int) -> None:
    """If a row of U holds the new pivot's column, its other free columns can be reached through the new row."""
    columns, values = upper.columns, upper.values
    front, back = signed(upper.starts[step]), signed(upper.starts[step + 1])
    at = front
    while at < back and columns[at] != pivot_column:
        at += 1
    if at < back:
        for at in range(front, back):
            if s.step_of[columns[at]] != _NONE:
                columns[front], columns[at] = columns[at], columns[front]
                values[front], values[at] = values[at], values[front]
                front += 1
        s.search_end[step], s.pruned[step] = front, True


@sparse_kernel
def _eliminate(
    rows: Rows,
    lower: Rows,
    upper: Rows,
    s: _State,
    threshold: float,
    negligible: float,
    rates: _Rates,
    first: int,
    allowed: int,
) -> tuple[int, float, bool]:
    """Returns the next row, the work done, and whether the factors need more room."""
    w, n, work = s.w, len(s.w), 0.0
    for i in range(first, n):
        full = max(lower.starts[i], upper.starts[i]) + n > len(lower.values)
        if full or work > allowed:
            return i, work, full
        top, end = _find_pattern(rows, upper, s, i)
        place = unsigned(lower.starts[i])
        for step in s.finished[top:]:
            factor, w[s.column_of[step]] = w[s.column_of[step]], 0
            lower.columns[place], lower.values[place] = step, factor
            place += unsigned(1)
            work += rates.multiplication * (upper.starts[step + 1] - upper.starts[step])
            for at in range(unsigned(upper.starts[step]), unsigned(upper.starts[step + 1])):
                w[upper.columns[at]] -= factor * upper.values[at]
        lower.starts[i + 1] = place
        free = upper.columns[upper.starts[i] : end]
        work += rates.entry * (n - top + len(free) + 4)

        pivot_column, largest = _NONE, negligible
        for j in free:
            if abs(w[j]) > largest:
                pivot_column, largest = j, abs(w[j])
        wanted = s.wanted[i]
        if s.step_of[wanted] == _NONE and abs(w[wanted]) > max(threshold * largest, negligible):
            pivot_column = wanted
        place = unsigned(upper.starts[i])
        if pivot_column != _NONE:
            s.inverse_pivots[i], s.step_of[pivot_column], s.column_of[i] = (1 / w[pivot_column], i, pivot_column)
            # The row that loses its column inherits the one that this row passed over.
            s.wanted[s.wanted_by[pivot_column]], s.wanted_by[wanted] = wanted, s.wanted_by[pivot_column]
        for j in free:
            if pivot_column != _NONE and j != pivot_column:
                upper.columns[place], upper.values[place] = j, w[j] * s.inverse_pivots[i]
                place += unsigned(1)
            w[j] = 0
        upper.starts[i + 1] = s.search_end[i] = place
        for step in s.finished[top:]:
            if pivot_column != _NONE and not s.pruned[step]:
                _prune(upper, s, signed(step), pivot_column)
    return n, work, False


@kernel
def _renumber(upper: Rows, s: _State) -> None:
    """Numbers U's columns by step. Columns that never held a pivot go to the dependent rows."""
    for k in range(upper.starts[len(s.w)]):
        step = s.step_of[upper.columns[k]]
        upper.columns[k] = step if step != _NONE else len(s.w) - 1
        upper.values[k] = upper.values[k] if step != _NONE else 0  # its unknown is zero
    j = 0
    for i in range(len(s.w)):
        if s.column_of[i] == _NONE:
            while s.step_of[j] != _NONE:
                j += 1
            s.column_of[i], s.step_of[j] = j, i
