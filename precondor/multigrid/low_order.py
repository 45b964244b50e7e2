"""Finds the linear elements inside elements of a higher order, as the first coarse level.

The function of an edge, a face or a cell lives within the support of each vertex around it. So its neighbours are
among that vertex's, and the vertices are the nodes whose neighbours are among nobody's.
"""

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.multigrid.blocks import Blocks, scalar_blocks
from precondor.multigrid.coarsening import Grid, Transfer

_MOST_VERTICES = 8  # around one node
_SAMPLED, _LONGEST, _LEAST_COVERED = 200, 10, 3  # rows; those of them that are tried; nodes under each of those
_NODE_BYTES = 130
_LEAST_BETWEEN, _FEWEST_VERTICES = 0.5, 0.01  # of the nodes. A network's leaves hang from one node, or from a few hubs
_BALANCED, _DIFFUSIVE = 0.02, 0.2  # of the diagonal: a row's sum that counts as zero, and what a mass term may add


def low_order(grid: Grid, budget: Budget, most_mass: float = _DIFFUSIVE) -> Transfer | None:
    """None unless most nodes lie between vertices. The choice lists the vertices."""
    matrix, n = grid.matrix, grid.matrix.nodes
    lengths, sample = np.diff(matrix.starts), _sample(n)
    budget.require(_NODE_BYTES * n * matrix.area**0.5, "finding the vertices")
    if not _covers_nodes(matrix, budget):
        return None
    around, counts = _around(matrix, np.argsort(~lengths.clip(0, 2**16 - 1).astype(np.uint16), kind="stable"), budget)
    if np.count_nonzero(counts > 1) < _LEAST_BETWEEN * n or np.count_nonzero(counts == 0) < _FEWEST_VERTICES * n:
        return None
    size, is_vertex = len(matrix.tall), counts == 0
    sums = np.empty((2, n), matrix.values.dtype)
    _sum_rows(matrix, is_vertex, sums)
    budget.spend(work.graph_pass(len(matrix.columns), n))
    over_all, over_vertices = sums / grid.diagonal.entries[::size]
    # A constant is one at every node of a nodal basis, and only at the vertices of a hierarchical one.
    between = sample[~is_vertex[sample]]
    hierarchical, nodal = (
        np.median(np.abs(each[between])) if between.size else 1 for each in (over_vertices, over_all)
    )
    if min(hierarchical, nodal) > most_mass:
        return None
    if nodal > max(hierarchical, _BALANCED):  # on a regular mesh, both sums may vanish
        is_vertex |= np.abs(over_vertices + 1) < _BALANCED  # at a corner, which its neighbours cover
        counts[:] = 0
    starts, columns, weights = np.zeros(n + 1, np.uint32), *(np.empty(n + counts.sum(dtype=int), t) for t in "Id")
    _average(matrix, is_vertex, around, counts, np.abs(over_all) < _BALANCED, starts, columns, weights)
    vertices, numbers = np.flatnonzero(is_vertex), np.cumsum(is_vertex, dtype=np.uint32) - np.uint32(1)
    values = np.outer(weights[: starts[-1]], np.eye(size, dtype=matrix.values.dtype)).ravel()
    prolong = Blocks(starts, numbers[columns[: starts[-1]]], values, len(vertices), matrix.tall, matrix.tall)
    return at_vertices(grid, prolong, vertices)


def has_higher_order(rows: Rows) -> bool:
    """Judging by a few rows."""
    return _covers_nodes(scalar_blocks(rows, len(rows.starts) - 1), Budget())


def _sample(n: int) -> Array:
    return np.arange(0, n, n // _SAMPLED | 1)


def _covers_nodes(matrix: Blocks, budget: Budget) -> bool:
    sample = _sample(matrix.nodes)
    longest = sample[np.argsort(matrix.starts[sample + 1] - matrix.starts[sample], kind="stable")[::-1][:_LONGEST]]
    return bool(_around(matrix, longest, budget)[1].sum() >= _LEAST_COVERED * len(longest))


def at_vertices(grid: Grid, prolong: Blocks, vertices: Array) -> Transfer:
    if (modes := grid.modes) is not None:
        modes = modes.reshape(grid.matrix.nodes, -1)[vertices].reshape(-1, modes.shape[1])
    return Transfer(prolong, modes, vertices)


def _around(matrix: Blocks, tried: Array, budget: Budget) -> tuple[Array, Array]:
    """For each node, the vertices that cover it, and how many. `tried` has the longest rows first."""
    n, done = matrix.nodes, 0
    around, counts, marks = np.empty((n, _MOST_VERTICES), np.uint32), np.zeros(n, np.uint8), np.zeros(n, np.uint8)
    while done < len(tried):
        taken, visits = _cover(matrix.starts, matrix.columns, tried[done:].copy(), marks, around, counts)
        done += taken
        budget.spend(visits)
    return around, counts


@kernel
def _cover(starts: Array, columns: Array, tried: Array, marks: Array, around: Array, counts: Array) -> tuple[int, int]:
    visits, one = 0, unsigned(1)
    for step, i in enumerate(tried):
        if visits > SLICE_WORK:
            return step, visits
        if counts[i]:
            continue
        own = columns[starts[i] : starts[i + 1]]
        for j in own:
            marks[j] = 1
        for j in own:
            k, end = unsigned(starts[j]), unsigned(starts[j + 1])
            if signed(end - k) < len(own) and counts[j] < _MOST_VERTICES:
                while k < end and marks[columns[k]]:
                    k += one
                visits += 2 * (signed(k) - signed(starts[j])) + work.VISIT
                around[j, counts[j]] = i
                counts[j] += k == end
        for j in own:
            marks[j] = 0
    return len(tried), visits


@kernel
def _sum_rows(matrix: Blocks, is_vertex: Array, sums: Array) -> None:
    """Of the first component: over all nodes, and over the vertices."""
    area = unsigned(len(matrix.tall) ** 2)
    for i in range(len(is_vertex)):
        k, end = unsigned(matrix.starts[i]), unsigned(matrix.starts[i + 1])
        over_all = over_vertices = sums.dtype.type(0)
        while k < end:
            over_all += matrix.values[k * area]
            over_vertices += matrix.values[k * area] * is_vertex[matrix.columns[k]]
            k = opaque(k + unsigned(1))
        sums[0, i], sums[1, i] = over_all, over_vertices


@kernel
def _pull(matrix: Blocks, i: int, j: int) -> float:
    """Negative if nodes i and j draw each other along."""
    size = len(matrix.tall)
    coupling = own = matrix.values.dtype.type(0)
    for k in range(signed(matrix.starts[i]), signed(matrix.starts[i + 1])):
        for a in range(size):
            entry = matrix.values[(k * size + a) * size + a]
            coupling, own = coupling + entry * (matrix.columns[k] == j), own + entry * (matrix.columns[k] == i)
    return float((coupling * own.conjugate()).real)


@kernel
def _average(
    matrix: Blocks,
    is_vertex: Array,
    around: Array,
    counts: Array,
    balanced: Array,
    starts: Array,
    columns: Array,
    weights: Array,
) -> None:
    """A node takes the mean of its vertices. On the boundary, some that cover it are not its own, and push it away."""
    end = 0
    for i in range(len(counts)):
        begin, columns[end] = end, i
        end += is_vertex[i]
        for fussy in (counts[i] > 2, False):
            for j in around[i, : counts[i] if end == begin else 0]:
                if not fussy or _pull(matrix, i, signed(j)) < 0:
                    columns[end], end = j, end + 1
        # The other end of its edge may be held at zero.
        held = end == begin + 1 and not (is_vertex[i] or balanced[i])
        for k in range(begin, end):
            weights[k] = 1 / (end - begin + held)
        starts[i + 1] = end
