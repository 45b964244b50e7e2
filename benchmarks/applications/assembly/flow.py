"""Incompressible flow on Taylor-Hood elements. NGSolve stores the zero pressure block, and scikit-fem does not."""

from typing import Any

import ngsolve as ng
import numpy as np
import scipy.sparse as sp
import skfem
from netgen import occ
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace

from benchmarks.applications.assembly import meshes
from benchmarks.applications.catalogue import System


def stokes3d() -> System:
    """Creeping flow past a sphere in a pipe, from a given inflow to a free outflow."""
    # A duct's corner could lie in one cell with no free velocity, and leave its pressure undetermined.
    pipe = occ.Cylinder((0, 0, 0), occ.X, r=0.5, h=2.5) - occ.Sphere((0.8, 0, 0.05), 0.2)
    mesh = meshes.for_skfem(meshes.mesh_of(pipe, 0.09))
    velocity = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP2()), intorder=2)
    B = -divergence.assemble(velocity, velocity.with_element(skfem.ElementTetP1()))
    A = sp.block_array([[vector_laplace.assemble(velocity), B.T], [B, None]], format="csr")
    known = np.zeros(A.shape[0])
    inflow = velocity.get_dofs(lambda x: np.isclose(x[0], 0)).all("u^1")
    _, y, z = velocity.doflocs[:, inflow]
    known[inflow] = 1 - 4 * (y**2 + z**2)
    fixed = velocity.get_dofs(mesh.facets_satisfying(lambda x: x[0] < 2.5 - 1e-9, boundaries_only=True)).all()
    return System(*skfem.condense(A, np.zeros_like(known), x=known, D=fixed, expand=False))


def navier_stokes(space: Any, viscosity: float, wind: Any) -> Any:
    (u, p), (v, q) = space.TnT()
    viscous = viscosity * ng.InnerProduct(ng.grad(u), ng.grad(v))
    return (viscous + (ng.grad(u) * wind) * v - ng.div(u) * q - ng.div(v) * p) * ng.dx


def _picard(space: Any, viscosity: float, start: Any, steps: int) -> Any:
    state = ng.GridFunction(space)
    state.vec.data = start.vec
    form = ng.BilinearForm(navier_stokes(space, viscosity, state.components[0]))
    for _ in range(steps):
        matrix = form.Assemble().mat
        residual = (matrix * state.vec).Evaluate()
        state.vec.data -= matrix.Inverse(space.FreeDofs(), inverse="umfpack") * residual
    return state


def oseen2d() -> System:
    """The third Picard step for the flow past a cylinder in a channel, at a Reynolds number of 100."""
    mesh = meshes.mesh_of(meshes.rectangle(2.2, 0.41) - meshes.disc(0.2, 0.2, 0.05), 0.0101, 2)
    space = ng.VectorH1(mesh, order=2, dirichlet="left|bottom|top|circle") * ng.H1(mesh, order=1)
    inflow = ng.GridFunction(space)
    inflow.components[0].Set(ng.CF((6 * ng.y * (0.41 - ng.y) / 0.41**2, 0)), definedon=mesh.Boundaries("left"))
    wind = _picard(space, 1e-3, inflow, 2).components[0]
    return meshes.assembled(space, navier_stokes(space, 1e-3, wind), boundary_values=inflow)


def cavity() -> tuple[Any, Any]:
    """The lid-driven cavity's space, with one pressure pinned, and the fluid at rest."""
    mesh = meshes.mesh_of(meshes.rectangle(1, 1), 0.0145, 2)
    velocity = ng.VectorH1(mesh, order=2, dirichlet=".*")
    space = velocity * ng.H1(mesh, order=1)
    space.FreeDofs().Clear(velocity.ndof)
    lid = ng.GridFunction(space)
    lid.components[0].Set(ng.CF((1 - (2 * ng.x - 1) ** 8, 0)), definedon=mesh.Boundaries("top"))
    return space, lid


def newton2d() -> System:
    """A Newton step for the cavity at a Reynolds number of 400."""
    space, lid = cavity()
    equations = navier_stokes(space, 1 / 400, space.TrialFunction()[0])
    return meshes.newton_step(space, equations, _picard(space, 1 / 400, lid, 3))
