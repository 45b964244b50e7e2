"""Finite elements on distorted and unstructured meshes, assembled by scikit-fem."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.spatial import Delaunay
from skfem.helpers import dot, grad, mul
from skfem.models import laplace, mass
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence

from precondor_training.generators.draws import Random, bordered, decades, diagonal, pick, spread

# A mesh type, an element, and its unknowns for each vertex.
_FLAT = (
    (skfem.MeshTri, skfem.ElementTriP1, 1),
    (skfem.MeshTri, skfem.ElementTriP2, 4),
    (skfem.MeshQuad, skfem.ElementQuad1, 1),
    (skfem.MeshQuad, skfem.ElementQuad2, 4),
)
_SOLID = ((skfem.MeshTet, skfem.ElementTetP1, 1), (skfem.MeshHex, skfem.ElementHex1, 1))


def _mesh(random: Random, kind: Any, vertices: float) -> Any:
    dimension = 3 if kind in (skfem.MeshTet, skfem.MeshHex) else 2
    counts = spread(random, dimension, pick(random, (0, 0.5, 1.2)))
    counts = np.maximum(3, np.rint(counts * (vertices / counts.prod()) ** (1 / dimension))).astype(int)
    lengths = counts / counts.max() * spread(random, dimension, pick(random, (0, 0, 1, 2)))
    grading = pick(random, (1, 1, 1.5, 2.5))
    mesh = kind.init_tensor(*(size * np.linspace(0, 1, m) ** grading for size, m in zip(lengths, counts, strict=True)))
    if grading == 1 and random.random() < 0.6:
        points, inner = mesh.p.copy(), mesh.interior_nodes()
        points[:, inner] += random.uniform(-0.25, 0.25, (dimension, len(inner))) * (lengths / (counts - 1))[:, None]
        return kind(points, _triangles(points) if kind is skfem.MeshTri else mesh.t)
    return mesh


def _triangles(points: Any) -> Any:
    """Delaunay's, without the flat ones that it can lay along a straight boundary."""
    corners = Delaunay(points.T).simplices.T
    first, second = (points[:, corners[k]] - points[:, corners[0]] for k in (1, 2))
    return corners[:, first[0] * second[1] != first[1] * second[0]].copy()


def _basis(random: Random, n: float, vector: bool = False) -> Any:
    kind, element, density = pick(random, _FLAT + _SOLID)
    components = (3 if (kind, element, density) in _SOLID else 2) if vector else 1
    mesh = _mesh(random, kind, n / density / components)
    return skfem.Basis(mesh, skfem.ElementVector(element()) if vector else element(), intorder=3 + (density > 1))


def _constrained(random: Random, A: Any, basis: Any) -> Any:
    """Fixes the whole boundary or one side: by removal, by identity rows, or by a penalty."""
    fixed = np.zeros(A.shape[0], bool)
    fixed[pick(random, (basis.get_dofs(), basis.get_dofs(lambda x: x[0] == 0))).all()] = True
    A, way = sp.csr_array(A), random.random()
    if way < 0.7 and (~fixed).sum() > 10:
        return A[~fixed][:, ~fixed]
    if way < 0.9:
        return diagonal(~fixed) @ A @ diagonal(~fixed | (way < 0.8)) + diagonal(fixed)
    return A + diagonal(fixed * abs(A).max() * decades(random, 4, 10))


def scalar_elements(random: Random, n: int) -> Any:
    basis = _basis(random, n)
    dimension = basis.mesh.dim()
    turn = np.linalg.qr(random.normal(size=(dimension, dimension)))[0]
    tensor = (turn * spread(random, dimension, pick(random, (0, 0, 2, 4))) @ turn.T)[:, :, None, None]
    jump = decades(random, 0, pick(random, (0, 5)))
    form = skfem.BilinearForm(
        lambda u, v, w: (
            np.where(np.sin(9 * w.x[0]) * np.sin(7 * w.x[1]) > 0.3, jump, 1) * dot(mul(tensor, grad(u)), grad(v))
        )
    )
    return _constrained(random, form.assemble(basis), basis)


def mass_and_stiffness(random: Random, n: int) -> Any:
    basis = _basis(random, n)
    M, K = mass.assemble(basis), laplace.assemble(basis)
    return M + pick(random, (0, 1, 1, 1, -1)) * decades(random, -2, 3) * M.diagonal().mean() / K.diagonal().mean() * K


def transport_elements(random: Random, n: int) -> Any:
    basis = _basis(random, n)
    size = basis.mesh.nvertices ** (-1 / basis.mesh.dim())
    viscosity, streamline, swirl = (size * decades(random, -2, 1), pick(random, (0, size / 2)), pick(random, (0, 3)))
    steady = random.normal(size=(basis.mesh.dim(), 1, 1))

    def form(u: Any, v: Any, w: Any) -> Any:
        # Indexing scikit-fem's array type makes a copy, so np.roll would leave its result unwritten.
        wind = steady + swirl * np.sin(4 * np.roll(np.asarray(w.x), 1, axis=0))
        return viscosity * dot(grad(u), grad(v)) + dot(wind, grad(u)) * (v + streamline * dot(wind, grad(v)))

    return _constrained(random, skfem.BilinearForm(form).assemble(basis), basis)


def elasticity(random: Random, n: int) -> Any:
    basis = _basis(random, n if n > 50_000 else min(n, 6000), vector=True)
    form = linear_elasticity(*lame_parameters(1.0, pick(random, (0.2, 0.3, 0.3, 0.45, 0.499))))
    A = sp.csr_array(form.assemble(basis))
    return _constrained(random, A + pick(random, (0, 0, 1)) * decades(random, -5, -1) * diagonal(A.diagonal()), basis)


def plate(random: Random, n: int) -> Any:
    """Reissner-Mindlin: a deflection and two rotations at each node, stiff in shear when thin."""
    kind, element, density = pick(random, _FLAT)
    basis = skfem.Basis(
        _mesh(random, kind, n / 3 / density), skfem.ElementVector(element(), 3), intorder=3 + (density > 1)
    )
    thickness = decades(random, -3, -0.7)

    def form(u: Any, v: Any, _: Any) -> Any:
        bending = sum(dot(u.grad[k], v.grad[k]) for k in (1, 2))
        return thickness**2 * bending + dot(u.grad[0] - u[1:], v.grad[0] - v[1:])

    return _constrained(random, skfem.BilinearForm(form).assemble(basis), basis)


def mixed_flow(random: Random, n: int) -> Any:
    """Stokes and Oseen with Taylor-Hood elements: a zero block, a small one, or pressure removed by a penalty."""
    kind, fine, coarse = pick(random, ((skfem.MeshTri, skfem.ElementTriP2, skfem.ElementTriP1),
                                       (skfem.MeshQuad, skfem.ElementQuad2, skfem.ElementQuad1)))  # fmt: skip
    velocity = skfem.Basis(_mesh(random, kind, n / 9), skfem.ElementVector(fine()), intorder=4)
    reynolds = pick(random, (0, 1, 1)) * decades(random, 0, 3.3)

    def form(u: Any, v: Any, w: Any) -> Any:
        wind = np.stack([np.sin(3 * w.x[1] + 1), np.cos(3 * w.x[0])])
        return dot(u.grad[0], v.grad[0]) + dot(u.grad[1], v.grad[1]) + reynolds * dot(mul(grad(u), wind), v)

    free = velocity.complement_dofs(velocity.get_dofs())
    F = sp.csr_array(skfem.BilinearForm(form).assemble(velocity))[free][:, free]
    B = sp.csr_array(divergence.assemble(velocity, velocity.with_element(coarse())))[1:][:, free]
    lumped, way = B.multiply(B) @ (1 / np.abs(F.diagonal())) + 1e-30, random.random()
    if way < 0.2:
        return F + decades(random, 1, 6) * B.T @ diagonal(1 / lumped) @ B
    return bordered(F, B, -decades(random, -8, -1) * diagonal(lumped) if way < 0.4 else None)


def maxwell(random: Random, n: int) -> Any:
    basis = skfem.Basis(_mesh(random, skfem.MeshTet, n / 7), skfem.ElementTetN0())
    curls = skfem.BilinearForm(lambda u, v, _: dot(u.curl, v.curl)).assemble(basis)
    fields = skfem.BilinearForm(lambda u, v, _: dot(u, v)).assemble(basis)
    shift = pick(random, (1, 1, -1, 1j)) * decades(random, -4, 0) * curls.diagonal().mean() / fields.diagonal().mean()
    return curls + shift * fields
