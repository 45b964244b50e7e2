"""Schrödinger's operator, shifted into its spectrum as for shift-and-invert."""

import ngsolve as ng
from netgen import occ

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def molecule3d() -> System:
    """One electron and two softened nuclei, in atomic units. The shift lies among the excited states.

    The load is the mass matrix times a guess at an orbital, as in the first step of inverse iteration.
    """
    inner = occ.Sphere((0, 0, 0), 4)
    inner.solids.maxh = 0.55
    inner.faces.maxh = 0.55
    ball = occ.Sphere((0, 0, 0), 14)
    ball.faces.name = "far"
    mesh = meshes.mesh_of(meshes.with_inclusions(ball, [inner]), 2.2)
    space = ng.H1(mesh, order=2, dirichlet="far")
    u, v = space.TnT()
    first, second = (ng.sqrt((ng.x - x) ** 2 + ng.y**2 + ng.z**2 + 0.05) for x in (-1, 1))
    shifted = 0.5 * ng.grad(u) * ng.grad(v) + (0.3 - 1 / first - 1 / second) * u * v
    return meshes.assembled(space, shifted * ng.dx, (1 + ng.y) * ng.exp(-first / 2) * v * ng.dx)
