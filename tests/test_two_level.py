"""Two levels for waves and flows on quadratic elements, and the advice that leads to them."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import skfem
from skfem.helpers import dot, grad
from skfem.models import laplace, mass
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence

import precondor
from tests import systems


@functools.cache
def quadratics(cells, dimension=3):
    """On a cube or a square, whose inner vertices are moved."""
    kind, element = (skfem.MeshTet, skfem.ElementTetP2) if dimension == 3 else (skfem.MeshTri, skfem.ElementTriP2)
    mesh = kind.init_tensor(*[np.linspace(0, 1, cells + 1)] * dimension)
    moves = np.random.default_rng(0).uniform(-0.15, 0.15, mesh.p.shape) / cells
    return skfem.Basis(kind(mesh.p + moves * ((mesh.p > 0) & (mesh.p < 1)).all(axis=0), mesh.t), element())


@functools.cache
def waves(cells, dimension=3):
    """Six cells to a wavelength, with walls that absorb."""
    basis, k = quadratics(cells, dimension), 2 * np.pi * cells / 6
    A = laplace.assemble(basis) - k**2 * mass.assemble(basis) - 1j * k * mass.assemble(basis.boundary())
    return sp.csr_array(A), np.exp(-50 * ((basis.doflocs - 0.3) ** 2).sum(axis=0))


def carried(basis, viscosity):
    """Convection by a wind that turns, and diffusion."""

    @skfem.BilinearForm
    def form(u, v, w):
        wind = np.array([1 + 0 * w.x[0], 0.5 - w.x[0], w.x[1] - 0.5])
        return viscosity * dot(grad(u), grad(v)) + dot(wind, grad(u)) * v

    return sp.csr_array(form.assemble(basis))


def oseen(cells, viscosity):
    """Taylor-Hood elements, with a free outflow. The pressure block is not stored."""
    scalar = quadratics(cells)
    velocity = scalar.with_element(skfem.ElementVector(scalar.elem))
    B = -divergence.assemble(velocity, scalar.with_element(skfem.ElementTetP1()))
    A = sp.block_array([[sp.kron(carried(scalar, viscosity), sp.eye_array(3), "csr"), B.T], [B, None]], format="csr")
    walls = velocity.get_dofs(scalar.mesh.facets_satisfying(lambda x: x[0] < 1, boundaries_only=True))
    A = sp.csr_array(skfem.condense(A, D=walls.all(), expand=False))
    # Some corners lie in one cell only, with too few free velocities for their pressures.
    kept = np.flatnonzero((A.diagonal() != 0) | (np.diff(A.indptr) > 12))
    return A[kept][:, kept]


def assert_agrees_with_superlu(A, b, name, most_steps):
    solution, reference = precondor.solve(A, b, candidates=[name]), spla.spsolve(A.tocsc(), b.astype(A.dtype))
    systems.assert_solves(A, solution, b)
    assert np.abs(solution.x - reference).max() < 1e-5 * np.abs(reference).max()
    assert solution.iterations <= most_steps


@pytest.mark.parametrize("scale", [1, 1e-200, 1j])
def test_waves_take_few_steps_in_any_units(scale):
    A, b = waves(8)
    assert_agrees_with_superlu(scale * A, b, "two_level", 40)


def test_waves_in_a_plane_that_is_ten_of_them_wide():
    assert_agrees_with_superlu(*waves(60, 2), "two_level", 90)


def test_a_fast_flow():
    basis = quadratics(8)
    walls = basis.get_dofs(basis.mesh.facets_satisfying(lambda x: x[0] < 1, boundaries_only=True))
    A = sp.csr_array(skfem.condense(carried(basis, 5e-3), D=walls, expand=False))
    assert_agrees_with_superlu(A, np.ones(A.shape[0]), "two_level", 25)


def test_a_solid_on_rollers():
    basis = quadratics(4).with_element(skfem.ElementVector(skfem.ElementTetP2()))
    fixed = [basis.get_dofs(lambda x, k=k: x[k] == 0).all(f"u^{k + 1}") for k in range(3)]
    stiffness = linear_elasticity(*lame_parameters(1.0, 0.3)).assemble(basis)
    A = sp.csr_array(skfem.condense(stiffness, D=np.concatenate(fixed), expand=False))
    assert_agrees_with_superlu(A, np.ones(A.shape[0]), "two_level", 60)


@pytest.mark.parametrize("viscosity", [1.0, 1e-2])
def test_the_schur_complement_survives_convection(viscosity):
    A = oseen(6, viscosity)
    assert_agrees_with_superlu(A, 1.0 * (A.diagonal() != 0), "schur", 60)


def test_a_solver_follows_a_change_of_the_values():
    A, b = waves(8)
    solver = precondor.Solver(A, candidates=["two_level"])
    solver.solve(b)
    solver.update(changed := A + sp.diags_array(0.05j * A.diagonal().real * np.cos(np.arange(len(b)))))
    systems.assert_solves(changed, solver.solve(b), b)


def test_linear_elements_are_refused_with_the_reason():
    solution = precondor.solve(systems.poisson(20), np.ones(400), preconditioner="two_level", raise_on_failure=False)
    assert solution.status == "setup_failed"
    assert "higher order" in solution.message


def test_the_bare_call_takes_two_levels_for_large_waves_in_space():
    A, b = waves(19)
    solution = precondor.solve(A, b, threads=1)
    systems.assert_solves(A, solution, b)
    assert solution.preconditioner == "two_level"


def test_in_a_plane_the_model_decides_alone():
    assert "two_level" not in precondor.recommend(waves(115, 2)[0]).ranking
