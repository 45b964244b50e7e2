"""The first fifty eigenvalues of the Laplace-Beltrami operator on a wavy sheet."""

import lapy
import numpy as np
from scipy.spatial import Delaunay

plane = np.random.default_rng(0).uniform(-0.3, 0.3, (300 * 300, 2)) + np.indices((300, 300)).reshape(2, -1).T
sheet = lapy.TriaMesh(np.c_[plane, 20 * np.sin(plane / 30).prod(axis=1)], Delaunay(plane).simplices)
print(np.linalg.norm(lapy.Solver(sheet).eigs(k=50)[0]))
