"""A level as the cycle reads it: scaled to a unit diagonal, rounded to single precision, and in the order of use.

Only the matrices are rounded. Vectors stay in double precision, so the cycle is linear, and symmetric where A is.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.team import Team, even_cuts
from precondor.cost import work
from precondor.errors import Halt, Status
from precondor.multigrid.blocks import Blocks, adjoint_of, room_for
from precondor.multigrid.coarsening import Grid
from precondor.multigrid.crew import Crew

GROUP = 4  # a row of numbers is padded to a multiple, so that the processor foresees where most rows end
_LOWER, _ALL, _UPPER = -1, 0, 1
_LARGEST = 1e30


class Smoother(NamedTuple):
    """Gauss-Seidel takes node order[s] at step s, and the rows of both triangles lie in that order.

    The steps from cuts[k] to cuts[k + 1] touch no other part's nodes. Those after the last cut lie on the borders
    between parts, and one thread takes them.
    """

    lower: Blocks
    upper: Blocks
    inverse_blocks: Array
    order: Array
    cuts: Array
    board: Array


class Transfers(NamedTuple):
    restrict: Blocks
    prolong: Blocks


def smoother_of(grid: Grid, team: Team, crew: Crew) -> Smoother:
    matrix, n, size = grid.matrix, grid.matrix.nodes, len(grid.matrix.tall)
    scale = grid.diagonal.scale
    order, cuts = _shared_order(matrix, team.size)
    rank, each = order, scale.reshape(n, size, 1)
    inverse = grid.diagonal.inverse_blocks / (each * each.swapaxes(1, 2))
    if team.size > 1:
        rank, inverse = np.empty_like(order), inverse[order]
        rank[order] = np.arange(n, dtype=np.uint32)
    tasks = [functools.partial(_packed, matrix, order, rank, half, scale, scale) for half in (_LOWER, _UPPER)]
    lower, upper = _accounted(tasks, matrix, crew)
    crew.budget.reserve(inverse.nbytes + order.nbytes, "a level of multigrid")
    return Smoother(lower, upper, inverse.ravel(), order, cuts, team.board)


def _shared_order(matrix: Blocks, parts: int) -> tuple[Array, Array]:
    n = matrix.nodes
    if parts == 1:
        return np.arange(n, dtype=np.uint32), np.array([0, n])
    cuts = even_cuts(matrix.starts, parts)
    on_border = np.zeros(n, np.bool_)
    _find_borders(matrix.starts, matrix.columns, cuts, on_border)
    inside = np.flatnonzero(~on_border)
    return np.concatenate([inside, np.flatnonzero(on_border)]).astype(np.uint32), np.asarray(inside.searchsorted(cuts))


def transfers_of(restrict: Blocks, prolong: Blocks, scale: Array, coarse_scale: Array, crew: Crew) -> Transfers:
    natural, sizes = np.arange(prolong.nodes, dtype=np.uint32), 1 / scale
    tasks = [
        functools.partial(_packed, restrict, natural[: restrict.nodes], natural, _ALL, coarse_scale, sizes),
        functools.partial(_packed, prolong, natural, natural, _ALL, sizes, coarse_scale),
    ]
    return Transfers(*_accounted(tasks, prolong, crew))


def adjoint_smoother(smoother: Smoother) -> Smoother:
    order, size = smoother.order, len(smoother.lower.tall)
    lower, upper = _mirrored(smoother.upper, order), _mirrored(smoother.lower, order)
    inverse = smoother.inverse_blocks.reshape(-1, size, size).swapaxes(1, 2).conj().ravel()
    return smoother._replace(lower=lower, upper=upper, inverse_blocks=inverse)


def adjoint_transfers(transfers: Transfers) -> Transfers:
    return Transfers(*(_mirrored(each, None) for each in reversed(transfers)))


def _mirrored(matrix: Blocks, order: Array | None) -> Blocks:
    """The adjoint of a packed matrix. If its rows lie in an `order`, so do the adjoint's."""
    turned = adjoint_of(matrix._replace(values=matrix.values.astype(np.result_type(matrix.values, np.float64))))
    natural = np.arange(max(turned.nodes, turned.span), dtype=np.uint32)
    ones = np.ones(len(natural) * max(len(turned.tall), len(turned.wide)))
    if order is None:
        return _packed(turned, natural[: turned.nodes], natural, _ALL, ones, ones)
    return _packed(turned._replace(columns=order[turned.columns]), order, natural, _ALL, ones, ones)


def _accounted(tasks: Sequence[Callable[[], Blocks]], source: Blocks, crew: Crew) -> list[Blocks]:
    crew.budget.require(2 * source.bytes, "a level of multigrid")
    packed = crew.together(tasks)
    crew.budget.reserve(sum(each.bytes for each in packed), "a level of multigrid")
    crew.budget.spend(work.packing(len(source.values), source.nodes) / min(crew.threads, 2))
    return packed


def _packed(matrix: Blocks, order: Array, rank: Array, half: int, left: Array, right: Array) -> Blocks:
    dtype = np.complex64 if matrix.values.dtype.kind == "c" else np.float32
    capacity = len(matrix.columns) + (GROUP - 1) * matrix.nodes * (matrix.area == 1) + 1
    result = room_for(matrix.nodes, capacity, matrix.span, matrix.tall, matrix.wide, dtype)
    if not _pack(matrix, order, rank, half, left, right, result) < _LARGEST:
        raise Halt(Status.SETUP_FAILED, "a level of multigrid overflowed")
    return result.trimmed()


@kernel
def _find_borders(starts: Array, columns: Array, cuts: Array, on_border: Array) -> None:
    for part in range(len(cuts) - 1):
        first, count = cuts[part], unsigned(cuts[part + 1] - cuts[part])
        for i in range(first, cuts[part + 1]):
            for k in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                if unsigned(signed(columns[k]) - first) >= count:
                    on_border[i] = on_border[columns[k]] = True


@kernel
def _pack(matrix: Blocks, order: Array, rank: Array, half: int, left: Array, right: Array, result: Blocks) -> float:
    """Takes the blocks on one side of the diagonal, by `rank`, or all. Returns the sum of their magnitudes."""
    tall, wide, one = unsigned(len(matrix.tall)), unsigned(len(matrix.wide)), unsigned(1)
    end, total = unsigned(0), 0.0
    for step in range(len(order)):
        i, begin = unsigned(order[step]), end
        k, last = unsigned(matrix.starts[i]), unsigned(matrix.starts[i + one])
        while k < last:
            j, size = unsigned(matrix.columns[k]), 0.0
            result.columns[end] = j
            for a in range(tall):
                for b in range(wide):
                    value = matrix.values[(k * tall + a) * wide + b] * (left[i * tall + a] * right[j * wide + b])
                    result.values[(end * tall + a) * wide + b] = value
                    size += abs(value.real) + abs(value.imag)
            wanted = (half == _ALL) | (half * (signed(rank[j]) - step) > 0)
            end, total, k = end + unsigned(wanted & (size != 0)), total + size, opaque(k + one)
        while tall * wide == one and (end - begin) % unsigned(GROUP):
            result.columns[end], result.values[end] = result.columns[end - one], 0
            end += one
        result.starts[step + 1] = end
    return total
