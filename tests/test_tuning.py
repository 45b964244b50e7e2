"""The search, `tune`, and the settings that it gives."""

import json
import math

import numpy as np
import pytest
from PIL import Image

import precondor
from precondor import Settings
from precondor.preconditioners.candidates import CANDIDATES, candidate
from precondor.tuning import tune as tuning
from precondor.tuning.search import Search, Timing
from precondor.tuning.spline import Axis, Samples, Surface
from tests import systems
from tests.running import matrix_market, precondor_command
from tests.systems import assert_solves

A = systems.convection(40)
b = systems.rhs(A)


def searched(axes, start, cost, noise=0.0, seed=0):
    random, search = np.random.default_rng(seed), Search(axes, start)

    def measure(point, limit):
        seconds = cost(point) * math.exp(noise * random.standard_normal())
        return Timing(limit, stopped=True) if limit < seconds < math.inf else Timing(seconds)

    search.run(measure, lambda: True)
    return search


def test_the_surface_follows_its_samples_and_is_unsure_far_from_them():
    line = np.arange(30)[:, None]
    surface = Surface([Axis(30)], Samples(line[:16:3], np.sin(line[:16:3, 0] / 5), np.full(6, 1e-6)))
    misses = np.abs(surface.at(line[:16]) - np.sin(line[:16, 0] / 5))
    assert misses[::3].max() < 1e-3 and misses.max() < 0.1
    spread = surface.above(line[0], line)[1]
    assert 3 * spread[3] < spread[17] < spread[29]


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_the_bottom_of_a_noisy_bowl_that_has_failures(seed):
    centre = np.random.default_rng(seed).integers(3, 16, 3)

    def cost(point):
        return math.inf if point[0] < 2 else math.exp(((point - centre) ** 2).sum() / 100)

    search = searched([Axis(16)] * 3, (8, 8, 8), cost, 0.03, seed)
    assert search.count <= 125
    assert cost(search.best) < 1.05


def test_the_search_follows_a_valley_that_runs_across_the_axes():
    search = searched([Axis(10)] * 2, (2, 2), lambda point: 2 + 0.3 * abs(point[0] - point[1]) - 0.1 * min(point))
    assert search.best == (9, 9)


def test_each_unordered_choice_may_have_its_own_best_value():
    levels, bottoms = [1.3, 1.6, 1.0, 1.5, 1.4], [1, 5, 10, 3, 6]
    axes = [Axis(5, ordered=False), Axis(12)]
    assert searched(axes, (0, 0), lambda p: levels[p[0]] + 0.01 * (p[1] - bottoms[p[0]]) ** 2).best == (2, 10)


def test_close_rivals_are_raced_and_hopeless_ones_are_not():
    costs, axes = [1.04, 1.0, 1.8, 9.0], [Axis(4, ordered=False)]
    searches = [searched(axes, (0,), lambda point: costs[point[0]], 0.04, seed) for seed in range(30)]
    assert sum(each.best == (1,) for each in searches) >= 25  # one time of each would find it 23 times
    assert all(len(each.timings[2,]) == 1 < len(each.timings[each.best]) for each in searches)
    assert all(each.timings[3,][0].seconds < 4 for each in searches)


def test_the_search_ends_on_one_setting_and_where_all_fail():
    assert searched([Axis(1)], (0,), lambda point: 1.0).best == (0,)
    hopeless = searched([Axis(3), Axis(2)], (0, 0), lambda point: math.inf)
    assert (hopeless.best, hopeless.count) == (None, 6)


def test_the_search_stops_when_told():
    search = Search([Axis(20)] * 2, (9, 9))
    search.run(lambda point, limit: Timing(1.0 + sum(point)), lambda: search.count < 6)
    assert search.count == 6


@pytest.mark.parametrize(
    ("name", "parameter"),
    [(name, each) for name in CANDIDATES for each in candidate(name).preconditioner.parameters]
    + [("jacobi", candidate("jacobi").parameters[0])],
)
def test_each_parameter_changes_the_iteration(name, parameter):
    random = np.random.default_rng(0)
    scale = systems.sp.diags_array(random.uniform(0.5, 2, 900))
    matrix = systems.sp.csr_array(systems.sp.kronsum(systems.line(30), 0.2 * systems.line(30)) + 0.01 * scale)
    right, histories = systems.rhs(matrix), set()
    for value in (parameter.values[0], parameter.default, parameter.values[-1]):
        solution = precondor.solve(matrix, right, settings=Settings(name, {parameter.name: value}))
        assert_solves(matrix, solution, right)
        histories.add(tuple(solution.history))
    assert parameter.default in parameter.values
    assert len(histories) > 1


def with_clock(monkeypatch, seconds_of):
    """Real solves, timed by a rule, so that the outcome does not depend on the machine."""
    real = tuning.timed_solve

    def timed_solve(A, b, settings=None, time_limit=None, **options):
        solution = real(A, b, settings=settings, **options)[1]
        return seconds_of(settings or Settings(), solution), solution

    monkeypatch.setattr(tuning, "timed_solve", timed_solve)


def test_tune_finds_the_relaxation_weight_that_saves_steps(monkeypatch):
    with_clock(monkeypatch, lambda settings, solution: solution.iterations / 100)
    matrix = systems.poisson(40)
    right = systems.rhs(matrix)
    settings = precondor.tune(matrix, right, candidates=["gauss_seidel"])
    tuned, plain = (precondor.solve(matrix, right, candidates=["gauss_seidel"], settings=s) for s in (settings, None))
    assert_solves(matrix, tuned, right)
    assert tuned.iterations == settings.iterations < 0.75 * plain.iterations
    assert settings.speedup == pytest.approx(plain.iterations / tuned.iterations, abs=1e-3)


def test_a_lucky_timing_does_not_win(monkeypatch):
    seen = set()

    def seconds_of(settings, solution):
        lucky = str(settings) not in seen and settings.parameters
        seen.add(str(settings))
        return 0.1 if lucky else 0.2 if settings.candidate == "auto" else 0.3

    with_clock(monkeypatch, seconds_of)
    assert precondor.tune(A, b, candidates=["ilu0", "ilut"]).candidate == "auto"


def test_an_unsolvable_system_is_not_tuned():
    with pytest.raises(precondor.SolveError):
        precondor.tune(systems.neumann(10), np.ones(100))


def test_settings_pass_through_a_file_to_solve_and_solver(tmp_path):
    settings = Settings("ilut", {"fill": 10, "restart": 10}, iterations=30, speedup=1.5)
    settings.save(tmp_path / "s.json")
    assert Settings.load(tmp_path / "s.json") == settings
    solver = precondor.Solver(A, settings=tmp_path / "s.json")
    solutions = [precondor.solve(A, b, settings=str(tmp_path / "s.json")), solver.solve(b)]
    solver.update(1.01 * A)
    for scale, solution in zip((1, 1, 1.01), [*solutions, solver.solve(b)], strict=True):
        assert_solves(scale * A, solution, b)
        assert [attempt.candidate for attempt in solution.attempts] == ["ilut"]


def test_a_version_1_file_opens_even_with_a_byte_order_mark(tmp_path):
    text = '{"format_version": 1, "candidate": "amg_sa+cg", "parameters": {"sweeps": 2}, "iterations": 9}\r\n'
    (tmp_path / "s.json").write_text(text, "utf-8-sig")
    assert Settings.load(tmp_path / "s.json") == Settings("amg_sa+cg", {"sweeps": 2}, 9)


def test_settings_are_written_as_version_2(tmp_path):
    Settings("lu").save(path := tmp_path / "s.json")
    assert json.loads(path.read_text()).items() >= {"format_version": 2, "engine": Settings().engine}.items()


@pytest.mark.parametrize(
    ("settings", "matrix"),
    [(Settings("jacobi"), systems.saddle(12)), (Settings("ilu0+cg"), A), (Settings("none", iterations=1), A)],
)
def test_settings_that_fail_fall_back_to_the_automatic_solver(settings, matrix):
    right = systems.rhs(matrix)
    for solution in (
        precondor.solve(matrix, right, settings=settings),
        precondor.Solver(matrix, settings=settings).solve(right),
    ):
        assert_solves(matrix, solution, right)
        assert solution.attempts[0].candidate == settings.candidate
        assert solution.attempts[0].status != "converged"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a settings file"),
        ("[1]", "needs a format_version"),
        ('{"format_version": 3, "candidate": "lu"}', "format version 3"),
        ('{"format_version": 1, "candidate": "magic"}', "Unknown preconditioner"),
        ('{"format_version": 1, "candidate": "ilu0", "parameters": {"fill": 1}}', "no parameter 'fill'"),
        ('{"format_version": 1, "candidate": "ilut", "parameters": {"fill": 1e9}}', "fill"),
        ('{"format_version": 1, "candidate": "ilut", "parameters": {"threshold": NaN}}', "threshold"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(precondor.InputError, match=f"s.json.*{cause}"):
        precondor.solve(A, b, settings=tmp_path / "s.json")


def test_the_command_tunes_plots_and_solves(tmp_path):
    (tmp_path / "a.mtx").write_bytes(matrix_market(A))
    tuned = precondor_command("tune", "a.mtx", "--time-limit", "3", "--json", cwd=tmp_path)
    assert json.loads(tuned.stdout)["candidate"] == Settings.load(tmp_path / "a_settings.json").candidate
    assert Image.open(tmp_path / "a_settings.png").width > 500
    solved = precondor_command("solve", "a.mtx", "--settings", "a_settings.json", cwd=tmp_path)
    assert "converged with" in solved.stdout
