"""Our spsolve, splu and factorized under SciPy's own installed tests, and against dense LAPACK."""

import inspect
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla

import precondor
from precondor.api.checked_factors import exact_candidates
from precondor.matrix.canonical import as_matrix
from tests import systems
from tests.factors import alter_set_ups, perturbed_inverse, random_block, relative_error, with_blocks, with_inverse

EPSILON = np.finfo(float).eps
_PLUGIN = """
import precondor, scipy.sparse.linalg, scipy.sparse.linalg._dsolve as theirs
for name in ("spsolve", "splu", "factorized"):
    setattr(theirs, name, getattr(precondor, name))
"""
_DIFFERENCES = {
    "test_lu_refcount": "perm_r and perm_c own their memory, and so do not keep the factorisation alive",
}
SYSTEMS = {
    "definite": systems.poisson(12),
    "convection": systems.convection(12),
    "saddle": systems.saddle(9),
    "zero diagonal": systems.blocks(8),
    "indefinite": systems.poisson(12) - 4 * sp.eye_array(144) + sp.diags_array(np.linspace(0, 1e-3, 144)),
    "hermitian": systems.hermitian(10),
    "complex": systems.scattered(90, 0, dtype=complex),
    "complex symmetric": systems.poisson(10) - (2 + 0.1j) * sp.eye_array(100),
    "mixed units": sp.diags_array(np.geomspace(1e-9, 1e9, 100)) @ systems.convection(10),
    "huge": 1e200 * systems.convection(10),
}


def backward_error(A, x, b):
    """Of the worst column, with each row in its own units."""
    A = sp.csr_array(A)
    scale = sp.diags_array(1 / abs(A).max(axis=1).toarray().ravel())
    return (abs(scale @ (b - A @ x)).max(axis=0) / (scale @ (abs(A) @ abs(x) + abs(b))).max(axis=0)).max()


def assert_alike(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def check_every_way(A, lu, B):
    for trans, M in (("N", A), ("T", A.T), ("H", A.conj().T)):
        for b in (B, B[:, 0], B[:, :1], np.asfortranarray(B)):
            x = lu.solve(b, trans)
            assert (x.shape, x.dtype) == (b.shape, A.dtype)
            assert backward_error(M, x, b) < 100 * EPSILON, trans


def test_scipys_own_tests(tmp_path):
    (tmp_path / "swap.py").write_text(_PLUGIN)
    command = [sys.executable, "-m", "pytest", "-p", "swap", "-q", "-rf", "--noconftest", "-p", "no:cacheprovider"]
    command += ["--pyargs", "scipy.sparse.linalg._dsolve.tests.test_linsolve"]
    command += ["-k", "TestFactorized or TestLinsolve and not Triangular or TestSplu"]
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": path}
    report = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert int(re.search(r"(\d+) passed", report)[1]) >= 30, report
    assert set(re.findall(r"^FAILED \S*::(\w+)", report, re.MULTILINE)) == set(_DIFFERENCES), report[-3000:]


@pytest.mark.parametrize("name", ["spsolve", "splu", "factorized"])
def test_the_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters.values() for each in (precondor, spla))
    assert [(each.name, each.default) for each in ours] == [
        (each.name, None if each.default == {} else each.default) for each in theirs
    ]


@pytest.mark.parametrize("name", SYSTEMS)
def test_answers_are_backward_stable(name):
    A = SYSTEMS[name]
    B = random_block(A.shape[0], 5, A.dtype)
    check_every_way(A, precondor.splu(A), B)
    for x in precondor.spsolve(A, B[:, 0]), precondor.factorized(A)(B[:, 0]):
        assert relative_error(x, np.linalg.solve(A.toarray(), B[:, 0])) < 1e-8


@pytest.mark.parametrize("of_b", ["i1", "i8", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("of_A", ["?", "i2", "i8", "f4", "f8", "c8", "c16"])
def test_types_and_shapes_are_scipys(of_A, of_b):
    A, B = sp.csc_matrix(np.triu(np.ones((4, 4))).astype(of_A)), (np.arange(12).reshape(4, 3) % 5).astype(of_b)
    for b in (B, B[:, 0], B[:, :1], B[:, :0], B.tolist(), sp.csc_array(B), sp.csc_matrix(B[:, :1])):
        ours, theirs = precondor.spsolve(A, b), spla.spsolve(A, b)
        assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
        assert abs(ours - theirs).sum() < 1e-5
    try:
        theirs = spla.splu(A).solve(B)
    except TypeError:
        with pytest.raises(TypeError, match="Cannot cast"):
            precondor.splu(A).solve(B)
    else:
        assert_alike(precondor.splu(A).solve(B), theirs)


def test_a_wide_sparse_b_and_an_empty_matrix():
    A = systems.convection(15)
    inverse = precondor.spsolve(A, sp.eye_array(225, format="coo"))
    assert inverse.format == "csr"
    np.testing.assert_allclose(inverse.toarray(), np.linalg.inv(A.toarray()), atol=1e-13)
    empty = sp.csc_array((0, 0))
    assert precondor.spsolve(empty, np.ones(0)).shape == precondor.splu(empty).solve(np.ones(0)).shape == (0,)


@pytest.mark.parametrize(
    "A",
    [[[1, 2], [2, 4]], [[1, 1], [0, 0]], [[1, 0], [1, 0]], [[1, 1, 1], [1, 0, 0], [2, 0, 0]], [[1j, 1], [1, -1j]]],
    ids=str,
)
def test_an_exactly_singular_matrix(A, capfd):
    A = sp.csc_array(A)
    with pytest.raises(RuntimeError, match="exactly singular"):
        precondor.splu(A)
    with pytest.warns(spla.MatrixRankWarning):
        assert np.isnan(precondor.spsolve(A, A @ np.ones(A.shape[0]))).all()
    assert capfd.readouterr() == ("", "")


def test_a_matrix_that_only_rounding_makes_regular_is_solved_with_a_warning():
    A = 0.1 * np.pi * systems.neumann(11)
    with pytest.warns(precondor.PrecondorWarning, match="singular to working precision") as heard:
        assert systems.residual(A, precondor.spsolve(A, systems.rhs(A)), systems.rhs(A)) < 1e-13
        precondor.splu(A)
    assert [each.filename for each in heard] == [__file__] * 2


def test_ill_conditioning_and_units_alone_raise_no_warning():
    units = sp.diags_array(10.0 ** np.random.default_rng(0).uniform(-12, 12, 100))
    for A in systems.neumann(10) + 1e-11 * sp.eye_array(100), systems.convection(10) @ units:
        assert backward_error(A, precondor.splu(A).solve(np.ones(100)), np.ones(100)) < 100 * EPSILON


def test_stable_factors_substitute_once_and_in_blocks(monkeypatch):
    A, widths = systems.poisson(12), []
    built = alter_set_ups(monkeypatch, lambda chosen, setup, system: with_blocks(system, widths))
    B = random_block(144, 300)
    assert backward_error(A, precondor.splu(A).solve(B), B) < 100 * EPSILON
    assert sum(widths) == 300 and len(widths) < 10
    assert built == [exact_candidates(as_matrix(A))[0].name]


@pytest.mark.parametrize("blocks", [None, []], ids=["columns", "blocks"])
@pytest.mark.parametrize("name", ["convection", "complex", "huge"])
@pytest.mark.parametrize(("size", "set_ups"), [(1e-8, 1), (1e-4, 1), (3.0, 2)])
def test_perturbed_pivots_are_made_good(monkeypatch, size, set_ups, name, blocks):
    def perturbed(chosen, setup, system):
        free = chosen.preconditioner.pivots_freely
        return system if free else with_inverse(system, perturbed_inverse(setup, size), blocks)

    A, built = SYSTEMS[name], alter_set_ups(monkeypatch, perturbed)
    check_every_way(A, precondor.splu(A), random_block(A.shape[0], 4, A.dtype) * [1, 1e-100, 1e100, 1])
    assert len(built) == set_ups


def test_a_nan_in_b_stays_in_its_column(monkeypatch):
    built = alter_set_ups(
        monkeypatch, lambda _, setup, system: with_inverse(system, perturbed_inverse(setup, 1e-8), [])
    )
    A, B = systems.convection(10), random_block(100, 4)
    B[3, 0], B[:, 1] = np.nan, 0
    x = precondor.splu(A).solve(B)
    assert np.isnan(x[:, 0]).any() and not x[:, 1].any() and len(built) == 1
    assert backward_error(A, x[:, 2:], B[:, 2:]) < 100 * EPSILON


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_the_factorisation_outlives_changes_to_the_matrix(layout):
    A = systems.saddle(6)
    given = A.asformat(layout, copy=True)
    lu = precondor.splu(given)
    given.data[:] = 1
    check_every_way(A, lu, random_block(66, 2))
    assert lu.shape == A.shape and lu.nnz > A.nnz / 2
    np.testing.assert_allclose((lu.L @ lu.U).toarray()[np.ix_(lu.perm_r, lu.perm_c)], A.toarray(), atol=1e-13)


def test_threads_may_share_a_factorisation():
    A, B = systems.convection(40), random_block(1600, 40)
    with ThreadPoolExecutor(4) as pool:
        x = np.array(list(pool.map(precondor.factorized(A), B.T))).T
    assert backward_error(A, x, B) < 100 * EPSILON
