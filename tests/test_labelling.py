"""Labelling on a real Dask scheduler and workers."""

import contextlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import precondor
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.labelling.runner import Killed, Runner
from precondor_training.labelling.table import Label, LabelTable, read_labels
from precondor_training.labelling.timing import counted_work, time_candidate
from precondor_training.sides import sides_of
from tests import systems
from tests.running import COMMAND, free_port, matrix_market, precondor_command, wait_until


def write_matrices(folder, count):
    folder.mkdir()
    for k in range(count):
        (folder / f"m{k}.mtx").write_bytes(matrix_market(systems.convection(20 + k)))
    return folder


def test_a_local_cluster_labels_resumes_and_goes_on_past_a_bad_file(tmp_path):
    folder, table = write_matrices(tmp_path / "=family", 2), tmp_path / "labels.csv"
    (folder / "bad.mtx").write_text("nonsense")
    arguments = "label", folder, "-o", table, "--workers", 1, "--candidates", "xabclib"
    result = precondor_command(*arguments)
    assert result.returncode == 2 and "bad.mtx" in result.stderr
    frame = pd.read_csv(table)
    assert len(frame) == 24 and set(frame.rhs) == {"ones", "random"}
    assert set(frame.family) == {"'=family"}  # a spreadsheet must not run it
    A = systems.convection(20)
    for label in (
        label for label in read_labels(table) if label.matrix == "=family/m0" and label.status == "converged"
    ):
        b = sides_of(A, None, label.matrix)[label.rhs]
        assert label.steps == precondor.solve(A, b, preconditioner=label.candidate).iterations

    kept = table.read_bytes().splitlines(keepends=True)[:9]
    table.write_bytes(b"".join(kept) + b"1,'=family/m1,'=fam")
    precondor_command(*arguments)
    assert table.read_bytes().startswith(b"".join(kept))
    labels = read_labels(table)
    assert len({(label.matrix, label.rhs, label.candidate) for label in labels}) == len(labels) == 24


def test_a_worker_killed_in_mid_run_loses_nothing(tmp_path):
    folder, table, port = write_matrices(tmp_path / "family", 24), tmp_path / "labels.csv", free_port()
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        start(*dask, "scheduler", "--port", str(port), *local)
        workers = [start(*dask, "worker", address, "--nthreads", "1", "--no-nanny", *local) for _ in range(2)]
        options = "--scheduler", address, "--candidates", "xabclib", "--rhs", "product"
        labeller = start(*COMMAND, "label", folder, "-o", table, *options)
        wait_until(lambda: table.exists() and table.read_text().count("\n") > 12)
        workers[0].kill()
        assert table.read_text().count("\n") < 24 * 6
        assert labeller.wait(200) == 0
    assert sorted((label.matrix, label.candidate) for label in read_labels(table)) == sorted(
        (f"family/m{k}", name) for k in range(24) for name in XABCLIB
    )


def test_a_stopped_run_is_a_lower_bound_and_a_stuck_one_is_killed():
    runner = Runner()
    try:
        runner.load(matrix_market(systems.poisson(150)), "poisson")
        timing = runner.time("ones", "none", 0.001)
        assert (timing.status, timing.lower_bound) == ("time_limit", True)
        with pytest.raises(Killed):
            runner._call("time", "ones", "none", 100.0, deadline=0.01)
        assert runner.time("ones", "ilu0", 100.0).status == "converged"
    finally:
        runner.close()


def test_a_file_is_labelled_on_its_own_b_and_a_b_without_a_solution_is_not_raced(tmp_path):
    A, table = systems.poisson(12), tmp_path / "labels.csv"
    floating = sp.csr_array(A - sp.diags_array(A.sum(axis=1)))
    np.savez(tmp_path / "loaded.npz", A=A.toarray(), b=1e-200 * A @ np.ones(144))
    sp.save_npz(tmp_path / "floating.npz", floating)
    arguments = "label", tmp_path, "-o", table, "--workers", 1, "--candidates", "cholesky,none+cg", "--stop-at", 50
    assert precondor_command(*arguments).returncode == 0
    found = {(label.matrix.split("/")[1], label.rhs, label.status) for label in read_labels(table)}
    assert found == {("loaded", "own", "converged"), *(("floating", b, "inconsistent") for b in ("ones", "random"))}
    before = table.read_bytes()
    assert precondor_command(*arguments).returncode == 0 and table.read_bytes() == before
    assert "Choose from: own, ones" in precondor_command(*arguments, "--rhs", "twos").stderr


def test_counted_work_and_looks_repeat_exactly_and_are_stored(tmp_path):
    matrix, b = as_matrix(systems.poisson(100)), np.ones(10_000)
    first, again = (time_candidate(matrix, b, "ilu0", 100.0) for _ in range(2))
    assert (first.work, first.setup_work, first.looks) == (again.work, again.setup_work, again.looks)
    assert 0 < first.setup_work < first.work and first.seconds <= first.verified_seconds < first.checked_seconds
    last = [look for look in first.looks if not look.checking][-1]
    assert len(first.looks) > 3 and 0.5 < (last.work + last.needs) / (first.work - first.setup_work) < 2
    facts = {"matrix": "a/b", "family": "a", "digest": "d", "n": 1, "nnz": 1, "machine": "m", "rhs": "ones"}
    LabelTable(tmp_path / "labels.csv").append([Label(**dict(first), **facts)])
    (stored,) = read_labels(tmp_path / "labels.csv")
    np.testing.assert_allclose(stored.looks, first.looks, rtol=6e-3)
    assert (stored.rhs, stored.work) == ("ones", pytest.approx(first.work, rel=1e-3))


def test_a_label_includes_the_check_that_the_automatic_solver_makes():
    A = systems.poisson(60)
    A = sp.csr_array(A - sp.diags_array(A.sum(axis=1) - 1e-6))  # nearly floating, so a residual says little
    b = A @ np.random.default_rng(0).normal(size=3600)
    timing = time_candidate(as_matrix(A), b, "jacobi+cg", 100.0)
    assert timing.checked_seconds and any(look.checking for look in timing.looks)


def test_a_factorisation_that_is_too_slow_to_run_still_has_its_work_counted():
    matrix = as_matrix(systems.poisson3d(24))
    finished = time_candidate(matrix, np.ones(matrix.n), "cholesky", 60)
    assert counted_work(matrix, "cholesky", 60) == pytest.approx(finished.setup_work, rel=0.3)
