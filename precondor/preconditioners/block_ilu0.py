"""ILU(0) on small dense blocks, with pivoting inside the diagonal ones."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, sparse_kernel, unsigned
from precondor.compiled.operator import Operator, bind
from precondor.compiled.small import Side, invert, side
from precondor.cost.budget import SLICE_WORK
from precondor.cost.work import block_substitution, gathering_blocks
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.preconditioners.base import Setup, failure

_UNROLLED = range(2, 7)


class _Blocks(NamedTuple):
    """After elimination: L's blocks, the inverse of the pivot, and U's blocks, row by row in `values`."""

    starts: Array
    columns: Array
    values: Array
    diagonal_at: Array
    scratch: Array
    size: Side


def set_up(setup: Setup) -> Preconditioned:
    matrix, size = setup.matrix, setup.blocks
    count = matrix.n // size
    place = np.full(count, -1, np.int64)
    blocks = _count_blocks(matrix.rows.starts, matrix.rows.columns, size, place.copy())
    setup.budget.reserve(blocks * (size * size * matrix.dtype.itemsize + 4) + 24 * count, "the factors")
    setup.budget.spend(gathering_blocks(matrix.nnz))
    bsr = matrix.csr.tobsr((size, size), copy=True)
    bsr.sort_indices()
    starts, columns = (part.astype(np.int32, copy=False).view(np.uint32) for part in (bsr.indptr, bsr.indices))
    state = _Blocks(
        starts=starts,
        columns=columns,
        values=bsr.data.ravel(),
        diagonal_at=np.empty(count, np.uint32),
        scratch=np.empty(2 * size * size, matrix.dtype),
        size=side(size, unrolled=size in _UNROLLED and matrix.dtype.kind != "c"),
    )
    row = 0
    while row < count:
        row, work, failed = _eliminate(state, place, row)
        if failed:
            raise failure(f"the diagonal block at row {row * size} is missing or singular")
        setup.budget.spend(work)
    if not np.isfinite(state.values.sum()):
        raise failure("the factors overflowed")
    dtype, cost = matrix.dtype, block_substitution(len(state.values), matrix.n)

    def adjoint() -> Operator:
        return Operator(_bind_adjoint, state._replace(scratch=np.empty(size, dtype)), dtype, cost)

    return setup.system(TwoWay(Operator(_bind, state, dtype, cost), adjoint))


@kernel
def _count_blocks(starts: Array, columns: Array, size: int, seen: Array) -> int:
    count = 0
    for row in range(len(seen)):
        for j in columns[starts[row * size] : starts[(row + 1) * size]]:
            count += seen[j // size] != row
            seen[j // size] = row
    return count


@sparse_kernel
def _subtract_product(state: _Blocks, left: Array, right: Array, target: Array) -> None:
    size = len(state.size)
    for i in range(size):
        for j in range(size):
            total = target[i * size + j]
            for k in range(size):
                total -= left[i * size + k] * right[k * size + j]
            target[i * size + j] = total


@kernel
def _eliminate(state: _Blocks, place: Array, first: int) -> tuple[int, float, bool]:
    """Returns the next block row, the work done, and whether that row failed."""
    starts, columns, values, diagonal_at, scratch, _ = state
    size, area, work = len(state.size), len(state.size) ** 2, 0.0
    for i in range(first, len(place)):
        if work > SLICE_WORK:
            return i, work, False
        for k in range(starts[i], starts[i + 1]):
            place[columns[k]] = k
        if place[i] < starts[i]:
            return i, work, True
        diagonal_at[i] = place[i]
        for k in range(signed(starts[i]), place[i]):
            j, factor = columns[k], values[k * area :]
            for at in range(area):
                scratch[at], factor[at] = -factor[at], 0
            _subtract_product(state, scratch, values[diagonal_at[j] * area :], factor)
            for at in range(diagonal_at[j] + 1, starts[j + 1]):
                if place[columns[at]] >= starts[i]:
                    _subtract_product(state, factor, values[at * area :], values[place[columns[at]] * area :])
                    work += 0.4 * area * size
            work += 2 * (starts[j + 1] - diagonal_at[j]) + area * size
        if not invert(values[place[i] * area :], scratch, size):
            return i, work, True
        work += 4 * area * size
    return len(place), work, False


@sparse_kernel
def _subtract_row(state: _Blocks, first: int, end: int, y: Array, row: int) -> None:
    size = unsigned(len(state.size))
    for i in range(size):
        total = y[unsigned(row) * size + i]
        for k in range(unsigned(first), unsigned(end)):
            at, column, part = (k * size + i) * size, state.columns[k] * size, y.dtype.type(0)
            for j in range(size):
                part += state.values[at + j] * y[column + j]
            total -= part
        y[unsigned(row) * size + i] = total


@sparse_kernel
def _apply(state: _Blocks, x: Array, y: Array) -> None:
    starts, _, values, diagonal_at, scratch, _ = state
    size = len(state.size)
    for row in range(len(diagonal_at)):
        for i in range(size):
            y[row * size + i] = x[row * size + i]
        _subtract_row(state, signed(starts[row]), signed(diagonal_at[row]), y, row)
    for row in range(len(diagonal_at) - 1, -1, -1):
        _subtract_row(state, diagonal_at[row] + 1, signed(starts[row + 1]), y, row)
        inverse, mine = values[diagonal_at[row] * size * size :], y[row * size :]
        for i in range(size):
            total = y.dtype.type(0)
            for j in range(size):
                total += inverse[i * size + j] * mine[j]
            scratch[i] = total
        for i in range(size):
            mine[i] = scratch[i]


@kernel
def _bind(handle: Array, state: _Blocks, vector: Array) -> None:
    bind(handle, _apply, state, vector)


@sparse_kernel
def _subtract_column(state: _Blocks, first: int, end: int, y: Array, row: int) -> None:
    """Part of a block row, read as a block column of the adjoint."""
    size = len(state.size)
    for k in range(first, end):
        block, target = state.values[k * size * size :], y[state.columns[k] * size :]
        for i in range(size):
            for j in range(size):
                target[j] -= block[i * size + j].conjugate() * y[row * size + i]


@sparse_kernel
def _apply_adjoint(state: _Blocks, x: Array, y: Array) -> None:
    """By columns. A transposed copy would need the pivots themselves, and only their inverses are kept."""
    starts, _, values, diagonal_at, scratch, _ = state
    size = len(state.size)
    for i in range(len(x)):
        y[i] = x[i]
    for row in range(len(diagonal_at)):
        inverse, mine = values[diagonal_at[row] * size * size :], y[row * size :]
        for j in range(size):
            scratch[j], mine[j] = mine[j], 0
        for i in range(size):
            for j in range(size):
                mine[j] += inverse[i * size + j].conjugate() * scratch[i]
        _subtract_column(state, diagonal_at[row] + 1, signed(starts[row + 1]), y, row)
    for row in range(len(diagonal_at) - 1, -1, -1):
        _subtract_column(state, signed(starts[row]), signed(diagonal_at[row]), y, row)


@kernel
def _bind_adjoint(handle: Array, state: _Blocks, vector: Array) -> None:
    bind(handle, _apply_adjoint, state, vector)
