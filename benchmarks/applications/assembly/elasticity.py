"""Linear elasticity. NGSolve numbers the unknowns by component, and scikit-fem by node."""

from typing import Any

import ngsolve as ng
import numpy as np
import skfem
from netgen import occ
from skfem.helpers import dd, ddot, trace
from skfem.models import unit_load
from skfem.models.elasticity import lame_parameters, linear_elasticity

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System

_STEEL = 210e9


def strain_energy(u: Any, v: Any, young: float, poisson: float) -> Any:
    lam, mu = lame_parameters(young, poisson)
    return (2 * mu * ng.InnerProduct(ng.Sym(ng.grad(u)), ng.Sym(ng.grad(v))) + lam * ng.div(u) * ng.div(v)) * ng.dx


def sheet2d_p1() -> System:
    """A perforated steel strip, clamped at one end and pulled at the other."""
    strip = meshes.rectangle(4, 1)
    for x in (0.8, 1.6, 2.4, 3.2):
        strip = strip - meshes.disc(x, 0.5, 0.22)
    mesh = meshes.for_skfem(meshes.mesh_of(strip, 0.008, 2))
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP1()))
    end = basis.boundary(lambda x: np.isclose(x[0], 4))
    A = linear_elasticity(*lame_parameters(_STEEL, 0.3)).assemble(basis)
    b = skfem.LinearForm(lambda v, _: 1e7 * v[0]).assemble(end)
    return System(*skfem.condense(A, b, D=basis.get_dofs(lambda x: np.isclose(x[0], 0)), expand=False))


def rubber2d_p2() -> System:
    """A nearly incompressible mount with a hole, pressed and sheared."""
    mesh = meshes.mesh_of(meshes.rectangle(2, 1) - meshes.disc(1, 0.5, 0.25), 0.0148, 2)
    space = ng.VectorH1(mesh, order=2, dirichlet="bottom")
    u, v = space.TnT()
    return meshes.assembled(space, strain_energy(u, v, 5e6, 0.499), ng.CF((2e4, -1e5)) * v * ng.ds("top"))


def plate2d() -> System:
    """A Kirchhoff floor slab with a stairwell, on Morley's triangles, clamped at the walls and under its own weight."""
    slab = meshes.rectangle(8, 6) - meshes.rectangle(2, 1.5, (4.5, 3))
    basis = skfem.Basis(meshes.for_skfem(meshes.mesh_of(slab, 0.056, 2)), skfem.ElementTriMorley(), intorder=2)
    poisson, thickness = 0.2, 0.2
    rigidity = 30e9 * thickness**3 / (12 * (1 - poisson**2))

    @skfem.BilinearForm
    def bending(u: Any, v: Any, _: Any) -> Any:
        return rigidity * ((1 - poisson) * ddot(dd(u), dd(v)) + poisson * trace(dd(u)) * trace(dd(v)))

    walls = basis.get_dofs(lambda x: np.isclose(abs(x[0] - 4), 4) | np.isclose(abs(x[1] - 3), 3))
    weight = -25e3 * thickness * unit_load.assemble(basis)
    return System(*skfem.condense(bending.assemble(basis), weight, D=walls, expand=False))


def _block() -> Any:
    bore = occ.Cylinder((1.4, 0, 0.5), occ.Y, r=0.2, h=1)
    bore.faces.name = "bore"
    mesh = meshes.mesh_of(meshes.box((2, 1, 1)) - bore, 0.0385)
    return ng.VectorH1(mesh, order=1, dirichlet="left")


def block3d_p1() -> System:
    """A steel bearing block, clamped at one end, with a load on its bore."""
    space = _block()
    u, v = space.TnT()
    return meshes.assembled(space, strain_energy(u, v, _STEEL, 0.3), ng.CF((0, 0, -1e6)) * v * ng.ds("bore"))


def _girder() -> Any:
    girder = occ.Box((0, 0, 0), (6, 0.2, 0.3))
    for side in (0, 0.11):
        girder = girder - occ.Box((0, side, 0.025), (6, side + 0.09, 0.275))
    mesh = meshes.for_skfem(meshes.mesh_of(girder, 0.052))
    return skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP2()), intorder=2)


def girder3d_p2() -> System:
    """A cantilevered I-beam, twenty times as long as it is high, under its own weight."""
    basis = _girder()
    A = linear_elasticity(*lame_parameters(_STEEL, 0.3)).assemble(basis)
    weight = skfem.LinearForm(lambda v, _: -77e3 * v[2]).assemble(basis)
    return System(*skfem.condense(A, weight, D=basis.get_dofs(lambda x: np.isclose(x[0], 0)), expand=False))
