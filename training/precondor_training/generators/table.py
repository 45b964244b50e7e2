"""The table of generators, and the orderings and scalings in which a system may arrive."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from precondor_training.generators import algebraic, applications, elements, fluxes, grids, networks
from precondor_training.generators.draws import Random, System, decades, diagonal, pick, spread

_FIRST_VAST_SEED = 900  # from which an application has 300,000 to 1.2 million unknowns
_SCALABLE: tuple[Callable[[Random, int], Any], ...] = (
    grids.diffusion,
    grids.pressure,
    grids.convection,
    grids.time_step,
    grids.helmholtz,
    grids.reaction,
    grids.reservoir,
    grids.staggered_flow,
    elements.scalar_elements,
    elements.mass_and_stiffness,
    elements.elasticity,
    networks.graph_laplacian,
    networks.markov_chain,
    networks.circuit,
    networks.power_flow,
)
_OTHERS: tuple[Callable[[Random, int], Any], ...] = (
    grids.schroedinger,
    grids.fourth_order,
    grids.semiconductor,
    elements.transport_elements,
    elements.plate,
    elements.mixed_flow,
    elements.maxwell,
    networks.adjacency,
    networks.descriptor_system,
    networks.frame,
    algebraic.kkt,
    algebraic.normal_equations,
    algebraic.optimal_control,
    algebraic.flowsheet,
    algebraic.economy,
    algebraic.banded,
    algebraic.scattered,
)


def large_grid(random: Random, n: int) -> System:
    return System(pick(random, _SCALABLE[:8] + _SCALABLE[2:4])(random, n))


def large_network(random: Random, n: int) -> System:
    return System(pick(random, (*_SCALABLE[-4:], networks.circuit, networks.power_flow))(random, n))


_APPLICATIONS: tuple[Callable[[Random, int], System], ...] = (
    applications.conduction,
    applications.solids,
    applications.sound,
    applications.plume,
    applications.species,
    applications.viscous_flow,
    applications.steering,
    applications.smoothing,
    fluxes.seepage,
    fluxes.discontinuous,
    fluxes.cell_volumes,
    fluxes.thin_plate,
    networks.queues,
    networks.survey,
    large_grid,
    large_network,
    applications.vibration,
    networks.resistors,
    grids.potential,
)
GENERATORS = {generator.__name__: generator for generator in _SCALABLE + _OTHERS + _APPLICATIONS}


def generate(name: str, seed: int) -> System:
    random = np.random.default_rng([zlib.crc32(name.encode()), seed])
    A, b = _application(random, name, seed) if GENERATORS[name] in _APPLICATIONS else _model(random, name, seed)
    A = sp.csr_array(A)
    A.sum_duplicates()
    return System(sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), shape=A.shape), b)


def _application(random: Random, name: str, seed: int) -> System:
    """Seeds take turns, from 2,000 unknowns to 125,000, and every 16th from there to 300,000."""
    sizes = (5.1, 5.48) if seed % 16 == 15 else ((3.3, 4.0), (4.0, 4.6), (4.3, 4.9), (4.7, 5.1))[seed % 4]
    sizes = (5.5, 6.1) if seed >= _FIRST_VAST_SEED else sizes
    return System(*GENERATORS[name](random, int(decades(random, *sizes))))


def _model(random: Random, name: str, seed: int) -> System:
    """With every 25th seed, a generator that scales well gives over 100,000 rows."""
    large = GENERATORS[name] in _SCALABLE and seed % 25 == 12
    rows = (
        decades(random, 5.06, 5.25) if large else decades(random, *pick(random, ((1.8, 3.3), (2.7, 3.9), (3.2, 4.4))))
    )
    return System(_disguised(random, sp.csr_array(GENERATORS[name](random, int(rows)))))


def _disguised(random: Random, A: Any) -> Any:
    n, ordering, scaling = A.shape[0], random.random(), random.random()
    if ordering < 0.25:
        order = reverse_cuthill_mckee(abs(A) + abs(A.T), symmetric_mode=True)
        if ordering < 0.13:
            order = np.argsort(np.arange(n) + n * decades(random, -2.5, 0.5) * random.random(n))
        A = A[order][:, order]
    if scaling < 0.3:
        width, period = random.uniform(1, 6), pick(random, (2, 3, 6, n))
        left, right = (diagonal(np.resize(spread(random, period, width), n)) for _ in "lr")
        hermitian = abs(A - A.conj().T).max() <= 1e-12 * abs(A).max()
        A = left @ A @ left if hermitian and scaling < 0.25 else pick(random, (left @ A, left @ A @ right, A @ right))
    return pick(random, (1, 1, 1, -1)) * A
