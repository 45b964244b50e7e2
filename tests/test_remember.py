"""`remember`: the next run starts with what won."""

import json
import multiprocessing

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.advisor import wins
from precondor.advisor.forecast import Forecast
from precondor.advisor.wins import Win
from precondor.core.options import Options
from precondor.core.remembered import Remembered, key_of
from precondor.matrix.canonical import as_matrix
from tests import systems
from tests.running import precondor_command
from tests.systems import assert_solves

A, B = systems.poisson(70), np.ones(4900)
WIN = Win("none", {"lu": Forecast(0.5, 0.25, 0.0)})


def stored(path):
    return json.loads(path.read_text())["wins"]


def is_remembered(solution):
    return "remembered" in solution.recommendation.reasons[0]


def plant(path, name):
    """Makes a candidate the remembered winner, at no cost."""
    ((key, record),) = stored(path).items()
    forecasts = {other: Forecast(*costs) for other, *costs in record["candidates"] if other != name}
    wins.replace(path, key, Win("none", {name: Forecast(1e-5, 1e-5, 0.0)} | forecasts))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "wins.json"


def test_the_next_run_starts_with_the_winner_and_asks_no_model(path, monkeypatch):
    hard = sp.csr_array(A @ A)
    first = precondor.solve(hard, B, model="paper", remember=path)
    assert len(first.attempts) > 1 and not is_remembered(first)
    monkeypatch.setattr("precondor.advisor.recommend.describe", None)
    written = path.stat().st_mtime_ns
    second = precondor.solve(1.5 * hard, B, model="paper", remember=str(path))
    assert is_remembered(second) and [each.candidate for each in second.attempts] == [first.attempts[-1].candidate]
    assert sorted(second.recommendation.ranking) == sorted(first.recommendation.ranking)
    assert np.allclose(1.5 * second.x, first.x, rtol=1e-6) and path.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("other", "options"),
    [
        (systems.poisson(70)[::-1, ::-1] + sp.eye_array(4900, k=2) * 1e-9, {}),
        (A + 9 * sp.eye_array(4900), {}),
        (systems.convection(70), {}),
        (A, {"rtol": 1e-3}),
        (A, {"candidates": "xabclib"}),
    ],
    ids=["pattern", "values", "symmetry", "tolerance", "candidates"],
)
def test_an_unlike_system_or_request_has_an_entry_of_its_own(path, other, options):
    precondor.solve(A, B, remember=path)
    assert not is_remembered(precondor.solve(other, B, remember=path, **options))
    assert len(stored(path)) == 2 and is_remembered(precondor.solve(other, B, remember=path, **options))


def test_a_remembered_choice_that_fails_is_dropped(path):
    hard = sp.csr_array(A @ A)
    precondor.solve(hard, B, remember=path)
    plant(path, "jacobi")
    second, third = (precondor.solve(hard, B, remember=path) for _ in range(2))
    assert second.solved and second.attempts[0].candidate == "jacobi" != second.attempts[-1].candidate
    assert [each.candidate for each in third.attempts] == [second.attempts[-1].candidate]


def test_a_failure_forgets_and_a_limit_does_not(path):
    options = {"remember": path, "raise_on_failure": False, "candidates": ["ilu0+cg", "cholesky"]}
    assert precondor.solve(A, B, **options).solved
    assert precondor.solve(A, B, time_limit=0, **options).status == "time_limit" and len(stored(path)) == 1
    assert precondor.solve(A, B, memory_limit=1, **options).status == "memory_limit" and stored(path) == {}


@pytest.mark.parametrize("b", [B, 1j * B])
def test_a_solver_remembers_too(path, b):
    first, second = (precondor.Solver(A, remember=path).solve(b) for _ in range(2))
    assert_solves(A, second, b)
    assert is_remembered(second) and second.preconditioner == first.preconditioner


def test_the_command(path):
    arguments = "solve", "data/examples/convection.mtx", "--remember", path, "-v"
    first, second = (precondor_command(*arguments).stderr for _ in range(2))
    assert "Remembering" in first and "is remembered to have won" in second


def add_many(path, writer):
    for k in range(25):
        wins.replace(path, f"{writer} {k}", WIN)
        assert wins.find(path, f"{writer} {k}") == WIN


def test_several_processes_lose_nothing(path):
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.starmap(add_many, [(path, writer) for writer in range(4)])
    assert len(stored(path)) == 100


def test_the_oldest_make_way(path, monkeypatch):
    monkeypatch.setattr(wins, "MOST_WINS", 3)
    for key in "abcad":
        wins.replace(path, key, WIN)
    assert list(stored(path)) == ["c", "a", "d"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 3", "not a file of wins"),
        ('{"format_version": 1, "candidate": "lu"}', "a file of its own"),
        ('{"kind": "precondor wins", "format_version": 2}', "format version 2"),
        ('{"kind": "precondor wins", "format_version": 1, "wins": {"a', "not a file of wins"),
    ],
)
def test_another_file_is_refused_and_left_alone(path, content, cause):
    path.write_text(content)
    with pytest.raises(precondor.InputError, match=cause):
        precondor.solve(A, B, remember=path)
    assert path.read_text() == content


def test_a_file_as_an_editor_saves_it_an_empty_one_and_a_damaged_entry(path):
    path.touch()
    precondor.solve(A, B, remember=path)
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content, indent=2, sort_keys=True), "utf-8-sig", newline="\r\n")
    assert is_remembered(precondor.solve(A, B, remember=path))
    next(iter(content["wins"].values()))["candidates"][0][2] = -1
    path.write_text(json.dumps(content))
    with pytest.raises(precondor.InputError, match="damaged entry"):
        precondor.solve(A, B, remember=path)


def test_a_place_that_cannot_be_written_costs_only_a_warning(path):
    path.with_name("wins.json.lock").mkdir()
    with pytest.warns(precondor.PrecondorWarning, match="Nothing could be remembered"):
        assert_solves(A, precondor.solve(A, B, remember=path), B)


def test_a_file_of_version_1_opens(path):
    entry = '{"model": "default", "candidates": [["ilu0+cg", 0.001, 0.002, 0.0], ["gone", 0, 1, 1]]}'
    path.write_text(f'{{"kind": "precondor wins", "format_version": 1, "wins": {{"key": {entry}}}}}\n')
    assert wins.find(path, "key") == Win("default", {"ilu0+cg": Forecast(0.001, 0.002, 0.0), "gone": Forecast(0, 1, 1)})


def test_a_change_that_the_keys_sample_of_rows_misses_is_still_unlike(path):
    units, options = sp.diags_array(np.where(np.arange(4900) == 100, 0.25, 1.0)), Options(remember=path)
    first, later = as_matrix(A), as_matrix(units @ A @ units)
    assert key_of(first, options, 1, 1) == key_of(later, options, 1, 1)
    assert Remembered(first, options, 1, 1).for_matrix(later) is None


@pytest.mark.parametrize(
    ("first", "later"),
    [(A + 9 * sp.eye_array(4900), A), (A, A @ A), (A, systems.convection(70))],
    ids=["values", "pattern", "symmetry"],
)
@pytest.mark.parametrize("is_known", [False, True])
def test_what_wins_after_an_update_is_not_filed_under_the_first_matrix(path, first, later, is_known):
    options = {"solves": 1, "remember": path, "candidates": ["jacobi", "lu"]}
    precondor.Solver(first, **options).solve(B)
    ((key, record),) = stored(path).items()
    if not is_known:
        wins.replace(path, key, record := None)
    solver = precondor.Solver(first, **options)
    solver.update(later)
    assert_solves(later, solver.solve(B), B)
    assert stored(path).get(key) == record


def test_a_like_matrix_stands_in_for_the_first(path):
    solver = precondor.Solver(A, remember=path)
    solver.update(1.01 * A)
    winner = solver.solve(B).preconditioner
    again = precondor.Solver(A, remember=path).solve(B)
    assert is_remembered(again) and again.preconditioner == winner


@pytest.mark.parametrize(("call", "is_noted"), [({"rtol": 1e-2}, False), ({"atol": 9}, False), ({"rtol": 1e-8}, True)])
def test_what_wins_at_one_calls_tolerance_is_not_filed_under_the_solvers(path, call, is_noted):
    assert precondor.Solver(A, remember=path).solve(B, **call).solved
    assert path.exists() == is_noted
