"""The cycle on one level. Gauss-Seidel runs forward on the way down, and backward on the way up."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.hints import opaque, prefetch
from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.operator import Operator, apply, bind
from precondor.compiled.small import on_stack
from precondor.compiled.team import share, span
from precondor.compiled.vectors import copy
from precondor.cost import work
from precondor.multigrid.blocks import Blocks, room_for
from precondor.multigrid.level import Smoother, Transfers

_AHEAD = 400  # entries. The processor alone does not foresee a backward sweep
_NO_OPERATOR = np.empty(0, np.int64)


class _Cycle(NamedTuple):
    smoother: Smoother
    transfers: Transfers
    coarse: Any
    sweeps: int
    visits: int
    r: Array
    before: Array
    coarse_b: Array
    coarse_x: Array


def cycle(
    smoother: Smoother, transfers: Transfers | None, coarse: Operator | None, sweeps: int, visits: int
) -> Operator:
    """`visits` cycles in a row, from zero. With no coarse level, they only smooth."""
    side, dtype = smoother.lower.tall, smoother.inverse_blocks.dtype
    transfers = transfers or Transfers(*[room_for(0, 0, 0, side, side, smoother.lower.values.dtype)] * 2)
    n, coarse_n = smoother.lower.nodes * len(side), transfers.restrict.nodes * len(transfers.restrict.tall)
    vectors = (np.empty(length, dtype) for length in (n, n * (sweeps * visits > 1), coarse_n, coarse_n))
    state = _Cycle(smoother, transfers, coarse or _NO_OPERATOR, sweeps, visits, *vectors)
    lower, upper, restrict, prolong = (
        work.rounded_product(len(m.values), m.nodes, m.area) for m in (*smoother[:2], *transfers)
    )
    once = 2 * sweeps * (lower + upper) + upper + restrict + prolong + (coarse.work if coarse else 0)
    return Operator(_bind, state, dtype, visits * once - upper)


@sparse_kernel
def _subtract_row(matrix: Blocks, row: Any, x: Array, totals: Any, ahead: int) -> None:
    tall, wide, columns, values = unsigned(len(matrix.tall)), unsigned(len(matrix.wide)), matrix.columns, matrix.values
    one, two, three = unsigned(1), unsigned(2), unsigned(3)
    k, end = unsigned(matrix.starts[row]), unsigned(matrix.starts[row + one])
    while k < end:
        prefetch(values, signed(k * tall * wide) + ahead)
        if tall * wide == one:
            prefetch(columns, signed(k) + ahead)
            first = values[k] * x[columns[k]] + values[k + one] * x[columns[k + one]]
            totals[0] -= first + (values[k + two] * x[columns[k + two]] + values[k + three] * x[columns[k + three]])
            k = opaque(k + unsigned(4))
        else:
            for a in range(tall):
                total = values[(k * tall + a) * wide] * x[columns[k] * wide]
                for b in range(one, wide):
                    total += values[(k * tall + a) * wide + b] * x[columns[k] * wide + b]
                totals[a] -= total
            k = opaque(k + one)


@kernel
def _relax(smoother: Smoother, b: Array, x: Array, forward: bool, from_zero: bool, first: int, end: int) -> None:
    size, totals = unsigned(len(smoother.lower.tall)), on_stack(x, smoother.lower.tall)
    behind, ahead = (smoother.lower, smoother.upper) if forward else (smoother.upper, smoother.lower)
    reach = _AHEAD if forward else -_AHEAD
    for count in range(end - first):
        step = unsigned(first + count if forward else end - 1 - count)
        at = smoother.order[step] * size
        for a in range(size):
            totals[a] = b[at + a]
        if not from_zero:
            _subtract_row(ahead, step, x, totals, reach)
        _subtract_row(behind, step, x, totals, reach)
        for a in range(size):
            total = smoother.inverse_blocks[(step * size + a) * size] * totals[0]
            for m in range(unsigned(1), size):
                total += smoother.inverse_blocks[(step * size + a) * size + m] * totals[m]
            x[at + a] = total


@kernel
def _relax_part(smoother: Smoother, b: Array, x: Array, forward: bool, from_zero: bool, part: int, parts: int) -> None:
    _relax(smoother, b, x, forward, from_zero, smoother.cuts[part], smoother.cuts[part + 1])


@kernel
def _sweep(smoother: Smoother, b: Array, x: Array, forward: bool, from_zero: bool) -> None:
    for inside in (forward, not forward):
        if inside:
            share(smoother.board, _relax_part, (smoother, b, x, forward, from_zero))
        else:
            _relax(smoother, b, x, forward, from_zero, smoother.cuts[-1], len(smoother.order))


@kernel
def _subtract_part(matrix: Blocks, order: Array, x: Array, y: Array, from_zero: bool, part: int, parts: int) -> None:
    """y -= M·x, where the rows of M lie in `order`, if that is not empty."""
    size, totals = unsigned(len(matrix.tall)), on_stack(x, matrix.tall)
    mine = span(len(matrix.starts) - 1, part, parts)
    for step in range(unsigned(mine.start), unsigned(mine.stop)):
        at = (unsigned(order[step]) if len(order) else step) * size
        for a in range(size):
            totals[a] = 0 if from_zero else y[at + a]
        _subtract_row(matrix, step, x, totals, signed(_AHEAD))
        for a in range(size):
            y[at + a] = totals[a]


@kernel
def _apply(state: _Cycle, b: Array, x: Array) -> None:
    smoother, before, natural = state.smoother, state.before, state.smoother.order[:0]
    board = smoother.board
    for visit in range(state.visits):
        from_zero = False
        for sweep in range(state.sweeps):
            from_zero = visit + sweep == 0
            if not from_zero:
                copy(x, before)
            _sweep(smoother, b, x, True, from_zero)
        if len(state.coarse):
            for i in range(signed(0) if from_zero else len(x)):
                before[i] = x[i] - before[i]
            # A forward sweep that changes x by d leaves the residual -U·d. The next two minus signs cancel.
            share(board, _subtract_part, (smoother.upper, smoother.order, x if from_zero else before, state.r, True))
            share(board, _subtract_part, (state.transfers.restrict, natural, state.r, state.coarse_b, True))
            apply(state.coarse, state.coarse_b, state.coarse_x)
            share(board, _subtract_part, (state.transfers.prolong, natural, state.coarse_x, x, False))
        for _ in range(state.sweeps):
            _sweep(smoother, b, x, False, False)


@kernel
def _bind(handle: Array, state: _Cycle, vector: Array) -> None:
    bind(handle, _apply, state, vector)
