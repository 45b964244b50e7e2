"""`solve_batch` beside a loop of `spsolve`, and a training loop in PyTorch beside one on CHOLMOD. One thread.

The matrices are diffusion on square grids, with a random conductivity in each, and each has a random b.
"""

import functools
import importlib.util
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import SPEED_COLUMNS, best_times, print_header, print_row, speed_summary


def diffusion(side: int, count: int) -> tuple[Any, Any, Any]:
    """The pattern, the values and b."""
    step, random = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side)), np.random.default_rng(0)
    G = sp.vstack([sp.kron(step, sp.eye_array(side), "csr"), sp.kron(sp.eye_array(side), step, "csr")], format="csr")
    matrices = [sp.csr_array(G.T @ sp.diags_array(random.lognormal(size=G.shape[0])) @ G) for _ in range(count)]
    values = np.array([each.sorted_indices().data for each in matrices])
    return matrices[0].sorted_indices(), values, random.normal(size=(count, side * side))


def beside_spsolve() -> None:
    print_header("rows", "systems", "`spsolve`, ms", "`solve_batch`, ms", "speed")
    speeds = []
    for side, count in ((10, 32), (10, 1000), (18, 32), (32, 32), (32, 500), (64, 32), (100, 32), (200, 8)):
        A, values, b = diffusion(side, count)
        matrices = [sp.csr_array((own, A.indices, A.indptr)) for own in values]
        ways = (
            lambda: np.array(list(map(spsolve, matrices, b))),
            lambda: precondor.solve_batch(A, values, b, threads=1).x,
        )
        np.testing.assert_allclose(ways[1](), ways[0](), atol=1e-9)
        theirs, ours = best_times(*ways, rounds=5)
        speeds.append(theirs / ours)
        print_row(A.shape[0], count, 1e3 * theirs, 1e3 * ours, speeds[-1])
    print_header("speed", *SPEED_COLUMNS)
    print_row("over a loop of `spsolve`", *speed_summary(speeds))


def beside_cholmod() -> None:
    """CHOLMOD's analysis is made once, and its factors serve both passes."""
    import torch
    from sksparse.cholmod import analyze

    import precondor.torch

    torch.set_num_threads(1)
    A, values, b = diffusion(32, 32)
    own, (rows, columns) = sp.csc_matrix(A), map(torch.tensor, np.array(A.tocoo().coords, np.int64))
    factors = [analyze(own) for _ in b]

    class Cholmod(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, values: Any, b: Any) -> Any:
            for factor, own.data in zip(factors, values.detach().numpy(), strict=True):
                factor.cholesky_inplace(own)
            ctx.x = torch.tensor(np.array([factor(side) for factor, side in zip(factors, b.numpy(), strict=True)]))
            return ctx.x.clone()

        @staticmethod
        def backward(ctx: Any, gradient: Any) -> Any:
            adjoint = torch.tensor(np.array([f(side) for f, side in zip(factors, gradient.numpy(), strict=True)]))
            return -adjoint.gather(1, rows.expand(len(b), -1)) * ctx.x.gather(1, columns.expand(len(b), -1)), None

    pattern, scales = torch.sparse_csr_tensor(A.indptr, A.indices, A.data), iter(np.linspace(1, 2, 999))

    def step(solve: Any, scale: float = 0.0) -> Any:
        given = torch.tensor((scale or next(scales)) * values, requires_grad=True)
        solve(given, torch.tensor(b)).square().sum().backward()
        return given.grad

    ways = Cholmod.apply, lambda given, b: precondor.torch.solve(pattern, b, values=given, threads=1)
    torch.testing.assert_close(*(step(way, 1.0) for way in ways))
    theirs, ours = best_times(*(functools.partial(step, way) for way in ways), rounds=30)
    print_header("a step of training", "on CHOLMOD, ms", "on `precondor.torch.solve`, ms", "speed")
    print_row("32 systems of 1,024 rows", 1e3 * theirs, 1e3 * ours, theirs / ours)


if __name__ == "__main__":
    one_blas_thread()
    beside_spsolve()
    if all(map(importlib.util.find_spec, ("torch", "sksparse"))):
        beside_cholmod()
