"""Unstructured meshes from Netgen, and the way from NGSolve's forms to SciPy's arrays."""

from typing import Any

import ngsolve as ng
import numpy as np
import scipy.sparse as sp
import skfem
from netgen import occ

from benchmarks.applications.catalogue import System


def mesh_of(shape: Any, size: float, dimension: int = 3) -> Any:
    return ng.Mesh(occ.OCCGeometry(shape, dim=dimension).GenerateMesh(maxh=size))


def rectangle(width: float, height: float, corner: tuple[float, float] = (0, 0)) -> Any:
    face = occ.MoveTo(*corner).Rectangle(width, height).Face()
    face.edges.Min(occ.X).name, face.edges.Max(occ.X).name = "left", "right"
    face.edges.Min(occ.Y).name, face.edges.Max(occ.Y).name = "bottom", "top"
    return face


def disc(x: float, y: float, radius: float) -> Any:
    face = occ.WorkPlane().Circle(x, y, radius).Face()
    face.edges.name = "circle"
    return face


def box(far: tuple[float, float, float], near: tuple[float, float, float] = (0, 0, 0)) -> Any:
    solid = occ.Box(near, far)
    solid.faces.Min(occ.X).name, solid.faces.Max(occ.X).name = "left", "right"
    solid.faces.Min(occ.Y).name, solid.faces.Max(occ.Y).name = "front", "back"
    solid.faces.Min(occ.Z).name, solid.faces.Max(occ.Z).name = "bottom", "top"
    return solid


def with_inclusions(body: Any, inclusions: list[Any]) -> Any:
    """One shape whose materials are "body" and "inclusion", with a mesh that follows their interfaces."""
    for inclusion in inclusions:
        body = body - inclusion
    for shape, name in [(body, "body"), *((inclusion, "inclusion") for inclusion in inclusions)]:
        (shape.solids if len(shape.solids) else shape.faces).name = name
    return occ.Glue([body, *inclusions])


def for_skfem(mesh: Any) -> Any:
    cells = mesh.ngmesh.Elements3D() if mesh.dim == 3 else mesh.ngmesh.Elements2D()
    corners = cells.NumPy()["nodes"][:, : mesh.dim + 1] - 1
    kind = skfem.MeshTet if mesh.dim == 3 else skfem.MeshTri
    return kind(np.ascontiguousarray(mesh.ngmesh.Coordinates().T), np.ascontiguousarray(corners.T))


def free_part(space: Any, matrix: Any, load: Any) -> System:
    """The system for the unknowns that no Dirichlet condition fixes."""
    values, columns, starts = (np.array(each) for each in matrix.CSR())
    A = sp.csr_array((values, columns, starts.astype(np.int64)), shape=(space.ndof,) * 2)
    free = np.flatnonzero(list(space.FreeDofs()))
    return System(A[free][:, free], load.FV().NumPy()[free].copy())


def assembled(space: Any, bilinear: Any, linear: Any = None, boundary_values: Any = None) -> System:
    matrix = ng.BilinearForm(bilinear).Assemble().mat
    load = ng.LinearForm(space)
    if linear is not None:
        load += linear
    load.Assemble()
    if boundary_values is not None:
        load.vec.data -= matrix * boundary_values.vec
    return free_part(space, matrix, load.vec)


def newton_step(space: Any, equations: Any, state: Any) -> System:
    """The Jacobian of the nonlinear `equations` at `state`, and minus their residual."""
    form = ng.BilinearForm(space)
    form += equations
    residual = state.vec.CreateVector()
    form.Apply(state.vec, residual)
    form.AssembleLinearization(state.vec)
    A, b = free_part(space, form.mat, residual)
    return System(A, -b)
