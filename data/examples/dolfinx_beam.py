"""A cantilever under its own weight, in DOLFINx: mpiexec -n 2 python dolfinx_beam.py"""

import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

LENGTH, SHEAR_MODULUS, WEIGHT = 10.0, 1e5, 1.0  # Poisson's ratio is zero, so Young's modulus is twice that

beam = mesh.create_box(MPI.COMM_WORLD, [[0, 0, 0], [LENGTH, 1, 1]], [40, 4, 4])
space = fem.functionspace(beam, ("Lagrange", 2, (3,)))
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
stiffness = 2 * SHEAR_MODULUS * ufl.inner(ufl.sym(ufl.grad(u)), ufl.sym(ufl.grad(v))) * ufl.dx
clamped = fem.dirichletbc(np.zeros(3), fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 0)), space)

problem = LinearProblem(
    stiffness,
    -WEIGHT * v[2] * ufl.dx,
    bcs=[clamped],
    petsc_options_prefix="beam_",
    petsc_options={"ksp_type": "python", "ksp_python_type": "precondor.petsc.Auto", "ksp_rtol": 1e-8},
)
sag = beam.comm.allreduce(-problem.solve().x.array[2::3].min(), MPI.MAX)
if beam.comm.rank == 0:
    print(problem.solver.getPythonContext().solution.message)
    print(f"The tip sags by {sag:.4f}; beam theory gives {WEIGHT * LENGTH**4 / (8 * 2 * SHEAR_MODULUS / 12):.4f}.")
