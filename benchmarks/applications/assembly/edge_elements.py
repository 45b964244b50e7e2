"""Curl-curl systems on the lowest edge elements, at any size, with the hints that an expert's solver needs."""

import math
from typing import Any, NamedTuple

import ngsolve as ng
from netgen import occ

from benchmarks.applications.assembly import meshes

MU0 = 4e-7 * math.pi
_WALLS = "left|right|front|back|bottom|top"


class Model(NamedTuple):
    """Coefficients are by material, in units of 1/μ₀, and the current flows in "coil"."""

    shape: Any
    permeability: float  # of "core"
    mass: dict[str, complex]
    current: Any
    walls: str = _WALLS  # the others are left free


def _in_air(air: Any, core: Any, coil: Any) -> Any:
    air = air - core - coil
    core.solids.name, coil.solids.name, air.solids.name = "core", "coil", "air"
    return occ.Glue([air, core, coil])


def coil(permeability: float, mass: dict[str, complex]) -> Model:
    """Around a core."""

    def cylinder(radius: float, height: float) -> Any:
        return occ.Cylinder((0, 0, -height / 2), occ.Z, r=radius, h=height)

    shape = _in_air(meshes.box((1, 1, 1), (-1, -1, -1)), cylinder(0.2, 1.0), cylinder(0.5, 0.5) - cylinder(0.35, 0.5))
    return Model(shape, permeability, mass, 1e5 * ng.CF((-ng.y, ng.x, 0)) / ng.sqrt(ng.x**2 + ng.y**2))


MAGNETOSTATIC = dict.fromkeys(("air", "coil", "core"), 1e-4)  # a small mass term stands in for a gauge
GRAPHITE = {"air": 1e-4, "coil": 1e-4, "core": 2j * math.pi * 50 * 1e5 * MU0}  # at 50 Hz


def system_of(model: Model, size: float, unit: float = 1.0) -> tuple[Any, Any]:
    """The space and the system, on cells of that size. The form is divided by `unit`."""
    mesh = meshes.mesh_of(model.shape, size)
    space = ng.HCurl(mesh, order=0, dirichlet=model.walls, complex=isinstance(model.mass["core"], complex))
    u, v = space.TnT()
    reluctivity = mesh.MaterialCF({"core": 1 / model.permeability}, default=1)
    form = (reluctivity * ng.curl(u) * ng.curl(v) + mesh.MaterialCF(model.mass) * u * v) / unit * ng.dx
    return space, meshes.assembled(space, form, model.current * v * ng.dx("coil"))
