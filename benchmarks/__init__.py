"""Measurements of speed, memory and robustness. `make benchmarks` runs those behind the manual's figures."""

from threadpoolctl import threadpool_limits


def one_blas_thread() -> None:
    """Call it once the peers have been imported."""
    threadpool_limits(1)
