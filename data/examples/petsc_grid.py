"""An ordinary petsc4py program, which knows nothing of Precondor: -Δu = f in a cube, on a DMDA.

mpiexec -n 2 python petsc_grid.py -da_refine 4 -ksp_type python -ksp_python_type precondor.petsc.Auto -ksp_view
"""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

grid = PETSc.DMDA().create([4, 4, 4], stencil_width=1, stencil_type="star", setup=False)
grid.setFromOptions()
grid.setUp()
h = 1 / (grid.getSizes()[0] + 1)
grid.setUniformCoordinates(h, 1 - h, h, 1 - h, h, 1 - h)

A = grid.createMat()
starts, columns, _ = A.getValuesCSR()
A.setValuesCSR(starts, columns, np.full(len(columns), -1 / h**2))
A.assemble()
A.shift(7 / h**2)

points = grid.getCoordinates().array.reshape(-1, 3)
exact, b, u = (grid.createGlobalVec() for _ in range(3))
exact.array[:] = np.sin(np.pi * points).prod(axis=1)
b.array[:] = 3 * np.pi**2 * exact.array

ksp = PETSc.KSP().create()
ksp.setOperators(A)
ksp.setTolerances(rtol=1e-8)
ksp.setFromOptions()
ksp.solve(b, u)
error = (u - exact).norm(PETSc.NormType.INFINITY)
PETSc.Sys.Print(f"{ksp.getIterationNumber()} steps; the largest error is {error:.1e}")
