"""`recommend` on a loaded matrix, over 0.5 ms plus 20 of SciPy's products: python -m benchmarks.advice matrices."""

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np

import precondor
from benchmarks import large_systems, one_blas_thread
from benchmarks.harness import best_times, collection, print_header, print_row

_FIXED_SECONDS, _PRODUCTS, _ROUNDS = 5e-4, 20, 20


def share_of_budget(A: Any) -> float:
    """Each is timed by itself, so that the product finds A in the cache."""
    works = functools.partial(precondor.recommend, A), functools.partial(A.dot, np.ones(A.shape[0], A.dtype))
    asking, product = (best_times(work, rounds=_ROUNDS)[0] for work in works)
    return asking / (_FIXED_SECONDS + _PRODUCTS * product)


def main() -> None:
    one_blas_thread()
    print_header("matrices", "count", "median share of the budget", "worst", "on", "over the budget")
    real = {name: share_of_budget(A) for name, A, _ in collection(Path(sys.argv[1]), 0)}
    large = {name: share_of_budget(large_systems.load(name)) for name in ("poisson3d", "cantilever3d")}
    for title, shares in (("real", real), ("large", large)):
        values, worst = np.array(list(shares.values())), max(shares, key=shares.__getitem__)
        print_row(title, len(values), float(np.median(values)), shares[worst], worst, int((values > 1).sum()))


if __name__ == "__main__":
    main()
