"""Auxiliary-space multigrid, and the gradient that it finds, on scikit-fem's edge elements."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import skfem
from skfem.helpers import curl, dot

import precondor
from precondor.cost.budget import Budget
from precondor.matrix.canonical import as_matrix
from precondor.multigrid.gradient import found_gradient
from precondor.preconditioners import ams
from tests import systems


class Maxwell(NamedTuple):
    stiffness: Any
    mass: Any
    gradient: Any  # from all vertices
    is_free: np.ndarray  # for each vertex


@functools.cache
def maxwell(cells, walls=True, length=1):
    """A box with moved vertices and an iron core, whose edges are numbered at random."""
    random, sides = np.random.default_rng(0), np.array([length, 1, 1])
    mesh = skfem.MeshTet.init_tensor(*(np.linspace(0, side, side * cells + 1) for side in sides))
    is_inner = ((mesh.p > 0) & (mesh.p < sides[:, None])).all(axis=0)
    mesh = skfem.MeshTet(mesh.p + is_inner * random.uniform(-0.15, 0.15, mesh.p.shape) / cells, mesh.t)
    basis = skfem.Basis(mesh, skfem.ElementTetN0(), intorder=2)

    def reluctivity(w):
        return np.where((abs(w.x.mean(axis=2, keepdims=True) - 0.5) < 0.25).all(axis=0), 1e-2, 1.0)

    forms = lambda u, v, w: reluctivity(w) * dot(curl(u), curl(v)), lambda u, v, _: dot(u, v)
    free = random.permutation(basis.complement_dofs(basis.get_dofs()) if walls else basis.N)
    K, M = (sp.csr_array(skfem.BilinearForm(form).assemble(basis))[free][:, free] for form in forms)
    ends = np.sort(mesh.edges, axis=0).T[free]
    G = sp.csr_array((np.tile([-1.0, 1.0], len(free)), ends.ravel(), 2 * np.arange(len(free) + 1)))
    return Maxwell(K, M, G, (is_inner | (not walls))[: G.shape[1]])


def load(K):
    """Free of divergence, as a current is."""
    return K @ np.cos(np.arange(K.shape[0]))


@pytest.mark.parametrize("walls", [True, False])
def test_the_gradient_is_found_in_the_matrix(walls):
    K, M, G, is_free = maxwell(7, walls)
    found, true = found_gradient(as_matrix(K + 1e-3 * M).rows, Budget()), G[:, is_free]
    overlaps = (found.T @ true).toarray()
    assert found.shape == true.shape
    assert (
        abs(found - np.sign(overlaps.flat[abs(overlaps).argmax()]) * true[:, abs(overlaps).argmax(axis=1)]).max() == 0
    )


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("mass", [1e-6, 1.0, 1j, 300j])
def test_x_agrees_with_superlu(mass, given):
    K, M, G, _ = maxwell(8)
    A, b = K + mass * M, M @ np.cos(np.arange(K.shape[0]))
    name = "ams" if np.iscomplex(mass) else "ams+cg"
    solution = precondor.solve(A, b, candidates=[name], gradient=G if given else None, rtol=1e-7)
    reference = spla.spsolve(A.tocsc(), b.astype(A.dtype))
    assert np.abs(solution.x - reference).max() < 1e-4 * np.abs(reference).max()


def test_a_long_duct_takes_about_the_steps_of_a_cube():
    systems = (maxwell(8, False, length) for length in (1, 8))
    cube, duct = (precondor.solve(K + 1e-2 * M, load(K), preconditioner="ams+cg").iterations for K, M, _, _ in systems)
    assert duct < 1.5 * cube


def test_the_steps_barely_grow_with_the_mesh():
    steps = []
    for cells in (6, 15):
        K, M, *_ = maxwell(cells)
        steps.append(precondor.solve(K + 1e-3 * M, load(K), preconditioner="ams+cg").iterations)
    assert steps[1] < min(50, 2 * steps[0])


@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
@pytest.mark.parametrize("factor", [1.0, -1e9, 1e-12j])
def test_any_units_and_no_mass_term(factor):
    A, b = factor * maxwell(8).stiffness, load(maxwell(8).stiffness)
    solution = precondor.solve(A, b, preconditioner="ams", rtol=1e-7)
    assert systems.residual(A, solution.x, b) < 1e-7 and solution.iterations < 50


def test_it_is_ranked_only_for_edge_elements():
    K, M, *_ = maxwell(22)
    for A, name in ((K + 1e-3 * M, "ams+cg"), (K + 1j * M, "ams")):
        assert next(each for each in precondor.recommend(A).ranking if not each.startswith(("lu", "cholesky"))) == name
    nodal = sp.kron(sp.kron(*[systems.line(30) + 3 * sp.eye_array(30)] * 2), systems.line(30), "csr")
    signs = sp.diags_array(np.random.default_rng(0).choice([-1.0, 1.0], K.shape[0]))
    for A in (nodal, signs @ (sp.diags_array(abs(K).sum(axis=1)) - abs(K)) @ signs):
        assert not any(name.startswith("ams") for name in precondor.recommend(A).ranking)


def test_a_sequence_finds_the_mesh_once(monkeypatch):
    (K, M, *_), calls = maxwell(8), []
    monkeypatch.setattr(ams, "found_gradient", lambda *arguments: calls.append(1) or found_gradient(*arguments))
    solver = precondor.Solver(K + M, preconditioner="ams+cg")
    for mass in (1e-3, 10.0, 1e-5):
        solver.update(A := K + mass * M)
        assert systems.residual(A, solver.solve(load(K)).x, load(K)) < 1e-8
    assert len(calls) == 1


def test_another_kind_of_matrix_and_a_wrong_gradient_are_refused():
    K, M, G, _ = maxwell(6)
    with pytest.raises(precondor.SolveError, match="no gradients that could be found"):
        precondor.solve(systems.poisson3d(8), np.ones(512), preconditioner="ams")
    with pytest.raises(precondor.SolveError, match="no gradients"):
        precondor.solve(K + M, load(K), preconditioner="ams", gradient=G[::-1])
    for wrong, cause in ((G[1:], "rows, but A has"), (abs(G), "-1 at its tail"), (2 * G, "-1 at its tail")):
        with pytest.raises(precondor.InputError, match=cause):
            precondor.solve(K + M, load(K), gradient=wrong)
