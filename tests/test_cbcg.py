"""Chebyshev-basis CG, alone and in blocks."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import cg, spsolve

import precondor
from precondor.preconditioners.table import PRECONDITIONERS
from tests import systems
from tests.systems import assert_solves


def cbcg(A, b, preconditioner="jacobi", **options):
    return precondor.solve(A, b, preconditioner=preconditioner, method="cbcg", **options)


def cg_steps(A, b):
    steps = []
    cg(A, b, rtol=1e-8, callback=steps.append, M=sp.diags_array(1 / A.diagonal()))
    return len(steps)


@pytest.mark.parametrize("A", [systems.poisson(40), -systems.poisson(40), systems.hermitian(30)])
def test_it_takes_about_as_many_steps_as_scipys_cg(A):
    b = systems.rhs(A)
    solution = cbcg(A, b)
    assert_solves(A, solution, b)
    assert solution.method == "cbcg"
    assert abs(solution.iterations - cg_steps(A, b)) <= 8


@pytest.mark.parametrize("name", [name for name, row in PRECONDITIONERS.items() if row.symmetric])
def test_every_symmetric_preconditioner_works(name):
    A = systems.curl_curl() if name == "ams" else systems.blocks(20, ((2, 1), (1, 3)))
    b = systems.rhs(A)
    assert_solves(A, cbcg(A, b, name), b)


def test_the_automatic_choice_keeps_to_the_method():
    A = systems.poisson(60)
    b = systems.rhs(A)
    solution = precondor.solve(A, b, method="cbcg")
    assert_solves(A, solution, b)
    assert all(attempt.candidate.endswith("+cbcg") for attempt in solution.attempts)


def test_a_basis_that_loses_independence_is_shortened():
    A = sp.diags_array(np.tile([1.0, 2.0, 7.0], 50), format="csr")
    b = systems.rhs(A)
    solution = cbcg(A, b, "none")
    assert_solves(A, solution, b)
    assert solution.iterations <= 8


def test_a_wide_spectrum_is_solved_with_the_longest_basis():
    A = sp.diags_array(np.geomspace(1, 1e5, 400), format="csr")
    b = systems.rhs(A)
    solution = precondor.solve(A, b, settings=precondor.Settings("none+cbcg", {"basis": 24}))
    assert_solves(A, solution, b)
    assert [attempt.candidate for attempt in solution.attempts] == ["none+cbcg"]


def test_a_block_takes_fewer_steps_than_one_column():
    A = systems.poisson(40)
    B = np.random.default_rng(1).standard_normal((1600, 8))
    solution = cbcg(A, B)
    np.testing.assert_allclose(solution.x, spsolve(A.tocsc(), B), atol=1e-5)
    assert max(column.iterations for column in solution.columns) < 0.8 * cg_steps(A, B[:, 0])


@pytest.mark.parametrize("A", [systems.poisson(30), systems.hermitian(30)])
def test_a_block_survives_equal_zero_and_early_columns(A):
    b, other = systems.rhs(A), systems.rhs(A, 1)
    eigenvector = np.linalg.eigh(A.toarray())[1][:, 3]
    B = np.column_stack([b, b, 0 * b, eigenvector, other, b + other, 1e-150 * other, A @ b, other[::-1], 1e150 * b])
    solution = cbcg(A, B)
    assert not solution.x[:, 2].any()
    for k in (0, 1, *range(3, 10)):
        assert_solves(A, solution.columns[k], B[:, k])
        assert "in a block of" in solution.columns[k].attempts[0].detail
        assert solution.columns[k].attempts[0].status == "converged"


def test_a_block_may_be_wider_than_the_matrix():
    A, B = systems.line(5), np.random.default_rng(0).standard_normal((5, 8))
    np.testing.assert_allclose(cbcg(A, B).x, np.linalg.solve(A.toarray(), B), atol=1e-7)


def test_two_threads_solve_it_too():
    A = systems.poisson3d(45)
    B = np.column_stack([systems.rhs(A, seed) for seed in range(2)])
    for k, column in enumerate(cbcg(A, B, threads=2).columns):
        assert_solves(A, column, B[:, k])


@pytest.mark.parametrize(
    ("A", "status", "cause"),
    [
        (systems.convection(20), "setup_failed", "symmetric"),
        (sp.csr_array(systems.poisson(20) - 3.1 * sp.eye_array(400)), "breakdown", "not definite"),
    ],
)
def test_an_unsuitable_matrix_is_named(A, status, cause):
    solution = cbcg(A, systems.rhs(A), "none", raise_on_failure=False)
    assert solution.status == status
    assert cause in solution.message


def test_an_unsymmetric_preconditioner_is_refused():
    with pytest.raises(precondor.InputError, match="symmetric preconditioner"):
        cbcg(systems.poisson(5), np.ones(25), "ilut")
