"""A coil around a core, on the lowest edge elements."""

import math
from typing import Any

import ngsolve as ng
from netgen import occ

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System

_MU0 = 4e-7 * math.pi


def _coil(size: float, permeability: float, mass: dict[str, complex]) -> System:
    """`mass` is the coefficient of the mass term in each material, in units of 1/μ₀."""

    def cylinder(radius: float, height: float) -> Any:
        return occ.Cylinder((0, 0, -height / 2), occ.Z, r=radius, h=height)

    core, coil = cylinder(0.2, 1.0), cylinder(0.5, 0.5) - cylinder(0.35, 0.5)
    air = meshes.box((1, 1, 1), (-1, -1, -1)) - core - coil
    core.solids.name, coil.solids.name, air.solids.name = "core", "coil", "air"
    mesh = meshes.mesh_of(occ.Glue([air, core, coil]), size)
    is_complex = isinstance(mass["core"], complex)
    space = ng.HCurl(mesh, order=0, dirichlet="left|right|front|back|bottom|top", complex=is_complex)
    u, v = space.TnT()
    reluctivity = mesh.MaterialCF({"core": 1 / permeability}, default=1)
    form = (reluctivity * ng.curl(u) * ng.curl(v) + mesh.MaterialCF(mass) * u * v) / _MU0 * ng.dx
    current = 1e5 * ng.CF((-ng.y, ng.x, 0)) / ng.sqrt(ng.x**2 + ng.y**2)
    return meshes.assembled(space, form, current * v * ng.dx("coil"))


def magnet3d() -> System:
    """Magnetostatics with an iron core. A small mass term stands in for a gauge."""
    return _coil(0.11, 1000, dict.fromkeys(("air", "coil", "core"), 1e-4))


def eddy3d() -> System:
    """Eddy currents at 50 Hz in a graphite core, which is complex symmetric."""
    return _coil(0.125, 1, {"air": 1e-4, "coil": 1e-4, "core": 2j * math.pi * 50 * 1e5 * _MU0})
