"""Stands in for the vertices' places, where only the mesh's edges are known.

Any three functions that vary smoothly and independently will do: a mesh that is bent has nearly the same curl-free
fields. They begin as low modes of the graph's Laplacian. In a long domain the lowest all run along it, so each is kept
free of every function of those before it. A few steps of stress majorisation then even out the edges' lengths.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator

DIMENSIONS = 3
_INVERSE_STEPS, _STRESS_STEPS = 7, 3
_SLICES = 24, 8, 1  # into which each mode cuts the mesh, for the modes after it
_SHIFT = 1e-9  # of a Laplacian whose entries are near 1, to make it regular
_ROUGHNESS = 0.01  # of the usual edge; it gives each vertex three independent directions
_TINY = 1e-300


def edge_vectors(gradient: Any, multigrid: Callable[[Any], Operator]) -> Array:
    """For each edge, the differences of those functions. They are nearly zero where it has fewer than two vertices."""
    inner = sp.diags_array(1.0 * (np.diff(gradient.indptr) == 2)) @ gradient
    laplacian, random = sp.csr_array(inner.T @ inner), np.random.default_rng(0)
    parts, solve = connected_components(laplacian)[1], multigrid(laplacian + _SHIFT * sp.eye_array(inner.shape[1]))
    vectors: Array = inner @ _low_modes(laplacian, parts, solve, random).T
    for _ in range(_STRESS_STEPS):
        misfits = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=_TINY) - vectors
        vectors += inner @ np.column_stack([solve(_centred(each, parts)) for each in (inner.T @ misfits).T])
    vectors += _ROUGHNESS * random.normal(size=vectors.shape)
    return vectors


def _low_modes(laplacian: Any, parts: Array, solve: Operator, random: np.random.Generator) -> Array:
    """By inverse iteration. In each connected part, their differences along the edges are equal in size."""
    modes, cells = random.normal(size=(DIMENSIONS, len(parts))), parts
    for k, (x, slices) in enumerate(zip(modes, _SLICES, strict=True)):
        for _ in range(_INVERSE_STEPS):
            x[:] = _centred(solve(_centred(x, cells)), parts)
            x /= np.sqrt(_means(x * x, parts).clip(min=_TINY))
        for earlier in modes[:k]:
            x -= _means(x * (laplacian @ earlier), parts) * earlier
        x /= np.sqrt(_means(x * (laplacian @ x), parts).clip(min=_TINY))
        cells = cells * slices + np.searchsorted(np.quantile(x, np.arange(1, slices) / slices), x)
    return modes


def _centred(x: Array, groups: Array) -> Array:
    return np.asarray(x - _means(x, groups))


def _means(x: Array, groups: Array) -> Array:
    """For each entry, the mean of its group."""
    return np.asarray((np.bincount(groups, x) / np.bincount(groups).clip(min=1))[groups])
