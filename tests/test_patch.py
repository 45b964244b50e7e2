"""SciPy's direct solvers under the patch give what they give without it."""

import gc
import os
import pickle
import subprocess
import sys
import warnings
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import factorized, splu, spsolve  # imported before the patch

import precondor
from precondor.factor.analysis import Analysis
from tests import systems
from tests.running import COMMAND

LARGE = systems.convection(70)
ONES = np.ones(4900)


def served(patch, server="Precondor"):
    return sum((Counter({each.reason: each.count}) for each in patch.calls if each.server == server), Counter())


def outcome(call):
    """The result or the error, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = call()
        except Exception as error:
            result = type(error), str(error)
    return result, [(each.category, str(each.message), each.filename) for each in caught]


def changed(A, value):
    A = A.copy()
    A.data[0] = value
    return A


S, B = sp.csc_array(systems.convection(5)), np.cos(np.arange(50)).reshape(25, 2)
SERVED = {
    "csr": lambda: spsolve(S.tocsr(), B[:, 0]),
    "columns": lambda: spsolve(sp.csc_matrix(S), B),
    "one column": lambda: spsolve(S, B[:, :1], "MMD_AT_PLUS_A"),
    "another format": lambda: spsolve(S.tolil(), list(B[:, 0])),
    "single precision": lambda: spsolve(S.astype("f"), B.astype("f")),
    "integers": lambda: spsolve((4 * S).astype(int), np.arange(25)),
    "complex b": lambda: spsolve(S, 1j * B),
    "sparse b": lambda: spsolve(S, sp.csc_array(B)).toarray(),
    "factorized": lambda: factorized(S)(B),
    "transposed": lambda: splu(S * (1 + 2j)).solve(B, "T"),
    "adjoint": lambda: splu(S * (1 + 2j)).solve(rhs=B[:, 1], trans="H"),
    "a matrix for b": lambda: splu(S).solve(np.asmatrix(B)),
    "a list for b": lambda: splu(S).solve([1.0] * 25),
    "NaN in b": lambda: splu(S).solve(np.full(25, np.nan)),
    "an unsafe type": lambda: splu(S).solve(1j * B),
    "a wrong length": lambda: splu(S).solve(np.ones(3)),
    "a wrong trans": lambda: splu(S).solve(B, "X"),
    "a wrong attribute": lambda: splu(S).colour,
    "the triangles": lambda: np.vstack([(lu := splu(S)).L.toarray(), lu.U.toarray(), lu.perm_r, lu.perm_c]),
    "the class": lambda: np.array([isinstance(lu := splu(S), spla.SuperLU), *lu.shape]),
}
LEFT_TO_SCIPY = {
    "Neumann": lambda: spsolve(sp.csc_array(systems.neumann(5)), np.linspace(-1, 1, 25)),
    "exactly singular": lambda: spsolve(sp.csc_array([[1.0, 2], [2, 4]]), np.ones(2)),
    "an empty row": lambda: splu(sp.csc_array([[1.0, 2], [0, 0]])),
    "infinity": lambda: spsolve(changed(S, np.inf), B),
    "NaN": lambda: splu(changed(S, np.nan)),
    "steered pivots": lambda: splu(S, "NATURAL", 0.0).solve(B),
    "a wrong order": lambda: spsolve(S, B, "best"),
    "a wrong option": lambda: splu(S, options={"Colour": 1}),
    "incomplete": lambda: spla.spilu(S, 0.1).solve(B),
    "a rectangle": lambda: splu(S[:, :3]),
}


@pytest.mark.parametrize("name", SERVED | LEFT_TO_SCIPY)
def test_results_warnings_and_errors_are_scipys(name):
    expected, warned = outcome(call := (SERVED | LEFT_TO_SCIPY)[name])
    with precondor.patch_scipy(eager=True) as patch:
        found, warns = outcome(call)
    assert bool(served(patch)) == (name in SERVED) and "raised" not in patch.report()
    assert warns == warned and type(found) is type(expected)
    if isinstance(expected, np.ndarray):
        assert (found.shape, found.dtype, found.flags.fnc) == (expected.shape, expected.dtype, expected.flags.fnc)
        np.testing.assert_allclose(
            found, expected, 0, 200 * np.finfo(np.result_type(found, "f")).eps * (name in SERVED) * 50
        )
    elif isinstance(expected, tuple):
        assert found[0] == expected[0] and found[1].split()[-1] == expected[1].split()[-1]


def test_small_calls_stay_with_scipy_and_a_pattern_is_analysed_once_or_twice(monkeypatch):
    precondor.splu(LARGE)  # loads the kernels
    searches, search = [], Analysis.searched
    monkeypatch.setattr(
        Analysis, "searched", lambda *given, **named: searches.append(given[0]) or search(*given, **named)
    )
    with precondor.patch_scipy() as patch:
        spsolve(S, B)
        for scale in range(1, 6):
            assert systems.residual(scale * LARGE, spsolve(scale * LARGE, ONES), ONES) < 1e-12
    assert served(patch) == {"a new pattern": 1, "a known pattern": 4} and len(set(searches)) == 1
    assert served(patch, "SciPy") == {"too small to gain": 1} and "4 calls by Precondor" in patch.report()


def test_few_patterns_are_kept_and_none_after_undoing(monkeypatch):
    alive, make = weakref.WeakSet(), Analysis.__init__
    monkeypatch.setattr(Analysis, "__init__", lambda self: alive.add(self) or make(self))
    with precondor.patch_scipy(eager=True):
        for m in range(5, 45):
            spsolve(systems.poisson(m), np.ones(m * m))
        gc.collect()
        assert 0 < len(alive) <= 16
    gc.collect()
    assert not alive


def test_factors_outlive_the_matrix_later_calls_and_the_patch():
    A = sp.csc_array(LARGE)
    with precondor.patch_scipy(eager=True):
        first = splu(A)
        A.data *= 2
        second = splu(A)
    assert np.allclose(LARGE @ first.solve(ONES), 1) and np.allclose(LARGE @ second.solve(ONES), 0.5)
    assert np.array_equal(first.U.data, splu(sp.csc_array(LARGE)).U.data)


def test_a_caller_that_reads_the_triangles_pays_twice_only_once():
    with precondor.patch_scipy(eager=True) as patch:
        for _ in range(3):
            assert splu(S).U.shape == S.shape
    assert sum(served(patch).values()) == 1


def test_patches_nest_and_are_undone_in_any_order():
    outer, inner = precondor.patch_scipy(eager=True), precondor.patch_scipy()
    outer.undo(), outer.undo()
    spsolve(S, B)
    inner.undo()
    spsolve(S, B)
    assert (outer.calls, [each.count for each in inner.calls]) == ([], [1])
    assert type(splu(S)) is spla.SuperLU and pickle.loads(pickle.dumps(spsolve)) is spsolve


def test_our_own_use_of_superlu_is_not_served():
    with precondor.patch_scipy(eager=True) as patch:
        assert precondor.solve(S, B).solved and precondor.splu(S, "COLAMD").U.nnz
    assert not patch.calls


def test_threads():
    def solve(k):
        A = (1 + k) * (LARGE if k % 3 else systems.poisson(70))
        return systems.residual(A, splu(A.tocsc()).solve(ONES) if k % 2 else spsolve(A, ONES), ONES)

    with precondor.patch_scipy(eager=True) as patch, ThreadPoolExecutor(4) as pool:
        assert max(pool.map(solve, range(40))) < 1e-12
    assert sum(served(patch).values()) == 40


def test_eigenvalues_and_a_stiff_integrator():
    A, line = systems.poisson(20), 2 - 2 * np.cos(np.pi * np.arange(1, 21) / 21)
    true = np.sort(np.add.outer(line, line), axis=None)
    with precondor.patch_scipy(eager=True) as patch:
        assert np.allclose(spla.eigsh(A, 1, sigma=0)[0], true[0], rtol=1e-12)
        assert np.allclose(spla.eigs(A, 1, sigma=true[3] + 1e-4)[0], true[3], rtol=1e-12)
        for method in ("BDF", "Radau"):
            end = solve_ivp(lambda _, u: -A @ u, (0, 3), ONES[:400], method, jac=-A, rtol=1e-7, atol=1e-9).y[:, -1]
            assert np.allclose(end, spla.expm_multiply(-3 * A, ONES[:400]), atol=1e-5)
    assert served(patch)["a known pattern"] > 10 and not served(patch, "SciPy")


PROGRAM = """
import sys, numpy as np, scipy.sparse as sp, sibling
from scipy.sparse.linalg import spsolve
A = sp.kronsum(*[sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(70, 70))] * 2, "csr")
print(__name__, sys.argv[1:], abs(A @ spsolve(A, np.ones(4900)) - 1).max() < 1e-9, "numba" in sys.modules)
open(sys.argv[-1]) if sys.argv[-1] == "absent" else sys.exit(7)
"""


def test_the_command_runs_a_program_as_python_would(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM), (tmp_path / "sibling.py").touch()

    def run(*arguments, cwd=tmp_path):
        return subprocess.run([*COMMAND, "run", *map(str, arguments)], cwd=cwd, capture_output=True, text=True)

    done = run(tmp_path / "program.py", "--report", "-m", "--help", cwd=os.sep)
    assert (done.returncode, done.stdout, done.stderr) == (7, "__main__ ['--report', '-m', '--help'] True False\n", "")
    done = run("--report", "--eager", "-m", "program", "absent")
    assert (done.returncode, done.stdout) == (1, "__main__ ['absent'] True True\n")
    assert "FileNotFoundError" in done.stderr and "spsolve: 1 call by Precondor" in done.stderr
    assert run("absent.py").returncode == 2


COLD = """
import time, numpy as np, precondor, precondor.factor.route
from scipy.sparse.linalg import spsolve
from numba.core.event import install_recorder
from tests import systems
A = systems.poisson(70)
with precondor.patch_scipy() as patch, install_recorder("numba:compile") as compiled:
    assert systems.residual(A, spsolve(A, np.ones(4900)), np.ones(4900)) < 1e-12
assert not compiled.buffer and "quicker than compiling" in patch.report()
"""


def test_nobody_waits_for_kernels_that_would_not_pay(tmp_path):
    subprocess.run([sys.executable, "-c", COLD], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
