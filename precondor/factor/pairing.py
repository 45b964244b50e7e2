"""Makes a symmetric order safe for a matrix with zeros on its diagonal, as a saddle point has.

Each weak unknown gets a partner of its own among its neighbours. After a strong partner has been eliminated, its
diagonal is weak no more. Two weak ones are eliminated together, as a 2 × 2 pivot.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arrangement
from precondor.factor.matching import match
from precondor.matrix.canonical import Matrix

_CLASSES = (1e-3, EPSILON)  # of the diagonal over the row's largest entry; each class is scaled to fit the earlier
_SAMPLED = 500  # rows
_WEAK = 1e-3  # of a scaled diagonal
_UNEVEN = 1e8  # a ratio of diagonal entries; that much of the precision could be lost
_GOOD_PARTNER = 0.003  # a scaled coupling, whose square is a pivot that need not be delayed


class Paired(NamedTuple):
    order: Array
    glued: Array  # for each unknown: whether it forms a pivot with the next


def scaled_symmetrically(matrix: Matrix) -> Arrangement:
    """No entry stays above 1, and each row reaches it (Bunch, 1971). A definite matrix gets a unit diagonal.

    Strong rows go first, so the result does not depend on the units of a saddle point's blocks.
    """
    size, natural, scale = np.abs(matrix.diagonal), np.arange(matrix.n, dtype=np.int32), np.zeros(matrix.n)
    for share in (*_CLASSES, -1.0):
        _scale_rows(matrix.rows, size, matrix.row_max, share, scale)
    return Arrangement(natural, natural, scale, scale)


def scaled_by_matching(matrix: Matrix, budget: Budget) -> Arrangement:
    """No entry stays above 1, and those with the largest product reach it (Duff and Pralet, 2005)."""
    _, row_scale, column_scale = match(matrix, budget)
    natural, scale = np.arange(matrix.n, dtype=np.int32), np.sqrt(row_scale) * np.sqrt(column_scale)
    return Arrangement(natural, natural, scale, scale)


def is_uneven(matrix: Matrix, weak: Array) -> bool:
    """Whether the strong diagonal entries differ widely, as they do late in an interior-point method.

    Scaled to 1, the least would look like a good pivot, and swamp what the largest add to the same constraints.
    """
    strong = np.abs(matrix.diagonal[~weak & (matrix.row_max > 0)])
    return bool(strong.max(initial=0.0) > _UNEVEN * strong.min(initial=math.inf))


def weak_unknowns(matrix: Matrix, scale: Array) -> Array:
    weak: Array = (np.abs(matrix.diagonal) * scale * scale < _WEAK) & (matrix.row_max > 0)
    return weak


def mirrored_share(rows: Rows, chosen: Array) -> float:
    """Of the nonzero entries in the chosen rows, the share whose mirror image is nonzero too; from a sample."""
    places = np.flatnonzero(chosen)
    return _mirrored_share(rows, places[:: len(places) // _SAMPLED | 1].copy())


def paired(rows: Rows, scale: Array, weak: Array, order: Array) -> Paired:
    """An unknown only ever moves later, and its partner is the earliest that will do, which adds little fill."""
    n = len(order)
    places, heir, glued = np.full(n + 1, 4 * n), np.arange(n + 1), np.zeros(n, np.bool_)
    places[order] = np.arange(0, 4 * n, 4)  # with room just before and after each
    _follow_strong_partners(rows, scale, weak, order, places, heir)
    waiting = weak & (heir[:n] == np.arange(n))
    _close_clusters(heir, places, waiting)
    _pair_weak(rows, scale, waiting, order, places, glued)
    return Paired(order[np.argsort(places[order], kind="stable")], glued)


@kernel
def _scale_rows(rows: Rows, diagonal: Array, row_max: Array, share: float, scale: Array) -> None:
    for i in range(len(scale)):
        if scale[i] == 0 and diagonal[i] > share * row_max[i]:
            largest = math.sqrt(diagonal[i])
            for k in range(rows.starts[i], rows.starts[i + 1]):
                largest = max(largest, (abs(rows.values[k].real) + abs(rows.values[k].imag)) * scale[rows.columns[k]])
            scale[i] = 1 / (largest if largest > 1e-150 else math.sqrt(max(row_max[i], 1e-300)))
        if share < 0 and row_max[i] == 0:
            scale[i] = 1


@kernel
def _mirror(rows: Rows, i: int, j: int) -> float:
    """|A[j, i]|."""
    low, high = signed(rows.starts[j]), signed(rows.starts[j + 1])
    while low < high:
        middle = (low + high) // 2
        if rows.columns[middle] == i:
            return float(abs(rows.values[middle]))
        low, high = (middle + 1, high) if rows.columns[middle] < i else (low, middle)
    return 0.0


@kernel
def _mirrored_share(rows: Rows, chosen: Array) -> float:
    entries = mirrored = 0
    for i in chosen:
        for k in range(rows.starts[i], rows.starts[i + 1]):
            entries += rows.values[k] != 0
            mirrored += rows.values[k] != 0 and _mirror(rows, i, signed(rows.columns[k])) != 0
    return mirrored / max(entries, 1)


@kernel
def _follow_strong_partners(rows: Rows, scale: Array, weak: Array, order: Array, places: Array, heir: Array) -> None:
    """Each strong unknown in turn frees the weak one that is due first; `heir` leads to those still waiting.

    An unknown that couples just two, like a flux between cells, only merges them. It frees none within a cluster
    that is merged already, whose pivots would cancel exactly (de Niet and Wubs, 2009).
    """
    ground = len(order)
    for j in order:
        due, other, count = ground, ground, 0
        for k in range(rows.starts[j], rows.starts[j] if weak[j] else rows.starts[j + 1]):
            i = signed(rows.columns[k])
            if weak[i] and abs(rows.values[k]) * scale[i] * scale[j] > _GOOD_PARTNER:
                count += 1
                while heir[i] != i:
                    heir[i] = heir[heir[i]]
                    i = heir[i]
                due, other = (i, due) if places[i] < places[due] else (due, i)
        other = other if count == 2 else ground
        if due != other:
            heir[due], places[due] = other, max(places[due], places[j] + 1)


@kernel
def _close_clusters(heir: Array, places: Array, waiting: Array) -> None:
    """The head of a cluster that nothing freed follows all its members, so that its vanishing pivot comes last."""
    for i in range(len(waiting)):
        head = signed(i)
        while heir[head] != head:
            heir[head] = heir[heir[head]]
            head = heir[head]
        if head != i and head < len(waiting):
            waiting[head], places[head] = False, max(places[head], places[i] | 2)


@kernel
def _pair_weak(rows: Rows, scale: Array, waiting: Array, order: Array, places: Array, glued: Array) -> None:
    """With the strongest coupling to another that waits. Failing that, an unknown follows all its neighbours."""
    for i in order:
        if not waiting[i]:
            continue
        waiting[i], partner, strongest, last = False, -1, _GOOD_PARTNER, places[i]
        for k in range(rows.starts[i], rows.starts[i + 1]):
            j = signed(rows.columns[k])
            coupling = abs(rows.values[k]) * scale[i] * scale[j]
            last = max(last, places[j]) if coupling > _GOOD_PARTNER else last
            if waiting[j] and coupling > strongest:
                partner, strongest = j, coupling
        if partner < 0:
            places[i] = last | 2
        else:
            first, second = (signed(i), partner) if places[i] < places[partner] else (partner, signed(i))
            waiting[partner], places[first], glued[first] = False, places[second] - 1, True
