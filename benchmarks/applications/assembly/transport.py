"""Convection and diffusion of a scalar."""

from typing import Any

import fipy
import ngsolve as ng
import numpy as np
from fipy.solvers.scipy import LinearLUSolver

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def galerkin2d() -> System:
    """A plume in a meandering stream, by discontinuous Galerkin of order 2: upwinding and an interior penalty."""
    mesh = meshes.mesh_of(meshes.rectangle(1, 1), 0.0152, 2)
    space = ng.L2(mesh, order=2, dgjumps=True)
    u, v = space.TnT()
    wind, diffusivity = ng.CF((1, 0.6 * ng.sin(2 * ng.pi * ng.x))), 1e-3
    normal, penalty = ng.specialcf.normal(2), 16 / ng.specialcf.mesh_size
    across = wind * normal
    jump_u, jump_v = u - u.Other(), v - v.Other()
    flux_u, flux_v = (0.5 * normal * (ng.grad(w) + ng.grad(w.Other())) for w in (u, v))
    cells = diffusivity * ng.grad(u) * ng.grad(v) - u * wind * ng.grad(v)
    faces = diffusivity * (penalty * jump_u * jump_v - flux_u * jump_v - flux_v * jump_u)
    faces += across * ng.IfPos(across, u, u.Other()) * jump_v
    outflow = ng.IfPos(across, across, 0) * u * v
    source = ng.exp(-((ng.x - 0.15) ** 2 + (ng.y - 0.4) ** 2) / 0.05**2)
    form = cells * ng.dx + faces * ng.dx(skeleton=True) + outflow * ng.ds(skeleton=True)
    return meshes.assembled(space, form, source * v * ng.dx)


class Recorder(LinearLUSolver):
    """FiPy hands its system to a solver only. This one keeps it, and spares the factorisation."""

    system: System

    def _solve(self) -> None:
        self.system = System(self.matrix.matrix.tocsr(copy=True), np.array(self.RHSvector))


def _steady(variable: Any, wind: Any, diffusivity: float, source: Any = 0.0) -> System:
    velocity = fipy.FaceVariable(mesh=variable.mesh, rank=1, value=np.array(wind))
    equation = fipy.PowerLawConvectionTerm(velocity) == fipy.DiffusionTerm(diffusivity) + source
    recorder = Recorder()
    equation.solve(variable, solver=recorder)
    return recorder.system


def glazing2d() -> System:
    """Air that circulates in a cavity with one hot wall, by finite volumes, at a Péclet number of 4,000."""
    mesh = fipy.Grid2D(nx=400, ny=400, dx=1 / 200, dy=1 / 200)
    x, y = mesh.faceCenters.value - 1
    temperature = fipy.CellVariable(mesh=mesh)
    temperature.constrain(1.0, mesh.facesRight)
    temperature.constrain(0.0, mesh.facesLeft | mesh.facesTop | mesh.facesBottom)
    return _steady(temperature, [2 * y * (1 - x**2), -2 * x * (1 - y**2)], 1e-3)


def tank3d() -> System:
    """A tracer fed into a stirred tank and lost through its surface, by finite volumes."""
    mesh = fipy.Grid3D(nx=40, ny=40, nz=40, dx=1 / 40, dy=1 / 40, dz=1 / 40)
    sx, sy, sz = np.sin(np.pi * mesh.faceCenters.value)
    cx, cy, cz = np.cos(np.pi * mesh.faceCenters.value)
    tracer = fipy.CellVariable(mesh=mesh)
    tracer.constrain(0.0, mesh.facesBack)
    feed = np.exp(-((mesh.cellCenters.value - [[0.3], [0.4], [0.2]]) ** 2).sum(axis=0) / 0.1**2)
    wind = [sx * cy + 0.5 * sx * cz, -cx * sy, -0.5 * cx * sz]
    return _steady(tracer, wind, 2e-3, fipy.CellVariable(mesh=mesh, value=feed))
