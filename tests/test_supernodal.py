"""The supernodal factorisations, against dense LAPACK."""

import math
import signal
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import precondor
from precondor.compiled.blas import serial_blas
from precondor.compiled.team import Team
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.factor import strict
from precondor.factor.analysis import Analysis
from precondor.factor.supernodal import factorisation
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from tests import systems
from tests.systems import rhs

FORMS = ["definite", "hermitian", "symmetric", "general"]


@pytest.fixture(autouse=True)
def factors(monkeypatch):
    """Sends every size to panels and threads, and lists each factor's dtype, or None where it was given up."""
    made, factorise = [], factorisation.factorise

    def listed(*arguments):
        factor = factorise(*arguments)
        made.append(factor and factor.values.dtype)
        return factor

    monkeypatch.setattr("precondor.cost.work.skeleton", lambda *_: 1e30)
    monkeypatch.setattr("precondor.factor.route.blocks_of", lambda *_: None)
    monkeypatch.setattr(factorisation, "_THREADS_FROM", 0)
    monkeypatch.setattr(factorisation, "factorise", listed)
    return made


def name_for(form):
    return "lu_symmetric" if form == "general" else "cholesky"


def random_matrix(random, form, dtype, n, density, zeros=0.0):
    """A share `zeros` of its diagonal is missing. A cycle through all unknowns keeps it connected."""
    A = (
        sp.random_array((n, n), density=density, random_state=random, dtype=dtype)
        + sp.eye_array(n, k=1)
        + sp.eye_array(n, k=1 - n)
    )
    A.data *= random.choice([-1, 1], A.nnz)
    A = A if form == "general" else A + (A.T if form == "symmetric" else A.conj().T)
    A = sp.tril(A, -1) + sp.triu(A, 1)
    diagonal = abs(A).sum(axis=1) + 0.1 if form == "definite" else random.normal(size=n) * (random.random(n) >= zeros)
    A = sp.csr_array(A + sp.diags_array(diagonal))
    A.eliminate_zeros()
    return A


def built(name, A, budget=None, **fields):
    return candidate(name).build(Setup(as_matrix(A), budget or Budget(), **fields))


def refined(A, solve, b):
    x = solve(b)
    for _ in range(3):
        x = x + solve(b - A @ x)
    return x


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("form", FORMS)
def test_random_patterns_agree_with_lapack_either_way_round_and_in_blocks(form, dtype, factors):
    random = np.random.default_rng(FORMS.index(form))
    sizes = [(2, 1), (3, 0.5), (7, 0.3), *[(60, 0.05)] * 12, (90, 0.9), (300, 0.01), (450, 0.05)]
    for turn, (n, density) in enumerate(sizes):
        A = random_matrix(random, form, dtype, n, density, zeros=turn % 3 / 2)
        system, dense = built(name_for(form), A, threads=1 + turn % 3), A.toarray()
        B = random.normal(size=(n, 5)).astype(dtype) * (1 + 2j if dtype is complex else 1)
        tolerance = 1e-13 * np.linalg.cond(dense)
        for adjoint, M, inverse in ((False, dense, system.inverse), (True, dense.conj().T, system.adjoint())):
            X = np.linalg.solve(M, B)
            assert np.abs(refined(M, inverse, B[:, 0]) - X[:, 0]).max() < tolerance * np.abs(X).max()
            together = refined(M, lambda R, adjoint=adjoint, system=system: system.solve_block(R, adjoint), B)
            assert np.abs(together - X).max() < tolerance * np.abs(X).max()
    assert factors.count(np.dtype(dtype)) >= len(sizes) - 3


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("form", FORMS)
def test_one_panel_is_backward_stable_without_a_diagonal(form, dtype):
    A = random_matrix(np.random.default_rng(5), form, dtype, 120, 0.7, zeros=1)
    x = built(name_for(form), A).inverse(rhs(A))
    assert np.abs(rhs(A) - A @ x).max() < 1e-13 * (abs(A) @ np.abs(x)).max()


@pytest.mark.parametrize("form", FORMS)
def test_any_number_of_threads_gives_the_same_bits(form):
    A = random_matrix(np.random.default_rng(1), form, float, 1500, 0.002)
    answers = [built(name_for(form), A, threads=threads).inverse(rhs(A)) for threads in (1, 2, 5, 2)]
    assert all(np.array_equal(answer, answers[0]) for answer in answers)


@pytest.mark.parametrize("size", [2, 3, 11])
@pytest.mark.parametrize(("name", "dtype"), [("cholesky", float), ("cholesky", complex), ("lu_symmetric", complex)])
def test_a_team_shares_a_large_substitution_either_way_round(name, dtype, size):
    A = sp.block_diag([systems.poisson3d(26), systems.poisson(30)], "csr", dtype)
    skew = sp.triu(A, 1) * (0.2j if dtype is complex else 0.2)
    A += skew + skew.conj().T if name == "cholesky" else skew
    A += 2 * sp.eye_array(A.shape[0])
    system, b = built(name, A, team=Team(size)), rhs(A)
    assert system.threaded
    with system.team.at_work():
        x, y = system.inverse(b), system.adjoint()(b)
    assert systems.residual(A, x, b) < 1e-11
    assert systems.residual(A.conj().T, y, b) < 1e-11
    assert np.array_equal(system.inverse(b), x)  # with no worker to help


@pytest.mark.parametrize("name", ["cholesky", "lu_symmetric"])
@pytest.mark.parametrize("viscosity", [1e-9, 1, 1e10])
def test_a_saddle_point_needs_no_refinement_in_any_units(name, viscosity):
    A = systems.saddle(25)
    units = sp.diags_array(np.where(A.diagonal() == 0, viscosity**-0.5, viscosity**0.5))
    scaled, b = sp.csr_array(units @ A @ units), rhs(A)
    x = units @ built(name, scaled).inverse(units @ b)
    assert systems.residual(A, x, b) < 1e-11


def test_a_matrix_with_no_diagonal_is_eliminated_in_pairs():
    K = systems.convection(20)
    A = sp.block_array([[None, K], [K.T, None]], format="csr")
    assert systems.residual(A, built("cholesky", A).inverse(rhs(A)), rhs(A)) < 1e-10


def test_a_pivot_of_zero_is_delayed(monkeypatch):
    monkeypatch.setattr("precondor.factor.pairing._WEAK", 0.0)
    K = systems.poisson(20)
    A = sp.block_array([[K @ K, sp.eye_array(400)], [sp.eye_array(400), None]], format="csr")
    system = built("cholesky", A)
    assert system.factors.factor.names.shape[1] > 800
    assert systems.residual(A, system.inverse(rhs(A)), rhs(A)) < 1e-13


@pytest.mark.parametrize("form", ["symmetric", "general"])
def test_delayed_pivots_give_the_same_bits_on_any_number_of_threads(form, monkeypatch):
    monkeypatch.setattr(strict, "STRICT", 0.5)
    A = random_matrix(np.random.default_rng(2), form, float, 1500, 0.002, zeros=0.9)
    A = sp.block_diag([systems.queue(150, 0.8)] * 10, format="csr") if form == "general" else A
    made = [strict.factorise(as_matrix(A), Analysis(), threads) for threads in (1, 2, 5, 2)]
    answers = [factors.inverse().forward(rhs(A)) for factors in made]
    assert made[0].factor.names.shape[1] > 1500 and systems.residual(A, answers[0], rhs(A)) < 1e-10
    assert all(np.array_equal(answer, answers[0]) for answer in answers)


def test_delayed_pivots_keep_the_memory_limit():
    A, budget = systems.queue(6000, 0.7), Budget(memory=1e9)
    built("lu_symmetric", A, budget)
    with pytest.raises(Halt, match="delayed pivots"):
        built("lu_symmetric", A, Budget(memory=0.95 * (1e9 - budget.memory)))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(3))
def test_a_singular_block_is_solved_if_consistent_and_named_if_not(seed, form, dtype):
    random = np.random.default_rng(seed)
    floating = systems.neumann(6 + seed) if seed else sp.csr_array(np.ones((9, 9)))
    A = sp.block_diag([random_matrix(random, form, dtype, 70, 0.05), floating], format="csr")
    order = random.permutation(A.shape[0])
    A, names = A[order][:, order], [name_for(form), "lu"]
    b = A @ random.normal(size=len(order))
    with pytest.warns(precondor.PrecondorWarning, match="singular"):
        assert systems.residual(A, precondor.solve(A, b, candidates=names).x, b) < 1e-8
    b += random.normal(size=len(b))
    solution = precondor.solve(A, b, candidates=names, raise_on_failure=False)
    least = np.linalg.lstsq(A.toarray(), b, rcond=None)[0]
    assert solution.status == "inconsistent"
    assert systems.residual(A, solution.x, b) == pytest.approx(systems.residual(A, least, b), rel=1e-5)


def test_cholesky_says_why_it_refuses_a_matrix():
    A = systems.convection(8)
    solution = precondor.solve(A, rhs(A), preconditioner="cholesky", raise_on_failure=False)
    assert solution.status == "setup_failed" and "not symmetric" in solution.message
    assert "cholesky" not in precondor.recommend(A).ranking
    assert "cholesky" in precondor.recommend((1 + 1j) * (A + A.T)).ranking


@pytest.fixture
def always_single(monkeypatch):
    monkeypatch.setattr("precondor.factor.static._SINGLE_FROM", 1)


@pytest.mark.usefixtures("always_single")
@pytest.mark.parametrize(
    ("form", "dtype", "single"), [("definite", float, "f"), ("general", float, "f"), ("symmetric", complex, "F")]
)
def test_single_precision_is_refined_to_double(form, dtype, single, factors):
    A = random_matrix(np.random.default_rng(2), form, dtype, 300, 0.02) + 9 * sp.eye_array(300)
    solution = precondor.solve(A, rhs(A), candidates=[name_for(form)], policy="accuracy")
    assert factors == [np.dtype(single)]
    np.testing.assert_allclose(
        solution.x, np.linalg.solve(A.toarray(), rhs(A)), rtol=0, atol=1e-14 * np.abs(solution.x).max()
    )


@pytest.mark.usefixtures("always_single")
@pytest.mark.parametrize("lowest", [3e-8, 1e-9])
def test_single_precision_is_kept_where_gmres_makes_up_for_it(lowest, factors):
    A = sp.csr_array(systems.poisson3d(14) - (12 * np.sin(np.pi / 30) ** 2 - lowest) * sp.eye_array(14**3))
    x = np.cos(np.arange(14**3))
    solution = precondor.solve(A, A @ x, candidates=["cholesky"])
    assert factors == [np.float32]
    assert np.abs(solution.x - x).max() < 10.0**-solution.trusted_digits <= 1e-3


@pytest.mark.usefixtures("always_single")
@pytest.mark.parametrize("shift", [1e-7, 1e-11])
def test_where_single_precision_does_not_do_double_follows_unasked(shift, factors):
    A = sp.csr_array(systems.neumann(20) @ systems.neumann(20) + shift * sp.eye_array(400))
    b = A @ np.cos(np.arange(400.0))
    solution = precondor.solve(A, b, preconditioner="cholesky", rtol=1e-12)
    assert factors[-1] == np.float64 and len(factors) == 2 and len(solution.attempts) == 1
    assert systems.residual(A, solution.x, b) < 1e-12


@pytest.mark.usefixtures("always_single")
def test_factors_that_are_handed_out_or_much_used_are_in_double_precision(factors):
    A = systems.poisson3d(8)
    for solve in (precondor.splu(A).solve, precondor.preconditioner(A, "cholesky").matvec):
        assert systems.residual(A, solve(rhs(A)), rhs(A)) < 1e-13
    assert precondor.Solver(A, preconditioner="cholesky").solve(rhs(A)).residual < 1e-13
    assert precondor.solve(A, rhs(A), preconditioner="cholesky", max_iterations=1).residual < 1e-13
    assert set(factors) == {np.dtype(float)}


def test_the_memory_that_it_reserves_is_what_it_holds():
    A, budget = systems.poisson3d(22), Budget(memory=1e9)
    built("cholesky", A)
    tracemalloc.start()
    system = built("cholesky", A, budget)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert system.exact and 0.9 * held < 1e9 - budget.memory < 1.15 * held
    with pytest.raises(Halt) as refusal:
        built("cholesky", A, Budget(memory=0.9 * peak))
    assert refusal.value.status == Status.MEMORY_LIMIT


class Overdue(Budget):
    """Runs out of time, or is interrupted, once the elimination is under way."""

    def __init__(self, happen):
        super().__init__()
        self.happen, self.looks = happen, 0

    def spend(self, work):
        self.looks += work == 0
        if self.looks == 2:
            self.happen(self)
        super().spend(work)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("happen", "raised"),
    [
        (lambda budget: setattr(budget, "deadline", -math.inf), Halt),
        (lambda _: signal.default_int_handler(signal.SIGINT, None), KeyboardInterrupt),
    ],
)
def test_the_clock_and_ctrl_c_stop_it_midway_and_leave_nothing_running(happen, raised, threads, factors, monkeypatch):
    monkeypatch.setattr(factorisation, "SLICE_WORK", 1000)
    before = threading.active_count(), threadpool_info()
    with pytest.raises(raised):
        built("cholesky", systems.poisson3d(24), Overdue(happen), threads=threads)
    assert not factors
    assert (threading.active_count(), threadpool_info()[: len(before[1])]) == before


def test_callers_that_overlap_give_the_blas_its_threads_back():
    def counts():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with serial_blas():
        pass
    with threadpool_limits(2, "blas"):
        first, second = serial_blas(), serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


def enclosed_flow(m):
    """Stokes on a staggered grid, whose pressure is fixed only up to a constant; and which unknowns are pressures."""
    difference, one = sp.eye_array(m, m - 1) - sp.eye_array(m, m - 1, k=-1), sp.eye_array(m)
    B = m * sp.hstack([sp.kron(one, difference), sp.kron(difference, one)])
    short, long = systems.line(m - 1), systems.line(m)
    K = m * m * sp.block_diag([sp.kronsum(short, long), sp.kronsum(long, short)])
    A = sp.block_array([[K, B.T], [B, None]], format="csr")
    return A, np.arange(A.shape[0]) >= K.shape[0]


@pytest.mark.parametrize("partners", [True, False])
@pytest.mark.parametrize("m", [40, 55, 70])
def test_small_pivots_hide_neither_a_null_vector_nor_a_slow_mode(m, partners, monkeypatch):
    """Summing the pressures' rows shows that their mean is zero, whatever the penalty."""
    if not partners:
        monkeypatch.setattr("precondor.factor.pairing._WEAK", 0.0)
    A, pressures = enclosed_flow(m)
    b = np.where(pressures, 0, np.random.default_rng(1).normal(size=len(pressures)))
    with pytest.warns(precondor.PrecondorWarning):
        solution = precondor.solve(A, b, candidates=["cholesky", "lu", "ilu_robust"])
    assert systems.residual(A, solution.x, b) < 1e-8
    for penalty in (1e-10, 1e-12, 1e-13):
        with warnings.catch_warnings(record=True, action="always") as caught:
            x = precondor.solve(A - penalty * sp.diags_array(1.0 * pressures), b, time_limit=100).x
        assert caught or abs(x[pressures].mean()) < 1e-3 * np.abs(x).max()


@pytest.mark.usefixtures("always_single")
def test_factors_that_fit_only_in_single_precision_are_made(factors):
    A, budget = systems.poisson3d(24), Budget(memory=1e9)
    built("cholesky", A, budget)
    assert built("cholesky", A, Budget(memory=0.9 * (1e9 - budget.memory)), rounded_for=1).rounded
