"""Measurements of speed, memory and robustness. Run each as `python -m benchmarks.NAME`."""

from threadpoolctl import threadpool_limits


def one_blas_thread() -> None:
    """Call it once the peers have been imported."""
    threadpool_limits(1)
