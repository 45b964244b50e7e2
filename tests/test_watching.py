"""Seeing what a solve does: the log, progress, times and displays."""

import dataclasses
import io
import logging
import threading
import time
from xml.etree import ElementTree

import numpy as np
import pytest

import precondor
from tests import systems
from tests.running import precondor_command, wait_until


def switching(**options):
    """Jacobi is far too slow here, and it is ranked first."""
    A = systems.line(20_000)
    return precondor.Solver(A, settings=precondor.Settings("jacobi", {}, iterations=1), **options).solve(systems.rhs(A))


def test_the_log_has_each_decision_and_its_reason(caplog):
    with caplog.at_level(logging.INFO, "precondor"):
        solution = switching()
    lines = [record.getMessage() for record in caplog.records if record.name == "precondor"]
    expected = [
        "Trying jacobi: it is set up already",
        str(solution.attempts[0]),
        "The tuned settings have failed",
        solution.recommendation.reasons[0],
        f"Trying {solution.attempts[1].candidate}: it is the first choice",
        str(solution.attempts[-1]),
        solution.message,
    ]
    places = [next(k for k, line in enumerate(lines) if text in line) for text in expected]
    assert places == sorted(places)


def test_nothing_is_shown_unasked_and_progress_changes_nothing(capfd):
    quiet = switching()
    assert capfd.readouterr() == ("", "")
    threads, shown = threading.active_count(), switching(progress=True)
    out, err = capfd.readouterr()
    assert out == "" and shown.message in err and threading.active_count() == threads
    assert np.array_equal(quiet.x, shown.x) and np.array_equal(quiet.history, shown.history)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_the_candidate_and_residual_while_it_runs(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")

    def pause(step, residual):
        if step == 7:
            wait_until(lambda: f"ilu0+cg, iteration, step 7, residual {residual:.1e}" in screen.getvalue(), 20)

    precondor.solve(systems.poisson(40), np.ones(1600), preconditioner="ilu0+cg", progress=True, callback=pause)
    assert ("\r" in screen.getvalue()) == terminal


def test_seconds_go_to_the_stage_that_took_them():
    A, b, began = systems.poisson(60), np.ones(3600), time.perf_counter()
    solution = precondor.solve(A, b, candidates=["ilu0+cg"], callback=lambda step, _: step == 2 and time.sleep(0.3))
    assert 0.3 < solution.seconds["iteration"] < sum(solution.seconds.values()) <= time.perf_counter() - began
    assert list(solution.seconds)[:5] == ["input", "advice", "setup", "iteration", "check"]
    several = precondor.solve(A, np.ones((3600, 3)))
    assert several.seconds["setup"] > 0 and [column.seconds for column in several.columns] == [{}] * 3


def test_displays_are_short_and_keep_text_as_text():
    solution = switching()
    advice, solver = solution.recommendation, precondor.Solver(systems.poisson(10), preconditioner="ilu0")
    assert repr(solution).startswith(f"<Solution: {solution.status} with {solution.preconditioner} and")
    assert repr(advice).startswith(f"<Recommendation: {advice.ranking[0]}, ") and advice.reasons[0] in str(advice)
    assert repr(solver) == "<Solver: 100 rows, 460 entries of float64; ilu0 is set up>"
    assert max(len(repr(each)) for each in (solution, advice)) < 120
    odd = "<script>a & b</script>"
    for shown, word in (
        (dataclasses.replace(solution, message=odd), str(solution.attempts[0])),
        (dataclasses.replace(advice, reasons=[odd]), advice.ranking[-1]),
    ):
        table = ElementTree.fromstring(shown._repr_html_())
        assert table.find("caption").text == odd and word in list(table.itertext())


def test_the_command_explains_itself_on_stderr():
    plain, verbose = (precondor_command("solve", "data/examples/convection.mtx", *flag) for flag in ([], ["-v"]))
    assert verbose.stdout == plain.stdout and not plain.stderr
    assert all(text in verbose.stderr for text in ("Trying ", "less than the advice", "Converged with", "setup "))
