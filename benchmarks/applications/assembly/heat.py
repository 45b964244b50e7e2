"""Steady heat conduction. NGSolve's bases are hierarchical, and scikit-fem's are nodal."""

import ngsolve as ng
import numpy as np
import skfem
from netgen import occ
from skfem.helpers import dot, grad
from skfem.models import laplace, mass, unit_load

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def heat2d_p1() -> System:
    """A wall crossed by steel ties, between a warm and a cold side. Dirichlet rows stay, which spoils the symmetry."""
    ties = [meshes.rectangle(0.8, 0.02, (0.1, height)) for height in (0.3, 0.8, 1.25, 1.7)]
    mesh = meshes.mesh_of(meshes.with_inclusions(meshes.rectangle(1, 2), ties), 0.0072, 2)
    steel = np.array([cell.mat == "inclusion" for cell in mesh.Elements()])
    basis = skfem.Basis(meshes.for_skfem(mesh).refined(), skfem.ElementTriP1())
    conductivity = np.tile(np.where(steel, 50.0, 0.035), 4)[:, None]
    A = skfem.BilinearForm(lambda u, v, _: conductivity * dot(grad(u), grad(v))).assemble(basis)
    sides = basis.get_dofs(lambda x: np.isclose(x[0], 0) | np.isclose(x[0], 1))
    return System(*skfem.enforce(A, basis.zeros(), x=20 - 25 * basis.doflocs[0], D=sides))


def heat2d_p2() -> System:
    """Buried cables that heat the soil, which conducts a thousandth as well."""
    cables = [meshes.disc(x, y, 0.06) for x, y in ((0.25, 0.35), (0.5, 0.6), (0.72, 0.3))]
    mesh = meshes.mesh_of(meshes.with_inclusions(meshes.rectangle(1, 1), cables), 0.0054, 2)
    space = ng.H1(mesh, order=2, dirichlet="top")
    u, v = space.TnT()
    conductivity = mesh.MaterialCF({"inclusion": 1000}, default=1)
    return meshes.assembled(space, conductivity * ng.grad(u) * ng.grad(v) * ng.dx, v * ng.dx("inclusion"))


def heat3d_p1() -> System:
    """A polymer filled with metal spheres, heated from above."""
    centres = (
        np.indices((2, 2, 2)).reshape(3, -1).T * 0.48 + 0.26 + np.random.default_rng(0).uniform(-0.05, 0.05, (8, 3))
    )
    spheres = [occ.Sphere(tuple(centre), 0.15) for centre in centres]
    mesh = meshes.mesh_of(meshes.with_inclusions(meshes.box((1, 1, 1)), spheres), 0.036)
    mesh.ngmesh.Refine()
    mesh = ng.Mesh(mesh.ngmesh)
    space = ng.H1(mesh, order=1, dirichlet="bottom")
    u, v = space.TnT()
    conductivity = mesh.MaterialCF({"inclusion": 1e4}, default=1)
    return meshes.assembled(space, conductivity * ng.grad(u) * ng.grad(v) * ng.dx, v * ng.ds("top"))


def heat3d_p2() -> System:
    """A finned heat sink, heated at its base and cooled by the air, so with no Dirichlet condition."""
    sink = meshes.box((1, 1, 0.2))
    for left in np.linspace(0, 0.92, 5):
        sink = sink + occ.Box((left, 0, 0.2), (left + 0.08, 1, 0.8))
    mesh = meshes.for_skfem(meshes.mesh_of(sink, 0.035))
    basis = skfem.Basis(mesh, skfem.ElementTetP2(), intorder=2)
    base = mesh.facets_satisfying(lambda x: np.isclose(x[2], 0), boundaries_only=True)
    air = skfem.FacetBasis(mesh, basis.elem, facets=np.setdiff1d(mesh.boundary_facets(), base))
    heated = skfem.FacetBasis(mesh, basis.elem, facets=base)
    return System(200 * laplace.assemble(basis) + 5 * mass.assemble(air), 100 * unit_load.assemble(heated))


def heat3d_p3() -> System:
    """A block with a cooled bore and a hot spot."""
    bore = occ.Cylinder((0.35, 0.5, 0), occ.Z, r=0.15, h=1)
    bore.faces.name = "bore"
    mesh = meshes.mesh_of(meshes.box((1, 1, 1)) - bore, 0.066)
    space = ng.H1(mesh, order=3, dirichlet="bore")
    u, v = space.TnT()
    source = 1 + 50 * ng.exp(-((ng.x - 0.75) ** 2 + (ng.y - 0.4) ** 2 + (ng.z - 0.6) ** 2) / 0.01)
    return meshes.assembled(space, ng.grad(u) * ng.grad(v) * ng.dx, source * v * ng.dx)
