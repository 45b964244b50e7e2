"""The printed PETSc options run in PETSc, and the files that PETSc and hypre write read back."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.preconditioners.candidates import CANDIDATES
from precondor.preconditioners.petsc_options import petsc_options
from tests import systems, writers

pytestmark = pytest.mark.petsc


@pytest.mark.parametrize("name", CANDIDATES)
def test_the_options_run_and_an_exact_translation_takes_our_steps(name):
    from petsc4py import PETSc

    A = {"schur": systems.saddle(10), "block_ilu0": systems.blocks(10, [[3, 1], [1, 2]])}.get(name, systems.poisson(20))
    options, _, inexact = petsc_options(name).partition("#")
    database = PETSc.Options()
    for key in database.getAll():
        database.delValue(key)
    database.insertString(options)
    matrix = PETSc.Mat().create(PETSc.COMM_SELF)
    matrix.setSizes(A.shape)
    matrix.setType("aij")
    stored = sp.csr_array(A + 1e-300 * sp.eye_array(A.shape[0]))
    matrix.setValuesCSR(stored.indptr, stored.indices, np.where(stored.data == 1e-300, 0, stored.data))
    matrix.assemble()
    ksp, b, x = PETSc.KSP().create(PETSc.COMM_SELF), systems.rhs(A), np.zeros(A.shape[0])
    ksp.setOperators(matrix)
    ksp.setFromOptions()
    ksp.solve(PETSc.Vec().createWithArray(b), PETSc.Vec().createWithArray(x))
    assert systems.residual(A, x, b) < 2e-8
    if not inexact:
        assert abs(ksp.getIterationNumber() - precondor.solve(A, b, preconditioner=name).iterations) <= 1


def written(path, *objects):
    from petsc4py import PETSc

    viewer = PETSc.Viewer().createBinary(str(path), "w")
    for each in objects:
        each.view(viewer)
    viewer.destroy()
    return path


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("kind", ["aij", "baij", "sbaij", "dense"])
def test_a_file_that_petsc_wrote(tmp_path, kind, size):
    from petsc4py import PETSc

    A, b = systems.poisson(6) if kind == "sbaij" else systems.convection(6), np.arange(36.0)
    matrix = PETSc.Mat().createAIJ(A.shape, size, csr=(A.indptr, A.indices, A.data))
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, kind == "sbaij")
    path = written(tmp_path / "system", matrix.convert(kind), PETSc.Vec().createWithArray(b))
    if kind == "sbaij":
        with pytest.raises(precondor.InputError, match="SBAIJ"):
            precondor.read_system(path)
    found, vector = precondor.read_system(path, symmetry="symmetric" if kind == "sbaij" else None)
    assert (found != A).nnz == 0
    assert np.array_equal(vector, b)


@pytest.mark.parametrize("ranks", [1, 3])
def test_text_that_petsc_and_hypre_wrote(tmp_path, ranks):
    from tests.test_petsc_ranks import mpiexec

    result = mpiexec(ranks, sys.executable, "-m", "tests.writers", tmp_path)
    assert result.returncode == 0, result.stderr
    views = sorted(tmp_path.glob("*.txt"))
    assert len(views) == 8
    for path in views:
        A, b = precondor.read_system(path)
        digits = 1e-5 if "DEFAULT" in path.name else 0
        np.testing.assert_allclose(A.toarray(), writers.matrix_of(path.name).toarray(), rtol=digits, err_msg=path.name)
        np.testing.assert_allclose(b, writers.B, rtol=digits, err_msg=path.name)
    assert len(list(tmp_path.glob("ij.*"))) == ranks
    for name in ("ij", "ij.00000", "from_one"):
        A, b = precondor.read_system(tmp_path / name, tmp_path / "b.00000")
        np.testing.assert_allclose(A.toarray(), writers.matrix_of(name).toarray(), rtol=1e-14)
        np.testing.assert_allclose(b, writers.B, rtol=1e-14)


@pytest.mark.parametrize("coordinates", [False, True])
@pytest.mark.parametrize("sizes", [[7], [4, 3], [3, 2, 4]])
def test_a_file_from_a_grid(tmp_path, sizes, coordinates):
    from petsc4py import PETSc

    grid = PETSc.DMDA().create(sizes, dof=2, stencil_width=1)
    if coordinates:
        grid.setUniformCoordinates()
    matrix, b, product = grid.createMat(), grid.createGlobalVec(), grid.createGlobalVec()
    matrix.assemble()
    starts, columns, _ = matrix.getValuesCSR()
    matrix.setValuesCSR(starts, columns, np.random.default_rng(0).normal(size=len(columns)))
    matrix.assemble()
    b.setRandom()
    matrix.mult(b, product)
    null_space = PETSc.NullSpace().create(vectors=[b / b.norm()])
    A, vector = precondor.read_system(written(tmp_path / "system", grid, matrix, null_space, b))
    assert np.array_equal(vector, b.array)
    np.testing.assert_allclose(A @ vector, product.array, atol=1e-13)
    assert np.array_equal(precondor.read_system(tmp_path / "system", written(tmp_path / "b", grid, b))[1], b.array)
