"""Matchings and complete factorisations against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy.optimize import linear_sum_assignment

import precondor
from precondor.compiled.sparse import rows_of
from precondor.cost.budget import Budget
from precondor.factor import complete, superlu
from precondor.factor.matching import has_full_matching, match
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from tests import systems
from tests.systems import assert_solves, rhs


@pytest.mark.parametrize("seed", range(10))
def test_the_matching_has_the_largest_product(seed):
    random = np.random.default_rng(seed)
    A = systems.scattered(60, seed, 0.08)[random.permutation(60)]
    A.data = 2.0 ** random.integers(-20, 20, A.nnz)
    columns, left, right = match(as_matrix(A), Budget())
    logs = np.log2(A.toarray(), out=np.full(A.shape, -1e6), where=A.toarray() > 0)
    assert logs[np.arange(60), columns].sum() == logs[linear_sum_assignment(logs, maximize=True)].sum()
    scaled = left[:, None] * A.toarray() * right
    np.testing.assert_allclose(scaled[np.arange(60), columns], 1)
    assert scaled.max() < 1 + 1e-12


def test_structural_singularity_is_found():
    assert has_full_matching(rows_of(systems.saddle(8)), Budget())
    assert not has_full_matching(rows_of(sp.csr_array(np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0.0]]))), Budget())


@pytest.mark.parametrize("name", ["lu", "lu_symmetric", "cholesky"])
def test_dense_factors_go_to_superlu_only_for_free_pivoting(name, monkeypatch):
    calls, splu = [], spla.splu
    monkeypatch.setattr(
        superlu, "scipy_splu", lambda *arguments, **options: calls.append(1) or splu(*arguments, **options)
    )
    A = systems.poisson3d(18)
    solution = precondor.solve(A, rhs(A), preconditioner=name)
    assert_solves(A, solution, rhs(A))
    assert solution.iterations <= 2
    assert bool(calls) == (name == "lu")


@pytest.mark.parametrize("name", ["lu", "lu_symmetric", "cholesky"])
def test_a_factorisation_that_would_run_away_is_refused_beforehand(name):
    expander = systems.scattered(40_000, 0, 1e-4)
    expander = expander + expander.T if name == "cholesky" else expander
    solution = precondor.solve(expander, rhs(expander), preconditioner=name, memory_limit=2e8, raise_on_failure=False)
    assert solution.status == "memory_limit"
    assert "factors would need" in solution.message


def test_a_stored_zero_matches_nothing():
    A = sp.csr_array(np.array([[0, 1.0], [1, 1]]))
    A.data[0] = 0
    assert not has_full_matching(rows_of(A), Budget())


def test_lu_checks_the_structure_of_a_saddle_point_in_linear_work(monkeypatch):
    own = Budget()
    monkeypatch.setattr(complete, "has_full_matching", lambda rows, _: has_full_matching(rows, own))
    P = systems.poisson3d(12)
    A = sp.block_array([[P, P], [P, None]], format="csr")
    assert_solves(A, precondor.solve(A, rhs(A), preconditioner="lu"), rhs(A))
    assert 0 < own.work < 100 * A.nnz


@pytest.mark.parametrize("name", ["lu", "lu_symmetric", "ilu_robust"])
@pytest.mark.parametrize("border", ["ones", "masses", "unlike", "three"])
def test_a_dense_border_adds_little_fill(name, border):
    def built(A):
        return candidate(name).build(Setup(as_matrix(A), Budget()))

    K, ones = systems.neumann(70), np.ones((1, 4900))
    masses = np.random.default_rng(0).uniform(1e-4, 2e-4, (3, 4900))
    borders = {"ones": (ones, ones), "masses": (masses[:1],) * 2, "unlike": (masses[:1], ones), "three": (masses,) * 2}
    below, beside = map(sp.csr_array, borders[border])
    A = sp.block_array([[K, beside.T], [below, None]], format="csr")
    assert built(A).inverse.work < 2 * built(systems.poisson(70)).inverse.work
    assert_solves(A, precondor.solve(A, rhs(A), preconditioner=name), rhs(A))
