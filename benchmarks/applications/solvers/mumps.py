"""MUMPS, real and complex, in one process. PETSc reaches only the one of its own scalar type."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char, c_double, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from benchmarks.applications.solvers.native import RefusedError, Substitution, address, library
from benchmarks.peers import stored_diagonal
from precondor.compiled.jit import Array

UNSYMMETRIC, DEFINITE, SYMMETRIC = 0, 1, 2
AMF, METIS = 2, 5
_VERSION = b"5.8."
_START, _END, _SOLVE, _FACTORISE = -1, -2, 3, 4
_WORLD = -987654
_VERBOSITY, _ORDERING, _SPARE_PERCENT = 3, 6, 13  # places in icntl


class _Instance(ctypes.Structure):
    """DMUMPS_STRUC_C and ZMUMPS_STRUC_C of version 5.8. A run of members that we do not use is one array."""

    _fields_ = (
        *((name, c_int) for name in ("sym", "par", "job", "comm_fortran")),
        ("icntl", c_int * 60), ("keep", c_int * 500), ("cntl_to_dkeep", c_double * 245), ("keep8", c_int64 * 150),
        ("n", c_int), ("nblk_to_nz", c_int * 3), ("nnz", c_int64),
        ("irn", c_void_p), ("jcn", c_void_p), ("a", c_void_p), ("nz_loc_to_pivots", c_int64 * 22),
        ("rhs", c_void_p), ("redrhs_to_glob2loc_sol", c_void_p * 11), ("nrhs_to_ld_rhsintr", c_int * 16),
        ("info", c_int * 80), ("infog", c_int * 80), ("rinfo_to_rinfog", c_double * 80),
        ("deficiency_to_singular_values", c_int64 * 4), ("size_schur", c_int), ("listvar_schur", c_void_p),
        ("schur", c_void_p), ("wk_user", c_void_p), ("version_number", c_char * 32), ("rest", c_char * (1 << 14)),
    )  # fmt: skip


class Factors:
    def __init__(self, name: str, symmetry: int) -> None:
        self.name, self.instance = name, _Instance(sym=symmetry, par=1, comm_fortran=_WORLD)

    def run(self, job: int) -> None:
        self.instance.job = job
        getattr(library(self.name), f"{self.name}_c")(byref(self.instance))
        if self.instance.infog[0] < 0:
            raise RefusedError(f"{self.name}: {self.instance.infog[0]}")

    def solve(self, b: Array) -> Array:
        x = b.copy()
        self.instance.rhs = address(x)
        self.run(_SOLVE)
        return x


@contextmanager
def mumps(A: Any, symmetry: int, ordering: int) -> Iterator[Substitution]:
    """MPI must have been started, as importing PETSc does."""
    factors = Factors("zmumps" if A.dtype.kind == "c" else "dmumps", symmetry)
    factors.run(_START)
    if not (instance := factors.instance).version_number.startswith(_VERSION):
        raise RuntimeError("This MUMPS lays out its structure in another way than version 5.8.")
    if symmetry != UNSYMMETRIC:
        A = stored_diagonal(A, upper=True)
    rows, columns = np.repeat(np.arange(1, A.shape[0] + 1, dtype=np.int32), np.diff(A.indptr)), A.indices + 1
    instance.n, instance.nnz = A.shape[0], A.nnz
    instance.irn, instance.jcn, instance.a = address(rows), address(columns), address(A.data)
    instance.icntl[_VERBOSITY], instance.icntl[_ORDERING] = 0, ordering
    instance.icntl[_SPARE_PERCENT] = 200  # room for delayed pivots, which costs nothing until it is touched
    try:
        factors.run(_FACTORISE)
        yield factors.solve
    finally:
        factors.run(_END)
