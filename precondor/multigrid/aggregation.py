"""Smoothed aggregation (Vaněk, Mandel and Brezina, 1996)."""

import numpy as np
import scipy.sparse as sp

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, unsigned
from precondor.compiled.small import Side, on_stack, side
from precondor.compiled.vectors import norm, squared
from precondor.cost import work
from precondor.multigrid.blocks import Blocks, adjoint_of
from precondor.multigrid.coarsening import Grid, Transfer
from precondor.multigrid.crew import Crew
from precondor.multigrid.products import product
from precondor.multigrid.strength import strong_part

_FREE, _ALONE = -1, -2
_BLOCK_THRESHOLD = 1 / 3  # of a number's: norms differ less
_COARSE_THRESHOLD = 0.5  # of the finest level's: a smoothed stencil has many small entries
_DAMPING, _FLOW_DAMPING = 0.8, 0.6  # for numbers, where D⁻¹A has a radius of 2 at most
_BLOCK_DAMPING = 4 / 3  # over the radius
_POWER_STEPS, _POWER_BLOCKS = 8, 4000
_DEPENDENT = 1e-8  # what is left of a mode within an aggregate, once the earlier ones are taken out


def coarsen(threshold: float, has_flow: bool, grid: Grid, aggregates: Array | None, crew: Crew) -> Transfer:
    matrix, diagonal, modes, depth = grid
    threshold *= _COARSE_THRESHOLD if depth and not has_flow else 1
    scalar = len(matrix.tall) == 1
    least = threshold * (1 if scalar else _BLOCK_THRESHOLD)
    smoother = strong_part(matrix, diagonal.entries, least, diagonal.scale, crew)
    if aggregates is None:
        aggregates = np.where(np.diff(smoother.starts) > 1, np.int32(_FREE), np.int32(_ALONE))
        _aggregate(smoother.starts, smoother.columns, aggregates)
        crew.budget.spend(work.aggregation(len(smoother.columns), matrix.nodes))
    crew.budget.require(2 * matrix.bytes + 3 * modes.nbytes if modes is not None else 0, "the aggregates' modes")
    tentative, coarse_modes = _tentative(aggregates, matrix.tall, modes, matrix.values.dtype)
    if modes is not None:  # adding weak entries to the diagonal preserves constants only
        smoother = matrix._replace(values=matrix.values.copy())
    restrict = None
    if scalar and modes is None:
        _damp_numbers(smoother, diagonal.entries, _FLOW_DAMPING if has_flow else _DAMPING)
        restrict = adjoint_of(tentative) if has_flow else None
    else:
        _damp_blocks(smoother, diagonal.inverse_blocks * (_BLOCK_DAMPING / _radius(smoother, diagonal.inverse_blocks)))
    crew.budget.spend(work.damping(len(smoother.values), len(diagonal.entries)))
    with crew.budget.holding(smoother.bytes + 3 * tentative.bytes, "smoothing the aggregates"):
        return Transfer(product(smoother, tentative, crew), coarse_modes, aggregates, restrict)


def _tentative(aggregates: Array, tall: Side, modes: Array | None, dtype: np.dtype) -> tuple[Blocks, Array | None]:
    """Gives each aggregate its piece of each mode. Also returns the modes in those terms."""
    size, joined, count = len(tall), aggregates >= 0, int(aggregates.max(initial=-1)) + 1
    starts, columns = np.zeros(len(joined) + 1, np.uint32), aggregates[joined].view(np.uint32)
    np.cumsum(joined, out=starts[1:])
    if modes is None:
        values = np.tile(np.eye(size, dtype=dtype).ravel(), len(columns))
        return Blocks(starts, columns, values, count, tall, tall), None
    width = modes.shape[1]
    pieces, weights = modes.reshape(-1, size, width)[joined], np.zeros((count, width, width), dtype)
    _orthonormalise(pieces, columns, weights, np.empty(count))
    wide = side(width, unrolled=isinstance(tall, tuple))
    return Blocks(starts, columns, pieces.ravel(), count, tall, wide), weights.reshape(-1, width)


def _radius(matrix: Blocks, inverse_blocks: Array) -> float:
    """Of D⁻¹A on the first nodes, by the power method, from a fixed vector with no smoothness in it."""
    size, nodes = len(matrix.tall), max(int(np.searchsorted(matrix.starts, _POWER_BLOCKS, "right")) - 1, 1)
    starts = matrix.starts[: nodes + 1].astype(np.int32)
    columns = np.minimum(matrix.columns[: starts[-1]], nodes).astype(np.int32)
    blocks = np.repeat(inverse_blocks[:nodes], np.diff(starts), axis=0) @ matrix.stacked[: starts[-1]]
    A = sp.bsr_array((blocks, columns, starts), shape=(nodes * size, (nodes + 1) * size))
    x, radius = np.zeros(A.shape[1], blocks.dtype), 1.0
    x[:-size] = np.sin(np.arange(1.0, nodes * size + 1) ** 2)
    for _ in range(_POWER_STEPS):
        x[:-size] = A @ (x / (norm(x) or 1))
        radius = norm(x)
    return max(1.1 * radius, 1.0)


@kernel
def _aggregate(starts: Array, columns: Array, aggregates: Array) -> None:
    """A node whose neighbours are all free founds an aggregate with them. The rest join a neighbour's."""
    count, one = 0, unsigned(1)
    for i in range(unsigned(len(aggregates))):
        if aggregates[i] != _FREE:
            continue
        k, end = unsigned(starts[i]), unsigned(starts[i + one])
        while k < end and aggregates[columns[k]] < 0:
            k += one
        if k == end:
            for j in columns[starts[i] : end]:
                aggregates[j] = count if aggregates[j] == _FREE else _ALONE
            count += 1
    # Those that join are marked apart at first, so that no aggregate grows a tail.
    for i in range(unsigned(len(aggregates))):
        k = unsigned(starts[i])
        while aggregates[i] == _FREE and k < starts[i + one]:
            if aggregates[columns[k]] >= 0:
                aggregates[i] = _ALONE - 1 - aggregates[columns[k]]
            k += one
    for i in range(len(aggregates)):
        aggregates[i] = _ALONE - 1 - aggregates[i] if aggregates[i] < _ALONE else aggregates[i]


@kernel
def _damp_numbers(strong: Blocks, diagonal: Array, damping: float) -> None:
    """Turns the strong part F into I - ω·D⁻¹·F, where D outweighs the rest of each row."""
    starts, values, one = strong.starts, strong.values, unsigned(1)
    for i in range(unsigned(len(diagonal))):
        k, last, size = unsigned(starts[i]), unsigned(starts[i + one]) - one, 0.0
        while k < last:
            size, k = size + abs(values[k]), opaque(k + one)
        size = max(size, abs(values[last]))
        k, factor = unsigned(starts[i]), -damping * abs(diagonal[i]) / size / diagonal[i] if size else 0.0
        while k <= last:
            values[k], k = factor * values[k], opaque(k + one)
        values[last] += 1


@kernel
def _damp_blocks(matrix: Blocks, weights: Array) -> None:
    """Turns A into I - W·A, for a block diagonal W."""
    size, values = unsigned(len(matrix.tall)), matrix.values
    column = on_stack(values, matrix.tall)
    for i in range(unsigned(len(weights))):
        for k in range(unsigned(matrix.starts[i]), unsigned(matrix.starts[i + unsigned(1)])):
            for b in range(size):
                for a in range(size):
                    column[a] = values[(k * size + a) * size + b]
                for a in range(size):
                    total = values.dtype.type(a == b and matrix.columns[k] == i)
                    for m in range(size):
                        total -= weights[i, a, m] * column[m]
                    values[(k * size + a) * size + b] = total


@kernel
def _orthonormalise(pieces: Array, aggregates: Array, weights: Array, lengths: Array) -> None:
    """Gram-Schmidt in all aggregates at once. `weights` gets the triangular factors. A dependent mode is dropped."""
    nodes, size, width = pieces.shape
    for mode in range(width):
        for earlier in range(mode):
            for i in range(nodes):
                for a in range(size):
                    weights[aggregates[i], earlier, mode] += pieces[i, a, earlier].conjugate() * pieces[i, a, mode]
            for i in range(nodes):
                for a in range(size):
                    pieces[i, a, mode] -= weights[aggregates[i], earlier, mode] * pieces[i, a, earlier]
        for j in range(len(lengths)):
            lengths[j] = 0
        for i in range(nodes):
            for a in range(size):
                lengths[aggregates[i]] += squared(pieces[i, a, mode])
        for j in range(len(lengths)):
            taken = 0.0
            for earlier in range(mode):
                taken += squared(weights[j, earlier, mode])
            weights[j, mode, mode] = left = np.sqrt(lengths[j]) if lengths[j] > _DEPENDENT**2 * taken else 0.0
            lengths[j] = 1 / left if left else 0.0
        for i in range(nodes):
            for a in range(size):
                pieces[i, a, mode] *= lengths[aggregates[i]]
