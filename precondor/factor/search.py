"""The search for the order in which a symmetric pattern is factorised: by minimum fill, or by nested dissection.

Dissection takes three to six times as long, and halves the factorisation of a solid mesh. So it goes first where
the graph looks like one, and otherwise follows only if minimum fill leaves far more work than it would take.
"""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.cost.logbook import LOGGER
from precondor.factor.dissection import Dissection
from precondor.factor.graph import Compressed, Graph, compressed
from precondor.factor.ordering import MinimumDegree
from precondor.factor.tree import Estimate, Tree, tree_of
from precondor.factor.wavefront import fronts_from

_MULTIPLICATION_WORK = 0.03  # in a Cholesky factorisation by supernodes
# Dissection is begun, or goes on, if this many times the work of finding one separator would be spent on
_WORTH_A_FRONT = 8  # the cube of the widest breadth-first front,
_WORTH_A_SEPARATOR = 0.25  # the cube of the first separator,
_WORTH_AN_ORDER = 25  # or the factorisation in the order of minimum fill.
_OFF_CENTRE = 0.382  # no simple fraction, which would fall on a lattice's edge
_EXPLORED = 0.25  # of the graph, breadth first
_SOLID_DEGREE, _SOLID_FRONTS, _MOST_DIMENSIONS = 6, 6, 4.0
_BEST_GAIN = Estimate(2.0, 5.0)  # dissection seldom divides the counts of minimum fill by more


class Ordered(NamedTuple):
    compressed: Compressed
    tree: Tree  # of the compressed graph

    @property
    def unknowns(self) -> Array:
        """In the order of their elimination."""
        return self.compressed.expanded(self.tree.order)


class OrderSearch:
    """Resumable. `multiplication_work` is what one of an estimate's multiplications will cost the factorisation.

    Until it is finished, `estimate` is a rising figure that the final one is unlikely to fall below.
    """

    result: Ordered

    def __init__(
        self, graph: Graph, budget: Budget, threads: int = 1, multiplication_work: float = _MULTIPLICATION_WORK
    ) -> None:
        budget.require(4 * len(graph.neighbours) + 28 * graph.nodes, "the fill-reducing order")
        self._compressed, self._threads, self._multiplication_work = compressed(graph), threads, multiplication_work
        self._graph = small = self._compressed.graph
        # The multiplications that cost as much as finding a separator.
        self._unit = work.separating(len(small.neighbours), small.nodes) / multiplication_work
        self._fill: MinimumDegree | None = None
        self._dissection: Dissection | None = None
        self._by_fill: Tree | None = None
        self._dissecting = _looks_solid(small, (_WORTH_A_FRONT * self._unit) ** (1 / 3))
        self.finished, self.estimate = False, Estimate(float(len(graph.neighbours)), 0.0)
        budget.spend(work.compressing(len(graph.neighbours), graph.nodes))

    def advance(self, budget: Budget) -> None:
        if not self.finished:
            (self._dissect if self._dissecting else self._minimise_fill)(budget)

    def _minimise_fill(self, budget: Budget) -> None:
        if self._fill is None:
            self._fill = MinimumDegree(self._graph, budget, by_fill=True)
        if not self._fill.finished:
            self._fill.advance(budget)
            self._raise_estimate(self._allowing_for_dissection(self._fill.estimate))
            return
        tree = self._by_fill = self._fill.tree(self._graph)
        self._fill, self._dissecting = None, True
        if (estimate := tree.estimate).multiplications < _WORTH_AN_ORDER * self._unit:
            self._finish(tree, estimate)
        budget.spend(work.graph_pass(0, self._graph.nodes))

    def _dissect(self, budget: Budget) -> None:
        if self._dissection is None:
            self._dissection = Dissection(self._graph, budget, self._threads, self._multiplication_work)
        dissection, rival = self._dissection, self._by_fill
        if dissection.finished:
            trees = [tree_of(self._graph, dissection.order_found), rival]
            best = min((tree for tree in trees if tree is not None), key=lambda tree: tree.estimate.multiplications)
            self._finish(best, best.estimate)
            budget.spend(work.counting(len(self._graph.neighbours), self._graph.nodes))
        elif rival is not None and dissection.estimate.multiplications > rival.estimate.multiplications / 2:
            self._finish(rival, rival.estimate)
        elif rival is None and dissection.first_separator**3 < _WORTH_A_SEPARATOR * self._unit:
            self._dissecting = False
        else:
            if rival is None:
                self._raise_estimate(dissection.estimate)
            dissection.advance(budget)

    def _allowing_for_dissection(self, bound: Estimate) -> Estimate:
        if bound.multiplications < _WORTH_AN_ORDER * self._unit / _BEST_GAIN.multiplications:
            return bound
        return Estimate(bound.entries / _BEST_GAIN.entries, bound.multiplications / _BEST_GAIN.multiplications)

    def _raise_estimate(self, bound: Estimate) -> None:
        self.estimate = Estimate(*map(max, self.estimate, bound))

    def _finish(self, tree: Tree, estimate: Estimate) -> None:
        self.result, self.estimate, self.finished = Ordered(self._compressed, tree), estimate, True
        way = "minimum fill" if tree is self._by_fill else "nested dissection"
        LOGGER.info("Ordered by %s, for factors of %.2g entries and %.2g multiplications.", way, *estimate)
        self._dissection = self._by_fill = None


def _looks_solid(graph: Graph, least_width: float) -> bool:
    """In d dimensions, the last of k fronts holds d/k of all that they reach. Networks have few, or grow faster."""
    if graph.weights.sum() * _EXPLORED < 2 * least_width or len(graph.neighbours) < _SOLID_DEGREE * graph.nodes:
        return False
    degrees = np.diff(graph.starts)
    inner = np.flatnonzero(degrees == degrees.max())
    widths = fronts_from(graph, int(inner[int(_OFF_CENTRE * len(inner))]), _EXPLORED).widths
    dimensions = len(widths) * widths.max() / widths.sum()
    return bool(widths.max() > least_width and len(widths) >= _SOLID_FRONTS and dimensions < _MOST_DIMENSIONS)
