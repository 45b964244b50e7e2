"""What the bare call picks, on kinds of system where a wrong pick is plain to see from the counted steps."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import precondor
from precondor.advisor.recommend import Advisor
from precondor.core.scheduler import CostEstimate
from tests import systems
from tests.systems import assert_solves

FACTORISATIONS = ("cholesky", "lu_symmetric")


def random_load(A):
    return np.random.default_rng(0).normal(size=A.shape[0])


@pytest.fixture
def asked(monkeypatch):
    calls, advise = [], Advisor.advise
    monkeypatch.setattr(Advisor, "advise", lambda *given, **named: calls.append(1) or advise(*given, **named))
    return calls


@pytest.mark.parametrize("A", [systems.poisson(70), systems.convection(70), systems.saddle(50)], ids=lambda A: A.nnz)
def test_a_plainly_cheap_factorisation_needs_no_advice(A, asked):
    solution = precondor.solve(A, b := random_load(A))
    assert [each.candidate in FACTORISATIONS for each in solution.attempts] == [True] and not asked
    assert np.allclose(solution.x, spla.spsolve(A.tocsc(), b), rtol=0, atol=1e-9 * np.abs(solution.x).max())
    assert solution.recommendation.ranking[0] == solution.preconditioner


def test_a_small_network_that_fills_in_is_not_factorised(asked):
    ends = np.random.default_rng(0).integers(0, 6000, (2, 24_000))
    ends[0, :6000] = np.arange(6000)
    links = sp.coo_array((np.ones(24_000), ends), shape=(6000, 6000))
    A = sp.csr_array(sp.csgraph.laplacian(links + links.T) + sp.diags_array(1.0 * (np.arange(6000) < 600)))
    solution = precondor.solve(A, b := random_load(A))
    assert_solves(A, solution, b)
    assert asked and solution.preconditioner not in FACTORISATIONS


@pytest.mark.parametrize("damping", [0, 0.02j])
def test_a_vibration_is_factorised_without_a_long_iteration_first(damping):
    K = systems.quadratic(60)
    A = sp.csr_array((1 + damping) * K - 0.15 * sp.eye_array(K.shape[0]))
    solution = precondor.solve(A, b := random_load(A))
    assert_solves(A, solution, b)
    assert solution.preconditioner == "cholesky" and solution.iterations < 40


def test_a_large_poisson_problem_gets_a_preconditioner():
    assert precondor.recommend(systems.poisson3d(100)).preconditioner not in ("none", "jacobi")


def test_hope_lowers_only_the_cost_that_a_cheap_test_comes_before():
    assert CostEstimate("lu", 10, 2, exact=True, hope=0.5).hopeful()[1:3] == (5, 2)
    assert CostEstimate("ilu0", 10, 2, hope=0.5).hopeful().hopeful()[1:3] == (10, 1)
