"""The search for the order in which a symmetric pattern is factorised."""

from typing import NamedTuple

from precondor.compiled.jit import Array
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.graph import Compressed, Graph, compressed
from precondor.factor.ordering import MinimumDegree
from precondor.factor.tree import Estimate, Tree, tree_of

_MULTIPLICATION_WORK = 0.035  # in a Cholesky factorisation by supernodes


class Ordered(NamedTuple):
    compressed: Compressed
    tree: Tree  # of the compressed graph

    @property
    def unknowns(self) -> Array:
        """In the order of their elimination."""
        return self.compressed.expanded(self.tree.order)


class OrderSearch:
    """Resumable. `multiplication_work` is what one of an estimate's multiplications will cost the factorisation."""

    def __init__(
        self, graph: Graph, budget: Budget, threads: int = 1, multiplication_work: float = _MULTIPLICATION_WORK
    ) -> None:
        self._compressed = compressed(graph)
        self._degree: MinimumDegree | None = MinimumDegree(self._compressed.graph, budget)
        self._estimate = self._degree.estimate
        budget.spend(work.compressing(len(graph.neighbours), graph.nodes))

    @property
    def finished(self) -> bool:
        return self._degree is None

    @property
    def estimate(self) -> Estimate:
        """Until it is finished, a rising figure that the final one is unlikely to fall below."""
        return self._estimate

    def advance(self, budget: Budget) -> None:
        if self._degree is None:
            return
        if not self._degree.finished:
            self._degree.advance(budget)
            self._estimate = self._degree.estimate
            return
        graph = self._compressed.graph
        self.result = Ordered(self._compressed, tree_of(graph, self._degree.order_found))
        self._degree, self._estimate = None, self.result.tree.estimate
        budget.spend(work.counting(len(graph.neighbours), graph.nodes))
