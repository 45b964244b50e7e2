"""A coil around a core, on the lowest edge elements."""

from benchmarks.applications.assembly.edge_elements import GRAPHITE, MAGNETOSTATIC, MU0, coil, system_of
from benchmarks.applications.catalogue import System


def magnet3d() -> System:
    """Magnetostatics with an iron core."""
    return system_of(coil(1000, MAGNETOSTATIC), 0.11, MU0)[1]


def eddy3d() -> System:
    """Eddy currents in a graphite core, which is complex symmetric."""
    return system_of(coil(1, GRAPHITE), 0.125, MU0)[1]
