"""Biot's consolidation, with quadratic displacements and linear pressures."""

import ngsolve as ng

from benchmarks.applications.assembly import meshes
from benchmarks.applications.assembly.elasticity import strain_energy
from benchmarks.applications.catalogue import System


def footing3d() -> System:
    """The first hour after a footing is loaded, on sand over clay that drains at the surface. In SI units."""
    mesh = meshes.mesh_of(meshes.box((20, 20, 10)), 1.35)
    space = ng.VectorH1(mesh, order=2, dirichletx="left|right|bottom", dirichlety="front|back|bottom",
                        dirichletz="bottom") * ng.H1(mesh, order=1, dirichlet="top")  # fmt: skip
    (u, p), (v, q) = space.TnT()
    step, storage, mobility = 3600.0, 2e-10, ng.IfPos(ng.z - 7, 1e-9, 1e-13)
    fluid = ng.div(v) * p + ng.div(u) * q + storage * p * q + step * mobility * ng.grad(p) * ng.grad(q)
    pressure = ng.IfPos(9 - (ng.x - 10) ** 2 - (ng.y - 10) ** 2, 1e5, 0)
    return meshes.assembled(space, strain_energy(u, v, 3e7, 0.3) - fluid * ng.dx, -pressure * v[2] * ng.ds("top"))
