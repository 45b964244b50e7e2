"""Fills three large holes in a photograph."""

import numpy as np
from skimage import data, restoration

image = data.astronaut()
rows, columns = np.indices(image.shape[:2])
holes = sum(np.hypot(rows - y, columns - x) < 95 for y, x in ((130, 130), (370, 200), (200, 390))) > 0
print(np.linalg.norm(restoration.inpaint_biharmonic(image, holes, channel_axis=-1)))
