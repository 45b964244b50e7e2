"""Six kinds of ill-conditioned system that are held out: they judge the solver, and nothing may be tuned on them.

Whoever tunes the solver should not read on.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.polynomial import legendre
from numpy.random import Generator

from . import systems
from .systems import System, coordinates, identity, log_uniform, size_between, system, with_drawn_rhs


def reactive_network(rng: Generator) -> System:
    """A cubic lattice of slightly lossy coils and capacitors, whose admittances cancel in local resonances."""
    m, decades = size_between(rng, 13, 21), rng.uniform(2, 8)
    count = 3 * m * m * (m - 1)
    phases = log_uniform(rng, 1e-8, 1e-2) + rng.choice([-1j, 1j], count)
    A = systems.network(m, 3, phases * 10 ** rng.uniform(-decades, decades, count))
    ground = sp.diags_array(1.0 * (coordinates(m, 3)[0] == 0))
    current = np.zeros(m**3)
    current[-1] = 1
    return with_drawn_rhs(system(A + ground, current), rng)


def convective_amplifier(rng: Generator) -> System:
    """A substance that multiplies as it is carried along a duct: no eigenvalue is small, but A is far from normal."""
    length, side = size_between(rng, 40, 80), size_between(rng, 10, 22)
    peclet = log_uniform(rng, 4, 40)
    growth = log_uniform(rng, 1e3, 1e13) ** (1 / length)  # from one cell to the next
    reaction = (1 + peclet) * (1 - 1 / growth) + 1 - growth
    along = sp.diags_array([-1 - peclet, 2 + peclet - reaction, -1.0], offsets=[-1, 0, 1], shape=(length, length))
    inflow = np.zeros((length, side**2))
    inflow[0] = (1 + peclet) * coordinates(side, 2)[0]
    return with_drawn_rhs(system(sp.kronsum(systems.network(side, 2), along), inflow.ravel()), rng)


def magnetised_plasma(rng: Generator) -> System:
    """Heat conduction in a periodic slab, far faster along a sheared magnetic field than across it."""
    m = size_between(rng, 14, 23)
    one, turn = identity(m), identity(m)[np.roll(np.arange(m), -1)]
    pitch = np.linspace(rng.uniform(0, 0.4), rng.uniform(0.6, 1), m)
    along_field = sp.block_diag([sp.kron((1 - q) * one + q * turn, turn) - identity(m * m) for q in pitch])
    ring = 2 * one - turn - turn.T
    across = sp.kronsum(sp.kronsum(ring, ring), systems.laplacian(m, 1))
    A = across + log_uniform(rng, 1e3, 1e13) * (along_field.T @ along_field)
    heating = np.exp(-30 * ((coordinates(m, 3) - 0.5) ** 2).sum(axis=0))
    return with_drawn_rhs(system(A, heating), rng)


def stiff_kinetics(rng: Generator) -> System:
    """An implicit step of three diffusing species, whose fast reactions conserve their sum in every cell."""
    m = size_between(rng, 10, 18)
    n = m**3
    rates = log_uniform(rng, 1e4, 1e13) * 10 ** rng.uniform(-3, 0, (3, 3)) * (1 - np.eye(3))
    warmth = sp.diags_array(np.exp(3 * coordinates(m, 3)[0]))
    reactions = sp.kron(warmth, np.diag(rates.sum(axis=0)) - rates)
    diffusion = sp.kron(systems.network(m, 3), np.diag(10 ** rng.uniform(-1, 2, 3)))
    before = np.outer(np.exp(-10 * (coordinates(m, 3) ** 2).sum(axis=0)), [1, 0.1, 0])
    return with_drawn_rhs(system(identity(3 * n) + reactions + diffusion, before.ravel()), rng)


def deblurring(rng: Generator) -> System:
    """An equation of the first kind: a binomial blur with a little damping, which all but removes the rough modes."""
    m = size_between(rng, 45, 130)
    weights = [math.comb(4, k) / 16 for k in range(5)]
    line = sp.diags_array(weights, offsets=range(-2, 3), shape=(m, m))
    blur = sp.kron(line, line, "csr")
    scene = 1.0 * (np.sin(rng.uniform(5, 20) * coordinates(m, 2)).prod(axis=0) > 0.2)
    photograph = blur @ scene + log_uniform(rng, 1e-10, 1e-3) * rng.standard_normal(m * m)
    return with_drawn_rhs(system(blur + log_uniform(rng, 1e-14, 1e-5) * identity(m * m), photograph), rng)


def cut_cells(rng: Generator) -> System:
    """Unfitted biquadratic elements. On the slivers that the boundary leaves, the basis is nearly dependent."""
    cells, sliver = size_between(rng, 23, 85), log_uniform(rng, 0.03, 0.4)
    (K1, M1, f1), (K2, M2, f2) = (_cut_line(cells, sliver * rng.uniform(0.7, 1.4)) for _ in range(2))
    return with_drawn_rhs(system(sp.kron(K1, M2, "csr") + sp.kron(M1, K2, "csr"), np.kron(f1, f2)), rng)


def _cut_line(cells: int, sliver: float) -> tuple[sp.csr_array, sp.csr_array, np.ndarray]:
    """Stiffness, mass and load of quadratic elements: the first node is fixed, the last cell cut to `sliver`."""
    nodes, weights = legendre.leggauss(3)
    stiffness, mass = np.zeros((2, 2 * cells + 1, 2 * cells + 1))
    for cell in range(cells):
        width = sliver if cell == cells - 1 else 1
        t, w = width * (nodes + 1) / 2, width * weights / 2
        values = np.array([(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)])
        slopes = np.array([4 * t - 3, 4 - 8 * t, 4 * t - 1])
        own = slice(2 * cell, 2 * cell + 3)
        stiffness[own, own] += slopes * w @ slopes.T
        mass[own, own] += values * w @ values.T
    return sp.csr_array(stiffness[1:, 1:]), sp.csr_array(mass[1:, 1:]), mass.sum(axis=1)[1:]


KINDS: dict[str, Callable[[Generator], System]] = {
    build.__name__: build
    for build in (reactive_network, convective_amplifier, magnetised_plasma, stiff_kinetics, deblurring, cut_cells)
}
