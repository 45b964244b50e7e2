"""Twenty steps of nonlinear diffusion, with FiPy's default solver."""

import fipy
import numpy as np

mesh = fipy.Grid2D(nx=200, ny=200)
heat = fipy.CellVariable(mesh=mesh, value=0.0)
heat.constrain(1.0, mesh.facesLeft & (mesh.faceCenters[1] > 100))
equation = fipy.TransientTerm() == fipy.DiffusionTerm(1 + heat.faceValue**2)
for _ in range(20):
    equation.solve(heat, dt=20.0)
print(np.linalg.norm(heat.value))
