"""The PETSc options that the page prints, run as a user would: on the same matrix, loaded by PETSc."""

import json

import numpy as np
import pytest
import scipy.sparse as sp

from precondor.files.request import Hints
from precondor_service import page_jobs
from precondor_service.jobs import File, Upload, example
from precondor_service.limits import Limits
from precondor_service.snippets import Setting
from tests import systems
from tests.running import matrix_market

pytestmark = pytest.mark.petsc
MATRICES = {
    "the example": example,
    "small poisson": lambda: systems.poisson(12),
    "large poisson": lambda: systems.poisson(200),
    "poisson3d": lambda: systems.poisson3d(20),
    "chain": lambda: systems.line(2000),
    "convection": lambda: systems.convection(100, 0.9),
    "indefinite": lambda: systems.poisson(40) - 0.5 * sp.eye_array(1600),
    "saddle": lambda: systems.saddle(20),
    "small saddle": lambda: systems.saddle(5),
    "blocks": lambda: systems.blocks(20, [[3, 1], [1, 2]]),
    "no diagonal": lambda: systems.blocks(10, [[0, 1], [2, 0]]),
    "scattered": lambda: systems.scattered(500, 0, 0.01),
}


@pytest.fixture
def database():
    from petsc4py import PETSc

    def clear():
        for key in options.getAll():
            options.delValue(key)

    options = PETSc.Options()
    clear()
    yield options
    clear()


@pytest.mark.parametrize("name", MATRICES)
def test_the_pages_options_are_all_read_and_solve_the_system(tmp_path, database, name):
    from petsc4py import PETSc

    A, path = sp.csr_array(MATRICES[name]()), tmp_path / "a.mtx"
    A.eliminate_zeros()
    path.write_bytes(matrix_market(A))
    shown = json.loads(page_jobs.matrix(Upload(File(path, Hints()), None), Limits(), Setting("default", "")))
    assert "#" not in shown["petsc"]
    database.insertString(shown["petsc"])

    if "store every diagonal entry" in shown["petsc_remark"]:
        A.setdiag(A.diagonal())
    matrix = PETSc.Mat().create(PETSc.COMM_SELF)
    matrix.setSizes(A.shape)
    matrix.setFromOptions()
    matrix.setPreallocationCSR((A.indptr, A.indices, A.data))
    matrix.assemble()
    ksp, b, x = PETSc.KSP().create(PETSc.COMM_SELF), systems.rhs(A), np.zeros(A.shape[0])
    ksp.setOperators(matrix)
    ksp.setFromOptions()
    ksp.solve(PETSc.Vec().createWithArray(b), PETSc.Vec().createWithArray(x))
    assert ksp.getConvergedReason() > 0, shown["petsc"]
    assert systems.residual(A, x, b) < 2e-8
    assert [option for option in database.getAll() if not database.used(option)] == []
