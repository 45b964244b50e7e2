"""Finite element systems on small unstructured meshes, whose vertices are numbered at random."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.models import laplace
from skfem.models.elasticity import lame_parameters, linear_elasticity


class Solid(NamedTuple):
    A: sp.csr_array
    points: np.ndarray  # of each unknown
    components: np.ndarray

    def taking(self, unknowns):
        return Solid(self.A[unknowns][:, unknowns].sorted_indices(), self.points[unknowns], self.components[unknowns])

    @property
    def rigid_body_modes(self):
        directions = np.eye(3)[self.components]
        return np.hstack([directions, np.cross(self.points, directions)])


def shuffled_mesh(*cells):
    kind, random = {2: skfem.MeshTri, 3: skfem.MeshTet}[len(cells)], np.random.default_rng(0)
    mesh = kind.init_tensor(*(np.arange(count + 1.0) for count in cells))
    inner = (mesh.p > 0) & (mesh.p < np.array(cells)[:, None])
    points, order = mesh.p + inner * random.uniform(-0.15, 0.15, mesh.p.shape), random.permutation(mesh.nvertices)
    return kind(np.ascontiguousarray(points[:, order]), np.argsort(order)[mesh.t])


def heat(element, *cells):
    """The matrix with its side x = 0 held, and which of its unknowns lie at vertices."""
    basis = skfem.Basis(shuffled_mesh(*cells), element)
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    return sp.csr_array(laplace.assemble(basis))[free][:, free].sorted_indices(), np.isin(free, basis.nodal_dofs)


@functools.cache
def beam(*cells):
    """Clamped at x = 0, and numbered node by node."""
    basis = skfem.Basis(shuffled_mesh(*cells), skfem.ElementVector(skfem.ElementTetP1()))
    A = sp.csr_array(linear_elasticity(*lame_parameters(1.0, 0.3)).assemble(basis))
    return Solid(A, basis.doflocs.T, np.arange(basis.N) % 3).taking(np.flatnonzero(basis.doflocs[0] > 0))
