"""A first and a second run with `remember`, over our fastest candidate.

On the real matrices from 1,000 rows, with their own b or else ones, each advised by a model that never saw its family.
The oracle is the fastest named candidate that solves it, with no advice and no check of the error.
"""

import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import precondor
from benchmarks import one_blas_thread
from benchmarks.folds import as_default, fold_parser, model_without
from benchmarks.harness import collection, geometric_mean, print_header, print_row
from precondor_training.collection import read_families

_LONGEST = 5.0  # seconds for the bare call


def _timed(A: Any, b: Any, **options: Any) -> tuple[float, precondor.Solution]:
    began = time.perf_counter()
    solution = precondor.solve(A, b, threads=1, raise_on_failure=False, **options)
    return time.perf_counter() - began, solution


def ratios(A: Any, b: Any) -> tuple[float, float] | None:
    """None if the bare call does not solve it in time."""
    with tempfile.TemporaryDirectory() as folder:
        bare, remembering = {}, {"remember": Path(folder, "wins.json")}
        best, solution = _timed(A, b, time_limit=_LONGEST, **remembering)
        if not solution.solved:
            return None
        oracle, best = {"preconditioner": solution.attempts[-1].candidate}, 2 * best
        for name in dict.fromkeys([oracle["preconditioner"], *precondor.recommend(A).ranking]):
            seconds, named = _timed(A, b, preconditioner=name, time_limit=best)
            if named.status in ("converged", "rounding_limit") and seconds < best:
                best, oracle = seconds, {"preconditioner": name}
        rounds = [[_timed(A, b, **each)[0] for each in (bare, remembering, oracle)] for _ in range(3)]
    first, second, fastest = np.min(rounds, axis=0).tolist()
    return first / fastest, second / fastest


def main() -> None:
    arguments = fold_parser(__doc__).parse_args()
    families = read_families(arguments.labels)
    warnings.simplefilter("ignore")
    one_blas_thread()
    found = []
    for name, A, own in collection(arguments.matrices, 1000):
        model = model_without(families[name], arguments.models)
        b = np.ones(A.shape[0]) if own is None else own.reshape(len(own), -1)[:, 0]
        with as_default(model):
            found.append(ratios(A, b if b.any() else b + 1))
    solved = np.array([each for each in found if each])
    print(f"{len(solved)} systems, and {len(found) - len(solved)} more that were not solved in {_LONGEST:g} s.")
    print_header("time over the oracle's", "geometric mean", "median", "95th percentile", "worst")
    for title, column in zip(("the bare call", "a second run with `remember`"), solved.T, strict=True):
        print_row(title, geometric_mean(column), *np.quantile(column, [0.5, 0.95, 1]).tolist())
    print(f"\nThe second run is over 10% slower than the first on {(solved[:, 1] > 1.1 * solved[:, 0]).sum()}.")


if __name__ == "__main__":
    main()
