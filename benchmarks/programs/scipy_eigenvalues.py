"""Twenty states of a particle in a well, from the middle of its bound spectrum."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

m = 400
x = np.linspace(-8, 8, m)
line = sp.diags_array([-0.5, 1.0, -0.5], offsets=[-1, 0, 1], shape=(m, m)) / (x[1] - x[0]) ** 2
H = sp.csc_array(sp.kronsum(line, line) + sp.diags_array(np.add.outer(x**2 / 2, x**4 / 20).ravel()))
print(np.linalg.norm(eigsh(H, 20, sigma=8.0, v0=np.cos(np.arange(m * m)))[0]))
