"""The Brusselator's reactions and diffusion on a square, by BDF."""

import numpy as np
import scipy.sparse as sp
from scipy.integrate import solve_ivp

m = 100
line = sp.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(m, m))
diffusion = sp.csr_array(0.02 * m**2 * sp.kronsum(line, line))


def rates(_, y):
    u, v = y.reshape(2, -1)
    return np.r_[1 + u * u * v - 4.4 * u + diffusion @ (u - 1), 3.4 * u - u * u * v + diffusion @ (v - 3.4)]


def jacobian(_, y):
    u, v = y.reshape(2, -1)
    by_u, by_v = sp.diags_array(2 * u * v - 3.4), sp.diags_array(u * u)
    return sp.block_array([[by_u - sp.eye_array(m * m) + diffusion, by_v], [-by_u, diffusion - by_v]], format="csc")


start = np.r_[np.linspace(0.5, 1.5, m * m), np.linspace(1, 6, m * m)]
print(np.linalg.norm(solve_ivp(rates, (0, 10), start, "BDF", jac=jacobian, t_eval=[10]).y))
