"""Twelve kinds of ill-conditioned system, on which the solver's thresholds may be tuned.

Each draws its size (2,000 to 40,000 unknowns), its severity (condition numbers of about 1e5 to 1e15) and its
right-hand side.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from . import systems
from .systems import System, coordinates, identity, log_uniform, size_between, system, with_drawn_rhs


def _grid(rng: Generator) -> tuple[int, int]:
    """The side and the dimensions of a square or a cube."""
    return (size_between(rng, 46, 200), 2) if rng.random() < 0.5 else (size_between(rng, 15, 30), 3)


def markov_wells(rng: Generator) -> System:
    m, dimensions = _grid(rng)
    periods = int(rng.integers(2, 5 if dimensions == 2 else 4))
    return with_drawn_rhs(systems.markov_wells(m, dimensions, rng.uniform(3, 12), periods), rng)


def near_neumann(rng: Generator) -> System:
    """Pressure in a closed box of barely compressible fluid, with a source and a sink that nearly balance."""
    m = size_between(rng, 15, 30)
    A = systems.network(m, 3) + log_uniform(rng, 1e-13, 1e-4) * identity(m**3)
    flow = np.zeros(m**3)
    flow[rng.choice(m**3, 2, replace=False)] = 1, log_uniform(rng, 1e-10, 1e-2) - 1
    return with_drawn_rhs(system(A, flow), rng)


def random_walker(rng: Generator) -> System:
    m, dimensions = _grid(rng)
    frequency, beta, floor = m * rng.uniform(0.1, 0.4), rng.uniform(50, 200), log_uniform(rng, 1e-13, 1e-5)
    return with_drawn_rhs(systems.random_walker(m, dimensions, rng, frequency, beta, floor), rng)


def interior_point(rng: Generator) -> System:
    """The load is a cost on each edge, and a unit of flow that enters at one corner and leaves at the other."""
    m = size_between(rng, 27, 110)
    A = systems.interior_point(m, log_uniform(rng, 1e1, 1e6), rng)
    load = np.concatenate([-rng.uniform(1, 2, 2 * m * (m - 1)), [-1], np.zeros(m**2 - 2)])
    return with_drawn_rhs(system(A, load), rng)


def column_units(rng: Generator) -> System:
    """Diffusion with unknowns in two units: alternating, in two halves, or mixed at random."""
    m, dimensions = _grid(rng)
    n = m**dimensions
    marked = (np.arange(n) % 2 == 1, np.arange(n) >= n // 2, rng.random(n) < 0.5)[rng.integers(3)]
    A = systems.laplacian(m, dimensions) @ sp.diags_array(np.where(marked, log_uniform(rng, 1e3, 1e12), 1))
    return with_drawn_rhs(system(A, _heat_source(m, dimensions, rng)), rng)


def low_frequency_maxwell(rng: Generator) -> System:
    return with_drawn_rhs(systems.maxwell(size_between(rng, 7, 14), log_uniform(rng, 1e-10, 1e-1)), rng)


def beam(rng: Generator) -> System:
    along, across = size_between(rng, 60, 300), int(rng.integers(4, 11))
    length, poisson_ratio = log_uniform(rng, 4, 100), 0.5 - log_uniform(rng, 1e-4, 0.3)
    return with_drawn_rhs(systems.beam(length, along, across, poisson_ratio), rng)


def plate(rng: Generator) -> System:
    return with_drawn_rhs(systems.plate(size_between(rng, 45, 180), log_uniform(rng, 1, 1e6)), rng)


def smoother(rng: Generator) -> System:
    return with_drawn_rhs(systems.smoother(size_between(rng, 2_000, 40_000), log_uniform(rng, 1e4, 5e13), rng), rng)


def shift_near_eigenvalue(rng: Generator) -> System:
    """A shift on either side of the least eigenvalue or of a higher one."""
    m, dimensions = _grid(rng)
    gap = rng.choice([-1, 1]) * log_uniform(rng, 1e-13, 1e-4)
    A = systems.shifted_laplacian(m, dimensions, gap, mode=int(rng.choice([1, 1, 2, 3])))
    return with_drawn_rhs(system(A, _heat_source(m, dimensions, rng)), rng)


def floating_inclusions(rng: Generator) -> System:
    """Diffusion in a cube with one face held at zero, around highly conducting balls that do not touch that face."""
    m = size_between(rng, 15, 30)
    points, conductivity = coordinates(m, 3), np.ones(m**3)
    contrast = log_uniform(rng, 1e3, 1e11)
    for centre in rng.uniform(0.25, 0.9, (rng.integers(1, 13), 3)):
        conductivity[np.linalg.norm(points.T - centre, axis=1) < rng.uniform(0.08, 0.16)] = contrast
    tails, heads = systems.edges(m, 3)
    A = systems.network(m, 3, 2 / (1 / conductivity[tails] + 1 / conductivity[heads]))
    return with_drawn_rhs(system(A + sp.diags_array(2.0 * (points[0] == 0)), _heat_source(m, 3, rng)), rng)


def penalty_boundary(rng: Generator) -> System:
    """Diffusion with the values on one side imposed by a penalty, and perhaps two other sides tied by the same."""
    m, dimensions = _grid(rng)
    points, penalty = coordinates(m, dimensions), log_uniform(rng, 1e3, 1e11)
    held = penalty * (points[0] == 0)
    A = systems.network(m, dimensions) + sp.diags_array(held)
    if rng.random() < 0.5:
        jump = identity(m**dimensions)[points[1] == 0] - identity(m**dimensions)[points[1] == 1]
        A = A + penalty * (jump.T @ jump)
    load = held * (2 + np.cos(2 * np.pi * points[1])) + _heat_source(m, dimensions, rng) / m
    return with_drawn_rhs(system(A, load), rng)


def _heat_source(m: int, dimensions: int, rng: Generator) -> np.ndarray:
    return np.exp(-50 * ((coordinates(m, dimensions).T - rng.uniform(0.2, 0.8, dimensions)) ** 2).sum(axis=1))


KINDS: dict[str, Callable[[Generator], System]] = {
    build.__name__: build
    for build in (
        markov_wells,
        near_neumann,
        random_walker,
        interior_point,
        column_units,
        low_frequency_maxwell,
        beam,
        plate,
        smoother,
        shift_near_eigenvalue,
        floating_inclusions,
        penalty_boundary,
    )
}
