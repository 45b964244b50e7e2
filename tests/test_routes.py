"""Bands, diagonal blocks and inherited pivots, against dense LAPACK."""

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor import route, static
from precondor.factor.analysis import Analysis
from precondor.factor.supernodal.factor import Form
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from tests import systems
from tests.factors import alter_set_ups

DTYPES = pytest.mark.parametrize("dtype", [float, complex])


def drawn(rng, shape, dtype=float):
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype is complex else 0)


def irreducible(rng, n, dtype):
    cycle = np.roll(np.eye(n), 1, axis=1)
    return drawn(rng, (n, n), dtype) * ((rng.random((n, n)) < 2 / n) + cycle > 0) + 6 * np.eye(n)


def reducible(rng, sizes, dtype, mixed=False):
    """With `mixed`, rows and columns are shuffled apart, which leaves zeros on the diagonal."""
    n = sum(sizes)
    block = np.repeat(np.arange(len(sizes)), sizes)
    dense = drawn(rng, (n, n), dtype) * (rng.random((n, n)) < 3 / n) * (block[:, None] > block)
    dense += sp.block_diag([irreducible(rng, size, dtype) for size in sizes]).toarray()
    rows = rng.permutation(n)
    return sp.csr_array(dense[rows][:, rng.permutation(n) if mixed else rows])


def banded(rng, n, below, above, dtype):
    return sp.diags_array(
        drawn(rng, (below + above + 1, n), dtype), offsets=range(-below, above + 1), shape=(n, n)
    ).tocsr()


def fixed_boundary(side, dtype=float):
    """The boundary's rows are those of the identity, and its columns are kept."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    inner = np.pad(np.ones((side - 2, side - 2)), 1).ravel()
    return sp.csr_array(sp.diags_array(inner) @ sp.kronsum(line, line) + sp.diags_array(1 - inner)).astype(dtype)


class Sequence:
    """Sets up for one matrix after another, as a Solver does."""

    def __init__(self, name="lu_symmetric"):
        self.candidate, self.analyses, self.matrix = candidate(name), {name: Analysis()}, None

    def __call__(self, A, budget=None):
        self.matrix = as_matrix(A, copy=True, after=self.matrix)
        setup = Setup(self.matrix, budget or Budget(), analyses=self.analyses)
        self.route = self.candidate.analyse(setup)
        return self.candidate.set_up(setup, self.route)


def assert_inverts(system, A):
    dense, B = A.toarray(), drawn(np.random.default_rng(0), (A.shape[0], 3)).astype(A.dtype)
    B = B + 1j * B[::-1] if A.dtype.kind == "c" else B
    tolerance = 1e-12 * np.linalg.cond(dense, 1).real
    for adjoint, inverse in enumerate((system.inverse, system.adjoint())):
        X = np.linalg.solve(dense.conj().T if adjoint else dense, B)
        assert np.abs(inverse(B[:, 0]) - X[:, 0]).max() <= tolerance * np.abs(X).max()
        if system.solve_block:
            assert np.abs(system.solve_block(B, bool(adjoint)) - X).max() <= tolerance * np.abs(X).max()


@pytest.fixture(autouse=True)
def none_is_small(monkeypatch):
    monkeypatch.setattr(route, "_SMALL", 0)


@pytest.fixture
def searches(monkeypatch):
    """One item for each factorisation that had to search for its pivots."""
    calls, factorise = [], static.factorise
    monkeypatch.setattr(static, "factorise", lambda *arguments: calls.append(1) or factorise(*arguments))
    return calls


@pytest.fixture
def by_panels(monkeypatch):
    monkeypatch.setattr(static, "_costs", lambda *_: (2.0, 1.0))


@DTYPES
@pytest.mark.parametrize("mixed", [False, True])
def test_reducible_matrices_are_factorised_and_refactorised(dtype, mixed, searches):
    for seed in range(25):
        rng, build = np.random.default_rng(seed), Sequence()
        A = reducible(rng, rng.choice([1, 1, 1, 2, 5, 20, 35], rng.integers(1, 12)), dtype, mixed)
        for step in range(3):
            system = build(A)
            assert_inverts(system, A)
            assert system.solve_block
            assert build.route.inherited == (step > 0)
            A.data *= rng.uniform(0.8, 1.25, A.nnz)
    assert not searches


@DTYPES
def test_small_blocks_are_solved_around_a_core_of_panels(dtype, by_panels):
    around = 0
    for seed in range(20):
        rng, build = np.random.default_rng(seed), Sequence()
        A = reducible(rng, rng.permutation([1, 1, 1, 1, 3, 40, 20 if seed % 3 == 0 else 2]), dtype, mixed=seed % 2)
        for _ in range(2):
            assert_inverts(build(A), A)
            A.data *= rng.uniform(0.8, 1.25, A.nnz)
        around += bool(build.route.pivots and build.route.panels)
    assert around >= 5


@DTYPES
def test_rows_that_fix_boundary_values_leave_a_symmetric_core(dtype, by_panels):
    A, build = fixed_boundary(12, dtype), Sequence()
    assert_inverts(build(A), A)
    assert build.route.panels.matrix.n == 100
    assert build.route.panels.plan.request.form is Form.HERMITIAN


def test_a_core_in_other_units_is_still_solved(by_panels):
    A = fixed_boundary(12)
    A.data[A.data != 1] *= 1e-30
    x = np.arange(144.0)
    assert np.allclose(Sequence()(A).inverse(A @ x), x, atol=1e-9)


def test_a_shuffled_triangle_has_no_fill():
    rng, line, build = np.random.default_rng(0), sp.eye_array(20) - sp.eye_array(20, k=-1), Sequence()
    A = sp.csr_array(sp.kronsum(line, line))[rng.permutation(400)][:, rng.permutation(400)]
    assert_inverts(build(A), A)
    assert len(build.route.pivots.fixed.skeleton.below.members) == 0


@DTYPES
def test_pivots_that_go_bad_are_replaced(dtype):
    for seed in range(25):
        rng, build = np.random.default_rng(seed), Sequence()
        A = reducible(rng, [1, 4, 30], dtype)
        for _ in range(4):
            if np.linalg.cond(A.toarray()) < 1e8:
                assert_inverts(build(A), A)
            A.data = drawn(rng, A.nnz, dtype) * rng.choice([0, 1e-13, 1], A.nnz, p=[0.02, 0.03, 0.95])


@DTYPES
def test_freely_pivoted_factors_take_blocks_either_way(dtype):
    for seed in range(10):
        A = reducible(np.random.default_rng(seed), [1, 30, 4], dtype, mixed=True)
        assert_inverts(system := Sequence("lu")(A), A)
        assert system.solve_block


def test_once_a_fixed_order_has_failed_the_pattern_goes_straight_to_panels():
    A, build = systems.queue(300, 0.5), Sequence()
    for scale in (1, 2, 3):
        assert np.allclose(build(scale * A).inverse(scale * A @ np.arange(300.0)), np.arange(300), atol=1e-3)
        assert bool(build.route.panels) == (scale > 1)


@pytest.mark.parametrize(("n", "rate"), [(20_000, 0.8), (4000, 0.7), (8000, 0.7), (2500, 0.1), (5000, 1.3)])
def test_a_queue_is_solved_by_the_first_factorisation(n, rate, monkeypatch):
    A, b, built = systems.queue(n, rate), np.eye(1, n, n - 1)[0], alter_set_ups(monkeypatch)
    chances = rate ** (np.arange(n) - (n - 1.0) * (rate > 1))
    for x in (precondor.spsolve(A, b), precondor.solve(A, b, candidates=["lu_symmetric", "lu"]).x):
        assert np.abs(x - chances / chances.sum()).max() < 1e-9
    assert built == ["lu_symmetric"] * 2


def test_very_uneven_barrier_terms_cost_no_accuracy():
    """Both constraints hold a free unknown, and only unknowns at their bounds tell them apart."""
    H, B = sp.diags_array([1e-9, 1e9, 1e9]), sp.csr_array([[1.0, 1, 0], [1, 0, 1]])
    A = sp.block_diag([sp.block_array([[H, B.T], [B, None]])] * 50, format="csr")
    solve, b = Sequence("cholesky")(A).inverse, np.ones(250)
    x = solve(b) + solve(b - A @ solve(b))
    assert (np.abs(b - A @ x) < 1e-13 * (abs(A) @ np.abs(x))).all()


def test_a_stored_zero_that_joins_two_blocks_later_is_noticed():
    rng, build = np.random.default_rng(0), Sequence()
    A = sp.csr_array(irreducible(rng, 40, float))
    upper = A.tocoo().row < A.tocoo().col
    for kept in (~upper, upper | ~upper, ~upper):
        B = sp.csr_array((A.data * kept, A.indices, A.indptr))
        assert_inverts(build(B), B)


def test_a_matching_is_kept_while_it_stays_good(by_panels):
    rng, build = np.random.default_rng(0), Sequence()
    A = sp.csr_array(np.roll(irreducible(rng, 60, float), 7, axis=0))
    build(A)
    matched = build.route.panels.plan.request.arrangement.columns
    A.data *= rng.uniform(0.5, 2, A.nnz)
    assert_inverts(build(A), A)
    assert build.route.panels.plan.request.arrangement.columns is matched
    A.data = drawn(rng, A.nnz) * 10 ** rng.uniform(-3, 0, A.nnz)
    assert_inverts(build(A), A)
    assert build.route.panels.plan.request.arrangement.columns is not matched


@DTYPES
@pytest.mark.parametrize(("below", "above"), [(1, 1), (2, 2), (1, 3), (4, 1), (9, 7)])
def test_bands_go_to_lapack(below, above, dtype):
    for seed in range(4):
        A, build = banded(np.random.default_rng(seed), 70, below, above, dtype), Sequence()
        A = sp.csr_array(A + 4 * sp.eye_array(70)) if below != above else A
        assert_inverts(build(A), A)
        assert build.route.band == (below, above)


@pytest.mark.parametrize("name", ["auto", "lu_symmetric", "cholesky"])
@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
def test_a_singular_band_is_solved_where_it_is_consistent(name, capfd):
    difference = sp.eye_array(99, 100) - sp.eye_array(99, 100, k=1)
    A = sp.csr_array(difference.T @ difference)
    assert precondor.solve(A, A @ np.sin(np.arange(100)), preconditioner=name).converged
    assert not precondor.solve(A, np.ones(100), preconditioner=name, raise_on_failure=False).solved
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
def test_a_block_that_becomes_singular_is_passed_over():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A = reducible(rng, [1, 25, 2, 1], float)
        solver, x = precondor.Solver(A), drawn(rng, 29)
        solver.solve(A @ x)
        row = rng.integers(29)
        A.data[A.indptr[row] : A.indptr[row + 1]] = 0
        solver.update(A)
        assert solver.solve(A @ x).converged


@pytest.mark.parametrize("A", [banded(np.random.default_rng(0), 300, 2, 2, float), fixed_boundary(15)])
@pytest.mark.parametrize(
    ("limit", "status"),
    [({"memory": 5000}, Status.MEMORY_LIMIT), ({"deadline": 0}, Status.TIME_LIMIT), ({"rival": 1}, Status.ABANDONED)],
)
def test_shortcuts_keep_the_limits(A, limit, status):
    build = Sequence()
    build(A)
    with pytest.raises(Halt) as halt:
        build(A, Budget(**limit))
    assert halt.value.status == status


@pytest.mark.parametrize("name", ["auto", "lu_symmetric"])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_solver_refactorises_where_that_is_cheap(name, transpose, searches):
    rng = np.random.default_rng(0)
    A, b = reducible(rng, [1, 60, 3], float), drawn(rng, 64)
    solver = precondor.Solver(A, preconditioner=name)
    for _ in range(3):
        A.data *= rng.uniform(0.8, 1.25, A.nnz)
        solver.update(A)
        solution = solver.solve(b, transpose=transpose)
        assert [(attempt.iterations, attempt.detail) for attempt in solution.attempts] == [(1, "")]
        assert np.allclose((A.T if transpose else A) @ solution.x, b)
    assert not searches


def test_indices_that_were_changed_in_place_are_noticed():
    rng = np.random.default_rng(0)
    A, b = reducible(rng, [30], float), drawn(rng, 30)
    solver = precondor.Solver(A)
    solver.solve(b)
    A.indices[:] = (A.indices + 1) % 30
    solver.update(A)
    assert np.allclose(A @ solver.solve(b).x, b)
