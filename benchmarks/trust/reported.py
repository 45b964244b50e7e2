"""Our own small versions of systems that gave people trouble, each with the public report that it is modelled on.

In `FLOOR`, ‖A‖‖x‖ is so far above ‖b‖ that even the best x in double precision has a residual above 1e-8.
In `SLOW_MODES`, an x with a residual of 1e-8 can be wrong in its first digit, although LU's answer is good.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from . import systems
from .systems import System, manufactured, system


def slender_beam() -> System:
    """https://github.com/mfem/mfem/issues/1900"""
    return systems.beam(20, 160, 8, poisson_ratio=0.3)


def nearly_incompressible_beam() -> System:
    """https://github.com/mfem/mfem/issues/1900"""
    return systems.beam(20, 160, 8, poisson_ratio=0.499)


def long_chain() -> System:
    """The simplest system with the beam's trouble: https://github.com/mfem/mfem/issues/1900"""
    n = 100_000
    return system(systems.laplacian(n, 1), np.sin(np.pi * np.arange(1, n + 1) / (n + 1)))


def plate_of_varying_rigidity() -> System:
    """https://github.com/awickert/gFlex/issues/57"""
    return systems.plate(250, contrast=100)


def baseline_smoother() -> System:
    """https://github.com/paucablop/chemotools/issues/44"""
    return systems.smoother(100_000, 1e8, np.random.default_rng(0))


def shift_near_eigenvalue() -> System:
    """https://github.com/scipy/scipy/issues/7075"""
    return system(systems.shifted_laplacian(60, 2, gap=1e-11), np.ones(60**2))


def markov_chain_with_deep_wells() -> System:
    """https://github.com/spedygiorgio/markovchain/issues/233"""
    return systems.markov_wells(200, 2, depth=10)


def nearly_neumann_laplacian() -> System:
    """One slow mode in place of the wells' many: https://github.com/spedygiorgio/markovchain/issues/233"""
    return manufactured(systems.network(25, 3) + 1e-9 * systems.identity(25**3), np.random.default_rng(0))


def random_walker_segmentation() -> System:
    """https://github.com/scikit-image/scikit-image/issues/2360"""
    return systems.random_walker(300, 2, np.random.default_rng(0))


def late_interior_point_step() -> System:
    """https://github.com/jkitchin/feral/issues/45"""
    rng = np.random.default_rng(0)
    return manufactured(systems.interior_point(100, 1e4, rng), rng)


def unknowns_in_different_units() -> System:
    """The interior-point step's scaling on its own: https://github.com/jkitchin/feral/issues/45"""
    units = sp.diags_array(np.resize([1, 1e8], 70**2))
    return manufactured(systems.laplacian(70, 2) @ units, np.random.default_rng(0))


def low_frequency_maxwell() -> System:
    """https://github.com/Hitenze/pargemslr/issues/4"""
    return manufactured(systems.maxwell(12, mass=1e-6).A, np.random.default_rng(0))


FLOOR: dict[str, Callable[[], System]] = {
    build.__name__: build
    for build in (
        slender_beam,
        nearly_incompressible_beam,
        long_chain,
        plate_of_varying_rigidity,
        baseline_smoother,
        shift_near_eigenvalue,
    )
}
SLOW_MODES: dict[str, Callable[[], System]] = {
    build.__name__: build
    for build in (
        markov_chain_with_deep_wells,
        nearly_neumann_laplacian,
        random_walker_segmentation,
        late_interior_point_step,
        unknowns_in_different_units,
        low_frequency_maxwell,
    )
}
