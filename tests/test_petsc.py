"""The printed PETSc options run in PETSc, and its binary files read back."""

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
from precondor.advisor.recommendation import petsc_options
from precondor.preconditioners.candidates import CANDIDATES
from tests import systems

pytestmark = pytest.mark.petsc


@pytest.mark.parametrize("name", CANDIDATES)
def test_the_options_run_and_an_exact_translation_takes_our_steps(name):
    from petsc4py import PETSc

    A = {"schur": systems.saddle(10), "block_ilu0": systems.blocks(10, [[3, 1], [1, 2]])}.get(name, systems.poisson(20))
    options, _, inexact = petsc_options(name, 2).partition("#")
    database = PETSc.Options()
    for key in database.getAll():
        database.delValue(key)
    database.insertString(f"{options} -ksp_rtol 1e-8")
    matrix = PETSc.Mat().create(PETSc.COMM_SELF)
    matrix.setSizes(A.shape)
    matrix.setFromOptions()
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


def test_a_file_that_petsc_wrote(tmp_path):
    from petsc4py import PETSc

    A, b = systems.convection(6), np.arange(36.0)
    viewer = PETSc.Viewer().createBinary(str(tmp_path / "system"), "w")
    PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data)).view(viewer)
    PETSc.Vec().createWithArray(b).view(viewer)
    viewer.destroy()
    matrix, vector = precondor.read_system(tmp_path / "system")
    assert (matrix != A).nnz == 0
    assert np.array_equal(vector, b)
