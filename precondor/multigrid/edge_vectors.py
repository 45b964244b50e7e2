"""Stands in for the vertices' places, where only the mesh's edges are known.

Any three functions that vary smoothly and independently will do: a mesh that is bent has nearly the same curl-free
fields. The lowest modes of the graph's Laplacian are such functions, unless the domain is very long.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator

DIMENSIONS = 3
_INVERSE_STEPS = 6
_SHIFT = 1e-9  # of a Laplacian whose entries are near 1, to make it regular
_ROUGHNESS = 0.01  # of the usual edge; it gives each vertex three independent directions


def edge_vectors(gradient: Any, multigrid: Callable[[Any], Operator]) -> Array:
    """For each edge, the differences of those functions. They are nearly zero where it has fewer than two vertices."""
    inner = sp.diags_array(1.0 * (np.diff(gradient.indptr) == 2)) @ gradient
    laplacian, random = sp.csr_array(inner.T @ inner), np.random.default_rng(0)
    parts, solve = connected_components(laplacian)[1], multigrid(laplacian + _SHIFT * sp.eye_array(inner.shape[1]))

    def along(x: Array, y: Array, weighed: Array) -> Array:
        """The share of x that lies along y, in each connected part of the mesh."""
        share: Array = np.bincount(parts, x * weighed) / np.bincount(parts, y * weighed).clip(min=1e-300)
        return np.asarray(share[parts])

    places, ones = random.normal(size=(DIMENSIONS, len(parts))), np.ones(len(parts))
    for _ in range(_INVERSE_STEPS):
        for k, x in enumerate(places):
            x[:] = solve(x - along(x, ones, ones))
            x -= along(x, ones, ones)
            for earlier in places[:k]:
                x -= along(x, earlier, laplacian @ earlier) * earlier
            x /= np.sqrt(np.bincount(parts, x * (laplacian @ x)).clip(min=1e-300) / np.bincount(parts))[parts]
    vectors: Array = inner @ places.T + _ROUGHNESS * random.normal(size=(inner.shape[0], DIMENSIONS))
    return vectors
