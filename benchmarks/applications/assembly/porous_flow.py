"""Darcy flow in mixed form, on the lowest Raviart-Thomas elements, driven by a drop in pressure."""

from typing import Any

import ngsolve as ng
import numpy as np
import skfem
from scipy.ndimage import gaussian_filter, map_coordinates
from skfem.helpers import div, dot

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System
from precondor.compiled.jit import Array


def _permeability(lengths: tuple[float, ...]) -> Array:
    """Log-normal on a grid of 64 cells a side, with these correlation lengths. It spans about six decades."""
    field = gaussian_filter(np.random.default_rng(0).standard_normal((64,) * len(lengths)), lengths)
    return np.exp(2 * field / field.std())


def darcy2d() -> System:
    mesh = meshes.for_skfem(meshes.mesh_of(meshes.rectangle(1, 1), 0.0076, 2))
    flux = skfem.Basis(mesh, skfem.ElementTriRT0())
    permeability = map_coordinates(_permeability((3, 1)), 63 * mesh.p[:, mesh.t].mean(axis=1), order=1, mode="nearest")

    @skfem.BilinearForm
    def resistance(u: Any, v: Any, _: Any) -> Any:
        return dot(u, v) / permeability[:, None]

    B = skfem.BilinearForm(lambda u, q, _: -div(u) * q).assemble(flux, flux.with_element(skfem.ElementTriP0()))
    A = skfem.bmat([[resistance.assemble(flux), B.T], [B, None]], "csr")
    drive = skfem.LinearForm(lambda v, w: -dot(v, w.n)).assemble(flux.boundary(lambda x: np.isclose(x[0], 0)))
    sealed = flux.get_dofs(lambda x: np.isclose(abs(x[1] - 0.5), 0.5)).all()
    return System(*skfem.condense(A, np.r_[drive, np.zeros(B.shape[0])], D=sealed, expand=False))


def darcy3d() -> System:
    mesh = meshes.mesh_of(meshes.box((2, 1, 0.5)), 0.055)
    space = ng.HDiv(mesh, order=0, dirichlet="front|back|bottom|top") * ng.L2(mesh, order=0)
    (u, p), (v, q) = space.TnT()
    permeability = ng.VoxelCoefficient((0, 0, 0), (2, 1, 0.5), _permeability((2, 6, 4)), linear=True)
    form = (u * v / permeability - ng.div(u) * q - ng.div(v) * p) * ng.dx
    return meshes.assembled(space, form, -v.Trace() * ng.specialcf.normal(3) * ng.ds("left"))
