"""The cores and memory that a solve allows itself."""

import math

import numpy as np
import pytest

import precondor
from precondor.cost import machine
from precondor.cost.machine import Quota, allowed_threads
from tests import systems


@pytest.fixture
def six_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(machine, "quota", lambda: Quota(math.inf, math.inf))
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


def test_a_request_overrides_the_environment_but_not_the_cores(six_cores, monkeypatch):
    assert (allowed_threads(None), allowed_threads(3), allowed_threads(64)) == (6, 3, 6)
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert (allowed_threads(None), allowed_threads(4), allowed_threads(1)) == (2, 4, 1)


@pytest.mark.parametrize(("share", "threads"), [(0.5, 1), (2.5, 2), (100, 6)])
def test_a_quota_limits_the_threads(six_cores, monkeypatch, share, threads):
    monkeypatch.setattr(machine, "quota", lambda: Quota(share, math.inf))
    assert allowed_threads(None) == allowed_threads(64) == threads


def test_a_quota_sets_the_default_memory_limit(monkeypatch):
    monkeypatch.setattr(machine, "quota", lambda: Quota(math.inf, 8e6))
    A, b = systems.poisson3d(24), np.ones(24**3)
    assert precondor.solve(A, b, preconditioner="cholesky", raise_on_failure=False).status == "memory_limit"
    assert precondor.solve(A, b, preconditioner="cholesky", memory_limit=1e9).converged


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, (math.inf, math.inf)),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, (math.inf, math.inf)),
        ("0::/\n", {"cpu.max": "250000 100000", "memory.max": "4096"}, (2.5, 4096)),
        (
            "0::/job/step\n",
            {"job/memory.max": "1000", "job/step/memory.max": "max", "job/step/cpu.max": "300 100"},
            (3, 1000),
        ),
        (
            "5:memory:/docker/1f\n4:cpu,cpuacct:/docker/1f\n1:name=systemd:/\n",
            {
                "memory/memory.limit_in_bytes": "2048",
                "cpu,cpuacct/cpu.cfs_quota_us": "150",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
            },
            (1.5, 2048),
        ),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, (math.inf, math.inf)),
    ],
)
def test_control_groups_of_both_versions_are_read(tmp_path, groups, files, expected):
    texts = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.quota(tmp_path) == expected
