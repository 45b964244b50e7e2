"""What a Solver learns from one matrix to the next."""

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.advisor.recommend import Advisor
from precondor.core.experience import Experience, Seen, challenger, drift_between, revised, sample_of, seen_in
from precondor.core.scheduler import CostEstimate, TimeSlice
from tests import systems
from tests.systems import assert_solves

OUTLOOKS = [
    CostEstimate("jacobi", 0, 10),
    CostEstimate("multigrid", 20, 5),
    CostEstimate("lu", 50, 1, exact=True, analysis=20),
]


def loop(solver, matrices):
    """Each step's attempts."""
    random, story = np.random.default_rng(0), []
    for A in matrices:
        solver.update(A)
        solution = solver.solve(b := random.normal(size=A.shape[0]))
        assert_solves(A, solution, b)
        story.append(solution.attempts)
    return story


def test_measured_costs_replace_forecasts_and_follow_them():
    jacobi, multigrid, lu = revised(OUTLOOKS, {"jacobi": Seen(1, 80, forecast=20)})
    assert (jacobi.setup, jacobi.iteration) == (1, 40)
    assert 5 < multigrid.iteration < 20
    assert (lu.setup, lu.iteration) == (30, 1)
    assert revised(OUTLOOKS, {"jacobi": Seen(1, 2, 10, failed=True)})[0].cost(1) > 50


def test_a_loser_is_charged_what_it_still_needed():
    slices = [
        TimeSlice("jacobi", 1, 10, needs=90),
        TimeSlice("lu", 5, needs=400, built=False),
        TimeSlice("multigrid", 7, 8, failed=True),
    ]
    seen = [seen_in(slices, estimate, estimate.name == "multigrid") for estimate in OUTLOOKS]
    assert seen == [Seen(1, 100, 10), Seen(7, 8, 5), Seen(400, 1, 1)]
    assert seen_in([TimeSlice("jacobi", 1)], OUTLOOKS[0], won=False).iteration > 0


def test_a_dearer_forecast_gets_a_trial_only_once_the_sequence_can_afford_it():
    def chosen(cost, **fields):
        return challenger(OUTLOOKS, "jacobi", cost, 1, Experience({"jacobi": Seen(0, cost, 10)}, **fields))

    assert chosen(40) == "multigrid"
    assert chosen(15) is None
    assert chosen(15, since_trial=150) == "multigrid"
    assert chosen(15, since_trial=150, trials=1) is None
    assert chosen(24, since_trial=2 * 24) == "multigrid"  # a close one has its trial after two steps
    assert chosen(5, since_trial=1e9) is None


def test_a_stale_preconditioner_rests_ever_longer_unless_the_drift_is_far_less():
    experience, tried = Experience(), []
    for step in range(40):
        if not experience.is_stale_resting(0.3):
            tried.append(step)
            experience.note_stale(0.3, paid=False)
    assert tried == [0, 2, 6, 14, 30]
    assert not experience.is_stale_resting(0.01)
    experience.note_stale(0.01, paid=True)
    assert experience.is_stale_resting(0.3)
    experience.note_stale(0.3, paid=True)
    assert not experience.is_stale_resting(0.3)


def test_drift_owes_nothing_to_units():
    values = np.random.default_rng(0).normal(size=9000)
    for unit in (1e-30, 1, 1e30):
        assert drift_between(sample_of(unit * values), sample_of(1.1 * unit * values)) == pytest.approx(0.047, 0.02)
    assert drift_between(sample_of(0 * values), sample_of(0 * values)) == 0


def test_old_factors_that_keep_losing_are_seldom_tried_and_come_back_when_the_matrix_settles():
    A, random = systems.convection(50), np.random.default_rng(0)
    wild = [sp.csr_array(sp.diags_array(10 ** random.uniform(-1, 1, 2500)) @ A).sorted_indices() for _ in range(16)]
    calm = [wild[-1] * (1 + 1e-4 * k) for k in range(1, 5)]
    story = loop(precondor.Solver(A, preconditioner="lu"), wild + calm)
    tried = ["reused" in attempts[0].detail for attempts in story]
    assert 1 <= sum(tried[:16]) <= 4
    assert all(tried[16:]) and all(len(attempts) == 1 for attempts in story[16:])


def test_the_choice_follows_the_matrix_from_easy_to_hard_and_back():
    P, names = systems.poisson(120), ["jacobi+cg", "cholesky"]
    scales = [sp.diags_array(np.random.default_rng(k).uniform(1, 2, P.shape[0])) for k in range(60)]
    shifts = [10.0] * 5 + [1e-4] * 5 + [10.0] * 50
    matrices = [
        sp.csr_array(D @ (P + shift * sp.eye_array(P.shape[0])) @ D) for D, shift in zip(scales, shifts, strict=True)
    ]
    story = loop(precondor.Solver(matrices[0], candidates=names), matrices)
    assert [[each.candidate for each in story[k]] for k in (4, 9, 59)] == [["jacobi+cg"], ["cholesky"], ["jacobi+cg"]]


def test_a_long_sequence_asks_for_advice_again_but_seldom(monkeypatch):
    asked, advise = [], Advisor.advise
    monkeypatch.setattr(Advisor, "advise", lambda *given, **named: asked.append(1) or advise(*given, **named))
    P = systems.poisson(100)
    matrices = [sp.csr_array(P + 0.97**k * sp.eye_array(10_000)) for k in range(200)]
    loop(precondor.Solver(P), matrices)
    assert 2 <= len(asked) <= 6
