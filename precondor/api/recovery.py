"""Whether factors stand for their matrix: they must get a random e back from A·e.

What they miss is (I - M⁻¹A)·e. If repeating that makes it vanish, no matrix between M and A is singular. So the two
have the same inertia, and determinants of the same sign. A null vector keeps about 1/√n of e, in any units.
Each product gets noise of a few roundings, or an eigenvalue at rounding level could pass by luck.
"""

import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.condition import draws
from precondor.core.thresholds import CONTRACTION, MOST_REFINEMENTS, RECOVERED
from precondor.factor.arrangement import Arranged
from precondor.factor.supernodal.ldu import LDU
from precondor.matrix.canonical import Matrix

_NOISE = 8 * EPSILON


def recovers(matrix: Matrix, factors: Arranged | LDU, ignored: Array | None = None) -> bool:
    """Apart from the unknowns that are `ignored`, for which the factors give zero."""
    solve, units = factors.inverse().forward, factors.arrangement.column_scale
    e, left = units * draws(0, matrix.n, matrix.dtype), math.inf
    random = np.random.default_rng(0)
    if ignored is not None:
        e[ignored] = 0
    for _ in range(MOST_REFINEMENTS):
        with np.errstate(all="ignore"):
            on_rows, on_columns = random.uniform(-1, 1, (2, matrix.n))
            e -= solve(matrix.csr @ e + _NOISE * on_rows * (matrix.csr @ (on_columns * e)))
            before, left = left, np.abs(e / units).max()
        if left <= RECOVERED or not left < CONTRACTION * before:
            break
    return bool(left <= RECOVERED)
