"""A nonconvex interior-point method with inertia correction (Wächter and Biegler, 2006), beside MUMPS.

It minimises ½‖y - target‖² + w·Σ(u² - 1)² over K·y + y³ = u and |u| ≤ 1.2. The loop runs once, on our factors, and
both solvers are then timed on its matrices: an analysis, the inertia of each, and x for those that are accepted.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import precondor
from benchmarks import peers
from benchmarks.applications.solvers import mumps
from benchmarks.applications.survey import Run
from benchmarks.harness import RTOL, SPEED_COLUMNS, best_times, print_header, print_row, residual_of, speed_summary
from benchmarks.large_systems import laplacian
from precondor.compiled.jit import Array

_WELLS, _BOUND, _STEPS = 0.05, 1.2, 18
_FIRST_SHIFT, _GROWTH, _TO_BOUNDARY = 1e-4, 8.0, 0.995
_IPOPT_THRESHOLD = 1e-6  # for MUMPS's pivots


class Step(NamedTuple):
    K: Any
    b: Array | None  # None where the inertia was wrong


def _steps(side: int, dimensions: int) -> Iterator[Step]:
    n = side**dimensions
    stiffness, one = laplacian(side, dimensions) * (side / 20) ** 2, sp.eye_array(n)
    target = np.sin(np.arange(n) * (9 / n)) * np.cos(np.arange(n) % side * (7 / side))
    (y, u, multipliers), duals, barrier, shift, F = np.zeros((3, n)), np.full((2, n), 0.1), 0.1, 0.0, None
    for _ in range(_STEPS):
        J, slacks = sp.hstack([stiffness + sp.diags_array(3 * y**2), -one]), _BOUND + np.array([u, -u])
        curvature = np.r_[1 + 6 * y * multipliers, _WELLS * (12 * u**2 - 4) + (duals / slacks).sum(axis=0)]
        gradient = np.r_[y - target, 4 * _WELLS * u * (u**2 - 1) - barrier / slacks[0] + barrier / slacks[1]]
        b, tried = -np.r_[gradient + J.T @ multipliers, stiffness @ y + y**3 - u], 0.0
        while True:
            K = sp.block_array([[sp.diags_array(curvature + tried), J.T], [J, None]], format="csr")
            F.update(K) if F else (F := precondor.Factorization(K))
            if F.inertia == (2 * n, n, 0):
                break
            yield Step(K, None)
            shift = tried = _GROWTH * tried or max(shift / 3, _FIRST_SHIFT)
        yield Step(K, b)
        dy, du, change = F.solve(b).reshape(3, n)
        moves = np.array([du, -du])
        dual_moves = (barrier - duals * moves) / slacks - duals
        length, dual_length = (
            _TO_BOUNDARY / max((-d / v).max(), _TO_BOUNDARY) for d, v in ((moves, slacks), (dual_moves, duals))
        )
        y, u, multipliers = y + length * dy, u + length * du, multipliers + length * change
        duals, barrier = duals + dual_length * dual_moves, max(0.3 * barrier, 1e-10)


def _by_us(steps: list[Step], threads: int, found: list[tuple[int, Array | None]]) -> None:
    F, found[:] = precondor.Factorization(steps[0].K, threads=threads), []
    for k, (K, b) in enumerate(steps):
        if k:
            F.update(K.data)
        found.append((F.inertia.negative, None if b is None else F.solve(b)))


def _by_mumps(steps: list[Step], values: list[Array], ordering: int, found: list[tuple[int, Array | None]]) -> None:
    found[:] = []
    with mumps.factorised(steps[0].K, mumps.SYMMETRIC, ordering, threshold=_IPOPT_THRESHOLD) as factors:
        for k, (K, b) in enumerate(steps):
            if k:
                factors.refactor(values[k])
            x = None if b is None else peers.checked(K, b, lambda r, _: (factors.solve(r), 0), RTOL)[0]
            found.append((factors.negative_pivots, x))


def interior_point(run: Run) -> None:
    columns = (
        "unknowns",
        "factorisations",
        "corrected",
        "MUMPS, s",
        "ours, s",
        "speed",
        "same inertia",
        "worst residual",
    )
    print_header("control on a grid of", *columns)
    speeds = []
    for side, dimensions in ((20_000, 1), (60, 2), (150, 2), (18, 3)):
        steps = list(_steps(side, dimensions))
        values, found = [peers.stored_diagonal(step.K, upper=True).data for step in steps], ([], [], [])
        ours, *theirs = best_times(
            functools.partial(_by_us, steps, run.threads, found[0]),
            functools.partial(_by_mumps, steps, values, mumps.AMF, found[1]),
            functools.partial(_by_mumps, steps, values, mumps.METIS, found[2]),
            rounds=2,
        )
        same = sum(own[0] == amf[0] == metis[0] for own, amf, metis in zip(*found, strict=True))
        worst = max(residual_of(K, b, x) for (K, b), (_, x) in zip(steps, found[0], strict=True) if b is not None)
        speeds.append(min(theirs) / ours)
        counts = f"{steps[0].K.shape[0]:,}", len(steps), len(steps) - _STEPS
        print_row(f"{side}^{dimensions}", *counts, min(theirs), ours, speeds[-1], same, worst)
    print_header("speed over MUMPS", *SPEED_COLUMNS)
    print_row("all", *speed_summary(speeds))
