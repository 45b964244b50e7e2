"""`precondor.autotune`. The functions themselves advance its clock, so no outcome depends on the machine."""

import contextlib
import json
import math
import multiprocessing
import pickle
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from data.examples import fdtd_cavity
from precondor import InputError, PrecondorWarning, autotune
from precondor.autotuning import keys, tuner
from precondor.autotuning.comparing import difference

TILES = [4, 8, 16, 32, 64, 128, 256]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    fake = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(tuner, "time", types.SimpleNamespace(perf_counter=lambda: fake.now))
    return fake


def kernel_on(clock, calls, **options):
    """Fastest by columns, with a tile of the array's length."""

    @autotune(tile=TILES, order=["rows", "columns", "mixed"], key=lambda u: u.shape, **options)
    def sweep(u, *, tile, order):
        calls.append((tile, order))
        clock.now += (1 + 0.2 * math.log2(tile / len(u)) ** 2) * (1 if order == "columns" else 1.4)
        u += 1
        return u.sum()

    return sweep


def test_each_real_call_runs_once_until_the_search_settles(clock):
    sweep, u = kernel_on(clock, calls := []), np.zeros(32)
    assert [sweep(u) for _ in range(60)] == [32.0 * (k + 1) for k in range(60)]
    assert len(calls) == 60
    assert calls[0] == (4, "rows")
    assert set(calls[40:]) == {(32, "columns")}
    assert sweep.report().best == {(32,): {"tile": 32, "order": "columns"}}


def test_tune_works_on_copies(clock):
    sweep, u = kernel_on(clock, calls := []), np.zeros(64)
    assert sweep.tune(u) == {"tile": 64, "order": "columns"}
    assert not u.any()
    calls.clear()
    sweep(u=u)
    assert calls == [(64, "columns")]


def test_an_unseen_size_starts_from_the_nearest(clock):
    sweep = kernel_on(clock, calls := [])
    sweep.tune(np.zeros(8))
    sweep.tune(np.zeros(128))
    calls.clear()
    sweep(np.zeros(50))
    sweep(np.zeros(12))
    first, large, small = (4, "rows"), (128, "columns"), (8, "columns")
    assert calls == [first, large, large, first, small, small]  # the check on copies, and then the real call


def test_only_allowed_combinations_run(clock):
    sweep = kernel_on(clock, calls := [], allowed=lambda tile, order: tile > 4 and (order != "columns" or tile < 64))
    assert sweep.tune(np.zeros(128)) in ({"tile": 128, "order": "rows"}, {"tile": 128, "order": "mixed"})
    assert all(tile > 4 and (order != "columns" or tile < 64) for tile, order in calls)


def test_a_parameter_that_the_caller_gives_holds_and_is_no_measurement(clock):
    sweep = kernel_on(clock, calls := [])
    sweep(np.zeros(8), tile=5)
    assert not sweep.report().best
    sweep.tune(np.zeros(8))
    sweep(np.zeros(8), order="mine")
    assert (calls[0], calls[-1]) == ((5, "rows"), (8, "mine"))


def test_a_slow_first_run_does_not_condemn_a_version(clock):
    seen = set()

    @autotune(version=["plain", "compiled"])
    def work(*, version):
        clock.now += 2.0 if version == "plain" else 1.0 if version in seen else 100.0
        seen.add(version)

    for _ in range(12):
        work()
    assert work.report().best == {(): {"version": "compiled"}}


def test_short_calls_are_timed_several_in_a_row(clock):
    calls = []

    @autotune(threads=[1, 2])
    def work(*, threads):
        must_wake = threads == 2 and calls[-1:] != [2]
        clock.now += 1e-4 * (1 / threads + 3 * must_wake)
        calls.append(threads)

    for _ in range(50):
        work()
    assert calls[:12] == [1] * 6 + [2] * 5 + calls[11:12]
    assert calls[-1] == 2


def test_tune_keeps_to_its_time(clock):
    kernel_on(clock, [], time_limit=20).tune(np.zeros(32))
    assert 20 < clock.now < 24


def versions_on(clock, **options):
    def plain(u):
        clock.now += 3
        u *= 2

    def quick(u):
        clock.now += 2
        u += u + 1e-13

    def wrong(u):
        clock.now += 1
        u[1:] *= 2

    def broken(u):
        raise ZeroDivisionError("no good")

    @autotune(version=[plain, wrong, broken, quick], pad=[1, 2, 3], key=len, **options)
    def double(u, *, version, pad):
        clock.now += 0.1 * pad
        version(u)

    return double


def test_versions_that_raise_or_differ_are_dropped_and_reported(clock):
    double = versions_on(clock)
    with pytest.warns(PrecondorWarning, match="dropped"):
        best = double.tune(np.ones(5))
    assert (best["version"].__name__, best["pad"]) == ("quick", 1)
    causes = {setting["version"].__name__: why for setting, why in double.report().dropped[5,]}
    assert causes == {
        "broken": "ZeroDivisionError: no good",
        "wrong": "beside the first version, argument 0 is off by 1, where the largest entry is 2",
    }
    assert "dropped: ZeroDivisionError: no good" in str(double.report())


def test_a_wrong_version_is_not_tried_at_another_size_nor_in_another_run(clock, tmp_path):
    with pytest.warns(PrecondorWarning):
        versions_on(clock, store=tmp_path / "t.json").tune(np.ones(5))
    double, raised = versions_on(clock, store=tmp_path / "t.json"), 0
    for _ in range(40):
        try:
            double(u := np.ones(9))
            np.testing.assert_allclose(u, 2)
        except ZeroDivisionError:
            raised += 1
    assert raised == 0


def test_real_calls_leave_a_version_once_tune_has_found_it_wrong(clock):
    double = versions_on(clock)
    for _ in range(40):
        with contextlib.suppress(ZeroDivisionError):
            double(np.ones(9))
    assert double.report().best[9,]["version"].__name__ == "wrong"
    with pytest.warns(PrecondorWarning):
        double.tune(np.ones(5))
    for _ in range(20):
        double(u := np.ones(9))
        np.testing.assert_allclose(u, 2)


def tiled_sum(clock, **options):
    """The hasty version is the faster, and right only where the tile divides the length."""

    @autotune(version=["whole", "hasty"], tile=[64, 16, 256], key=lambda u, *_: len(u), **options)
    def total(u, inside=None, *, version, tile):
        clock.now += (2 if version == "whole" else 1) + 1 / tile
        if inside:
            inside()
        return u[: len(u) // tile * tile if version == "hasty" else None].sum()

    return total


@pytest.mark.parametrize("allowed_by", ["tune", "compare", "an earlier run's tune", "a later tune"])
def test_a_version_is_checked_at_each_key_before_its_result_is_used(allowed_by, clock, tmp_path):
    options = {"compare": lambda result, u: result} if allowed_by == "compare" else {"store": tmp_path / "t.json"}
    total = tiled_sum(clock, **options)
    if allowed_by == "a later tune":
        assert [total(np.ones(3000)) for _ in range(40)][-1] < 3000
    if allowed_by != "compare":
        assert total.tune(np.ones(4096))["version"] == "hasty"
    if allowed_by == "an earlier run's tune":
        total = tiled_sum(clock, **options)
    assert {total(np.ones(3000)) for _ in range(40)} == {3000}
    assert total.report().best[3000,] == {"version": "whole", "tile": 256}
    began = clock.now
    total(np.ones(3000))
    assert clock.now - began == pytest.approx(2 + 1 / 256)  # settled, so it runs once


def test_the_winner_is_checked_again_before_it_is_kept(clock):
    total = tiled_sum(clock, compare=lambda result, u: result)
    while (3000,) not in (best := total.report().best) or best[3000,] != {"version": "hasty", "tile": 256}:
        total(np.zeros(3000))  # on which all versions agree
    assert [total(np.ones(3000)) for _ in range(60)][-1] == 3000


def test_calls_that_are_not_timed_get_no_unchecked_version_either(clock):
    total, sums = tiled_sum(clock), []
    total.tune(np.ones(4096))
    assert total(np.ones(4096), tile=100) == 4096
    assert total(np.ones(3000), tile=64) == 3000
    total(np.ones(512), lambda: sums.append(total(np.ones(1000))))
    assert set(sums) == {1000}
    assert total(np.ones(2000), threading.Lock().locked.__call__) == 2000  # which cannot be copied


def test_a_checked_call_changes_the_callers_arguments_once(clock):
    sweep, u = kernel_on(clock, [], compare=lambda result, u: u), np.zeros(32)
    assert [sweep(u) for _ in range(60)] == [32.0 * (k + 1) for k in range(60)]
    assert sweep.report().best == {(32,): {"tile": 32, "order": "columns"}}


@pytest.mark.parametrize("sound_calls", [0, 1, 3])
def test_bad_arguments_cost_no_version_under_a_check(sound_calls, clock):
    @autotune(tile=[1, 2, 3], compare=lambda result, x: result)
    def invert(x, *, tile):
        clock.now += 1 / tile
        return 1 / x

    assert [invert(4) for _ in range(sound_calls)] == [0.25] * sound_calls
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            invert(0)
    assert [invert(4) for _ in range(20)] == [0.25] * 20
    assert invert.report().best == {(): {"tile": 3}}


def test_a_result_in_a_buffer_that_versions_share_is_compared_as_it_was(clock):
    buffer = np.zeros(1)

    @autotune(tile=[1, 2])
    def work(*, tile):
        clock.now += 1 / tile
        buffer[:] = tile
        return buffer

    with pytest.warns(PrecondorWarning, match="dropped"):
        assert work.tune() == {"tile": 1}


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_check_lapses_when_a_callee_changes(version, clock, tmp_path):
    def made(body):
        source = "def work(x, *, tile): return near(x, tile)\ndef near(x, tile): return far(x, tile)\n"
        exec(
            f"{source}def far(x, tile): clock.now += 1 / tile; return {body}",
            names := {"__name__": "m", "clock": clock},
        )
        return autotune(tile=[1, 2], store=tmp_path / "t.json")(names["work"])

    assert made("x").tune(1) == {"tile": 2}
    if version == 1:
        content = json.loads((tmp_path / "t.json").read_text()) | {"format_version": 1}
        del content["entries"][0]["callees"]
        (tmp_path / "t.json").write_text(json.dumps(content))
        assert (again := made("x"))(5) == 5 and again.report().best == {(): {"tile": 2}}
        assert json.loads((tmp_path / "t.json").read_text())["format_version"] == 2
    began = clock.now
    assert made("x")(5) == 5 and clock.now - began == 0.5
    assert made("x * tile")(5) == 5


def test_an_error_in_a_real_call_is_the_callers_and_that_version_is_dropped(clock):
    double, notes = versions_on(clock), []
    for _ in range(40):
        try:
            double(np.ones(5))
        except ZeroDivisionError as error:
            notes += error.__notes__
    assert 1 <= len(notes) <= 2
    assert "version=broken" in notes[0]


def test_bad_arguments_do_not_use_the_versions_up(clock):
    @autotune(tile=[1, 2])
    def invert(x, *, tile):
        clock.now += 1 / tile
        return 1 / x

    with pytest.raises(ZeroDivisionError):
        invert.tune(0)
    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            invert(0)
    assert [invert(4) for _ in range(10)] == [0.25] * 10


def test_compare_leaves_scratch_space_out(clock):
    @autotune(tile=[1, 2], compare=lambda result, u, scratch: (result, u))
    def work(u, scratch, *, tile):
        clock.now += 1 / tile
        scratch[:] = tile

    assert work.tune(np.ones(3), np.empty(3)) == {"tile": 2}


@dataclass
class State:
    field: object


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (np.float32([1, 1e-9]), np.float32([1 + 1e-6, -1e-9]), ""),
        (np.array([1e-20]), np.array([2e-20]), "x is off by 1e-20"),
        (np.array([1, np.nan]), np.array([1, np.nan]), ""),
        (np.array([1.0, 2]), np.array([1, np.nan]), "x is off by nan"),
        (np.array([10**17]), np.array([10**17 + 1]), "x differs"),
        (np.ones(2), np.ones((2, 1)), "x has another type or shape"),
        ([1.0, 1e-17], (1.0, 0.0), ""),
        ([1.0, "a"], [1.0, "b"], "x[1] differs"),
        (None, 1, "x has another type"),
        (State({"u": np.ones(2)}), State({"u": np.zeros(2)}), "x.field['u'] is off by 1"),
        (sp.eye_array(3), 2 * sp.eye_array(3).tocsc(), "x is off by 1"),
        ({"a": 1}, {"b": 1}, "only one of them has x['a']"),
    ],
)
def test_what_counts_as_a_difference(one, other, message):
    found = difference({"x": one}, {"x": other})
    assert found.startswith(message) and bool(found) == bool(message)


def test_results_are_stored_by_key_and_machine(clock, tmp_path, monkeypatch):
    store = tmp_path / "tuned.json"
    kernel_on(clock, [], store=store).tune(np.zeros(16))
    kernel_on(clock, [], store=store).tune(np.zeros(64))
    again = kernel_on(clock, calls := [], store=store)
    for n in (16, 64, 16):
        again(np.zeros(n))
    assert calls == [(16, "columns"), (64, "columns"), (16, "columns")]
    assert not kernel_on(clock, [], store=store, allowed=lambda tile: tile > 4).report().best
    monkeypatch.setattr(keys, "machine", lambda: "another")
    assert not kernel_on(clock, [], store=store).report().best


def test_a_function_whose_code_has_changed_is_tuned_anew(tmp_path):
    def made(body):
        exec(f"def work(x, *, tile): return {body}", names := {"__name__": "module"})
        return autotune(tile=[1, 2], store=tmp_path / "t.json")(names["work"])

    made("x + 1").tune(1)
    assert made("x + 1").report().best
    assert not made("x + 2").report().best


def test_a_version_1_store_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "machine", lambda: "here")
    monkeypatch.setattr(keys, "digest_of", lambda *_: "0")
    (tmp_path / "t.json").write_text(
        """{"kind": "precondor autotune", "format_version": 1, "entries": [{"function": "builtins.round",
        "machine": "here", "key": [3, "a"], "digest": "0", "settled": {"ndigits": "2"}, "checked": true,
        "measured": [{"setting": {"ndigits": "2"}, "seconds": [0.5, 0.25]}],
        "dropped": [{"setting": {"ndigits": "1"}, "cause": "differs", "detail": "it is off"}]}]}""",
        "utf-8-sig",
    )
    rounded = autotune(ndigits=[1, 2], key=lambda x: (3, "a"), store=tmp_path / "t.json")(round)
    assert rounded(0.126) == 0.13
    assert rounded.report().dropped == {(3, "a"): [({"ndigits": 1}, "it is off")]}


def tune_sizes(store, sizes):
    function = autotune(ndigits=[3, 4], key=float, store=store)(round)
    for size in sizes:
        function.tune(size)


def test_several_processes_share_a_store(tmp_path):
    store = tmp_path / "t.json"
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(tune_sizes, [(store, range(k, 30, 3)) for k in range(3)], chunksize=1)
    assert sorted(entry["key"][0] for entry in json.loads(store.read_text())["entries"]) == list(range(30))


def test_short_runs_add_up(tmp_path):
    script = tmp_path / "short.py"
    script.write_text(
        "import precondor, time\n"
        "@precondor.autotune(tile=range(1, 30), store='t.json')\n"
        "def work(*, tile): time.sleep(0.02)\n"
        "work(), work(), work()\n"
    )
    for runs in (2, 4):
        subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
        (entry,) = json.loads((tmp_path / "t.json").read_text())["entries"]
        assert (entry["function"], sum(len(each["seconds"]) for each in entry["measured"])) == ("short.work", runs)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("my notes", "cannot be read"),
        ('{"format_version": 1, "candidate": "ilu0"}', "is not autotune's store"),
        ('{"kind": "precondor autotune", "format_version": 3}', "format version 3"),
        ('{"kind": "precondor autotune", "format_version": 1, "entries": [{}]}', "damaged entry"),
    ],
)
def test_any_other_file_is_refused_and_left_alone(content, message, clock, tmp_path):
    (store := tmp_path / "t.json").write_text(content)
    with pytest.raises(InputError, match=message):
        kernel_on(clock, calls := [], store=store)(np.zeros(8))
    assert (store.read_text(), calls) == (content, [])


def test_a_store_that_cannot_be_written_costs_a_warning(clock, tmp_path):
    (tmp_path / "t.json.lock").mkdir()
    with pytest.warns(PrecondorWarning, match="was not stored"):
        assert kernel_on(clock, [], store=tmp_path / "t.json").tune(np.zeros(8))["tile"] == 8


@autotune(base=[2, 4, 8])
def factorial(n, *, base):
    return math.prod(range(1, n + 1)) if n < base else n * factorial(n - 1)


def test_recursion_threads_methods_and_pickles():
    class Grid:
        @autotune(tile=[1, 2])
        def size(self, *, tile):
            return 7

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(factorial, [10] * 80)) == {3628800}
    assert pickle.loads(pickle.dumps(factorial)) is factorial
    assert Grid().size() == 7


def test_a_numba_function_is_timed_without_its_compiling(monkeypatch):
    monkeypatch.undo()

    @autotune(step=[1, 2.0])
    @numba.njit
    def total(u, step):
        return u.sum() + 0 * step

    for _ in range(12):
        assert total(np.ones(4)) == 4
    assert " ms " not in str(total.report())


def test_the_report_is_text_and_has_a_plot(clock, tmp_path):
    @autotune(name={"<b>$x^": 1, "plain": 2}, tile=TILES, key=lambda key: key)
    def work(key, *, name, tile):
        clock.now += name + 1 / tile

    work.tune("<script>$_")
    report = work.report()
    assert "<script>" not in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()
    report.plot().savefig(tmp_path / "plot.png")
    assert [axes.get_xlabel() for axes in report.plot().axes] == ["name", "tile"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a parameter"),
        ({"tile": 3}, "needs a list of values"),
        ({"tile": "abc"}, "needs a list of values"),
        ({"tile": []}, "from 1 to 200 values"),
        ({"tile": range(10**12)}, "from 1 to 200 values"),
        ({"tile": [1, 1]}, "cannot be told apart"),
        ({"tile": [lambda: 1, lambda: 2]}, "give a dict"),
        (dict.fromkeys("abcd", range(100)), "100,000,000 combinations"),
        ({"tile": [1], "allowed": lambda tile: False}, "rules out every"),
        ({"tile": [1], "allowed": lambda size: True}, "asks for 'size'"),
        ({"tiles": [1]}, "cannot take autotune's parameters"),
        ({"tile": [1], "key": (1, 2)}, "key must be a function"),
        ({"tile": [1], "key": list}, "not a list"),
        ({"tile": [1], "key": lambda u: object()}, "key must give numbers"),
        ({"tile": [1], "store": 3}, "store must be a file's path"),
    ],
)
def test_bad_use_is_named(options, message):
    with pytest.raises(InputError, match=message):
        precondor.autotune(**options)(lambda u, *, tile: None)(np.ones(2))


def test_the_cavity_rings_at_its_resonance_under_every_version(tmp_path):
    """In a process of its own, since numba's threads do not survive the forks of other tests."""
    program = """
import itertools, math, numpy as np
from data.examples.fdtd_cavity import *
start = box(9, 7, 5)
start[3:, 1:-1, 1:-1, 1:-1] += np.random.default_rng(0).random((3, 8, 6, 4))
ends = []
for loops, tile, threads in itertools.product(LOOPS.values(), (1, 4, 1024), PARAMETERS["threads"][:3]):
    ends.append(start.copy())
    for _ in range(9):
        advance(ends[-1], loops=loops, tile_x=tile, tile_y=3, threads=threads)
assert all(np.array_equal(ends[0], each) for each in ends) and np.abs(ends[0]).max(axis=(1, 2, 3)).min() > 0.01
main()
"""
    command = [sys.executable, "-c", program, "--cells", "24", "20", "6", "--plot", tmp_path / "plot.png"]
    root = Path(fdtd_cavity.__file__).parents[2]
    printed = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    found = float(printed.split("TM110 mode has ")[1].split()[0])
    # Yee's own dispersion relation, which is exact on the grid.
    exact = math.asin(0.5 * math.hypot(math.sin(math.pi / 48), math.sin(math.pi / 40))) / math.pi
    assert found == pytest.approx(exact, rel=2e-4)
    assert found == pytest.approx(0.25 * math.hypot(1 / 24, 1 / 20), rel=2e-3)
