"""Smaller measurements: python -m benchmarks.costs [threads] [growth] [sequence] [reading]."""

import functools
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import precondor
from benchmarks import large_systems
from benchmarks.bandwidth import triad
from benchmarks.harness import best_times, ours, print_header, print_row, race, residual_of
from precondor_training.sides import standard_rhs


def _peak(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def threads() -> None:
    names = ("jacobi", "ilu0", "jacobi+cg", "amg_sa+cg")
    warm = large_systems.laplacian(50, 3)
    for name in names:
        ours(warm, standard_rhs(warm), preconditioner=name, threads=2)()
    print(f"\nThe triad's own gain from two threads: {triad(2) / triad(1):.2f}")
    print_header("two threads over one, at most 60 steps", *names)
    small = large_systems.laplacian(36, 3)
    # The check of each answer wakes BLAS, whose threads then spin for a while.
    for system, A, blas_threads in (
        *((name, large_systems.load(name), 1) for name in ("poisson3d", "rotated2d")),
        ("36³ Laplacian", small, 1),
        ("the same, while BLAS spins on one core", small, 2),
    ):
        b, gains = standard_rhs(A), []
        for name in names:
            pair = {str(count): ours(A, b, preconditioner=name, threads=count, max_iterations=60) for count in (1, 2)}
            with threadpool_limits(blas_threads):
                one, two = race(A, b, pair, 4.0, 8).values()
            gains.append(one.seconds / two.seconds)
        print_row(system, *gains)


def growth() -> None:
    print_header("unknowns", "ms a step, ilu0", "peak MiB with A", "over matrix, basis and preconditioner")
    for side in (46, 100, 215):
        A = large_systems.laplacian(side, 3)
        stamps: list[float] = []
        run = ours(
            A,
            standard_rhs(A),
            preconditioner="ilu0",
            max_iterations=30,
            callback=lambda *_: stamps.append(time.perf_counter()),
        )
        matrix, peak = 12 * A.nnz + 4 * A.shape[0], _peak(run)
        step = 1e3 * (stamps[-1] - stamps[0]) / (len(stamps) - 1)
        print_row(
            f"{side**3:,}", step, round((matrix + peak) / 2**20), (matrix + peak) / (2 * matrix + 31 * 8 * side**3)
        )


def sequence() -> None:
    """I + (1 + k/100)·c·P for k = 0..99, with P the 100² Laplacian."""
    P, x = large_systems.laplacian(100, 2), np.linspace(0, 1, 10_000)
    print_header("sequence", "right-hand sides", "fresh solves, s", "update, s", "speed")
    for c in (1, 100):
        matrices = [sp.csr_array(sp.eye_array(10_000) + c * (1 + 0.01 * k) * P) for k in range(100)]
        random = np.random.default_rng(0)
        for kind, sides in (
            ("drifting", [1 + np.sin(9 * x + 0.02 * k) for k in range(100)]),
            ("unrelated", [random.normal(size=10_000) for _ in range(100)]),
        ):
            fresh, updated = best_times(
                *(functools.partial(_steps, matrices, sides, keep) for keep in (False, True)), rounds=2
            )
            print_row(f"c = {c}", kind, fresh, updated, fresh / updated)


def _steps(matrices: list[Any], sides: list[Any], keep: bool) -> None:
    solver = precondor.Solver(matrices[0], threads=1) if keep else None
    for k, (A, b) in enumerate(zip(matrices, sides, strict=True)):
        if solver and k:
            solver.update(A)
        x = (solver.solve(b) if solver else precondor.solve(A, b, threads=1)).x
        assert k % 10 or residual_of(A, b, x) <= 1e-8


def reading() -> None:
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        A, path = large_systems.load("rotated2d"), Path(folder, "a.mtx")
        A.data *= np.random.default_rng(0).uniform(1, 2, A.nnz)
        scipy.io.mmwrite(path, A)
        with threadpool_limits(1):
            mine, theirs = best_times(lambda: precondor.read_matrix(path), lambda: scipy.io.mmread(path))
        peak = _peak(lambda: precondor.read_matrix(path))
    print(f"\n{A.nnz:,} entries read in {mine:.2f} s, {mine / theirs:.1f} times mmread; {peak / A.nnz:.0f} bytes each")


if __name__ == "__main__":
    for measurement in (threads, growth, sequence, reading):
        if measurement.__name__ in sys.argv[1:] or not sys.argv[1:]:
            measurement()
