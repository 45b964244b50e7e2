"""How long SciPy's SuperLU will take, told without loading any kernel of ours."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

# Seconds for each stored entry, and for the cube of the graph's width, which stands for its largest separator.
_ENTRY_SECONDS, _WIDTH_SECONDS = 3e-7, 5e-9
_MOST_LEVELS = 5000


def superlu_seconds(n: int, indices: Any, indptr: Any) -> float:
    """Typically within a factor of three for a mesh. It leaves out the parts that the middle unknown does not reach."""
    graph = sp.csr_array((np.ones(len(indices)), indices, indptr), shape=(n, n))
    order, parents = breadth_first_order(graph, n // 2, directed=False)
    order, parents = breadth_first_order(graph, order[-1], directed=False)
    last, levels = order[-1], 1
    while (last := parents[last]) >= 0 and levels < _MOST_LEVELS:
        levels += 1
    # A graph with few cycles fills in little, however wide it is.
    width = min(len(order) / levels, max(len(indices) - 3 * n, 0) / 8)
    return _ENTRY_SECONDS * len(indices) + _WIDTH_SECONDS * width**3
