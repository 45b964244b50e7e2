"""The generated systems, and the finite elements behind them."""

import numpy as np
import pytest
import skfem
from scipy.sparse.linalg import spsolve
from skfem.models import laplace

import precondor
from precondor_training.generators import meshes
from precondor_training.generators.spaces import Space
from precondor_training.generators.table import GENERATORS, generate
from tests.running import precondor_command

WITH_LOADS = "conduction solids sound plume species viscous_flow steering smoothing seepage discontinuous"
WITH_LOADS += " cell_volumes thin_plate queues survey vibration resistors potential"


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_are_seeded_square_and_finite(name):
    first, again = ([generate(name, seed).A for seed in (0, 4, 8)] for _ in range(2))
    assert len({A.shape for A in first}) > 1
    for A, B in zip(first, again, strict=True):
        assert A.shape[0] == A.shape[1]
        assert np.isfinite(A.data).all()
        assert (A != B).nnz == 0


@pytest.mark.parametrize("name", WITH_LOADS.split())
def test_an_application_has_a_solution_for_its_load(name):
    A, b = generate(name, 0)
    x = precondor.solve(A, b).x
    assert b.any() and np.linalg.norm(b - A @ x) <= 1e-6 * np.linalg.norm(b)


def test_the_command_saves_the_load_with_the_matrix(tmp_path):
    assert precondor_command("generate", "queues", "--count", 1, "-o", tmp_path).returncode == 0
    (A, b), made = precondor.read_system(tmp_path / "generated_queues/000.npz"), generate("queues", 0)
    assert (A != made.A).nnz == 0 and np.array_equal(b, made.b)


@pytest.mark.parametrize("hierarchical", [False, True])
@pytest.mark.parametrize(
    ("dimension", "element"), [(2, skfem.ElementTriP2), (2, skfem.ElementTriP4), (3, skfem.ElementTetP2)]
)
def test_either_basis_gives_the_solution_that_scikit_fem_does(dimension, element, hierarchical):
    mesh = meshes.unstructured(np.random.default_rng(0), dimension, 150)
    space, basis = Space(mesh, element.maxdeg, hierarchical), skfem.Basis(mesh, element())
    wind = np.arange(1.0, dimension + 1)
    ours = space.diffusion() + space.form(trial=wind) + space.form(3.0)
    rest = skfem.BilinearForm(lambda u, v, _: (np.tensordot(wind, u.grad, 1) + 3 * u) * v)
    source = meshes.centres(mesh)[0]
    load = skfem.LinearForm(lambda v, _: source[:, None] * v).assemble(basis)
    expected = spsolve(laplace.assemble(basis) + rest.assemble(basis), load)[: mesh.nvertices]
    found = spsolve(ours, space.form(source) @ space.constant)[: mesh.nvertices]
    np.testing.assert_allclose(found, expected, rtol=1e-8)
