"""Twelve large systems and their loads, built from their formulas. Boundaries are Dirichlet unless stated."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import CACHE
from precondor.compiled.jit import Array

FLOATING = ("pressure2d",)  # singular, with the constants as null space


def _line(m: int, below: float = -1.0, centre: float = 2.0, above: float = -1.0) -> Any:
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m))


def laplacian(m: int, dimensions: int) -> Any:
    return sp.csr_array(functools.reduce(sp.kronsum, [_line(m)] * dimensions))


def _finite_volumes(coefficient: Any, dirichlet: bool, wind: Any = None) -> Any:
    """Harmonic means at the faces, and first-order upwinding of a wind given as cell Péclet numbers."""
    number = np.arange(coefficient.size).reshape(coefficient.shape)
    diagonal, parts = np.zeros(coefficient.shape), []
    for axis in range(coefficient.ndim):
        for side in (1, -1):
            beyond = np.zeros(coefficient.shape, bool)
            np.moveaxis(beyond, axis, 0)[0 if side == 1 else -1] = True
            weight = np.where(
                beyond, coefficient * dirichlet, 2 / (1 / coefficient + 1 / np.roll(coefficient, side, axis))
            )
            if wind is not None:
                weight = weight + np.maximum(side * wind[axis], 0)
            diagonal += weight
            parts.append((-weight[~beyond], number[~beyond], np.roll(number, side, axis)[~beyond]))
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sp.coo_array((values, (rows, columns)), shape=(number.size,) * 2) + sp.diags_array(diagonal.ravel())


def rotated2d() -> Any:
    c, s = math.cos(math.pi / 6), math.sin(math.pi / 6)
    tensor = 1000 * np.outer([c, s], [c, s]) + np.outer([-s, c], [-s, c])
    stiffness, mass, slope = _line(500), _line(500, 1 / 6, 2 / 3, 1 / 6), _line(500, -0.5, 0, 0.5)
    mixed = sp.kron(slope, slope)
    return tensor[0, 0] * sp.kron(mass, stiffness) + tensor[1, 1] * sp.kron(stiffness, mass) - 2 * tensor[0, 1] * mixed


def inclusions3d() -> Any:
    blocks = np.random.default_rng(0).choice([1.0, 1e6], (8, 8, 8))
    return _finite_volumes(np.kron(blocks, np.ones((8, 8, 8))), dirichlet=True)


def pressure2d() -> Any:
    x, y = (np.indices((512, 512)) + 0.5) / 512 - 0.5
    return _finite_volumes(np.where(np.hypot(x, y) < 0.25, 1e-3, 1.0), dirichlet=False)


def advection2d() -> Any:
    return _finite_volumes(np.ones((500, 500)), True, [10 * math.sin(math.pi / 6), 10 * math.cos(math.pi / 6)])


def swirl3d() -> Any:
    wind = np.cross(np.ones(3), (np.indices((60, 60, 60)) + 0.5) / 60 - 0.5, axis=0)
    return _finite_volumes(np.ones((60, 60, 60)), True, 2 * wind / np.linalg.norm(wind, axis=0).max())


def timestep3d() -> Any:
    import skfem
    from skfem.models import laplace, mass

    basis = skfem.Basis(skfem.MeshTet.init_tensor(*[np.linspace(0, 1, 65)] * 3), skfem.ElementTetP1())
    A = mass.assemble(basis) + laplace.assemble(basis) / 64**2
    return skfem.condense(A, D=basis.get_dofs(), expand=False)


def _beam() -> Any:
    import skfem

    return skfem.MeshHex.init_tensor(np.linspace(0, 3, 61), np.linspace(0, 1, 21), np.linspace(0, 1, 21))


def cantilever3d() -> Any:
    import skfem
    from skfem.models.elasticity import lame_parameters, linear_elasticity

    basis = skfem.Basis(_beam(), skfem.ElementVector(skfem.ElementHex1()), intorder=3)
    A = linear_elasticity(*lame_parameters(1.0, 0.3)).assemble(basis)
    return skfem.condense(A, D=basis.get_dofs(lambda x: x[0] == 0), expand=False)


def rigid_body_modes(points: Array, components: Array) -> Array:
    """From the place and the component of each unknown."""
    directions = np.eye(3)[components]
    return np.hstack([directions, np.cross(points, directions)])


def cantilever_modes() -> Array:
    points = np.repeat((nodes := _beam().p.T)[nodes[:, 0] > 0], 3, axis=0)
    return rigid_body_modes(points, np.arange(len(points)) % 3)


def biharmonic2d() -> Any:
    ends = sp.diags_array(np.r_[2.0, np.zeros(148), 2.0])
    return laplacian(150, 2) @ laplacian(150, 2) + sp.kronsum(ends, ends)


def waves2d() -> Any:
    kh = 2 * math.pi / 10
    absorbing = _line(250).tocsr() - sp.diags_array(np.r_[1 + 1j * kh, np.zeros(248), 1 + 1j * kh])
    return sp.kronsum(absorbing, absorbing) - kh**2 * sp.eye_array(250**2)


def _cavity_velocity() -> Any:
    import skfem

    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, 97)] * 2)
    return skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTriP2()))


def cavity2d() -> Any:
    import skfem
    from skfem.models.general import divergence
    from skfem.models.poisson import vector_laplace

    velocity = _cavity_velocity()
    B = -divergence.assemble(velocity, velocity.with_element(skfem.ElementTriP1()))
    A = sp.block_array([[vector_laplace.assemble(velocity), B.T], [B, None]], format="csr")
    free = np.setdiff1d(np.arange(A.shape[0]), np.r_[velocity.get_dofs().all(), velocity.N])
    return A[free][:, free]


def network() -> Any:
    n, degree, random = 300_000, 5, np.random.default_rng(0)
    # An end of an earlier edge, drawn uniformly, is a node drawn in proportion to its degree.
    ends = [end for node in range(degree) for end in (degree, node)]
    for node, draws in enumerate(random.random((n - degree - 1, degree)), degree + 1):
        ends += [end for k in (draws * len(ends)).astype(int) for end in (node, ends[k])]
    edges = sp.coo_array((np.ones(len(ends) // 2), (ends[::2], ends[1::2])), shape=(n, n))
    edges = ((edges + edges.T) > 0).astype(float)
    return sp.diags_array(edges.sum(axis=1) + 0.001) - edges


_BUILDERS: dict[str, Callable[[], Any]] = {"poisson3d": lambda: laplacian(80, 3)} | {
    builder.__name__: builder
    for builder in (
        rotated2d,
        inclusions3d,
        pressure2d,
        advection2d,
        swirl3d,
        timestep3d,
        cantilever3d,
        biharmonic2d,
        waves2d,
        cavity2d,
        network,
    )
}
NAMES = tuple(_BUILDERS)


def load(name: str) -> Any:
    """Bare CSR, kept on disk after the first time."""
    path = CACHE / f"{name}.npz"
    if not path.exists():
        A = sp.csr_array(_BUILDERS[name]())
        A.sum_duplicates()
        CACHE.mkdir(exist_ok=True)
        narrow = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), shape=A.shape)
        sp.save_npz(path.with_suffix(".part.npz"), narrow, compressed=False)
        path.with_suffix(".part.npz").replace(path)
    return sp.csr_array(sp.load_npz(path))


def _source(points: Array) -> Array:
    """Smooth, with a bump off the centre of the unit cube. It is no sine, since that is a Laplacian's eigenvector."""
    offsets = (point - centre for point, centre in zip(points, (0.3, 0.6, 0.45), strict=False))
    return 1 + points[0] * points[-1] + 10 * np.exp(-sum(offset**2 for offset in offsets) / 0.05**2)


def physical_rhs(name: str, A: Any) -> Array:
    """A smooth source with a local bump. Unlike A·x for a random x, it is made mostly of the slow modes."""
    n = A.shape[0]
    if name == "cantilever3d":
        nodes = _beam().p
        weight = _source(nodes[:, nodes[0] > 0] / [[3], [1], [1]])
        return np.outer(weight, [0, 0, -1]).ravel()
    if name == "cavity2d":
        import skfem

        velocity = _cavity_velocity()
        force = skfem.LinearForm(lambda v, w: _source(w.x) * v[0]).assemble(velocity)
        force = np.delete(force, velocity.get_dofs().all())
        return np.r_[force, np.zeros(n - len(force))]
    # The network has no geometry, so its nodes are laid on a line in their order of arrival.
    dimensions = 1 if name == "network" else int(name[-2])
    side = round(n ** (1 / dimensions))
    b = _source((np.indices((side,) * dimensions) + 0.5) / side).ravel().astype(A.dtype)
    return b - b.mean() if name in FLOATING else b
