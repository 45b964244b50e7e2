"""The STREAM triad, and the share of it that the product and the orthogonalisation reach out of cache."""

import timeit
from collections.abc import Callable

import numpy as np

from benchmarks import large_systems
from benchmarks.harness import print_header, print_row
from precondor.compiled.basis import empty_basis, project, subtract
from precondor.compiled.operator import apply_into
from precondor.compiled.sparse import product_operator, rows_of
from precondor.compiled.triad import triad_seconds

_POINTS = 30_000_000


def triad(threads: int) -> float:
    """Bytes a second, counted as STREAM does: 24 a point."""
    return 24 * _POINTS / triad_seconds(_POINTS, threads)


def _best(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=8))


def main() -> None:
    limit = triad(1)
    print(f"STREAM triad: {limit / 1e9:.1f} GB/s on one thread, {triad(2) / 1e9:.1f} on two")
    print_header("kernel", "GB/s", "share of the triad")
    cantilever = large_systems.load("cantilever3d")
    for name, A in (("7 entries a row", large_systems.laplacian(160, 3)), ("75 entries a row", cantilever)):
        x, y, product = np.ones(A.shape[0]), np.ones(A.shape[0]), product_operator(rows_of(A))
        speed = (12 * A.nnz + 20 * len(x)) / _best(lambda: apply_into(product.handle, x, y))
        print_row(f"product, {name}", speed / 1e9, f"{speed / limit:.0%}")
    n, count = 4_000_000, 16
    w, v, sums, weights = np.ones(n), np.ones(n), np.empty((1, 100)), np.zeros(count + 3)
    for dtype in (np.float32, np.float64):
        basis = empty_basis(count, n, dtype)
        basis[:] = 1
        seconds = _best(
            lambda: (project(basis, count, w, v, sums, 0, 1), subtract(basis, count, weights, w, sums, 0, 1))
        )
        speed = (2 * count * n * basis.itemsize + 32 * n) / seconds
        print_row(f"orthogonalisation, 16 vectors of {basis.dtype}", speed / 1e9, f"{speed / limit:.0%}")


if __name__ == "__main__":
    main()
