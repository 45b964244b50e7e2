"""Systems with no mesh behind them: optimisation, process models, economics, and plain patterns."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor_training.generators.draws import (
    Random,
    bordered,
    decades,
    diagonal,
    entries,
    nearby,
    pick,
    signs,
    spread,
)


def _constraints(random: Random, count: int, n: int) -> Any:
    """Of full rank, with a staircase pattern and a few long links."""
    rows = np.repeat(np.arange(count), random.integers(1, pick(random, (3, 5, 9)), count))
    columns = nearby(random, rows * n // count, n, decades(random, 0.5, 1.7), decades(random, -3, -1.3))
    values = signs(random, len(rows)) * spread(random, len(rows), pick(random, (0, 1, 3)))
    return entries(values, rows, columns, count, n) + entries(
        2.5, np.arange(count), np.arange(count) * n // count, count, n
    )


def kkt(random: Random, n: int) -> Any:
    """One step of an interior-point method for a quadratic programme."""
    count = max(2, int(n * random.uniform(0.1, 0.45)))
    root = _constraints(random, n - count, n - count)
    H = pick(random, (0, 1)) * root.T @ root + diagonal(spread(random, n - count, pick(random, (0, 3, 8))))
    corner = pick(random, (None, None, -diagonal(spread(random, count, 3)) * decades(random, -8, 0)))
    A = bordered(H, _constraints(random, count, n - count), corner)
    A.eliminate_zeros()
    return A


def normal_equations(random: Random, n: int) -> Any:
    B = _constraints(random, n, int(n * random.uniform(1.1, 3)))
    A = B @ diagonal(spread(random, B.shape[1], pick(random, (0, 2, 6)))) @ B.T
    return A + pick(random, (0, 1)) * decades(random, -4, 1) * sp.eye_array(n)


def optimal_control(random: Random, n: int) -> Any:
    """The KKT system of a trajectory, transcribed by the trapezoidal rule."""
    states, controls = int(random.integers(2, 9)), int(random.integers(1, 4))
    width = states + controls
    steps = max(3, n // (width + states))
    rates = (
        random.normal(size=(states, width))
        * spread(random, (states, width), 3)
        * (random.random((states, width)) < 0.5)
    )
    own, half = np.eye(states, width), rates * decades(random, -0.5, 1) / steps
    J = sp.kron(sp.eye_array(steps - 1, steps), -own - half, "csr") + sp.kron(
        sp.eye_array(steps - 1, steps, k=1), own - half, "csr"
    )
    J.data *= spread(random, J.nnz, 0.02)
    curvature = random.normal(size=(width, width)) * (random.random((width, width)) < 0.3)
    stage = curvature + curvature.T + np.diag(spread(random, width, 4))
    A = bordered(sp.kron(diagonal(spread(random, steps, 1)), stage, "csr"), J)
    A.eliminate_zeros()
    return A


def flowsheet(random: Random, n: int) -> Any:
    """Process units with recycle streams, whose equations are listed in no relation to their unknowns."""
    unit, width = int(random.integers(5, 60)), pick(random, (1, 3, 6))
    rows = np.repeat(np.arange(n), random.geometric(1 / random.uniform(1.5, 7), n))
    columns = nearby(random, rows, n, unit / 2, decades(random, -3, -1.5))
    values = np.where(random.random(len(rows)) < 0.4, 1, spread(random, len(rows), width)) * signs(random, len(rows))
    A = entries(values, rows, columns, n)
    A = A + diagonal(signs(random, n) * abs(A).sum(axis=1) * spread(random, n, 1) + 1e-3)
    return A[np.argsort(np.arange(n) + unit * random.normal(size=n) * (random.random(n) < pick(random, (0.05, 1, 1))))]


def economy(random: Random, n: int) -> Any:
    """I - A for an input-output table, in which a few sectors supply nearly all others."""
    buyers = np.repeat(np.arange(n), random.geometric(1 / random.uniform(1.5, 12), n))
    common = (n * random.random(len(buyers)) ** 8).astype(int)
    sellers = np.where(random.random(len(buyers)) < random.uniform(0, 0.6), common, nearby(random, buyers, n, 20))
    A = entries(spread(random, len(buyers), 3), sellers, buyers, n)
    A = A @ diagonal(random.uniform(0.3, 1, n) * pick(random, (0.5, 1, 1.5, 5)) / A.sum(axis=0))
    if random.random() < 0.4:
        A.data *= signs(random, A.nnz)
    return sp.eye_array(n) - A


def banded(random: Random, n: int) -> Any:
    half = min(pick(random, (0, 1, 1, 2, 3, 6, 15, 40)), 150_000 // n, n // 3)
    offsets = 2 ** np.arange(int(np.log2(n))) if random.random() < 0.15 else np.arange(1, half + 1)
    decay, noise, A = random.uniform(0, 2), pick(random, (0, 0.3, 3)), sp.csr_array((n, n))
    symmetric = random.random() < 0.5
    for k, offset in enumerate(offsets, 1):
        above, below = ((random.normal() + noise * random.normal(size=n - offset)) / k**decay for _ in "ab")
        A = A + sp.diags_array([above, above if symmetric else below], offsets=[offset, -offset])
    sizes = (abs(A).sum(axis=1).mean() or 1) * decades(random, -0.7, 0.4)
    return A + diagonal(
        sizes * pick(random, (np.ones(n), spread(random, n, 2), 1 + np.arange(n) / 10, signs(random, n)))
    )


def scattered(random: Random, n: int) -> Any:
    """Random entries, real or small integers, sometimes in dense blocks or nearly triangular."""
    size = pick(random, (1, 1, 1, 3, 8))
    count = max(8, min(n, 4000) // size)
    rows = np.repeat(np.arange(count), random.integers(1, pick(random, (4, 8, 24 // size + 2)), count))
    pattern = entries(
        1.0, rows, nearby(random, rows, count, decades(random, 0.5, 2), pick(random, (0, 0.05, 1))), count
    )
    A = sp.csr_array(sp.kron(pattern, np.ones((size, size))))
    A.data = pick(random, (random.normal(size=A.nnz), random.integers(1, 4, A.nnz) * 1.0, -random.random(A.nnz)))
    A = pick(random, (A, A, A + A.T, sp.tril(A) + decades(random, -4, -1) * sp.triu(A)))
    return A + diagonal((abs(A).sum(axis=1) + 1e-3) * decades(random, -1, 0.3))
