"""Each preconditioner against its definition, and against Xabclib's iteration counts."""

import csv

import numpy as np
import pyamg
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import precondor
from precondor.preconditioners.candidates import CANDIDATES, XABCLIB
from tests import systems
from tests.systems import assert_solves, residual, rhs


def dense_inverse(A, name):
    return precondor.preconditioner(A, name) @ np.eye(A.shape[0])


def test_iteration_counts_agree_with_xabclib(test_data):
    rows = list(csv.DictReader((test_data / "xabclib_counts.csv").read_text().splitlines()))
    assert len(rows) > 40
    for row in rows:
        if row["matrix"].startswith("convdiff"):
            A = systems.convection(64)
        else:
            A = precondor.read_matrix(next(test_data.glob(f"suitesparse/MM/*/{row['matrix'].split('/')[-1]}.tar.gz")))
        b = A @ np.ones(A.shape[0])
        solution, expected = (precondor.solve(A, b, preconditioner=row["preconditioner"]), int(row["iterations"]))
        assert_solves(A, solution, b)
        assert abs(solution.iterations - expected) <= max(2, 0.05 * expected), row


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", CANDIDATES)
def test_every_candidate_agrees_with_spsolve(name, is_complex):
    A = systems.hermitian(14) if is_complex and name != "amg_rs" else systems.poisson(14)
    A = {"schur": systems.saddle(9), "block_ilu0": systems.blocks(9, [[0, 1], [2, 0.5]])}.get(name, A)
    b = rhs(A) * (1 + 2j if is_complex else 1)
    solution = precondor.solve(A, b, preconditioner=name, rtol=1e-11)
    assert_solves(A, solution, b, 1e-11)
    np.testing.assert_allclose(solution.x, spla.spsolve(A.astype(b.dtype), b), atol=1e-6)


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_simple_ones_are_what_their_formulas_say(dtype):
    A = systems.scattered(40, 1, 0.25, dtype)
    dense = A.toarray()
    L, D, U = np.tril(dense, -1), np.diag(np.diag(dense)), np.triu(dense, 1)
    pivots = np.diag(dense).copy()
    for i in range(40):
        pivots[i] -= (dense[i, :i] * dense[:i, i] / pivots[:i]).sum()
    E = np.diag(pivots)
    for name, M in (
        ("jacobi", D),
        ("gauss_seidel", (D + L) @ np.linalg.inv(D) @ (D + U)),
        ("ilu0_diagonal", (E + L) @ np.linalg.inv(E) @ (E + U)),
    ):
        np.testing.assert_allclose(dense_inverse(A, name) @ M, np.eye(40), atol=1e-12)
    M = np.linalg.inv(dense_inverse(A, "ilu0"))
    np.testing.assert_allclose(M[dense != 0], dense[dense != 0], atol=1e-11)
    assert np.abs(M - dense).max() > 1e-3


def test_block_ilu0_matches_the_matrix_on_its_blocks():
    A = systems.blocks(5, [[0, 1, 2], [3, 0, 1], [1, 1, 0]])
    M, stored = (
        np.linalg.inv(dense_inverse(A, "block_ilu0")),
        np.kron(systems.poisson(5).toarray() != 0, np.ones((3, 3))) > 0,
    )
    np.testing.assert_allclose(M[stored], A.toarray()[stored], atol=1e-11)


@pytest.mark.parametrize("name", ["amg_rs", "amg_sa"])
def test_multigrid_does_not_slow_down_with_the_grid(name):
    steps = [
        precondor.solve(A, np.ones(A.shape[0]), preconditioner=name).iterations for A in map(systems.poisson, (30, 150))
    ]
    assert steps[1] <= steps[0] + 5 <= 20


def test_multigrid_repeats_and_leaves_the_global_generator_alone():
    A, before = systems.poisson(40), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (precondor.preconditioner(A, "amg_sa") @ np.ones(1600) for _ in range(2))
    assert np.array_equal(first, second)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_plane_elasticity_needs_no_hints():
    A, modes = pyamg.gallery.linear_elasticity((40, 40))
    A, b = sp.csr_array(A), np.ones(A.shape[0])
    scalar, detected, told = (
        precondor.solve(A, b, preconditioner="amg_sa+cg", **hints).iterations
        for hints in ({"block_size": 1}, {}, {"block_size": 2, "near_null": modes})
    )
    assert detected <= told + 2 < scalar / 2
    assert told <= 20


@pytest.mark.filterwarnings("ignore:.*with the rows scaled")  # a named preconditioner stops on the plain residual
@pytest.mark.parametrize("name", ["ilu_robust", "lu", "lu_symmetric"])
@pytest.mark.parametrize("seed", range(6))
def test_zero_diagonals_and_bad_scaling(name, seed):
    random = np.random.default_rng(seed)
    left, right = (sp.diags_array(10 ** random.uniform(-6, 6, 300)) for _ in range(2))
    A = sp.csr_array(left @ systems.scattered(300, seed, 0.01)[random.permutation(300)] @ right)
    assert residual(A, precondor.solve(A, rhs(A), preconditioner=name).x, rhs(A)) <= 1e-8
    assert_solves(A, precondor.solve(A, rhs(A), candidates=[name], error_limit=np.inf), rhs(A))


@pytest.mark.parametrize("name", ["ilu0", "ilu0_diagonal"])
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_incomplete_factorisation_takes_a_missing_diagonal_as_zero(name, dtype):
    order = np.argsort(np.append(np.arange(36), 6 * np.arange(30) // 5 + 1.5))  # each constraint after its unknowns
    A = sp.csr_array(systems.saddle(6).astype(dtype)[order][:, order])
    entries = A.tocoo()
    places = np.append(entries.row, range(66)), np.append(entries.col, range(66))
    stored, b = sp.csr_array((np.append(entries.data, np.zeros(66)), places)), rhs(A)
    stored.sum_duplicates()
    assert stored.nnz == A.nnz + 30
    np.testing.assert_array_equal(precondor.preconditioner(A, name) @ b, precondor.preconditioner(stored, name) @ b)
    assert_solves(A, precondor.solve(A, b, candidates=[name]), b)


@pytest.mark.parametrize("name", ["ilu0", "ilu0_diagonal"])
def test_a_missing_diagonal_that_elimination_leaves_zero_is_named(name):
    solution = precondor.solve(systems.saddle(6)[::-1, ::-1], np.ones(66), preconditioner=name, raise_on_failure=False)
    assert solution.status == "setup_failed"
    assert "pivot of row 0" in solution.message


@pytest.mark.parametrize("name", XABCLIB[1:3])
def test_a_missing_diagonal_is_named(name):
    solution = precondor.solve(systems.saddle(6), np.ones(66), preconditioner=name, raise_on_failure=False)
    assert solution.status == "setup_failed"
    assert "row 36" in solution.message


@pytest.mark.parametrize("name", ["auto", "jacobi", "gauss_seidel", "ilu0", "amg_rs", "amg_sa"])
def test_for_cg_the_operator_is_symmetric_and_plugs_into_scipy(name):
    A = systems.poisson(12) @ systems.poisson(12) + 20 * systems.poisson(12)
    M = precondor.preconditioner(A, name, method="cg")
    dense = M @ np.eye(144)
    np.testing.assert_allclose(dense, dense.T, atol=1e-12)
    x, info = spla.cg(A, np.ones(144), M=M, rtol=1e-9)
    assert info == 0
    assert systems.residual(A, x, np.ones(144)) < 1e-8


def test_the_operator_keeps_units_takes_complex_vectors_and_has_an_adjoint():
    A, x = 1e150 * systems.convection(8), np.arange(64) * (1 + 1j)
    M = precondor.preconditioner(A, "lu")
    np.testing.assert_allclose(M @ (A @ x), x, atol=1e-10)
    np.testing.assert_allclose(M.rmatvec(A.T @ x), x, atol=1e-10)
    with pytest.raises(precondor.InputError, match="row 16 has no diagonal"):
        precondor.preconditioner(systems.saddle(4), "jacobi")
