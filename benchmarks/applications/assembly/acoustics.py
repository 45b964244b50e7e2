"""Helmholtz's equation with absorbing boundaries, which is complex symmetric."""

import math

import ngsolve as ng

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def scattering2d() -> System:
    """A small source beside a rigid cylinder, in a square twenty wavelengths wide. Order 3."""
    mesh = meshes.mesh_of(meshes.rectangle(1, 1) - meshes.disc(0.6, 0.5, 0.15), 0.011, 2)
    space = ng.H1(mesh, order=3, complex=True)
    u, v = space.TnT()
    k = 2 * math.pi * 20
    waves = (ng.grad(u) * ng.grad(v) - k**2 * u * v) * ng.dx - 1j * k * u * v * ng.ds("left|right|bottom|top")
    source = ng.exp(-((ng.x - 0.2) ** 2 + (ng.y - 0.4) ** 2) / 0.01**2)
    return meshes.assembled(space, waves, source * v * ng.dx)


def room3d() -> System:
    """A loudspeaker at 250 Hz in a room whose ceiling absorbs, and whose walls do so a little. Order 2."""
    mesh = meshes.mesh_of(meshes.box((5, 4, 3)), 0.22)
    space = ng.H1(mesh, order=2, complex=True)
    u, v = space.TnT()
    k = 2 * math.pi * 250 / 343
    admittance = mesh.BoundaryCF({"top": 1.0}, default=0.2)
    waves = (ng.grad(u) * ng.grad(v) - k**2 * u * v) * ng.dx - 1j * k * admittance * u * v * ng.ds
    source = ng.exp(-((ng.x - 1) ** 2 + (ng.y - 1.3) ** 2 + (ng.z - 1.2) ** 2) / 0.2**2)
    return meshes.assembled(space, waves, source * v * ng.dx)
