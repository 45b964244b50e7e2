"""Recovers the rigid-body modes of an elastic solid from its matrix.

The rotations are W·x for every skew W, where x holds the nodes' places. Their energies add up to xᵀBx, with
Bᵢⱼ = tr(Aᵢⱼ)·I - Aᵢⱼᵀ. So the places, up to a factor, are the one field that B annihilates besides the constants. It is
the lowest mode of B against the Laplacian K = tr(Aᵢⱼ), which a few steps of LOBPCG find (Knyazev, 2001).
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.compiled.operator import Operator
from precondor.compiled.small import side
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.multigrid.blocks import Blocks
from precondor.multigrid.coarsening import Grid

_STEPS = 8
_SHIFT = 1e-5  # of K's diagonal, since a free body has none
_FOUND = 0.2  # xᵀBx / xᵀKx. Components that do not make a solid leave about a half
_SAMPLED, _BALANCED, _LEAST_BALANCED = 40, 1e-6, 0.4  # nodes; a row sum over the diagonal; the share that has none
_VECTORS = 24


def places(grid: Grid, inverse_of: Callable[[Blocks], Operator], budget: Budget) -> Array | None:
    """A row for each component. None if A, which is symmetric, is no solid's. `inverse_of` preconditions K."""
    matrix, size, n = grid.matrix, len(grid.matrix.tall), grid.matrix.nodes
    if size not in (2, 3) or matrix.values.dtype.kind == "c" or not _annihilates_translations(grid):
        return None
    memory, sign = budget.memory, float(np.sign(grid.diagonal.entries.sum()))
    budget.reserve(8 * (_VECTORS * size * n + len(matrix.columns)), "finding the rotations")
    laplacian = matrix._replace(values=np.empty(len(matrix.columns)), tall=side(1), wide=side(1))
    _traces(matrix, sign, laplacian.values)
    inverse = inverse_of(laplacian)

    def smoothed(field: Array) -> Array:
        budget.spend(size * inverse.work)
        result = np.array([inverse(part - part.mean()) for part in field])
        centred: Array = result - result.mean(axis=1, keepdims=True)
        return centred

    def with_images(field: Array) -> Array:
        images = np.zeros((3, size, n))
        images[0] = field
        _multiply(matrix, sign, *images)
        budget.spend(work.seeking_rotations(len(matrix.values), field.size))
        scaled: Array = images / np.sqrt(np.einsum("an,an", images[0], images[2]))
        return scaled

    rough = np.sin(np.arange(1.0, size * n + 1) ** 2).reshape(size, n)
    found = _lowest(with_images(smoothed(smoothed(rough))), lambda residual: with_images(smoothed(residual)))
    budget.memory = memory
    return found


def rigid_body_modes(places: Array) -> Array:
    size, n = places.shape
    planes = [(a, b) for a in range(size) for b in range(a)]
    modes = np.zeros((n, size, size + len(planes)))
    modes[:, range(size), range(size)] = 1
    for k, (a, b) in enumerate(planes, size):
        modes[:, a, k], modes[:, b, k] = places[b], -places[a]
    return modes.reshape(n * size, -1)


def _lowest(best: Array, direction_from: Callable[[Array], Array]) -> Array | None:
    """Each field comes with its images under B and K."""
    quotient, earlier = np.einsum("an,an", best[0], best[1]), list[Array]()
    for _ in range(_STEPS):
        basis = np.array([best, direction_from(best[1] - quotient * best[2]), *earlier])
        B, K = (np.einsum("ian,jan->ij", basis[:, 0], basis[:, image]) for image in (1, 2))
        try:
            quotients, weights = scipy.linalg.eigh(B + B.T, K + K.T)
        except (ValueError, np.linalg.LinAlgError):
            return None
        quotient, earlier = quotients[0], [np.einsum("i,ikan->kan", weights[1:, 0], basis[1:])]
        best = weights[0, 0] * best + earlier[0]
    return best[0] / np.abs(best[0]).max() if abs(quotient) < _FOUND else None


def _annihilates_translations(grid: Grid) -> bool:
    matrix, size = grid.matrix, len(grid.matrix.tall)
    nodes = np.arange(0, matrix.nodes, matrix.nodes // _SAMPLED | 1)
    sums = np.array([matrix.stacked[matrix.starts[i] : matrix.starts[i + 1]].sum(axis=0) for i in nodes])
    balanced = np.abs(sums).max(axis=(1, 2)) < _BALANCED * np.abs(grid.diagonal.entries[nodes * size])
    return bool(balanced.mean() >= _LEAST_BALANCED)


@kernel
def _traces(matrix: Blocks, sign: float, traces: Array) -> None:
    """K, without the supports that hold the body."""
    size = len(matrix.tall)
    for i in range(len(matrix.starts) - 1):
        total, diagonal_at = 0.0, -1
        for k in range(signed(matrix.starts[i]), signed(matrix.starts[i + 1])):
            traces[k] = 0
            if matrix.columns[k] == i:
                diagonal_at = k
                continue
            for a in range(size):
                traces[k] += sign * matrix.values[(k * size + a) * size + a]
            total += traces[k]
        if diagonal_at >= 0:
            traces[diagonal_at] = (1 + _SHIFT) * abs(total)


@kernel
def _multiply(matrix: Blocks, sign: float, x: Array, by_b: Array, by_k: Array) -> None:
    """From differences to the neighbours, which leaves the supports out."""
    size, values = unsigned(len(matrix.tall)), matrix.values
    for i in range(unsigned(x.shape[1])):
        for k in range(unsigned(matrix.starts[i]), unsigned(matrix.starts[i + unsigned(1)])):
            j, trace = matrix.columns[k], 0.0
            for a in range(size):
                trace += values[(k * size + a) * size + a]
            for a in range(size):
                turned = 0.0
                for b in range(size):
                    turned += values[(k * size + b) * size + a] * (x[b, j] - x[b, i])
                by_k[a, i] += sign * trace * (x[a, j] - x[a, i])
                by_b[a, i] -= sign * turned
        for a in range(size):
            by_b[a, i] += by_k[a, i]
