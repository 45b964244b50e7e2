"""The application benchmark's bookkeeping, which needs none of its peers or application packages."""

import ast
import os
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from benchmarks import peers
from benchmarks.applications import catalogue, field, survey
from benchmarks.applications.catalogue import Entry, System
from benchmarks.applications.solvers.native import RefusedError
from benchmarks.applications.timing import Problem, trial, winner
from benchmarks.harness import RTOL, laplacian

PROBLEM = Problem(laplacian(30, 2), np.ones(900), RTOL)


def exact(A, b, bar):
    return spsolve(A, b), 0


def endless(A, b, bar):
    while len(b) == len(PROBLEM.b):  # the small system of the warm-up passes
        pass


def refusing(A, b, bar):
    raise RefusedError


def test_every_system_has_a_builder_and_one_side_of_the_split():
    assert not set(catalogue.TUNING_KINDS) & set(catalogue.TEST_KINDS)
    assert {entry.kind for entry in catalogue.ENTRIES} == {*catalogue.TUNING_KINDS, *catalogue.TEST_KINDS}
    for entry in (*catalogue.ENTRIES, *catalogue.REPORTED):
        source = Path(catalogue.__file__).parent / "assembly" / f"{entry.kind.replace(' ', '_')}.py"
        assert entry.name in {getattr(node, "name", None) for node in ast.parse(source.read_text()).body}
        assert (entry.path.parent.name == "test") == (entry.kind in catalogue.TEST_KINDS)


@pytest.mark.parametrize("upper", [False, True])
def test_a_stored_diagonal_adds_zeros_and_changes_no_value(upper):
    A = sp.random_array((40, 40), density=0.05, format="csr", dtype=complex, random_state=0)
    stored = peers.stored_diagonal(A, upper)
    assert np.array_equal(stored.toarray(), np.triu(A.toarray()) if upper else A.toarray())
    assert np.count_nonzero(np.equal(*stored.tocoo().coords)) == 40
    assert stored.has_canonical_format


def test_symmetry_is_judged_in_each_rows_own_units():
    assert field.is_symmetric(sp.csr_array([[1e20, 1j], [1j, 1]]))
    assert not field.is_symmetric(sp.csr_array([[1e20, 0, 0], [0, 1, 0.5], [0, 0.4, 1]]))


@pytest.mark.parametrize(
    ("method", "status"),
    [
        (exact, "solved"),
        (lambda A, b, bar: (b, 0), "failed"),
        (refusing, "failed"),
        (endless, "stopped"),
        (lambda A, b, bar: os._exit(1), "crashed"),
    ],
)
def test_a_trial_tells_the_outcomes_apart(method, status):
    assert trial(method, PROBLEM, threads=1, rival_seconds=0.1).status == status


def test_stored_times_are_reused_only_when_asked(tmp_path, monkeypatch):
    def slow(A, b, bar):
        time.sleep(0.1)
        return exact(A, b, bar)

    monkeypatch.setattr(catalogue, "FOLDER", tmp_path)
    entry = Entry("small", "heat")
    catalogue.save(entry.path, System(PROBLEM.A, PROBLEM.b))
    problem = Problem(*catalogue.load(entry), RTOL)

    def outcomes(first, second, rerun):
        monkeypatch.setattr(field, "peers_for", lambda *_: [field.Peer("first", first), field.Peer("second", second)])
        return survey.survey(entry, problem, survey.Run([entry], 1, rerun))

    assert winner(outcomes(slow, exact, "close")) == "second"
    assert winner(outcomes(exact, refusing, "none")) == "second"
    assert list(outcomes(exact, exact, "close")) == ["second"]
    assert winner(outcomes(exact, refusing, "all")) == "first"
