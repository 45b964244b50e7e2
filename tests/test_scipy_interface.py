"""Our gmres, cg and bicgstab under SciPy's own installed tests, and a few of our own."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse.linalg as spla

import precondor
from tests import systems

_PLUGIN = """
import numpy, precondor, scipy.sparse.linalg._isolve as theirs
def unpreconditioned(ours):
    def call(A, b, x0=None, *, M=None, **options):
        return ours(A, b, x0, M=numpy.eye(len(b)) if M is None and {plain} else M, **options)
    call.__name__ = ours.__name__
    return call
for name in ("gmres", "cg", "bicgstab"):
    setattr(theirs, name, unpreconditioned(getattr(precondor, name)))
"""
# These two expect M on the left.
_LEFT = {"test_callback", "test_defective_precond_breakdown"}
# These expect slow convergence or none, which a selected preconditioner spoils.
_SLOW = {
    "test_maxiter",
    "test_convergence",
    "test_basic",
    "test_atol_legacy",
    "test_callback_type",
    "test_callback_x_monotonic",
}


@pytest.mark.parametrize("plain", [True, False], ids=["M=I", "M selected"])
def test_scipys_own_tests(plain, tmp_path):
    (tmp_path / "swap.py").write_text(_PLUGIN.format(plain=plain))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "swap",
        "-q",
        "-rf",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        "--pyargs",
    ]
    command += [
        "scipy.sparse.linalg._isolve.tests.test_iterative",
        "-k",
        "not (lgmres or bicg- or cgs] or qmr or minres or gcrotmk or show or deprecation or restrt)",
    ]
    report = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    ).stdout
    assert int(re.search(r"(\d+) passed", report)[1]) > 150, report
    failed = set(re.findall(r"^FAILED \S*::(\w+)", report, re.MULTILINE))
    assert _LEFT <= failed <= _LEFT | (set() if plain else _SLOW), report[-3000:]


@pytest.mark.parametrize("name", ["gmres", "cg", "bicgstab"])
def test_with_operators_it_takes_scipys_steps(name):
    A, b, counts = systems.poisson(15), np.ones(225), []
    options = {"callback_type": "pr_norm"} if name == "gmres" else {}
    for module in (spla, precondor):
        heard = []
        x, info = getattr(module, name)(
            spla.aslinearoperator(A), b[:, None], rtol=1e-9, callback=heard.append, **options
        )
        assert (info, x.shape) == (0, (225,))
        assert systems.residual(A, x, b) <= 1e-9
        counts.append(len(heard))
    assert abs(counts[0] - counts[1]) <= 2


def test_maxiter_counts_cycles_and_m_none_selects():
    A, b, heard = systems.poisson(40), np.ones(1600), []
    plain = spla.aslinearoperator(A)
    assert precondor.gmres(plain, b, restart=20, maxiter=2, callback=heard.append, callback_type="pr_norm")[1] == 2
    assert len(heard) == 40
    x, info = precondor.gmres(systems.saddle(20), np.ones(780), rtol=1e-10, maxiter=2)
    assert info == 0
    assert systems.residual(systems.saddle(20), x, np.ones(780)) <= 1e-10


def test_an_exception_in_an_operator_reaches_the_caller():
    def fail(x):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        precondor.gmres(systems.poisson(5), np.ones(25), M=spla.LinearOperator((25, 25), fail, dtype=float))
