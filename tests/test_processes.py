"""What would crash or hang a whole process, each in a process of its own."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import os, signal, threading, warnings
import numpy as np, scipy.sparse as sp, scipy.sparse.linalg as spla
from tests import systems
"""
IN_A_CHILD = """
def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run(program, **variables):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + IN_A_CHILD + program]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=250)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_singular_matrices_neither_pass_nor_crash_nor_print():
    program = """
import precondor
for seed in (206, 1034, *range(250)):
    r = np.random.default_rng(seed)
    n = r.integers(3, 80)
    A = r.integers(-2, 3, (n, n)) * (r.random((n, n)) < r.uniform(1, 9) / n) + (seed % 3 == 0) * np.eye(n)
    for _ in range(r.integers(1, n // 2 + 1)):
        i, j = r.choice(n, 2, replace=False)
        A[i] = A[j]
    for M in map(sp.csc_array, (A, A.T)):
        for call in (lambda: precondor.spsolve(M, M @ np.ones(n) + 1), lambda: precondor.splu(M).L):
            with warnings.catch_warnings(record=True, action="always") as heard:
                try:
                    call()
                except RuntimeError:
                    continue
            assert heard, seed
"""
    run(program, MALLOC_PERTURB_="90")


def test_scipys_names_may_be_ours():
    run("""
import precondor
for name in ("spsolve", "splu", "factorized", "gmres", "cg", "bicgstab"):
    setattr(spla, name, getattr(precondor, name))
for A in (systems.convection(5), systems.poisson3d(14)):
    b = systems.rhs(A)
    for x in (spla.spsolve(A, b), spla.splu(A).solve(b), precondor.solve(A, b, preconditioner="lu").x):
        assert systems.residual(A, x, b) < 1e-8
    assert spla.splu(A).L.shape == A.shape
""")


@forks
def test_a_child_factorises_after_its_parents_threads_have():
    run("""
import precondor
A = systems.poisson3d(22)
x = precondor.spsolve(A, b := np.ones(22**3))
in_a_child(lambda: np.array_equal(precondor.spsolve(A, b), x))
""")


@forks
def test_a_child_solves_though_another_thread_was_at_work():
    run("""
import precondor
A, b, is_done = systems.poisson(70), np.ones(4900), threading.Event()
solver, factors = precondor.Solver(A, candidates=["ilu0"]), precondor.splu(A)

def work():
    answers = solver.solve(b).x, precondor.solve(A, b).x, factors.solve(b)
    return max(systems.residual(A, x, b) for x in answers) <= 1e-8

def keep_busy():
    while not is_done.is_set():
        work()

work()
threading.Thread(target=keep_busy).start()
try:
    for _ in range(37):
        in_a_child(work)
finally:
    is_done.set()
""")


def test_kernels_compile_though_the_caller_has_turned_numba_off(tmp_path):
    program = """
import precondor
assert systems.residual(A := systems.convection(5), precondor.solve(A, np.ones(25)).x, np.ones(25)) < 1e-14
"""
    run(program, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
