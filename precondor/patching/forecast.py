"""How long SciPy's SuperLU will take, told without loading any kernel of ours."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

# Seconds for each stored entry, and for the cube of the graph's width, which stands for its largest separator.
_ENTRY_SECONDS, _WIDTH_SECONDS = 2e-7, 7e-9
_HUB = 4  # times the mean degree: such an unknown is eliminated last, and makes little fill
_SOLID_ROW, _MOST_LEVELS = 10, 2000


def superlu_seconds(n: int, indices: Any, indptr: Any) -> float:
    """Good to a factor of about three for a mesh, and rougher for a network."""
    counts = np.diff(indptr)
    degrees = counts + np.bincount(indices, minlength=n)
    is_hub = degrees > _HUB * degrees.mean()
    graph = sp.csr_array((1.0 * ~(is_hub[indices] | is_hub.repeat(counts)), indices.copy(), indptr.copy()), (n, n))
    graph.eliminate_zeros()
    # A network has wide levels, but seldom more fill than a solid mesh of its size, and little if it has few cycles.
    of_solid, of_cycles = (n * graph.nnz / _SOLID_ROW) ** (1 / 3), max(graph.nnz - 3 * n, 0) / 8
    level, reached = _middle_level(graph, int(np.argmax(degrees * ~is_hub)))
    pieces = n / reached  # taken to be alike
    return float(_ENTRY_SECONDS * len(indices) + _WIDTH_SECONDS * min(pieces * level**3, min(of_solid, of_cycles) ** 3))


def _middle_level(graph: Any, start: int) -> tuple[int, int]:
    """The size of the level that halves a breadth-first search from one end of the graph; and that of the search."""
    end = breadth_first_order(graph, start, directed=False, return_predecessors=False)[-1]
    order, parents = breadth_first_order(graph, end, directed=False)
    places = np.empty(len(parents), np.intp)
    places[order] = np.arange(len(order))
    parent_places, first, last = places[parents[order[1:]]], 0, 1
    for _ in range(_MOST_LEVELS):
        if 2 * last > len(order):
            break
        first, last = last, 1 + int(parent_places.searchsorted(last))
    return last - first, len(order)
