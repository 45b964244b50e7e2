"""The solvers that we are measured against. PETSc's time leaves out building its matrix."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla

from benchmarks.harness import RTOL, Contestant
from precondor.compiled.jit import Array

GMRES = "-ksp_type gmres -ksp_gmres_restart 30 -ksp_pc_side right"
_CG = "-ksp_type cg -ksp_norm_type unpreconditioned"
_DIRECT = "-ksp_type preonly -pc_type {} -pc_factor_mat_solver_type {}"
FOR_DEFINITE = {
    "CG, ICC(0)": f"{_CG} -pc_type icc",
    "CG, BoomerAMG": f"{_CG} -pc_type hypre",
    "CG, GAMG": f"{_CG} -pc_type gamg",
    "CG, Jacobi": f"{_CG} -pc_type jacobi",
    "CHOLMOD": _DIRECT.format("cholesky", "cholmod"),
}
FOR_OTHERS = {
    "BiCGSTAB, ILU(0)": "-ksp_type bcgs -ksp_pc_side right -pc_type ilu",
    "GMRES, ILU(0)": f"{GMRES} -pc_type ilu",
    "GMRES, BoomerAMG": f"{GMRES} -pc_type hypre",
    "UMFPACK": _DIRECT.format("lu", "umfpack"),
    "MUMPS": _DIRECT.format("lu", "mumps"),
}
_MOST_STEPS = 30_000
_MOST_SOLVES = 6

Solve = Callable[[Array, float], tuple[Array, int]]  # from b and rtol to x and its number of steps


@numba.njit(cache=True)
def _copy_with_diagonal(old: tuple[Array, Array, Array], new: tuple[Array, Array, Array], upper: bool) -> None:
    (values, columns, starts), (new_values, new_columns, new_starts) = old, new
    count = new_starts[0] = 0
    for row in range(len(starts) - 1):
        k, end = starts[row], starts[row + 1]
        while k < end and columns[k] < row:
            if not upper:
                new_values[count], new_columns[count] = values[k], columns[k]
                count += 1
            k += 1
        if k == end or columns[k] != row:
            new_values[count], new_columns[count] = 0, row
            count += 1
        for rest in range(k, end):
            new_values[count], new_columns[count] = values[rest], columns[rest]
            count += 1
        new_starts[row + 1] = count


def stored_diagonal(A: Any, upper: bool = False) -> Any:
    """A, or its upper triangle, with a zero for each missing diagonal entry, as PETSc and PARDISO need.

    It is compiled, since it counts in their time, and SciPy's way round by COO can take as long as the solve.
    """
    A = A if A.has_sorted_indices else A.sorted_indices()
    room = A.nnz + A.shape[0]
    values, columns, starts = np.empty(room, A.dtype), np.empty(room, A.indices.dtype), np.empty_like(A.indptr)
    _copy_with_diagonal((A.data, A.indices, A.indptr), (values, columns, starts), upper)
    return sp.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), shape=A.shape)


def petsc_matrix(A: Any) -> Any:
    from petsc4py import PETSc

    return PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data), comm=PETSc.COMM_SELF)


@contextmanager
def petsc_solver(
    matrix: Any, options: str, most_steps: int = _MOST_STEPS, prepare: Callable[[Any], None] | None = None
) -> Iterator[Solve]:
    """`prepare` gives the preconditioner what no option can."""
    from petsc4py import PETSc

    database = PETSc.Options()
    for key in database.getAll():
        database.delValue(key)
    database.insertString(options)
    ksp = PETSc.KSP().create(PETSc.COMM_SELF)
    ksp.setOperators(matrix)
    ksp.setFromOptions()
    if prepare:
        prepare(ksp.getPC())

    def solve(b: Array, rtol: float) -> tuple[Array, int]:
        x = np.zeros_like(b)
        # No limit on divergence: with a smooth b, the residual of CG can rise a long way before it falls.
        ksp.setTolerances(rtol=rtol, atol=0.0, divtol=1e300, max_it=most_steps)
        try:
            ksp.solve(*(PETSc.Vec().createWithArray(v, comm=PETSc.COMM_SELF) for v in (b, x)))
        except PETSc.Error:
            return np.zeros_like(b), 0
        return x, ksp.getIterationNumber()

    try:
        yield solve
    finally:
        ksp.destroy()


def checked(A: Any, b: Array, solve: Solve, bar: float) -> tuple[Array, int]:
    """Solves for a correction while the true residual is above the bar, so that no peer fails by mere drift."""
    size = np.linalg.norm(b)
    best, residual, left, steps = np.zeros_like(b), b, 1.0, 0
    for turn in range(_MOST_SOLVES):
        correction, taken = solve(residual, bar / left * (0.5 if turn else 1.0))
        x, steps = best + correction, steps + taken
        residual = b - A @ x
        before, left = left, float(np.linalg.norm(residual) / size)
        best = x if left < before else best
        if not bar < left < before:
            break
    return best, steps


def petsc_checked(A: Any, b: Array, options: str, bar: float, definite: bool) -> Contestant:
    """As an expert would run it."""
    from petsc4py import PETSc

    matrix = petsc_matrix(A if A.diagonal().all() else stored_diagonal(A))
    if definite:
        matrix.setOption(PETSc.Mat.Option.SPD, True)

    def run() -> tuple[Array, int]:
        with petsc_solver(matrix, options, _MOST_STEPS) as solve:
            return checked(A, b, solve, bar)

    return run


def petsc_loop(steps: Sequence[tuple[Any, Array]], options: str, definite: bool) -> Iterator[Array]:
    """Each step's checked x. The matrices have one pattern, so PETSc keeps its analysis.

    An iteration starts from the last x, where that is better than zero.
    """
    from petsc4py import PETSc

    own = stored_diagonal(steps[0][0])
    matrix = PETSc.Mat().createAIJWithArrays(own.shape, (own.indptr, own.indices, own.data), comm=PETSc.COMM_SELF)
    with petsc_solver(matrix, options, _MOST_STEPS) as solve:
        x = np.zeros(own.shape[0])
        for A, b in steps:
            own.data[:] = A.data if A.nnz == own.nnz else stored_diagonal(A).data
            matrix.assemble()
            matrix.setOption(PETSc.Mat.Option.SPD, definite)
            r = b if "preonly" in options else b - A @ x
            x, r = (x, r) if np.linalg.norm(r) < np.linalg.norm(b) else (0 * x, b)
            x = x + checked(A, r, solve, RTOL * np.linalg.norm(b) / np.linalg.norm(r))[0]
            yield x


def spsolve(A: Any, b: Array) -> Contestant:
    def run() -> tuple[Array, int]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return spla.spsolve(A, b), 0

    return run
