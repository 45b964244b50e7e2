"""Our search for an order beside METIS and minimum degree, by the time of ordering plus that of factorising.

The first is processor time on one thread, from the graph to the counted tree, with twins compressed for all. The
second is modelled from the counts, as a Cholesky factorisation between single and double precision.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pymetis

from benchmarks.applications.catalogue import ENTRIES, load
from benchmarks.harness import SPEED_COLUMNS, collection, print_header, print_row, speed_summary
from precondor.compiled.sparse import rows_of
from precondor.cost.budget import Budget
from precondor.factor.graph import Graph, compressed, graph_of
from precondor.factor.ordering import MinimumDegree
from precondor.factor.search import OrderSearch
from precondor.factor.tree import Estimate, tree_of

_MULTIPLICATION_SECONDS, _ENTRY_SECONDS = 1 / 45e9, 2e-9  # an estimate counts each entry of L twice
_ROUNDS = 3


class Cost(NamedTuple):
    ordering: float
    factorising: float


def _run(search: Any) -> Any:
    while not search.finished:
        search.advance(Budget())
    return search


def _minimum(graph: Graph, by_fill: bool) -> Estimate:
    small = compressed(graph).graph
    return _run(MinimumDegree(small, Budget(), by_fill)).tree(small).estimate


def _metis(graph: Graph, **options: int) -> Estimate:
    small = starts, neighbours, weights = compressed(graph).graph
    others = neighbours[neighbours != np.repeat(np.arange(small.nodes), np.diff(starts))].astype(np.int64)
    adjacency = pymetis.CSRAdjacency(starts - np.arange(small.nodes + 1), others)
    order, _ = pymetis.nested_dissection(
        adjacency, vweights=weights.astype(np.int64), options=pymetis.Options(compress=0, **options)
    )
    return tree_of(small, np.array(order, np.int32)).estimate


_METHODS: dict[str, Callable[[Graph], Estimate]] = {
    "search": lambda graph: _run(OrderSearch(graph, Budget())).estimate,
    "minimum degree": lambda graph: _minimum(graph, by_fill=False),
    "minimum fill": lambda graph: _minimum(graph, by_fill=True),
    "METIS": _metis,
    "METIS, hurried": lambda graph: _metis(graph, niter=1, no2hop=1),
}


def measure(A: Any) -> dict[str, Cost]:
    graph, best = graph_of(rows_of(A.sorted_indices())), dict.fromkeys(_METHODS, Cost(math.inf, math.inf))
    for _ in range(_ROUNDS):
        for name, method in _METHODS.items():
            began = time.process_time()
            entries, multiplications = method(graph)
            factorising = _ENTRY_SECONDS * entries + _MULTIPLICATION_SECONDS * multiplications
            best[name] = min(best[name], Cost(time.process_time() - began, factorising))
    return best


def _matrices(arguments: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    if arguments.collection:
        return ((name, A) for name, A, _ in collection(arguments.collection, arguments.least_rows))
    return ((entry.name, load(entry).A) for entry in ENTRIES if entry.split == arguments.split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("tuning", "test"), default="tuning", help="of the application systems")
    parser.add_argument("--collection", type=Path, help="a folder of matrices, in their place")
    parser.add_argument("--least-rows", type=int, default=0)
    totals = []
    print_header("ms of ordering + factorising", *_METHODS)
    for name, A in _matrices(parser.parse_args()):
        costs = measure(A)
        totals.append({method: sum(cost) for method, cost in costs.items()})
        print_row(name, *(f"{1e3 * cost.ordering:.1f} + {1e3 * cost.factorising:.1f}" for cost in costs.values()))
    print_header("speed of the search over", *SPEED_COLUMNS)
    rivals = {name: [name] for name in list(_METHODS)[1:]}
    rivals["the best of minimum degree and METIS"] = ["minimum degree", "METIS", "METIS, hurried"]
    for title, names in rivals.items():
        print_row(title, *speed_summary([min(total[name] for name in names) / total["search"] for total in totals]))


if __name__ == "__main__":
    main()
