"""Unstructured 3-D systems on quadratic elements, at any size, with the hints that an expert's solver needs.

Each kind has a model for tuning, on NGSolve's hierarchical basis with its stored zeros. Its test model has another
shape and other coefficients, a nodal basis, and no stored zeros.
"""

import math
from collections.abc import Callable
from typing import Any

import ngsolve as ng
import numpy as np
from netgen import occ

from benchmarks.applications.assembly import meshes
from benchmarks.applications.assembly.elasticity import strain_energy
from benchmarks.applications.assembly.flow import navier_stokes
from benchmarks.applications.catalogue import System
from precondor.compiled.jit import Array

_SIZE_TOLERANCE, _MOST_MESHES = 0.1, 7
_MOST_MESHED, _REFINED = 200_000, 7.5  # a larger solid is refined once, which gives about so many times the unknowns
_FIRST_UNKNOWNS = 20_000


def _mesh_with(unknowns: float, fields: float, shape: Any, exponent: float = 3) -> Any:
    """About so many unknowns, with so many `fields` at each vertex and edge. They grow as size ** -exponent."""
    if unknowns > _MOST_MESHED and exponent == 3:
        mesh = _mesh_with(unknowns / _REFINED, fields, shape).ngmesh
        mesh.Refine()
        return ng.Mesh(mesh)
    volume = sum(solid.mass for solid in shape.solids)
    size, too_fine, too_coarse = (7 * fields * volume / _FIRST_UNKNOWNS) ** (1 / 3), 0.0, math.inf
    nearest, least_miss = None, math.inf
    for _ in range(_MOST_MESHES):
        mesh = meshes.mesh_of(shape, size)
        share = fields * (mesh.nv + mesh.nedge) / unknowns
        if (miss := abs(math.log(share))) < least_miss:
            nearest, least_miss = mesh, miss
        if miss < _SIZE_TOLERANCE:
            break
        # Netgen's count goes up in jumps, so extrapolation alone can go round in circles.
        too_fine, too_coarse = (size, too_coarse) if share > 1 else (too_fine, size)
        size = (
            math.sqrt(too_fine * too_coarse) if too_fine and too_coarse < math.inf else size * share ** (1 / exponent)
        )
    return nearest


def _vectors(mesh: Any, nodal: bool, fixed: str) -> Any:
    return ng.VectorH1(mesh, order=2, nodalp2=nodal, dirichlet=fixed)


def _free(space: Any) -> Array:
    return np.flatnonzero(list(space.FreeDofs()))


def _solid(mesh: Any, nodal: bool, fixed: str, young: Any, poisson: Any, load: Callable[[Any], Any]) -> dict[str, Any]:
    space = _vectors(mesh, nodal, fixed)
    u, v = space.TnT()
    A, b = meshes.assembled(space, strain_energy(u, v, young, poisson), load(v))
    return {"A": A, "b": b, "modes": _rigid_body_modes(space)}


def _rigid_body_modes(space: Any) -> Array:
    modes, field, free = [], ng.GridFunction(space), _free(space)
    for mode in [*map(tuple, np.eye(3)), (-ng.y, ng.x, 0), (0, -ng.z, ng.y), (ng.z, 0, -ng.x)]:
        field.Set(ng.CF(mode))
        modes.append(field.vec.FV().NumPy()[free])
    return np.column_stack(modes)


def rubber_block(unknowns: int) -> dict[str, Any]:
    """With a bore, pressed and sheared. Poisson's ratio is 0.499."""
    mesh = _mesh_with(unknowns, 3, meshes.box((2, 1, 1)) - occ.Cylinder((1, 0, 0.5), occ.Y, r=0.2, h=1))
    return _solid(mesh, False, "bottom", 5e6, 0.499, lambda v: ng.CF((2e4, 0, -1e5)) * v * ng.ds("top"))


def rubber_bushing(unknowns: int) -> dict[str, Any]:
    """Rubber of ratio 0.4985, bonded to a housing and to a steel sleeve, which is pushed aside."""
    outer, sleeve, bore = (occ.Cylinder((0, 0, 0), occ.Z, r=radius, h=1) for radius in (0.6, 0.3, 0.2))
    outer.faces[0].name, bore.faces.name = "housing", "bore"
    mesh = _mesh_with(unknowns, 3, meshes.with_inclusions(outer - bore, [sleeve - bore]))
    young, poisson = (
        mesh.MaterialCF({"body": rubber}, default=steel) for rubber, steel in ((3e6, 210e9), (0.4985, 0.3))
    )
    return _solid(mesh, True, "housing", young, poisson, lambda v: ng.CF((1e5, 0, 3e4)) * v * ng.ds("bore"))


def box_girder(unknowns: int) -> dict[str, Any]:
    """A cantilever whose walls are a fortieth of its width, under its own weight."""
    shape = meshes.box((6, 1, 1)) - occ.Box((0, 0.025, 0.025), (6, 0.975, 0.975))
    mesh = _mesh_with(unknowns, 3, shape, 2)
    return _solid(mesh, False, "left", 210e9, 0.3, lambda v: -77e3 * v[2] * ng.dx)


def tank_wall(unknowns: int) -> dict[str, Any]:
    """An open aluminium tank, a hundredth as thick as it is wide, under water and wind."""
    outer, inner = (occ.Cylinder((0, 0, 0), occ.Z, r=radius, h=2) for radius in (1, 0.98))
    outer.faces.Min(occ.Z).name, inner.faces.name = "bottom", "wet"
    mesh = _mesh_with(unknowns, 3, outer - inner, 2)
    push = 1e4 * (2 - ng.z) * ng.CF((ng.x, ng.y, 0)) + ng.CF((1e3, 0, 0))
    return _solid(mesh, True, "bottom", 70e9, 0.33, lambda v: push * v * ng.ds("wet"))


def _flow(space: Any, system: System, viscosity: Any) -> dict[str, Any]:
    """With the pressure's mass matrix, weighed by 1 / viscosity. The pressures come last."""
    p, q = space.components[1].TnT()
    return system._asdict() | {"mass": meshes.assembled(space.components[1], p * q / viscosity * ng.dx).A}


def _pipe(unknowns: int) -> tuple[Any, Any]:
    """The space for a flow past a sphere, and the undisturbed flow."""
    pipe, sphere = occ.Cylinder((0, 0, 0), occ.X, r=0.5, h=2.5), occ.Sphere((0.8, 0, 0.05), 0.2)
    pipe.faces.name = sphere.faces.name = "wall"
    pipe.faces.Min(occ.X).name, pipe.faces.Max(occ.X).name = "inlet", "outlet"
    mesh = _mesh_with(unknowns, 2.8, pipe - sphere)
    space = _vectors(mesh, False, "inlet|wall") * ng.H1(mesh, order=1)
    inflow = ng.GridFunction(space)
    inflow.components[0].Set(ng.CF((1 - 4 * (ng.y**2 + ng.z**2), 0, 0)), definedon=mesh.Boundaries("inlet"))
    return space, inflow


def stokes_pipe(unknowns: int) -> dict[str, Any]:
    space, inflow = _pipe(unknowns)
    return _flow(space, meshes.assembled(space, navier_stokes(space, 1, ng.CF((0, 0, 0))), None, inflow), 1)


def oseen_pipe(unknowns: int) -> dict[str, Any]:
    """At a Reynolds number of 200. The wind is the potential flow round the sphere, slowed towards the wall."""
    space, inflow = _pipe(unknowns)
    offset = ng.CF((ng.x - 0.8, ng.y, ng.z - 0.05))
    potential = offset[0] * (1 + 0.2**3 / (2 * ng.Norm(offset) ** 3))
    wind = (1 - 4 * (ng.y**2 + ng.z**2)) * ng.CF(tuple(potential.Diff(axis) for axis in (ng.x, ng.y, ng.z)))
    return _flow(space, meshes.assembled(space, navier_stokes(space, 1 / 200, wind), None, inflow), 1 / 200)


def _basin(unknowns: int, inclusions: list[Any]) -> Any:
    """The space for a fluid in a bowl, with a free surface."""
    bowl = occ.Sphere((0, 0, 0), 1)
    bowl.faces.name = "wall"
    mesh = _mesh_with(unknowns, 2.8, meshes.with_inclusions(bowl - occ.Box((-2, -2, 0.5), (2, 2, 2)), inclusions))
    return _vectors(mesh, True, "wall") * ng.H1(mesh, order=1)


def stokes_sinkers(unknowns: int) -> dict[str, Any]:
    """Three heavy drops, a hundred times as viscous as the fluid. The stress is the symmetric one."""
    space = _basin(unknowns, [occ.Sphere(centre, 0.2) for centre in ((0.4, 0, 0), (-0.3, 0.3, -0.3), (0, -0.45, 0.1))])
    (u, p), (v, q) = space.TnT()
    viscosity = space.mesh.MaterialCF({"inclusion": 100}, default=1)
    viscous = 2 * viscosity * ng.InnerProduct(ng.Sym(ng.grad(u)), ng.Sym(ng.grad(v)))
    form = (viscous - ng.div(u) * q - ng.div(v) * p) * ng.dx
    return _flow(space, meshes.assembled(space, form, -v[2] * ng.dx("inclusion")), viscosity)


def newton_bowl(unknowns: int) -> dict[str, Any]:
    """A Newton step from a stirred state, at a Reynolds number of 150 by the bowl's diameter."""
    space, viscosity = _basin(unknowns, []), 2 * 0.4 / 150
    ng.SetHeapSize(10**9)  # for the linearisation
    state = ng.GridFunction(space)
    state.components[0].Set((1 - ng.x**2 - ng.y**2 - ng.z**2) * ng.CF((-ng.y, ng.x - 0.3 * ng.z, 0.3 * ng.y)))
    equations = navier_stokes(space, viscosity, space.TrialFunction()[0])
    return _flow(space, meshes.newton_step(space, equations, state), viscosity)


def _waves(mesh: Any, nodal: bool, k: Any, admittance: Any, source: tuple[float, float, float]) -> dict[str, Any]:
    space = ng.H1(mesh, order=2, nodalp2=nodal, complex=True)
    u, v = space.TnT()
    form = (ng.grad(u) * ng.grad(v) - k**2 * u * v) * ng.dx - 1j * admittance * u * v * ng.ds
    pulse = ng.exp(-25 * ng.Norm(ng.CF((ng.x, ng.y, ng.z)) - ng.CF(source)) ** 2)
    return meshes.assembled(space, form, pulse * v * ng.dx)._asdict()


def waves_room(unknowns: int) -> dict[str, Any]:
    """A loudspeaker in a room whose ceiling absorbs. The pitch rises with the size: six cells to a wavelength."""
    mesh = _mesh_with(unknowns, 1, meshes.box((5, 4, 3)))
    k = 2 * math.pi * 250 / 343 * (mesh.nv + mesh.nedge) ** (1 / 3) / 35_000 ** (1 / 3)
    return _waves(mesh, False, k, k * mesh.BoundaryCF({"top": 1.0}, default=0.2), (1, 1.3, 1.2))


def waves_lens(unknowns: int) -> dict[str, Any]:
    """A slow lens in a ball of water, five wavelengths across at every size. It rings, since its wall reflects.

    NGSolve scales its nodal functions otherwise on a wall, which gives this one about twelve times water's admittance.
    """
    water, k = occ.Sphere((0, 0, 0), 2), 2 * math.pi * 5 / 4
    water.faces.name = "far"
    mesh = _mesh_with(unknowns, 1, meshes.with_inclusions(water, [occ.Sphere((0.4, 0, 0), 0.7)]))
    wavenumber = k * mesh.MaterialCF({"inclusion": 1.3}, default=1)
    return _waves(mesh, True, wavenumber, k * mesh.BoundaryCF({"far": 1.0}, default=0), (-1.2, 0.2, 0))


def _piezoelectric(mesh: Any, nodal: bool, coupling: float, load: Any) -> dict[str, Any]:
    """A ceramic that is poled along z, in SI units. It is clamped and grounded at the bottom, and loaded on top."""
    potential = ng.H1(mesh, order=2, nodalp2=nodal, dirichlet="bottom")
    space = _vectors(mesh, nodal, "bottom") * potential
    (u, p), (v, q) = space.TnT()

    def polarisation(displacement: Any) -> Any:
        strain = ng.Sym(ng.grad(displacement))
        along = 23 * strain[2, 2] - 6.5 * (strain[0, 0] + strain[1, 1])
        return coupling * ng.CF((34 * strain[0, 2], 34 * strain[1, 2], along))

    electric = polarisation(u) * ng.grad(q) + polarisation(v) * ng.grad(p) - 1.4e-8 * ng.grad(p) * ng.grad(q)
    form = strain_energy(u, v, 6e10, 0.35) + electric * ng.dx
    system = meshes.assembled(space, form, ng.CF(load) * v * ng.ds("top"))
    return system._asdict() | {"modes": _rigid_body_modes(_vectors(mesh, nodal, "bottom"))}


def piezo_block(unknowns: int) -> dict[str, Any]:
    return _piezoelectric(_mesh_with(unknowns, 4, meshes.box((1, 1, 1.5))), False, 1.0, (2e5, 0, -1e6))


def piezo_ring(unknowns: int) -> dict[str, Any]:
    outer = occ.Cylinder((0, 0, 0), occ.Z, r=1, h=0.8)
    outer.faces.Min(occ.Z).name, outer.faces.Max(occ.Z).name = "bottom", "top"
    mesh = _mesh_with(unknowns, 4, outer - occ.Cylinder((0, 0, 0), occ.Z, r=0.35, h=0.8))
    return _piezoelectric(mesh, True, 0.7, (-1e5 * ng.y, 1e5 * ng.x, -1e6 * (1 + ng.x)))
