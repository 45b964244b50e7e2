"""The fast path: a factorisation that returns before any scheduler exists, for a small system or one more b."""

import dataclasses
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import structural_rank

import precondor
from benchmarks.trust.reference import reference
from precondor.backends.native import small
from precondor.core import driver
from precondor.matrix.canonical import as_matrix
from tests import systems
from tests.systems import residual


def took_superlu(solution):
    return "SuperLU" in solution.attempts[0].detail


def drawn(seed, n=60, dtype=float):
    random = np.random.default_rng(seed)
    dense = random.normal(size=(n, n)) * (random.random((n, n)) < 0.05) + 4 * np.eye(n)
    dense = dense * np.exp(1j * random.normal(size=(n, n))) if dtype is complex else dense
    return dense[random.permutation(n)] if seed % 2 else dense, random.normal(size=n)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_array, np.asarray])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_small_system_reports_what_its_caller_would_find(seed, layout, dtype):
    dense, b = drawn(seed, dtype=dtype)
    A = layout(dense)
    solution = precondor.solve(A, b)
    assert took_superlu(solution) and solution.status == "converged"
    assert solution.recommendation.ranking[0] == solution.preconditioner == ("lu" if seed else "lu_symmetric")
    assert np.allclose(solution.x, np.linalg.solve(dense, b), rtol=0, atol=1e-14)
    if sp.issparse(A) and dtype is float:
        r = b - A @ solution.x
        assert solution.residual == pytest.approx(np.linalg.norm(r) / np.linalg.norm(b), rel=1e-9)
    assert 0 < solution.backward_error < 1e-15 and solution.error_estimate < 1e-14


def test_the_advice_ranks_all_that_applied_to_the_matrix_that_was_solved():
    A = systems.poisson(8)
    expected, solution = precondor.recommend(A), precondor.solve(A, np.ones((64, 2)))
    A.data[:] = np.arange(A.nnz)
    for each in (pickle.loads(pickle.dumps(solution)), solution, solution.columns[1]):
        assert took_superlu(each) and sorted(each.recommendation.ranking) == sorted(expected.ranking)
        assert each.recommendation is each.recommendation
    assert dataclasses.asdict(solution)["recommendation"]["model"] == "none"


def test_columns_and_starts():
    A, b = drawn(0)
    B = np.column_stack([b, 1j * b[::-1], 1e9 * b])
    solution = precondor.solve(A, B, np.ones((60, 3)))
    assert all(map(took_superlu, solution.columns)) and np.allclose(solution.x, np.linalg.solve(A, B), rtol=1e-12)
    assert solution.columns[0].history[0] == pytest.approx(residual(A, np.ones(60), b))
    good = np.linalg.solve(A, b) * (1 + 1e-12)
    assert precondor.solve(A, b, good).iterations == 0


@pytest.mark.parametrize("decades", range(0, 17, 2))
def test_the_estimate_follows_the_error_until_our_own_factors_take_over(decades):
    random = np.random.default_rng(decades)
    U, V = (np.linalg.qr(random.normal(size=(30, 30)))[0] for _ in range(2))
    A = sp.csr_array(U * np.logspace(0, -decades, 30) @ V)
    b = A @ random.normal(size=30)
    with warnings.catch_warnings(action="ignore"):
        solution = precondor.solve(A, b, raise_on_failure=False)
    assert took_superlu(solution) == (decades <= 12)
    if took_superlu(solution):
        true = reference(A, b).x
        error = max(np.abs(solution.x - true).max() / np.abs(true).max(), 1e-16)
        assert 0.03 < solution.error_estimate / error < 200


def test_the_matching_agrees_with_scipys():
    outcomes = set()
    for seed in range(300):
        random = np.random.default_rng(seed)
        A = sp.csr_array(random.random((12, 12)) < 0.22, dtype=float)
        matrix = as_matrix(A)
        outcomes.add(found := small._can_be_matched(matrix.rows, matrix.diagonal, np.full((5, 12), -1)))
        assert found == (structural_rank(A) == 12)
    assert outcomes == {True, False}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("layout", [sp.csr_array, sp.coo_array])
@pytest.mark.parametrize("name", ["auto", "lu"])
def test_one_more_right_hand_side_gets_the_usual_answer(name, layout, dtype, monkeypatch):
    A, random = layout(systems.convection(20).astype(dtype)), np.random.default_rng(0)
    solver = precondor.Solver(A, preconditioner=name)
    usual = solver.solve(b := random.normal(size=400).astype(dtype))
    monkeypatch.delattr(driver, "SolveLoop")
    quick = solver.solve(b)
    assert np.array_equal(quick.x, usual.x) and residual(A, quick.x, b) < 1e-14
    for field in ("status", "message", "attempts", "iterations", "preconditioner", "error_estimate"):
        assert str(getattr(quick, field)) == str(getattr(usual, field))
    for field in ("residual", "scaled_residual", "backward_error", "history"):
        assert getattr(quick, field) == pytest.approx(getattr(usual, field), rel=1e-9, abs=0)


def test_one_more_right_hand_side_is_corrected_where_the_matrix_calls_for_it():
    A = sp.csr_array(systems.neumann(20) + 1e-11 * sp.eye_array(400))
    solver, random = precondor.Solver(A), np.random.default_rng(0)
    for _ in range(6):
        b = A @ random.normal(size=400)
        quick = solver.solve(b)
    usual, true = solver.solve(list(b)), reference(A, b).x
    assert quick.iterations == usual.iterations > 1
    assert np.array_equal(quick.x, usual.x) and np.abs(quick.x - true).max() < 1e-7 * np.abs(true).max()


def test_an_unusual_right_hand_side_is_solved_or_refused_as_usual():
    A, b = systems.convection(20), np.ones(400)
    solver = precondor.Solver(A)
    for _ in range(5):
        x = solver.solve(b).x
    for size in (1e-300, 1e300, 0.0):
        assert np.allclose(solver.solve(size * b).x, size * x, rtol=1e-12, atol=0)
    assert solver.solve(b, rtol=1e-20).status == "rounding_limit"
    with pytest.raises(precondor.InputError, match=r"b\[3\] is nan"):
        solver.solve(np.where(np.arange(400) == 3, np.nan, b))
