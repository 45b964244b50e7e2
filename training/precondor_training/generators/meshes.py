"""Unstructured meshes of triangles or tetrahedra, in the shapes and numberings that mesh generators give."""

import math
from typing import Any

import numpy as np
import skfem
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay

from precondor.compiled.jit import Array
from precondor_training.generators.draws import Random, decades, entries, pick, spread

_SLIVER, _INNER_SLIVER = 0.2, 0.02  # the box on a cell's edges from one corner, over the cube on the longest
_ALWAYS_REFINED = 20_000  # vertices; triangulating more takes longer than solving
_FEWEST_LAYERS, _LONGEST_EDGE, _SKIN = 4, 1.8, 0.6  # in the lattice's spacings


def unstructured(random: Random, dimension: int, vertices: float) -> Any:
    """Its longest side is 1. It may be slender, graded, full of holes, thin-walled, or refined from a coarser one."""
    refine = vertices > _ALWAYS_REFINED or (vertices > 500 and random.random() < 0.2)
    points = _lattice(random, dimension, vertices / 2**dimension if refine else vertices)
    cells = _without_slivers(points, Delaunay(points).simplices)
    cells = cells[_material(random, points, cells)]
    points -= points.min(axis=0)
    points /= points.max()
    if random.random() < 0.2:
        offsets = points - points[random.integers(len(points))]
        points += offsets * (np.linalg.norm(offsets, axis=1, keepdims=True) ** random.uniform(0.2, 0.5) - 1)
    mesh = _numbered(random, points, _largest_piece(points, cells))
    return mesh.refined() if refine else mesh


def smooth_field(random: Random, points: Array, waves: float = 2.0) -> Array:
    """At points given as columns, with about this many waves across the mesh, and a deviation near one."""
    directions = 2 * math.pi * waves * random.normal(size=(6, len(points))) / math.sqrt(len(points))
    field: Array = np.cos(directions @ points + random.uniform(0, 2 * math.pi, (6, 1))).sum(axis=0) / math.sqrt(3)
    return field


def centres(mesh: Any) -> Array:
    return np.asarray(mesh.p[:, mesh.t].mean(axis=1))


def coefficient(random: Random, mesh: Any, contrast: float) -> Array:
    """For each cell: even, smoothly varying, or with inclusions, over `contrast` decades."""
    field = smooth_field(random, centres(mesh), decades(random, 0, 0.9))
    logs: Any = pick(random, (field / 4, field > random.uniform(0, 1.2), -1.0 * (field > 0.5)))
    values: Array = 10 ** (contrast * logs)
    return values


def wind(random: Random, points: Array) -> Array:
    """Free of divergence, and about one in size: a stream, eddies, or both."""
    stream = pick(random, (0, 1, 1)) * random.normal(size=(len(points), 1))
    eddies = [smooth_field(random, np.delete(points, axis, 0), 0.7) for axis in range(len(points))]
    return np.asarray(stream + np.array(eddies) * (pick(random, (0, 0.5, 1)) if stream.any() else 1))


def _lattice(random: Random, dimension: int, count: float) -> Array:
    """Jittered, and body-centred, which gives cells of a good shape."""
    sides = spread(random, dimension, pick(random, (0, 0.4, 0.8)))
    sides[0] *= decades(random, 0.5, 1.5) if random.random() < 0.15 else 1
    shape = np.maximum(np.rint(sides * (0.55 * count / sides.prod()) ** (1 / dimension)), _FEWEST_LAYERS).astype(int)
    shape[shape.argmax()] = max(round(0.55 * count * shape.max() / shape.prod()), _FEWEST_LAYERS)
    corners = np.indices(tuple(shape)).reshape(dimension, -1).T
    points = np.stack([corners, corners + 0.5], axis=1).reshape(-1, dimension)
    points[:, 1] *= math.sqrt(3) if dimension == 2 else 1
    jittered: Array = points + random.uniform(0.08, 0.17 if dimension == 3 else 0.35) * random.uniform(
        -1, 1, points.shape
    )
    return jittered


def _without_slivers(points: Array, cells: Array) -> Array:
    """Delaunay's method lays them along the hull. One from the inside leaves a crack, so only the worst of those go."""
    edges, middles = points[cells[:, 1:]] - points[cells[:, :1]], points[cells].mean(axis=1)
    longest = np.linalg.norm(edges, axis=2).max(axis=1)
    outer = np.minimum(middles - points.min(axis=0), points.max(axis=0) - middles).min(axis=1) < _SKIN
    plump = abs(np.linalg.det(edges)) > np.where(outer, _SLIVER, _INNER_SLIVER) * longest ** points.shape[1]
    return np.asarray(cells[plump & (longest < _LONGEST_EDGE)])


def _material(random: Random, points: Array, cells: Array) -> Array:
    middles, size = points[cells].mean(axis=1).T, np.ptp(points, axis=0)
    field = smooth_field(random, middles / size.max(), random.uniform(0.7, 2) * math.sqrt(size.max() / size.min()))
    kept: Array = pick(random, (field < np.inf, field < np.inf, field < 1.4, field < 1.4, abs(field) < 0.9))
    return kept if kept.sum() > len(kept) / 3 else field < np.inf


def _mesh_of(points: Array, cells: Array) -> Any:
    kind = skfem.MeshTet if points.shape[1] == 3 else skfem.MeshTri
    return kind(np.ascontiguousarray(points.T), np.ascontiguousarray(cells.T))


def _largest_piece(points: Array, cells: Array) -> Array:
    """Of cells that share facets, since a solid could turn about a vertex or an edge."""
    first, second = _mesh_of(points, cells).f2t
    piece = connected_components(entries(1.0, first[second >= 0], second[second >= 0], len(cells)), directed=False)[1]
    largest: Array = cells[piece == np.bincount(piece).argmax()]
    return largest


def _numbered(random: Random, points: Array, cells: Array) -> Any:
    """Along a sweep, at random, or inwards from the boundary as an advancing front does."""
    used = np.unique(cells)
    inside = np.minimum(points[used] - points[used].min(axis=0), points[used].max(axis=0) - points[used])
    blur = len(used) ** (-1 / points.shape[1]) * random.random(len(used)) * decades(random, -0.5, 0.5)
    front = inside.min(axis=1) + blur
    used = used[np.argsort(pick(random, (used, random.random(len(used)), front, front)))]
    number = np.empty(len(points), int)
    number[used] = np.arange(len(used))
    cells = np.sort(number[cells], axis=1)
    return _mesh_of(points[used], cells[np.argsort(cells[:, pick(random, (0, -1))], kind="stable")])
