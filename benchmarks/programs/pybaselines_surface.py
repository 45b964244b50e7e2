"""The baseline beneath the peaks of a two-dimensional spectrum."""

import numpy as np
from pybaselines import Baseline2D

x, z = np.linspace(-1, 1, 150), np.linspace(-1, 1, 150)
peaks = np.exp(-200 * np.add.outer((x - 0.3) ** 2, z**2)) + np.exp(-300 * np.add.outer(x**2, (z + 0.5) ** 2))
spectrum = peaks + np.add.outer(x**2, z) + np.random.default_rng(0).normal(0, 0.02, peaks.shape)
print(np.linalg.norm(Baseline2D(x, z).arpls(spectrum, lam=1e3, num_eigens=None)[0]))
