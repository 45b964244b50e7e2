"""The record of a linear system, and the builders that the tables of systems share."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import curl, dot
from skfem.models.elasticity import lame_parameters, linear_elasticity

from .reference import Array


class System(NamedTuple):
    A: Any  # a canonical CSR array, float64 or complex128
    b: Array  # of the same type


def system(A: Any, b: Array) -> System:
    dtype = np.result_type(A.dtype, b.dtype, np.float64)
    A = sp.csr_array(A, dtype=dtype, copy=True)
    A.sum_duplicates()
    A.eliminate_zeros()
    A.indices, A.indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
    return System(A, np.array(b, dtype))


def manufactured(A: Any, rng: np.random.Generator) -> System:
    """The system with b = A·x, for x uniform in (0.5, 1.5)."""
    return system(A, A @ rng.uniform(0.5, 1.5, A.shape[0]))


def with_drawn_rhs(physical: System, rng: np.random.Generator) -> System:
    """The same matrix with, at equal odds, its physical load, ones, normal noise or A·x."""
    A, load = physical
    choice = rng.integers(4)
    if choice == 3:
        return manufactured(A, rng)
    return system(A, (load, np.ones(len(load)), rng.standard_normal(len(load)))[choice])


def log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return math.exp(rng.uniform(math.log(least), math.log(most)))


def size_between(rng: np.random.Generator, least: int, most: int) -> int:
    return round(log_uniform(rng, least, most))


def identity(n: int) -> Any:
    return sp.eye_array(n, format="csr")


def difference(m: int) -> Any:
    return sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(m - 1, m), format="csr")


def laplacian(m: int, dimensions: int) -> Any:
    """With Dirichlet boundaries, on a grid of unit spacing."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m))
    return sp.csr_array(functools.reduce(sp.kronsum, [line] * dimensions))


def coordinates(m: int, dimensions: int) -> Array:
    """One row for each axis, of the points of a grid on the unit cube."""
    return np.indices((m,) * dimensions).reshape(dimensions, -1) / (m - 1)


def edges(m: int, dimensions: int) -> tuple[Array, Array]:
    """The two ends of each of a grid's edges."""
    number = np.arange(m**dimensions).reshape((m,) * dimensions)
    tails, heads = ([np.delete(number, end, axis).ravel() for axis in range(dimensions)] for end in (-1, 0))
    return np.concatenate(tails), np.concatenate(heads)


def incidence(m: int, dimensions: int) -> Any:
    """A row for each point of a grid, and a column for each edge."""
    tails, heads = edges(m, dimensions)
    points = identity(m**dimensions)
    return sp.csr_array((points[heads] - points[tails]).T)


def network(m: int, dimensions: int, weights: Array | float = 1.0) -> Any:
    """The singular Laplacian of a grid with weights on its edges."""
    B = incidence(m, dimensions)
    return sp.csr_array(B @ sp.diags_array(weights * np.ones(B.shape[1])) @ B.T)


def fixed_at_one(A: Any, fixed: Array) -> System:
    """A·x = 0 for the other unknowns, once those marked in `fixed` are set to 1."""
    rows = sp.csr_array(A)[~fixed]
    return system(rows[:, ~fixed], -(rows @ fixed.astype(float)))


def beam(length: float, along: int, across: int, poisson_ratio: float) -> System:
    """A cantilever of unit height under its own weight: plane strain, quadratic triangles."""
    mesh = skfem.MeshTri.init_tensor(np.linspace(0, length, along + 1), np.linspace(0, 1, across + 1))
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))
    stiffness = linear_elasticity(*lame_parameters(1.0, poisson_ratio)).assemble(basis)
    weight = skfem.LinearForm(lambda v, _: -v[1]).assemble(basis)
    return system(*skfem.condense(stiffness, weight, D=basis.get_dofs(lambda x: x[0] == 0), expand=False))


def plate(m: int, contrast: float) -> System:
    """A plate whose rigidity rises as x² from 1 to `contrast`, loaded on a central square of 40% of its side."""
    points, P = coordinates(m, 2), laplacian(m, 2)
    return system(P @ sp.diags_array(1 + (contrast - 1) * points[0] ** 2) @ P, np.abs(points - 0.5).max(axis=0) < 0.2)


def smoother(n: int, stiffness: float, rng: np.random.Generator) -> System:
    """Whittaker's smoother with second differences, applied to a slow sine with noise."""
    D = difference(n - 1) @ difference(n)
    signal = np.sin(np.linspace(0, 6 * np.pi, n)) + 0.1 * rng.standard_normal(n)
    return system(identity(n) + stiffness * (D.T @ D), signal)


def shifted_laplacian(m: int, dimensions: int, gap: float, mode: int = 1) -> Any:
    """Shifted to `gap` below the eigenvalue whose eigenvector has `mode` half waves along each axis."""
    eigenvalue = 4 * dimensions * math.sin(mode * math.pi / (2 * m + 2)) ** 2
    return laplacian(m, dimensions) - (eigenvalue - gap) * identity(m**dimensions)


def markov_wells(m: int, dimensions: int, depth: float, periods: int = 4) -> System:
    """The chance that a Metropolis walk over a sum of cosines ends at the absorbing side, which is 1 everywhere."""
    points = coordinates(m, dimensions)
    height = depth * np.cos(np.pi * (1 + 2 * periods * points)).sum(axis=0)
    tails, heads = edges(m, dimensions)
    start, end = np.concatenate([tails, heads]), np.concatenate([heads, tails])
    moves = sp.csr_array((np.exp(np.minimum(height[start] - height[end], 0)) / (2 * dimensions), (start, end)))
    return fixed_at_one(sp.diags_array(moves.sum(axis=1)) - moves, points[0] == 0)


def random_walker(
    m: int, dimensions: int, rng: np.random.Generator, frequency: float = 40, beta: float = 130, floor: float = 1e-10
) -> System:
    """Segmentation of a noisy image of blobs. One pixel in a thousand is labelled, all with 1, so x is all ones."""
    n = m**dimensions
    image = (np.sin(frequency * coordinates(m, dimensions)).prod(axis=0) > 0.3) + 0.05 * rng.standard_normal(n)
    tails, heads = edges(m, dimensions)
    weights = np.exp(-beta * (image[heads] - image[tails]) ** 2) + floor
    return fixed_at_one(network(m, dimensions, weights), rng.permutation(n) < round(n / 1000))


def interior_point(m: int, spread: float, rng: np.random.Generator) -> Any:
    """The KKT matrix of a flow through a grid, each barrier term within a factor of 2 of `spread` or its inverse."""
    B = incidence(m, 2)[:-1]
    barrier = rng.choice([spread, 1 / spread], B.shape[1]) * 2 ** rng.uniform(-1, 1, B.shape[1])
    return sp.block_array([[sp.diags_array(barrier), B.T], [B, None]], format="csr")


def maxwell(cubes: int, mass: float) -> System:
    """Curl-curl plus `mass` times the mass matrix, driven by a circling current.

    Lowest-order edge elements on tetrahedra fill the unit cube, with natural boundary conditions.
    """
    basis = skfem.Basis(skfem.MeshTet.init_tensor(*[np.linspace(0, 1, cubes + 1)] * 3), skfem.ElementTetN0())
    A = skfem.BilinearForm(lambda u, v, _: dot(curl(u), curl(v)) + mass * dot(u, v)).assemble(basis)

    def current(v: Any, w: Any) -> Any:
        sine, cosine = np.sin(np.pi * w.x), np.cos(np.pi * w.x)
        return sine[0] * cosine[1] * v[0] - cosine[0] * sine[1] * v[1]

    return system(A, skfem.LinearForm(current).assemble(basis))
