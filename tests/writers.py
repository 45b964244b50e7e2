"""Run under mpiexec, it has PETSc and hypre print a small system into a folder, in each of their text forms."""

import ctypes
import itertools
import sys
from pathlib import Path

import numpy as np

from tests import systems

B = np.arange(36.0) / 7 - 1
HYPRE_PARCSR = 5555


def matrix_of(name):
    return (systems.poisson(6) if name.startswith("sbaij") else systems.convection(6)) / 3


def print_with_petsc(folder, own):
    from petsc4py import PETSc

    for kind, form in itertools.product(("aij", "baij", "sbaij", "dense"), ("DEFAULT", "ASCII_MATLAB")):
        rows = matrix_of(kind)[own]
        A = PETSc.Mat().createAIJ((rows.shape,) * 2, 2, csr=(rows.indptr, rows.indices, rows.data))
        A.setOption(PETSc.Mat.Option.SYMMETRIC, kind == "sbaij")
        viewer = PETSc.Viewer().createASCII(str(folder / f"{kind}_{form}.txt"), "w")
        viewer.pushFormat(getattr(PETSc.Viewer.Format, form))
        A.convert(kind).view(viewer)
        PETSc.Vec().createWithArray(B[own], (rows.shape[0], len(B))).view(viewer)
        viewer.destroy()


def print_with_hypre(folder, own, communicator):
    hypre = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libHYPRE.*"))))
    A, b, inner = (ctypes.c_void_p() for _ in range(3))
    rows, numbers = matrix_of("ij")[own], np.arange(own.start, own.stop, dtype=np.int32)
    lengths, columns, bounds = (
        np.diff(rows.indptr).astype(np.int32),
        rows.indices.astype(np.int32),
        (own.start, own.stop - 1),
    )
    hypre.HYPRE_Initialize()
    hypre.HYPRE_IJMatrixCreate(communicator, *bounds, *bounds, ctypes.byref(A))
    hypre.HYPRE_IJMatrixSetObjectType(A, HYPRE_PARCSR)
    hypre.HYPRE_IJMatrixInitialize(A)
    hypre.HYPRE_IJMatrixSetValues(A, len(numbers), lengths.ctypes, numbers.ctypes, columns.ctypes, rows.data.ctypes)
    hypre.HYPRE_IJMatrixAssemble(A)
    hypre.HYPRE_IJMatrixPrint(A, bytes(folder / "ij"))
    hypre.HYPRE_IJMatrixGetObject(A, ctypes.byref(inner))
    hypre.hypre_ParCSRMatrixPrintIJ(inner, 1, 1, bytes(folder / "from_one"))  # as MFEM calls it
    hypre.HYPRE_IJVectorCreate(communicator, *bounds, ctypes.byref(b))
    hypre.HYPRE_IJVectorSetObjectType(b, HYPRE_PARCSR)
    hypre.HYPRE_IJVectorInitialize(b)
    hypre.HYPRE_IJVectorSetValues(b, len(numbers), numbers.ctypes, B[own].ctypes)
    hypre.HYPRE_IJVectorAssemble(b)
    hypre.HYPRE_IJVectorPrint(b, bytes(folder / "b"))


if __name__ == "__main__":
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    share = slice(len(B) * world.rank // world.size, len(B) * (world.rank + 1) // world.size)
    print_with_petsc(Path(sys.argv[1]), share)
    print_with_hypre(Path(sys.argv[1]), share, ctypes.c_void_p(world.handle))
