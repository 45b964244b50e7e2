"""The promises of an answer, on the kinds of system that a small residual hides."""

import zlib

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from benchmarks.trust import traps
from precondor.core import condition
from tests import hard, systems
from tests.factors import alter_set_ups

RANDOM = np.random.default_rng


def unraised(A, b, **options):
    return precondor.solve(A, b, raise_on_failure=False, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", traps.KINDS)
def test_a_solved_x_has_the_digits_that_it_is_said_to(kind, seed):
    trap = traps.KINDS[kind](RANDOM([zlib.crc32(kind.encode()), seed]))
    for candidates in ("all", ["ilu0", "lu"]):
        solution = unraised(trap.A, trap.b, rtol=10.0 ** -(4 + 2.5 * seed), candidates=candidates)
        assert solution.solved == (trap.x is not None)
        if solution.solved:
            assert trap.error(solution.x) <= 1e-2
        if solution.solved and not trap.floats:
            assert trap._replace(entrywise=0.0).error(solution.x) <= 10.0**-solution.trusted_digits
            assert f"About {solution.trusted_digits} digit" in solution.message


@pytest.mark.parametrize("digits", range(6, 18))
@pytest.mark.parametrize("scaled", [False, True], ids=["symmetric", "rows scaled"])
def test_a_missing_ground_is_named_however_the_entries_were_rounded(digits, scaled):
    floating = traps.network(20, 2, lambda i, j: RANDOM(0).uniform(0.5, 2, len(i)))
    floating = sp.csr_array(sp.diags_array(np.linspace(1, 1 + scaled, 400)) @ floating)
    A = sp.block_diag([systems.poisson(10), traps.printed(floating, digits), systems.poisson(5)], "csr")
    solution = unraised(A, np.ones(525))
    assert solution.status == "inconsistent" and "unknowns 100 to 499 float" in solution.message
    np.testing.assert_allclose(
        np.abs(solution.null_space), np.r_[np.zeros(100), np.full(400, 0.05), np.zeros(25)][:, None]
    )
    assert np.abs(solution.x).max() < 1e3


@pytest.mark.parametrize("conductance", [1 / 3, 2 / 3])
def test_rounding_that_is_the_same_in_every_row_is_no_leak(conductance):
    assert unraised(traps.printed(conductance * systems.neumann(30), 9), np.ones(900)).status == "inconsistent"


@pytest.mark.parametrize("digits", [7, 10, 13])
@pytest.mark.parametrize("candidates", ["all", ["amg_sa+cg"]])
def test_a_balanced_load_on_a_rounded_grid_is_solved(digits, candidates):
    exact, x = traps.network(30, 2, lambda i, j: RANDOM(0).uniform(0.5, 2, len(i))), np.sin(np.arange(900) / 50)
    solution = precondor.solve(A := traps.printed(exact, digits), exact @ x, candidates=candidates)
    assert systems.residual(A, solution.x, exact @ x) <= 1e-8 and np.ptp(solution.x - x) < 1e-3


@pytest.mark.parametrize("name", ["HB/saylr4", "FIDAP/ex5", "HB/west0156", "Sandia/fpga_dcop_01"])
def test_real_matrices_that_only_look_singular_are_solved(test_data, name):
    A = precondor.read_matrix(next(test_data.glob(f"suitesparse/*/{name}.*")))
    solution, b = precondor.solve(A, np.ones(A.shape[0])), np.ones(A.shape[0])
    assert np.abs(solution.x - (x := traps.reference(A, b).x)).max() <= 10.0**-solution.trusted_digits * np.abs(x).max()
    assert solution.trusted_digits >= 3


@pytest.mark.parametrize("number", [23, 30, 45, 57])
def test_real_matrices_whose_x_one_rounding_would_change_are_not(test_data, number):
    A = precondor.read_matrix(next(test_data.glob(f"suitesparse/*/Sandia/oscil_dcop_{number}.*")))
    assert not unraised(A, np.ones(A.shape[0])).solved


def test_no_product_of_tenths_is_solved():
    for seed in range(300):
        trap = traps.tenths(RANDOM(seed), 2 + seed % 5)
        assert not unraised(trap.A, trap.b).solved, seed


@pytest.mark.parametrize("candidates", ["all", ["lu"], ["ilu0"]])
@pytest.mark.parametrize("seed", [79, 114, 374, 467, 576, 631, 794, 1408])
def test_nor_one_whose_null_vector_the_first_probe_nearly_misses(seed, candidates):
    random = RANDOM(seed)
    trap = traps.tenths(random, int(random.integers(2, 7)))
    assert not unraised(trap.A, trap.b, candidates=candidates).solved


@pytest.mark.parametrize("name", ["poisson", "signless", "convection", "saddle"])
@pytest.mark.parametrize("candidates", ["all", ["ilu_robust"]])
def test_the_condition_estimate_is_near_the_componentwise_one(name, candidates):
    A = abs(systems.poisson(20)) if name == "signless" else getattr(systems, name)(20)
    solution, dense = precondor.solve(A, np.ones(A.shape[0]), candidates=candidates), A.toarray()
    true = (np.abs(np.linalg.inv(dense)) @ np.abs(dense) @ np.abs(solution.x)).max() / np.abs(solution.x).max()
    assert 0.2 < solution.condition_estimate / true < (30 if candidates == "all" else 300)
    assert solution.null_space is None
    assert precondor.solve(A, np.ones(A.shape[0]), preconditioner="lu").condition_estimate is None


@pytest.mark.parametrize("candidates", ["all", ["jacobi+cg"], ["amg_sa"]])
def test_x_is_checked_beside_a_given_null_space(candidates):
    trap = hard.trap("jump")
    solution = precondor.solve(trap.A, trap.b, null_space=np.ones(len(trap.b)), candidates=candidates)
    assert trap.error(solution.x) <= 1e-3 and abs(solution.x.mean()) < 1e-12


@pytest.mark.parametrize("candidates", ["all", ["jacobi+cg"], ["amg_sa"]])
def test_x_is_checked_beside_a_null_space_that_has_to_be_found(candidates):
    trap = hard.trap("jump")
    units = RANDOM(0).choice([-2.0, -1, 1, 2], len(trap.b))
    A = sp.csr_array(sp.diags_array(units) @ trap.A @ sp.diags_array(units))
    with pytest.warns(precondor.PrecondorWarning, match="singular to working precision"):
        solution = precondor.solve(A, units * trap.b, candidates=candidates)
    assert trap.error(units * solution.x) <= 1e-3
    assert solution.null_space.shape[1] == 1 and np.ptp(units * solution.null_space[:, 0]) < 1e-4


def test_the_null_space_of_a_free_beam_has_both_of_its_motions():
    bending = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(58, 60))
    with pytest.warns(precondor.PrecondorWarning, match="singular"):
        found = precondor.solve(A := sp.csr_array(bending.T @ bending), systems.rhs(A)).null_space
    motions = np.c_[np.ones(60), np.arange(60.0)]
    np.testing.assert_allclose(found.T @ found, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(found @ (found.T @ motions), motions, atol=1e-6)


def test_isolated_nodes_rule_out_no_preconditioner():
    random, weights = RANDOM(0), np.arange(1, 15_001) ** -0.8
    ends = random.choice(15_000, (2, 180_000), p=weights / weights.sum())
    links = sp.csr_array((np.ones(180_000), ends), shape=(15_000, 15_000))
    A, b = sp.csr_array(sp.diags_array((links + links.T).sum(axis=1)) - links - links.T), (links - links.T).sum(axis=1)
    with pytest.warns(precondor.PrecondorWarning, match="is empty"):
        solution = precondor.solve(A, b)
    alone = A.diagonal() == 0
    assert "jacobi+cg" in solution.recommendation.ranking and solution.preconditioner not in ("lu", "lu_symmetric")
    assert systems.residual(A, solution.x, b) <= 1e-8 and alone.any() and not solution.x[alone].any()
    assert solution.null_space.shape[1] > alone.sum() and np.abs(A @ solution.null_space).max() < 1e-10


@pytest.mark.parametrize(
    "options", [{}, {"policy": "accuracy"}, {"candidates": ["jacobi+cg"]}, {"candidates": ["ilu0"]}]
)
def test_heat_far_from_its_source(options):
    trap = hard.trap("point source")
    assert trap.x.min() < 1e-60 and trap.error(precondor.solve(trap.A, trap.b, **options).x) < 1e-4


@pytest.mark.parametrize("candidates", ["all", ["ilu0", "lu"]])
def test_trace_amounts(candidates):
    trap = traps.depletion(RANDOM(0))
    assert trap.error(precondor.solve(trap.A, trap.b, candidates=candidates).x) < 1e-4


def test_rows_that_would_cost_too_much_to_reach_are_told_of(monkeypatch):
    monkeypatch.setattr("precondor.core.unreached.REACH_SECONDS", 0.0)
    solution = precondor.solve(*hard.trap("point source")[:2], candidates=["jacobi+cg", "lu"])
    assert len(solution.attempts) == 1 and "far below the largest" in solution.message


@pytest.mark.parametrize("depth", [0.01, 0.1])
def test_a_slow_mode_is_missed_no_more_often_than_stated(depth, monkeypatch):
    """At a chance of twice the depth, made large enough to count. The pair hangs on a chain."""
    monkeypatch.setattr(condition, "CHEAP_PROBE_DEPTH", depth)
    monkeypatch.setattr("precondor.core.driver.UNREACHED", np.inf)  # which would catch the pair by its backward error
    link = sp.coo_array(([1e-12], ([0], [0])), shape=(600, 2))
    whole = sp.block_array([[systems.line(600, centre=3.0), link], [link.T, [[1 + 1e-10, 2], [2, 4]]]], format="csr")
    missed = 0
    for place in range(600):
        order = np.r_[:place, 600, 601, place:600]
        A, x = whole[order][:, order], np.r_[np.ones(600), -2, 1][order]
        missed += np.abs(precondor.solve(A, A @ x, candidates=["jacobi+cg"], model="paper").x - x).max() > 0.1
    assert 0 < missed <= 600 * 2 * depth + 3 * (600 * 2 * depth) ** 0.5


def test_a_real_matrix_is_not_factorised_in_complex_for_a_complex_b(monkeypatch):
    kinds = []
    alter_set_ups(monkeypatch, lambda chosen, setup, system: kinds.append(setup.matrix.dtype.kind) or system)
    A, b = systems.convection(60), np.exp(1j * np.arange(3600)) * (1 + np.arange(3600))
    for solution in (precondor.solve(A, b), precondor.Solver(A, preconditioner="ilu0").solve(b)):
        assert solution.residual == pytest.approx(systems.residual(A, solution.x, b), rel=1e-3, abs=1e-15)
        assert solution.residual <= 1e-8 and len(solution.history) == solution.iterations + 1
    assert set(kinds) == {"f"}


@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
def test_an_x_that_dwarfs_b_is_right_or_refused(test_data):
    """Which of the two depends on the last bits of the factors. The peak is from an LU in 320-bit arithmetic."""
    A, peak = precondor.read_matrix(test_data / "suitesparse/MM/FIDAP/ex6.tar.gz"), 1.4506793721407482e35
    for seed in range(20):
        rounded = A.copy()
        rounded.data *= 1 + 2.0**-52 * RANDOM(seed).choice([-1, 1], A.nnz)
        solution = unraised(rounded, np.ones(A.shape[0]))
        if solution.solved:
            assert np.abs(solution.x).max() == pytest.approx(peak, rel=2 * solution.error_estimate + 1e-12)
        else:
            assert not solution.trusted_digits


@pytest.mark.filterwarnings("ignore::precondor.PrecondorWarning")
def test_no_digit_is_promised_that_rounding_the_data_takes_away(test_data):
    """The first x is a hundred times too large."""
    A, random = precondor.read_matrix(test_data / "suitesparse/MM/Bai/mhda416.tar.gz"), RANDOM(0)
    b = A @ random.uniform(0.5, 1.5, A.shape[0])
    solution, rounded = unraised(A, b), A.copy()
    rounded.data *= 1 + 2.0**-52 * random.choice([-1, 1], A.nnz)
    assert np.abs(unraised(rounded, b).x - solution.x).max() > 0.1 * np.abs(solution.x).max() or not solution.solved
    assert not solution.trusted_digits
