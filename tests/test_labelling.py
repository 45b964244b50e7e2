"""Labelling on a real Dask scheduler and workers."""

import contextlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import precondor
from precondor.preconditioners.candidates import XABCLIB
from precondor_training.generators.table import GENERATORS, generate
from precondor_training.labelling.runner import Killed, Runner
from precondor_training.labelling.table import read_labels
from precondor_training.labelling.timing import standard_rhs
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
    assert len(frame) == 12
    assert set(frame.family) == {"'=family"}  # a spreadsheet must not run it
    A = systems.convection(20)
    for label in (
        label for label in read_labels(table) if label.matrix == "=family/m0" and label.status == "converged"
    ):
        assert label.steps == precondor.solve(A, standard_rhs(A), preconditioner=label.candidate).iterations
        assert label.repeats > 1 or label.seconds > 0.03

    kept = table.read_bytes().splitlines(keepends=True)[:9]
    table.write_bytes(b"".join(kept) + b"1,'=family/m1,'=fam")
    precondor_command(*arguments)
    assert table.read_bytes().startswith(b"".join(kept))
    assert len({(label.matrix, label.candidate) for label in read_labels(table)}) == len(read_labels(table)) == 12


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
        labeller = start(*COMMAND, "label", folder, "-o", table, "--scheduler", address, "--candidates", "xabclib")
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
        runner.load(matrix_market(systems.poisson(150)))
        timing = runner.time("none", 0.001)
        assert (timing.status, timing.lower_bound) == ("time_limit", True)
        with pytest.raises(Killed):
            runner._call("time", "none", 100.0, deadline=0.01)
        assert runner.time("ilu0", 100.0).status == "converged"
    finally:
        runner.close()


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_are_seeded_square_and_finite(name):
    first, again = ([generate(name, seed) for seed in (0, 2, 4, 6)] for _ in range(2))
    assert len({A.shape for A in first}) > 2
    for A, B in zip(first, again, strict=True):
        assert A.shape[0] == A.shape[1]
        assert np.isfinite(A.data).all()
        assert (A != B).nnz == 0
