"""The scheduler, on simulated costs. No matrix is involved."""

import math
import statistics
from typing import NamedTuple

import numpy as np
import pytest

from precondor.core import scheduler
from precondor.core.scheduler import Ceiling, CostEstimate, Situation, TimeSlice, next_action, should_leave
from precondor.cost.scaling import team_speed, tolerance_factor
from precondor.krylov.pace import Pace

MOST_CONTAGION = scheduler.MOST_SURPRISE**scheduler.CONTAGION
GROWTH = 1.05  # of a run's work, between two looks


class Truth(NamedTuple):
    """`iteration` is infinite for one that never converges. Its projections are off by the factor `bias`."""

    setup: float
    iteration: float
    bias: float = 1.0
    analysis: float = 0.0  # of a factorisation; part of its set-up


class Game(NamedTuple):
    spent: float
    winner: str | None
    slices: list[TimeSlice]


def play(estimates, truths, ceiling=None):
    """Acts as the contest does, with memory for every course that is set aside."""
    slices, done, analysed = [], {}, set()
    situation = Situation(estimates, 1, slices, done, ceiling)
    while action := next_action(situation):
        assert len(slices) < 500
        name, truth, setup = action.name, truths[action.name], 0.0
        if name not in done:
            setup = truth.setup - truth.analysis * (name in analysed)
            if truth.analysis and truth.setup > action.setup_limit:
                slices.append(TimeSlice(name, truth.analysis * (name not in analysed), needs=truth.setup, built=False))
                analysed.add(name)
                continue
            if not truth.analysis and setup > scheduler.SETUP_OVERRUN * action.setup_limit:
                slices.append(TimeSlice(name, scheduler.SETUP_OVERRUN * action.setup_limit, built=False))
                continue
        before = at = done.pop(name, 0.0)
        while True:
            at = max(at * GROWTH, 0.01)
            if at >= truth.iteration:
                return Game(situation.spent + setup + truth.iteration - before, name, slices)
            needs = (truth.iteration - at if truth.iteration < math.inf else at) * truth.bias
            if should_leave(situation, action, progress := TimeSlice(name, setup, at - before, needs)):
                break
        slices.append(progress)
        done[name] = at
    return Game(situation.spent, None, slices)


def random_game(seed, wrong_by):
    """Up to fifteen iterations, a third of them hopeless, and a factorisation."""
    random = np.random.default_rng(seed)

    def off(cost):
        return cost * wrong_by ** random.uniform(-1, 1)

    estimates, truths = [], {}
    for k in range(random.integers(1, 16)):
        setup, iteration = 10 ** random.uniform(-1, 0.5), 10 ** random.uniform(0, 2.5)
        estimates.append(CostEstimate(f"iteration {k}", off(setup), off(iteration), monotone=bool(k % 2)))
        truths[f"iteration {k}"] = Truth(setup, math.inf if random.random() < 1 / 3 else iteration, off(1.0))
    setup = 10 ** random.uniform(0.5, 3)
    estimates.append(CostEstimate("lu", off(setup), 0.01, exact=True, analysis=1.0))
    truths["lu"] = Truth(setup, 0.01, analysis=1.0)
    return sorted(estimates, key=lambda each: each.setup + each.iteration), truths


def best_of(truths):
    return min(truth.setup + truth.iteration for truth in truths.values())


@pytest.mark.parametrize("wrong_by", [1, 10, 1000])
def test_no_forecast_or_rate_can_make_it_lose_much_to_the_factorisation(wrong_by):
    for seed in range(150):
        estimates, truths = random_game(seed, wrong_by)
        game, lu = play(estimates, truths), truths["lu"]
        # A count that was refused may be a lower bound, and is believed threefold.
        believed = max(scheduler.UNFINISHED_SETUP * lu.setup, scheduler.PATIENCE_TO_ANALYSE * lu.analysis)
        dearest_setup = max(truth.setup for name, truth in truths.items() if name != "lu")
        assert game.winner
        assert game.spent <= lu.setup + GROWTH * scheduler.PATIENCE_TO_STAY * believed + dearest_setup


@pytest.mark.parametrize("bias", [1, 10, 1e6])
@pytest.mark.parametrize("monotone", [True, False])
def test_a_run_is_never_left_for_a_set_up_far_costs_more_than_all_its_work(bias, monotone):
    trust = scheduler.TRUST_MONOTONE if monotone else scheduler.TRUST_ERRATIC
    for dear in 10 ** np.linspace(0.5, 3, 40):
        estimates = [CostEstimate("multigrid", 1, 1, monotone=monotone), CostEstimate("lu", 2, 0.01, exact=True)]
        game = play(estimates, {"multigrid": Truth(1, 10, bias), "lu": Truth(dear, 0.01, analysis=0.5)})
        assert game.spent <= 11.5 + scheduler.SETUP_MARGIN * scheduler.MOST_RELUCTANCE * trust * 10


@pytest.mark.parametrize("wrong_by", [1, 10, 1000])
def test_without_a_factorisation_no_iteration_takes_much_more_than_the_best_is_believed_to_need(wrong_by):
    for seed in range(100):
        estimates, truths = random_game(seed, wrong_by)
        estimates = [each for each in estimates if not each.exact]
        best = min(estimates, key=lambda each: truths[each.name].iteration)
        if (truth := truths[best.name]).iteration == math.inf:
            continue
        forecast = max(best.setup, scheduler.UNFINISHED_SETUP * truth.setup) + MOST_CONTAGION * best.iteration
        believed = max(forecast, scheduler.TRUST_MONOTONE * truth.iteration)
        game = play(estimates, truths)
        assert game.winner
        for name in truths:
            spent = sum(turn.iteration for turn in game.slices if turn.name == name)
            assert spent <= GROWTH * scheduler.PATIENCE_TO_STAY * scheduler.MOST_RELUCTANCE * believed


@pytest.mark.parametrize(("wrong_by", "median"), [(1, 1.05), (3, 1.3), (10, 1.8)])
def test_the_usual_regret_against_the_best_candidate_is_small(wrong_by, median):
    games = [random_game(seed, wrong_by) for seed in range(150)]
    assert statistics.median(play(*game).spent / best_of(game[1]) for game in games) <= median


@pytest.mark.parametrize("bias", [1, 1e6])  # CG's residual may stand still while its error falls
def test_multigrid_with_two_seconds_to_go_is_resumed_when_the_factorisation_counts_twenty(bias):
    estimates = [CostEstimate("multigrid", 1, 1, monotone=False), CostEstimate("lu", 1.5, 0.1, exact=True)]
    game = play(estimates, {"multigrid": Truth(1, 6, bias), "lu": Truth(20, 0.1, analysis=0.3)})
    assert [turn.name for turn in game.slices] == ["multigrid", "lu"]
    assert (game.winner, game.spent) == ("multigrid", pytest.approx(7.3))


def test_a_factorisation_with_far_too_high_a_forecast_is_counted_and_taken():
    estimates = [CostEstimate("cg", 0, 1, monotone=False), CostEstimate("lu", 1e4, 1, exact=True, analysis=1)]
    game = play(estimates, {"cg": Truth(0, 500), "lu": Truth(4, 0.01, analysis=1)})
    assert game.winner == "lu"
    assert game.spent < 10


def test_a_failed_candidate_gets_no_second_turn():
    estimates = [CostEstimate("a", 1, 1), CostEstimate("b", 5, 5)]
    assert next_action(Situation(estimates[::-1])).name == "b"
    assert next_action(Situation(estimates, 1, [TimeSlice("a", 1, 1, failed=True)])).name == "b"
    assert next_action(Situation(estimates, 1, [TimeSlice(name, 1, 1, failed=True) for name in "ab"])) is None


def test_a_ceiling_ends_a_hopeless_search():
    estimates = [CostEstimate(str(k), 0.1, 1) for k in range(16)]
    game = play(estimates, {each.name: Truth(0.1, math.inf, 0.01) for each in estimates}, Ceiling(10, 0))
    assert game.winner is None
    assert game.spent <= (scheduler.CEILING_SLICES + 2) * 10


def test_many_solves_to_come_make_a_slow_run_worth_leaving():
    estimates, progress = (
        [CostEstimate("jacobi", 0, 1), CostEstimate("lu", 50, 0.1, exact=True)],
        TimeSlice("jacobi", 0, 1, 1),
    )
    for solves, leaves in ((1, False), (100, True)):
        situation = Situation(estimates, solves)
        assert should_leave(situation, next_action(situation), progress) == leaves


def test_the_pace_is_that_of_the_later_steps():
    pace = Pace(1.0)
    pace.estimates += [1.0, 5.0, 1.0]
    assert pace.steps_needed(1e-8) is None
    pace.estimates += [1.0, 0.1, 1e-2, 1e-3, 1e-4]
    assert pace.steps_needed(1e-8) == pytest.approx(4)
    pace.estimates += [1.0] * 8
    assert pace.steps_needed(1e-8) == math.inf


def test_a_change_of_norm_near_the_end_is_given_time():
    pace = Pace(1.0, earlier_steps=150)
    pace.estimates += [1.0] * 20
    assert pace.steps_needed(0.5) is None


def test_forecasts_follow_the_tolerance_and_the_threads():
    assert [tolerance_factor(rtol) for rtol in (1e-4, 1e-8, 0)] == [0.5, 1, 2]
    assert 1 == team_speed(1) < team_speed(2) < 2
