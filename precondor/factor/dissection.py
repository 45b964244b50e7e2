"""Nested dissection (George, 1973), as deep as it pays. The pieces that remain are ordered by minimum fill.

A piece's order depends on that piece alone, so threads can take any of them and the result is the same.
"""

import functools
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.pool import together
from precondor.cost import work
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.factor.bisection import LEAST_SHARE, bisect
from precondor.factor.graph import Graph, Steps, Subgraphs
from precondor.factor.ordering import MinimumDegree, dense_above
from precondor.factor.separator import SEPARATOR, separate
from precondor.factor.tree import Estimate
from precondor.factor.wavefront import fronts_from

# However many threads there are, so many pieces advance together, or more if they have no more than these nodes.
_BATCH, _BATCH_NODES = 8, 250_000
_LEAST_NODES = 100
# A separator is sought, or sought again in a wider band, if its columns, or the likely saving in them, would cost
# the factorisation this share of the search.
_WORTH_CUTTING, _WORTH_WIDENING = 1.0, 0.1
_FIRST_GAIN = 0.03  # from a wider band
_DEPTH = 2  # of the first band, on either side
_SOLID = 0.6  # a half that was cut off at a neck may yet need this times its weight to the power of 2/3
_AS_EXPECTED = 1.2  # in a lattice, a front within this multiple of the expected separator is taken at once
_BYTES_AN_ENTRY, _BYTES_A_NODE = 28, 120


class _Cut(NamedTuple):
    sides: Array
    weights: Array  # of the two sides and the separator
    is_front: bool

    @property
    def cost(self) -> float:
        left, right, separator = self.weights
        even = min(left, right) > LEAST_SHARE / 2 * self.weights.sum()
        return float((separator + 1) / (left * right)) if even else np.inf


@dataclass
class _Piece:
    nodes: Array
    first: int  # its place in the order
    border: float  # about the weight of the separators around it
    expected: float  # and of its own
    is_leaf: bool
    is_lattice: bool  # whether it was cut off by a breadth-first front
    steps: Steps[None] | None = None
    work: float = 0.0  # not yet paid for
    outcome: _Cut | Array | None = None  # a leaf's is its order


class Dissection:
    """Resumable. `multiplication_work` is what one of an estimate's multiplications will cost the factorisation."""

    def __init__(self, graph: Graph, budget: Budget, threads: int, multiplication_work: float) -> None:
        n, threads = graph.nodes, min(threads, _BATCH)
        budget.require(_BYTES_AN_ENTRY * len(graph.neighbours) + (_BYTES_A_NODE + 4 * threads) * n, "the dissection")
        dense = np.diff(graph.starts) > dense_above(n)
        self._kept, self._dense = np.flatnonzero(~dense), np.flatnonzero(dense)
        self._graph = Subgraphs(graph).of(self._kept) if dense.any() else graph
        self._subgraphs = [Subgraphs(self._graph) for _ in range(threads)]
        self._multiplication_work = multiplication_work
        self._order = np.arange(len(self._kept), dtype=np.uint32)
        self._pieces = [_Piece(self._order.copy(), 0, 0.0, 0.0, len(self._kept) < _LEAST_NODES, False)]
        self.estimate = Estimate(0.0, 0.0)  # of the separators so far; the whole is several times that
        self.first_separator = np.inf  # its weight, once it is known

    @property
    def finished(self) -> bool:
        return not self._pieces

    @property
    def order_found(self) -> Array:
        return np.concatenate([self._kept[self._order], self._dense]).astype(np.int32)

    def advance(self, budget: Budget) -> None:
        count = np.searchsorted(np.cumsum([len(piece.nodes) for piece in self._pieces]), _BATCH_NODES, "right")
        batch = sorted(self._pieces[: max(int(count), _BATCH)], key=lambda piece: -len(piece.nodes))
        waiting = deque(piece for piece in batch if piece.outcome is None)
        servers = [functools.partial(self._serve, waiting, subgraphs) for subgraphs in self._subgraphs[: len(waiting)]]
        together(servers, len(servers))
        spent = sum(piece.work for piece in batch)
        self._pieces = [successor for piece in self._pieces for successor in self._successors(piece)]
        budget.spend(spent)

    def _serve(self, waiting: deque[_Piece], subgraphs: Subgraphs) -> None:
        while True:
            try:
                piece = waiting.popleft()
            except IndexError:
                return
            # Taken out meanwhile, so that steps which Ctrl-C cut short begin again.
            steps, piece.steps, piece.work = piece.steps or self._steps(piece, subgraphs), None, 0.0
            for amount in steps:
                piece.work += amount
                if piece.work > SLICE_WORK:
                    piece.steps = steps
                    break

    def _steps(self, piece: _Piece, subgraphs: Subgraphs) -> Steps[None]:
        whole = len(piece.nodes) == self._graph.nodes
        graph = self._graph if whole else subgraphs.of(piece.nodes, halo=piece.is_leaf)
        yield work.graph_pass(len(graph.neighbours), graph.nodes)
        if piece.is_leaf:
            piece.outcome = yield from _by_minimum_fill(graph, len(piece.nodes))
        else:
            piece.outcome = yield from self._best_cut(piece, graph)

    def _best_cut(self, piece: _Piece, graph: Graph) -> Steps[_Cut]:
        front = (yield from _best_front(graph)) if piece.is_lattice or piece.border <= piece.expected else None
        if (
            front
            and piece.is_lattice
            and front.cost < np.inf
            and front.weights[SEPARATOR] < _AS_EXPECTED * piece.expected
        ):
            return front
        sides = yield from bisect(graph)
        best = yield from _separated(graph, np.zeros(graph.nodes, np.int8) if sides is None else sides, _DEPTH)
        if front and front.cost < best.cost:
            return front
        # Each further try is likely to gain half as much as the last.
        worth = self._worth(best.weights[SEPARATOR], piece.border, len(graph.neighbours), graph.nodes)
        gain = _FIRST_GAIN
        while gain * worth > _WORTH_WIDENING:
            other = yield from _separated(graph, best.sides.copy(), _DEPTH + 1)
            if not other.cost < best.cost:
                break
            best, gain = other, (1 - other.cost / best.cost) / 2
        return best

    def _worth(self, separator: float, border: float, entries: int, nodes: int) -> float:
        """What a separator's columns cost the factorisation, in what it costs to find."""
        return self._multiplication_work * separator * (separator + border) ** 2 / work.separating(entries, nodes)

    def _successors(self, piece: _Piece) -> list[_Piece]:
        cut, nodes, end = piece.outcome, piece.nodes, piece.first + len(piece.nodes)
        if cut is None:
            return [piece]
        if not isinstance(cut, _Cut):
            self._order[piece.first : end] = nodes[cut]
            return []
        separator = float(cut.weights[SEPARATOR]) if cut.cost < np.inf else 0.0
        if len(nodes) == self._graph.nodes:
            self.first_separator = separator
        if cut.cost == np.inf:
            return [_Piece(nodes, piece.first, piece.border, 0.0, True, False)]
        below = (separator + piece.border) / 2
        self.estimate = Estimate(
            self.estimate.entries + 2 * separator * below, self.estimate.multiplications + separator * below**2
        )
        halves, first = [], piece.first
        for side in range(2):
            half, share = nodes[cut.sides == side], cut.weights[side] / cut.weights.sum()
            border = separator + share * piece.border
            expected = max(share ** (2 / 3) * separator, _SOLID * cut.weights[side] ** (2 / 3))
            entries = int((self._graph.starts[half + 1] - self._graph.starts[half]).sum())
            # The first cuts of a free-standing solid save little themselves, but open the way to the next.
            worth = self._worth(expected, max(border, 2 * expected), entries, len(half))
            is_leaf = len(half) < _LEAST_NODES or worth < _WORTH_CUTTING
            halves.append(_Piece(half, first, border, expected, is_leaf, cut.is_front))
            first += len(half)
        self._order[first:end] = nodes[cut.sides == SEPARATOR]
        return halves


def _separated(graph: Graph, sides: Array, depth: int) -> Steps[_Cut]:
    yield from separate(graph, sides, depth)
    return _Cut(sides, np.bincount(sides, graph.weights, SEPARATOR + 1), False)


def _best_front(graph: Graph) -> Steps[_Cut]:
    """On a lattice the lightest separators run diagonally, where they cut the most edges."""
    _, front_of, widths = fronts_from(graph, int(fronts_from(graph, 0).reached[-1]))
    yield 2 * work.graph_pass(len(graph.neighbours), graph.nodes)
    before = np.cumsum(widths, dtype=float) - widths
    after = widths.sum() - widths - before
    best = np.argmax(before * after / widths * (np.minimum(before, after) > LEAST_SHARE * widths.sum()))
    sides = np.where(front_of == best, SEPARATOR, front_of > best).astype(np.int8)
    return _Cut(sides, np.array([before[best], after[best], widths[best]]), True)


def _by_minimum_fill(graph: Graph, inner: int) -> Steps[Array]:
    budget = Budget()
    search = MinimumDegree(graph, budget, by_fill=True, halo=graph.nodes - inner)
    while not search.finished:
        search.advance(budget)
        yield budget.work
        budget.work = 0.0
    return search.order_found
