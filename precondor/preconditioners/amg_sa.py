"""Smoothed-aggregation multigrid (Vaněk, Mandel and Brezina, 1996), with pyamg's aggregates."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.cost import work
from precondor.factor.adjoint import TwoWay
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.base import Setup, require_nonzero_diagonal
from precondor.preconditioners.multigrid import cycle, multiply
from precondor.preconditioners.strength import strong_part

STRENGTH = Parameter("strength", 0.3, (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8))
_POWER_STEPS = 8


def set_up(setup: Setup) -> Preconditioned:
    require_nonzero_diagonal(setup.matrix)
    return setup.system(aggregation_cycle(setup.matrix.csr, setup, setup.blocks, setup.near_null))


def aggregation_cycle(A: Any, setup: Setup, block_size: int = 1, near_null: Array | None = None) -> TwoWay:
    """Without `near_null`, each of a block's unknowns is taken to vary smoothly by itself."""
    from pyamg.aggregation import fit_candidates
    from pyamg.aggregation.aggregate import standard_aggregation

    modes = np.tile(np.eye(block_size), (A.shape[0] // block_size, 1)) if near_null is None else near_null
    if modes.dtype.kind == "c" and A.dtype.kind != "c":
        modes = np.hstack([modes.real, modes.imag])
    modes = np.array(modes / np.abs(modes).max(axis=0).clip(1e-300), A.dtype, order="C")
    threshold = STRENGTH.chosen(setup.choices)

    def coarsen(A: Any, diagonal: Array) -> Any:
        nonlocal modes, block_size
        if block_size == 1:
            graph, lumped = strong_part(A, diagonal, threshold, np.abs(diagonal) ** -0.5, signed=True)
            # Weak entries go to the diagonal, which keeps the coarse matrices sparse.
            smoother = graph + sp.diags_array(lumped, format="csr")
            diagonal = np.where(np.abs(lumped) > 0.1 * np.abs(diagonal), lumped, diagonal)
        else:
            nodes = _block_norms(A, diagonal, block_size)
            ones = np.ones(nodes.shape[0])
            graph, smoother = strong_part(nodes, ones, threshold / 3, ones, signed=False)[0], A.copy()
        aggregates, roots = standard_aggregation(graph)
        if not len(roots):
            return None
        tentative, modes = fit_candidates(aggregates, modes)
        block_size = modes.shape[1]
        tentative = tentative.tocsr()
        tentative.eliminate_zeros()
        smoother.data /= np.repeat(diagonal, np.diff(smoother.indptr))
        setup.budget.spend(work.aggregation(smoother.nnz, A.shape[0]))
        return tentative - 4 / (3 * _spectral_radius(smoother)) * multiply(smoother, tentative, setup.budget)

    return cycle(A, coarsen, setup)


def _block_norms(A: Any, diagonal: Array, size: int) -> Any:
    """The Frobenius norms of the blocks of D^-½·A·D^-½."""
    scale = 1 / np.abs(diagonal)
    squares = np.abs(A.data) ** 2 * scale[A.indices] * np.repeat(scale, np.diff(A.indptr))
    count = A.shape[0] // size
    nodes = sp.csr_array((squares, A.indices // size, A.indptr[::size].copy()), shape=(count, count))
    return (nodes @ sp.eye_array(count, format="csr")).sqrt()  # the product adds repeats without sorting


def _spectral_radius(A: Any) -> float:
    """By the power method, from a fixed vector with no smoothness in it."""
    x, radius = np.sin(np.arange(1.0, A.shape[0] + 1) ** 2), 1.0
    for _ in range(_POWER_STEPS):
        x = A @ (x / np.abs(x).max())
    if x.any():
        y = A @ x
        radius = float(np.sqrt((np.abs(y) ** 2).sum() / (np.abs(x) ** 2).sum()))
    return max(1.1 * radius, 1.0)
