"""The solvers that we are measured against. PETSc's time leaves out building its matrix."""

import warnings
from typing import Any

import numpy as np
import pyamg
import scipy.sparse.linalg as spla

from benchmarks.harness import RTOL, Contestant
from precondor.compiled.jit import Array

GMRES = "-ksp_type gmres -ksp_gmres_restart 30 -ksp_pc_side right"
PAIRS = {
    "none": "-pc_type none",
    "jacobi": "-pc_type jacobi",
    "gauss_seidel": "-pc_type sor -pc_sor_symmetric",
    "ilu0": "-pc_type ilu",
}


def petsc(A: Any, b: Array, options: str, most_steps: int = 30_000) -> Contestant:
    from petsc4py import PETSc

    matrix = PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data), comm=PETSc.COMM_SELF)
    rhs = PETSc.Vec().createWithArray(b, comm=PETSc.COMM_SELF)

    def run() -> tuple[Array, int]:
        database, x = PETSc.Options(), np.zeros_like(b)
        for key in database.getAll():
            database.delValue(key)
        database.insertString(f"{options} -ksp_rtol {RTOL} -ksp_atol 0 -ksp_max_it {most_steps}")
        ksp = PETSc.KSP().create(PETSc.COMM_SELF)
        ksp.setOperators(matrix)
        ksp.setFromOptions()
        try:
            ksp.solve(rhs, PETSc.Vec().createWithArray(x, comm=PETSc.COMM_SELF))
            return x, ksp.getIterationNumber()
        except PETSc.Error:
            return np.zeros_like(b), 0
        finally:
            ksp.destroy()

    return run


def _scipy_gmres(A: Any, b: Array, most_steps: int, M: Any = None) -> tuple[Array, int]:
    steps: list[float] = []
    x, _ = spla.gmres(
        A, b, rtol=RTOL, restart=30, maxiter=-(-most_steps // 30), M=M, callback=steps.append, callback_type="pr_norm"
    )
    return x, len(steps)


def scipy_gmres(A: Any, b: Array, jacobi: bool, most_steps: int) -> Contestant:
    """SciPy preconditions on the left, so it is handed A·D⁻¹."""

    def run() -> tuple[Array, int]:
        scale = 1 / A.diagonal() if jacobi else 1.0
        y, steps = _scipy_gmres(A.multiply(scale).tocsr() if jacobi else A, b, most_steps)
        return scale * y, steps

    return run


def pyamg_gmres(A: Any, b: Array) -> Contestant:
    return lambda: _scipy_gmres(A, b, 30_000, pyamg.smoothed_aggregation_solver(A).aspreconditioner())


def spsolve(A: Any, b: Array) -> Contestant:
    def run() -> tuple[Array, int]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return spla.spsolve(A, b), 0

    return run
