"""Curl-curl systems on the lowest edge elements, at any size, with the hints that an expert's solver needs."""

import math
from typing import Any, NamedTuple

import ngsolve as ng
import numpy as np
import scipy.sparse as sp
from netgen import occ

from benchmarks.applications.assembly import meshes

MU0 = 4e-7 * math.pi
_EDGES_A_CELL = 5.6  # for each cube of the mesh size, about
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


def _busbar(permeability: float, mass: dict[str, complex]) -> Model:
    """A bar from wall to wall, through a ring."""
    bar = occ.Box((0.42, 0.45, 0), (0.58, 0.55, 1))
    ring = occ.Cylinder((0.5, 0.5, 0.35), occ.Z, r=0.35, h=0.3) - occ.Cylinder((0.5, 0.5, 0.35), occ.Z, r=0.22, h=0.3)
    bar.faces.Min(occ.Z).name, bar.faces.Max(occ.Z).name = "bottom", "top"
    return Model(_in_air(meshes.box((1, 1, 1)), ring, bar), permeability, mass, ng.CF((0, 0, 1)))


def coil(permeability: float, mass: dict[str, complex]) -> Model:
    """Around a core."""

    def cylinder(radius: float, height: float) -> Any:
        return occ.Cylinder((0, 0, -height / 2), occ.Z, r=radius, h=height)

    shape = _in_air(meshes.box((1, 1, 1), (-1, -1, -1)), cylinder(0.2, 1.0), cylinder(0.5, 0.5) - cylinder(0.35, 0.5))
    return Model(shape, permeability, mass, 1e5 * ng.CF((-ng.y, ng.x, 0)) / ng.sqrt(ng.x**2 + ng.y**2))


def _duct() -> Model:
    """Eight times as long as wide, with a wire along it and a steel plate beside that. Its sides are free."""
    wire, plate = occ.Cylinder((0, 0.5, 0.6), occ.X, r=0.1, h=8), occ.Box((2, 0.2, 0.2), (6, 0.8, 0.3))
    wire.faces.Min(occ.X).name, wire.faces.Max(occ.X).name = "left", "right"
    shape = _in_air(meshes.box((8, 1, 1)), plate, wire)
    return Model(shape, 200, {"air": 1e-2, "coil": 300.0, "core": 50.0}, ng.CF((1, 0, 0)), "left|right")


MAGNETOSTATIC = dict.fromkeys(("air", "coil", "core"), 1e-4)  # a small mass term stands in for a gauge
GRAPHITE = {"air": 1e-4, "coil": 1e-4, "core": 2j * math.pi * 50 * 1e5 * MU0}  # at 50 Hz
MODELS = {
    "busbar_magnet": lambda: _busbar(500, dict.fromkeys(MAGNETOSTATIC, 1e-3)),
    "busbar_step": lambda: _busbar(1, {"air": 1e-3, "coil": 2e3, "core": 100.0}),
    "busbar_eddy": lambda: _busbar(50, {"air": 1e-3, "coil": 500j, "core": 20j}),
    "coil_magnet": lambda: coil(1000, MAGNETOSTATIC),
    "coil_eddy": lambda: coil(1, GRAPHITE),
    "duct_step": _duct,
}


def system_of(model: Model, size: float, unit: float = 1.0) -> tuple[Any, Any]:
    """The space and the system, on cells of that size. The form is divided by `unit`."""
    mesh = meshes.mesh_of(model.shape, size)
    space = ng.HCurl(mesh, order=0, dirichlet=model.walls, complex=isinstance(model.mass["core"], complex))
    u, v = space.TnT()
    reluctivity = mesh.MaterialCF({"core": 1 / model.permeability}, default=1)
    form = (reluctivity * ng.curl(u) * ng.curl(v) + mesh.MaterialCF(model.mass) * u * v) / unit * ng.dx
    return space, meshes.assembled(space, form, model.current * v * ng.dx("coil"))


def with_hints(name: str, edges: int) -> dict[str, Any]:
    """A and b; and the discrete gradient from all vertices to the free edges, with the vertices' places."""
    model = MODELS[name]()
    space, (A, b) = system_of(model, (_EDGES_A_CELL * sum(each.mass for each in model.shape.solids) / edges) ** (1 / 3))
    ends = np.sort([[vertex.nr for vertex in edge.vertices] for edge in space.mesh.edges], axis=1)
    ends, points = ends[np.flatnonzero(list(space.FreeDofs()))], np.array(space.mesh.ngmesh.Coordinates())
    gradient = sp.csr_array(
        (np.tile([-1.0, 1.0], len(b)), ends.ravel(), 2 * np.arange(len(b) + 1)), (len(b), len(points))
    )
    return {"A": A, "b": b, "gradient": gradient, "points": points}
