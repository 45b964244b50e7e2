"""Small systems, and the checks that tests make on an answer."""

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.models import laplace


def line(m, below=-1.0, centre=2.0, above=-1.0):
    return sp.diags_array([below, centre, above], offsets=[-1, 0, 1], shape=(m, m), format="csr")


def poisson(m):
    return sp.csr_array(sp.kronsum(line(m), line(m)))


def poisson3d(m):
    return sp.csr_array(sp.kronsum(poisson(m), line(m)))


def convection(m, c=0.25):
    return sp.csr_array(sp.kronsum(*[line(m, -1 - c, 2.0, -1 + c)] * 2))


def neumann(m):
    T = line(m) - sp.diags_array(np.r_[1.0, np.zeros(m - 2), 1.0])
    return sp.csr_array(sp.kronsum(T, T))


def saddle(m):
    B = sp.kron(sp.eye_array(m), sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(m - 1, m)))
    return sp.block_array([[poisson(m), B.T], [B, None]], format="csr")


def blocks(m, block=((0, 1), (1e-6, 0))):
    return sp.csr_array(sp.kron(poisson(m), np.array(block, float), format="bsr"))


def scattered(n, seed, density=0.05, dtype=float):
    random = np.random.default_rng(seed)
    A = sp.random_array((n, n), density=density, random_state=random, dtype=dtype, format="csr")
    return sp.csr_array(A + sp.diags_array(random.uniform(1, 2, n) * (1 + density * n)))


def hermitian(m):
    """A magnetic Laplacian: positive definite, with complex entries."""
    T = line(m, -np.exp(0.3j), 2.0, -np.exp(-0.3j))
    return sp.csr_array(sp.kronsum(T, line(m)))


def rhs(A, seed=0):
    return A @ np.random.default_rng(seed).uniform(0.5, 1.5, A.shape[0])


def residual(A, x, b):
    size = np.abs(b).max()
    return np.linalg.norm((b - A @ x) / size) / np.linalg.norm(b / size)


def assert_solves(A, solution, b, rtol=1e-8):
    assert solution.converged
    assert solution.status == "converged"
    assert residual(A, solution.x, b) <= rtol * (1 + 1e-6)


def queue(n, rate):
    """The balance equations of a queue with one server. The last is replaced by the sum of the chances."""
    moves = sp.diags_array([rate, 1.0], offsets=[-1, 1], shape=(n, n))
    balance = sp.csr_array(moves - sp.diags_array(moves.sum(axis=0)))
    return sp.vstack([balance[:-1], sp.csr_array(np.ones((1, n)))], format="csr")


def curl_curl(vertices=40, mass=1e-3):
    """On the edges of a strip of tetrahedra, each of which joins four vertices in a row."""
    edges = [(i, j) for i in range(vertices) for j in range(i + 1, min(i + 4, vertices))]
    faces = [(i, j, k) for i, j in edges for k in range(j + 1, min(i + 4, vertices))]
    curl = np.zeros((len(faces), len(edges)))
    for row, (i, j, k) in zip(curl, faces, strict=True):
        row[[edges.index(pair) for pair in ((i, j), (j, k), (i, k))]] = 1, 1, -1
    return sp.csr_array(curl.T @ curl + mass * np.eye(len(edges)))


def quadratic(cells):
    """Diffusion on quadratic triangles of uneven shapes, held at the edges."""
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)
    moves = np.random.default_rng(0).uniform(-0.15, 0.15, mesh.p.shape) / cells
    basis = skfem.Basis(skfem.MeshTri(mesh.p + moves, mesh.t), skfem.ElementTriP2())
    return sp.csr_array(skfem.condense(laplace.assemble(basis), D=basis.get_dofs(), expand=False))
