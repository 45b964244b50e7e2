"""A spectral embedding of points in a box."""

import numpy as np
from sklearn.manifold import SpectralEmbedding

points = np.random.default_rng(0).uniform(0, [3, 2, 1], (30_000, 3))
print(np.abs(SpectralEmbedding(n_neighbors=12, random_state=0).fit_transform(points)).sum())
