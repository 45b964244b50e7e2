"""What an answer promises. Errors are measured against solutions refined in extended precision."""

import logging
import tracemalloc
import warnings
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from benchmarks.trust import systems as hard
from benchmarks.trust.reference import error_of, reference
from precondor.advisor.forecast import Forecast
from precondor.backends.native.backend import Native
from precondor.core import check, loop
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.options import Options
from precondor.cost.budget import Budget
from precondor.krylov.residual import exact_residual
from precondor.matrix.canonical import as_matrix
from tests import systems
from tests.systems import assert_solves, residual, rhs

LEAST = 4 - 4 * np.cos(np.pi / 31)  # eigenvalue of the 30² Laplacian
SECOND_DIFFERENCE = sp.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(2998, 3000))
AT_THE_FLOOR = {
    "chain": (systems.line(60_000), np.sin(np.pi * np.arange(1, 60_001) / 60_001)),
    "smoother": (sp.eye_array(3000) + 1e10 * SECOND_DIFFERENCE.T @ SECOND_DIFFERENCE, np.sin(np.arange(3000) / 300)),
    "shift": (systems.poisson(30) - (LEAST - 1e-11) * sp.eye_array(900), np.ones(900)),
    "complex shift": (systems.poisson(30) - (LEAST - 1e-11j) * sp.eye_array(900), np.ones(900) + 0j),
}
NEARLY_NEUMANN = sp.csr_array(hard.network(14, 3) + 1e-9 * sp.eye_array(14**3))
SLOW_MODES = {
    "nearly Neumann": NEARLY_NEUMANN,
    "signless": abs(NEARLY_NEUMANN) + 1e-9 * sp.eye_array(14**3),
    "units": systems.poisson(70) @ sp.diags_array(np.where(np.arange(4900) % 2, 1e8, 1.0)),
    "wells": hard.markov_wells(60, 2, 10, 3).A,
    "Maxwell": hard.maxwell(6, 1e-6).A,
    "interior point": hard.interior_point(40, 1e4, np.random.default_rng(0)),
}


def unraised(A, b, **options):
    return precondor.solve(A, b, raise_on_failure=False, **options)


def error(A, b, solution):
    return error_of(solution.x, reference(sp.csr_array(A), b).x)


def backward_error(A, b, x):
    return (np.abs(b - A @ x) / (abs(A) @ np.abs(x) + np.abs(b))).max()


@pytest.mark.parametrize("name", AT_THE_FLOOR)
def test_at_the_floor_x_is_handed_over_at_once(name):
    A, b = AT_THE_FLOOR[name]
    A = sp.csr_array(A)
    solution, truth = precondor.solve(A, b), reference(A, b)
    assert (solution.status, solution.solved, solution.converged) == ("rounding_limit", True, False)
    assert 1e-8 < residual(A, solution.x, b) <= 10 * residual(A, truth.lu_x, b)
    assert error_of(solution.x, truth.x) <= min(1e-3, 100 * solution.error_estimate)
    assert len({attempt.candidate for attempt in solution.attempts}) <= 3
    assert "can be trusted" in solution.message


@pytest.mark.parametrize("name", ["lu", "lu_symmetric", "ilu0+cg"])
def test_a_named_preconditioner_stops_at_the_floor_too(name):
    A, b = AT_THE_FLOOR["shift"]
    solution = precondor.solve(A, b, preconditioner=name)
    assert (solution.status, solution.error_estimate) == ("rounding_limit", None)
    assert error(A, b, solution) <= 1e-2


@pytest.mark.parametrize("name", SLOW_MODES)
def test_slow_modes_that_b_barely_excites_are_found(name):
    A = sp.csr_array(SLOW_MODES[name])
    solution = precondor.solve(A, b := rhs(A), model="default")
    assert_solves(A, solution, b)
    assert error(A, b, solution) <= min(1e-3, 100 * solution.error_estimate)
    assert solution.backward_error == pytest.approx(backward_error(A, b, solution.x), rel=1e-6)
    assert len(solution.history) == solution.iterations + 1 == 1 + sum(each.iterations for each in solution.attempts)


def test_the_error_limit_decides_how_far_it_goes():
    A, b, only = NEARLY_NEUMANN, rhs(NEARLY_NEUMANN), ["jacobi+cg"]
    off, usual, strict = (precondor.solve(A, b, candidates=only, error_limit=limit) for limit in (np.inf, None, 1e-10))
    assert error(A, b, off) > 0.1 and off.error_estimate > 1e-3
    assert error(A, b, usual) <= 1e-3 and error(A, b, strict) <= 1e-10
    assert off.iterations < usual.iterations < strict.iterations
    with pytest.raises(precondor.InputError, match="error_limit"):
        precondor.solve(A, b, error_limit=-1)


def test_an_error_that_cannot_be_mended_is_a_warning():
    A, b = NEARLY_NEUMANN, rhs(NEARLY_NEUMANN)
    steps = precondor.solve(A, b, preconditioner="jacobi+cg").iterations
    with pytest.warns(precondor.PrecondorWarning, match="digit") as heard:
        solution = precondor.solve(A, b, candidates=["jacobi+cg"], max_iterations=steps + 1)
    assert (solution.status, solution.converged, solution.solved) == ("inaccurate", True, True)
    assert solution.error_estimate > 1e-3 and error(A, b, solution) > 1e-3
    assert heard[0].filename == __file__


@pytest.mark.parametrize("candidates", ["all", ["amg_sa+cg"], ["lu_symmetric"]])
def test_a_guess_with_a_small_residual_is_checked_too(candidates):
    A, b = NEARLY_NEUMANN, rhs(NEARLY_NEUMANN)
    guess = precondor.solve(A, b, preconditioner="jacobi+cg")
    assert guess.status == "converged" and error(A, b, guess) > 0.1
    assert error(A, b, precondor.solve(A, b, guess.x, candidates=candidates)) <= 1e-3


@pytest.fixture
def probes(monkeypatch):
    made, real = [], check.by_probe
    monkeypatch.setattr(check, "by_probe", lambda *given, **named: made.append(1) or real(*given, **named))
    return made


@pytest.mark.parametrize(
    ("A", "b"),
    [(systems.poisson3d(24), np.ones(24**3)), (systems.convection(60) + sp.eye_array(3600), np.cos(np.arange(3600)))],
    ids=["x proves an M-matrix", "dominant"],
)
def test_a_proof_spares_the_probe(A, b, probes):
    solution = precondor.solve(A, b, candidates=["ilu0"])
    assert not probes and solution.iterations == precondor.solve(A, b, preconditioner="ilu0").iterations
    assert error(A, b, solution) <= 10.0**-solution.trusted_digits and solution.trusted_digits >= 6
    assert 0.1 < solution.error_estimate / error(A, b, solution) < 100


@pytest.mark.parametrize("name", ["nearly Neumann", "signless"])
@pytest.mark.parametrize("candidates", [["ilu0+cg"], ["lu_symmetric"]])
def test_one_probe_serves_every_right_hand_side(name, candidates, probes):
    A = sp.csr_array(SLOW_MODES[name])
    B = np.column_stack([rhs(A, seed) for seed in range(6)])
    solution = precondor.solve(A, B, candidates=candidates)
    assert len(probes) == 1
    assert all(error(A, b, column) <= 1e-3 for b, column in zip(B.T, solution.columns, strict=True))
    assert solution.error_estimate == max(column.error_estimate for column in solution.columns)


@pytest.mark.parametrize("name", [*SLOW_MODES, "easy"])
def test_the_accuracy_policy_matches_refined_lu(name):
    A = sp.csr_array(SLOW_MODES.get(name, systems.poisson3d(16)))
    solution, truth = precondor.solve(A, rhs(A), policy="accuracy", model="default"), reference(A, rhs(A))
    assert error_of(solution.x, truth.x) <= max(error_of(truth.lu_x, truth.x), 1e-14)


@pytest.mark.parametrize("options", [{}, {"model": "default"}, {"preconditioner": "lu"}])
@pytest.mark.parametrize("unit", np.geomspace(1e-3, 1e3, 31))
def test_a_residual_that_cancels_to_zero_proves_nothing(unit, options):
    solution = unraised(unit * np.arange(1.0, 10).reshape(3, 3), [1, 1, 2], **options)
    assert (solution.status, solution.solved) == ("inconsistent", False)
    assert np.abs(solution.x).max() < 1e4 / unit


def test_a_singular_matrix_has_no_estimate():
    A = systems.neumann(50)
    for options in ({}, {"candidates": ["jacobi+cg"]}, {"null_space": np.ones(2500)}):
        solution = precondor.solve(A, rhs(A), **options)
        assert (solution.status, solution.error_estimate) == ("converged", None)
    hidden = sp.csr_array((D := sp.diags_array(np.linspace(1, 3, 2500))) @ A @ D)
    for candidates in (["lu_symmetric"], ["jacobi+cg"]):
        with pytest.warns(precondor.PrecondorWarning, match="singular to working precision"):
            solution = precondor.solve(hidden, rhs(hidden), candidates=candidates)
        assert (solution.status, solution.error_estimate) == ("converged", None)


def test_a_tiny_shift_does_not_pass_for_a_singular_matrix():
    A, b = sp.csr_array(systems.neumann(30) + 1e-13 * sp.eye_array(900)), np.ones(900) + np.arange(900) % 2
    solution = precondor.solve(A, b)
    assert solution.status == "rounding_limit"
    assert error(A, b, solution) <= 1e-3


def test_a_graded_x_is_solved_for_though_the_condition_number_is_past_all_bounds():
    A, b = systems.line(80, 0.0, 1.0, -1.7), np.ones(80)
    solution = precondor.solve(A, b)
    assert solution.status == "rounding_limit"
    np.testing.assert_allclose(solution.x, (1.7 ** np.arange(80, 0, -1) - 1) / 0.7, rtol=1e-12)


@pytest.mark.parametrize("growth", [1.05, 1.15, 1.3, 1.6])
def test_a_residual_at_rounding_level_is_not_enough_where_errors_grow_along_a_chain(growth):
    """From 1.3 on, one rounding of the entries moves this x by more than its size."""
    A, guess = systems.line(150, 0.0, 1.0, -growth), np.random.default_rng(0).normal(size=150)
    with warnings.catch_warnings(record=True, action="always") as heard:
        solution = unraised(A, A @ np.ones(150), x0=guess, candidates=["ilu0", "lu"])
    if growth < 1.3:
        assert not heard and np.abs(solution.x - 1).max() <= 10.0**-solution.trusted_digits <= 1e-3
    else:
        assert "singular to working precision" in solution.message and solution.trusted_digits is None
        assert bool(heard) == solution.solved


def test_a_named_preconditioner_takes_its_usual_steps_and_says_what_they_are_worth():
    penalty = np.r_[np.full(40, 1e20), np.zeros(1560)]
    with pytest.warns(precondor.PrecondorWarning, match="rows scaled"):
        solution = precondor.solve(systems.poisson(40) + sp.diags_array(penalty), 1 + penalty, preconditioner="none")
    assert (solution.status, solution.iterations, solution.error_estimate) == ("inaccurate", 1, None)


@pytest.mark.parametrize("M", [None, sp.eye_array(10_000)])
def test_info_speaks_of_the_rounded_x(M):
    A, b = systems.poisson(100).astype(np.float32), np.ones(10_000, np.float32)
    for rtol in (1e-6, 1e-3):
        x, info = precondor.cg(A, b, rtol=rtol, M=M)
        assert x.dtype == np.float32
        assert (info == 0) == (residual(A, x.astype(float), b) <= rtol) == (rtol == 1e-3)


@pytest.mark.filterwarnings("ignore:.*A is singular")
@pytest.mark.parametrize("name", ["auto", "none", "none+bicgstab", "ilu_robust", "lu"])
def test_an_unsolved_x_is_finite(name):
    for seed in range(25):
        random = np.random.default_rng(seed)
        A = sp.random_array((12, 12), density=0.2, random_state=random, format="csr")
        A.data = 10 ** random.uniform(-100, 100, A.nnz)
        with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
            patch.setattr("warnings.warn", lambda *_, **__: None)
            solution = unraised(A, 10 ** random.uniform(-100, 100, 12), preconditioner=name)
        assert np.isfinite(solution.x).all()


@pytest.mark.parametrize("layout", ["csr", "coo"])
@pytest.mark.parametrize("kept", [False, True])
def test_the_residual_is_the_callers_own_in_any_order_of_entries(layout, kept):
    A, b = sp.coo_array(AT_THE_FLOOR["shift"][0]), np.ones(900)
    order = np.lexsort((np.random.default_rng(0).random(A.nnz), A.row))
    A = sp.coo_array((A.data[order], (A.row[order], A.col[order])), shape=A.shape)
    if layout == "csr":
        A = sp.csr_array((A.data, A.col, np.searchsorted(A.row, np.arange(901))), shape=A.shape)
    solution = precondor.Solver(A).solve(b) if kept else precondor.solve(A, b)
    assert solution.residual == pytest.approx(residual(A, solution.x, b), rel=1e-10)


@pytest.mark.parametrize("unit", [1, 1 + 2j])
def test_the_exact_residual_agrees_with_rational_arithmetic(unit):
    A = as_matrix(unit * systems.scattered(30, 0, 0.3))
    x = np.random.default_rng(0).normal(size=30) * unit**2
    b, dense = A.csr @ x, A.csr.toarray()
    for i, found in enumerate(exact_residual(A.rows, b, x)):
        a, c = ([(Fraction(v.real), Fraction(v.imag)) for v in each] for each in (dense[i], x))
        real = Fraction(b[i].real) - sum(p[0] * q[0] - p[1] * q[1] for p, q in zip(a, c, strict=True))
        imaginary = Fraction(b[i].imag) - sum(p[0] * q[1] + p[1] * q[0] for p, q in zip(a, c, strict=True))
        assert found == pytest.approx(complex(real, imaginary), rel=1e-9, abs=0)


def advised(A, forecasts, **options):
    advice = precondor.Recommendation(list(forecasts), [], "test", forecasts)
    driver = Driver(Native(as_matrix(A), Options(**options)), 1, advice)
    return solve_column(driver, np.ones(A.shape[0]), None, Budget())


@pytest.mark.parametrize("name", ["jacobi+cg", "jacobi+bicgstab", "jacobi"])
def test_a_run_that_was_set_aside_resumes_at_its_very_step(name):
    A = systems.poisson3d(24)
    solution = advised(A, {name: Forecast(0, 1e-4, 0), "lu": Forecast(1e-3, 1e-5, 0)}, restart=30)
    alone = precondor.solve(A, np.ones(24**3), preconditioner=name)
    assert [(each.candidate, each.status) for each in solution.attempts[:2]] == [
        (name, "abandoned"),
        ("lu", "abandoned"),
    ]
    assert "resumed" in solution.attempts[-1].detail
    assert solution.iterations == alone.iterations
    assert np.array_equal(solution.x, alone.x)


def test_a_long_wait_is_announced_once(monkeypatch, caplog):
    monkeypatch.setattr(loop, "_LONG_WAIT", 1e6)
    with caplog.at_level(logging.WARNING, "precondor"):
        precondor.solve(systems.poisson(20), np.ones(400))
        assert not caplog.records
        precondor.solve(systems.poisson(70), np.ones(4900), candidates=["none"])
    assert ["time_limit" in record.message for record in caplog.records] == [True]


def test_a_long_wait_names_the_quicker_way_that_did_not_fit(monkeypatch, caplog):
    monkeypatch.setattr(loop, "_LONG_WAIT", 1e6)
    with caplog.at_level(logging.WARNING, "precondor"):
        precondor.solve(systems.poisson(70), np.ones(4900), candidates=["cholesky", "none"], memory_limit=2e6)
    assert ["cholesky needs a memory_limit of" in record.message for record in caplog.records] == [True]


def test_a_failure_names_the_factorisation_that_did_not_fit():
    A = systems.poisson3d(16) - 3 * sp.eye_array(4096)
    solution = unraised(A, np.arange(4096.0), candidates=["lu", "jacobi"], memory_limit=2e6, max_iterations=500)
    assert not solution.solved
    assert "higher memory_limit" in solution.message


def test_a_factorisation_that_would_pass_the_time_limit_leaves_the_time_to_others(monkeypatch):
    monkeypatch.setattr("precondor.cost.budget.WORK_SECONDS", 1.0)
    solution = precondor.solve(systems.poisson(20), np.ones(400), candidates=["lu_symmetric", "ilu0"], time_limit=900)
    assert [each.status for each in solution.attempts] == ["time_limit", "converged"]


@pytest.mark.filterwarnings("ignore:.*A is singular")
def test_the_last_bits_of_b_amplified_are_no_solution():
    A = sp.block_diag([systems.poisson(5), systems.neumann(2)], "lil")
    A[[25]] = A[[3]]
    A[25, 25] = 1e-30
    b = rhs(A := A.tocsr())
    b[25] = np.nextafter(b[3], np.inf)
    solution = unraised(A, b)
    assert solution.solved and residual(A, solution.x, b) <= 1e-8 and np.abs(solution.x).max() < 10


@pytest.mark.parametrize("null_space", [None, np.ones(400)])
@pytest.mark.parametrize("excess", [1e-7, 1e-6, 1e-4])
def test_a_huge_null_part_does_not_raise_the_floor(null_space, excess):
    A = sp.csr_array(sp.diags_array(np.random.default_rng(0).uniform(1, 2, 400)) @ systems.neumann(20))
    solution = unraised(A, rhs(A) + excess, candidates=["lu"], null_space=null_space)
    assert solution.status == "inconsistent"
    assert np.abs(solution.x).max() < 1e4


def test_a_neumann_problem_can_end_at_the_floor():
    A = sp.csr_array(systems.line(60_000) - sp.diags_array(np.r_[1.0, np.zeros(59_998), 1.0]))
    solution = precondor.solve(A, b := np.cos(np.pi * (np.arange(60_000) + 0.5) / 60_000))
    assert (solution.status, solution.error_estimate) == ("rounding_limit", None)
    assert error_of(solution.x, b / (2 * np.sin(np.pi / 120_000)) ** 2) < 1e-6


def test_one_weak_ground_is_not_taken_for_none():
    A = sp.csr_array(systems.neumann(100) + sp.diags_array(np.r_[1e-9, np.zeros(9999)]))
    assert error(A, rhs(A), precondor.solve(A, rhs(A), candidates=["amg_sa+cg"])) <= 1e-3


def test_an_entry_that_underflows_counts():
    assert not unraised(sp.diags_array([1.0, 1e70]), [1e-260, 1e-260]).converged


def test_an_infinite_tolerance_is_met_at_once():
    x, info = precondor.cg(systems.poisson(5), np.full(25, 1e-10), atol=np.inf, M=sp.eye_array(25))
    assert (info, x.any()) == (0, False)


def test_a_callback_that_stops_on_the_last_step_is_not_called_again():
    heard = []
    with pytest.warns(precondor.PrecondorWarning, match="asked to stop"):
        precondor.solve(
            NEARLY_NEUMANN,
            rhs(NEARLY_NEUMANN),
            candidates=["jacobi+cg"],
            callback=lambda _, size: heard.append(size) or size <= 1e-8,
        )
    assert sum(size <= 1e-8 for size in heard) == 1


def test_columns_keep_their_guesses_past_the_time_limit():
    A, X = systems.poisson(40), np.random.default_rng(0).uniform(1, 2, (1600, 4))
    with pytest.warns(precondor.PrecondorWarning, match="the time limit passed"):
        solution = unraised(A, A @ X, x0=X, time_limit=0)
    assert solution.converged
    assert np.array_equal(solution.x, X)


def test_no_column_is_begun_after_the_time_limit():
    B = np.ones((1600, 500))
    B[:, -1] = 0
    solution = unraised(systems.poisson(40), B, time_limit=0)
    assert [column.status for column in solution.columns] == ["time_limit"] * 499 + ["converged"]
    assert sum(len(column.attempts) for column in solution.columns) == 1


@pytest.mark.parametrize(("limit", "status"), [(4e6, "memory_limit"), (9e6, "converged")])
def test_the_memory_limit_counts_every_column_of_x(limit, status):
    A, B = systems.poisson(40), np.random.default_rng(0).normal(size=(1600, 500))
    unraised(A, B[:, :10], memory_limit=limit)
    tracemalloc.start()
    solution = unraised(A, B, memory_limit=limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= limit
    assert solution.status == status
    assert not solution.solved or residual(A, solution.x, B) <= 1e-8


def test_update_orders_a_pattern_once(monkeypatch):
    from precondor.factor.ordering import MinimumDegree

    orders, begin = [], MinimumDegree.__init__
    monkeypatch.setattr(MinimumDegree, "__init__", lambda *given, **named: orders.append(1) or begin(*given, **named))
    A, random = systems.convection(30), np.random.default_rng(0)
    solver = precondor.Solver(A, preconditioner="lu_symmetric")
    for _ in range(3):
        solver.update(A := sp.csr_array(sp.diags_array(10 ** random.uniform(-1, 1, 900)) @ A))
        solution = solver.solve(np.ones(900))
        assert "reused" not in solution.attempts[-1].detail
        assert_solves(A, solution, np.ones(900))
    assert len(orders) == 1


def test_the_constant_mode_is_found_where_b_barely_excites_it():
    n = 21**3
    A, b = sp.csr_array(hard.network(21, 3) + 1e-11 * sp.eye_array(n)), np.zeros(n)
    b[[100, 5000]] = 1, 1e-8 - 1
    solution = precondor.solve(A, b, candidates=["none+cg"])
    assert solution.x.mean() == pytest.approx(1e-8 / n / 1e-11, rel=1e-2)


@pytest.mark.parametrize("number", [23, 32, 34])
def test_jittered_factors_promise_no_digit_that_their_jitter_hides(test_data, number):
    """These circuits have a mode that a jitter of 2e-13 swamps, so a correction by such factors is small, and wrong."""
    A, b = precondor.read_system(test_data / f"suitesparse/MM/Sandia/oscil_dcop_{number}.tar.gz")
    solution = unraised(A, b)
    assert solution.solved or number != 34
    if solution.trusted_digits is not None:
        assert error_of(solution.x, reference(A, b).x) <= 10.0**-solution.trusted_digits
