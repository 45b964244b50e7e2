"""A direct-current survey over a buried block."""

import numpy as np
from discretize import TensorMesh
from simpeg import maps
from simpeg.electromagnetics.static import resistivity as dc

widths = [(5.0, 6, -1.4), (5.0, 24), (5.0, 6, 1.4)]
mesh = TensorMesh([widths, widths, [(5.0, 6, -1.4), (5.0, 16)]], "CCN")
line = np.c_[np.linspace(-50, 50, 14), np.zeros(14), np.zeros(14)]
sources = [
    dc.sources.Dipole([dc.receivers.Dipole(line[k + 2 : -1], line[k + 3 :])], line[k], line[k + 1]) for k in range(10)
]
conductivity = np.where(np.abs(mesh.cell_centers - [0, 0, -30]).max(axis=1) < 15, 0.1, 0.01)
simulation = dc.Simulation3DNodal(mesh, survey=dc.Survey(sources), sigmaMap=maps.IdentityMap(mesh))
print(np.linalg.norm(simulation.dpred(conductivity)))
