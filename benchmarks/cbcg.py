"""Chebyshev-basis CG at k = 8 beside CG, both with Jacobi, on the definite matrices that CG solves.

A matrix counts as definite if it is Hermitian and CG meets no curvature of the wrong sign. A step of CG counts as
two global sums. Each check of the true residual counts as a product and a sum, and so does the spectrum's estimate.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import one_blas_thread
from benchmarks.harness import RTOL, collection, geometric_mean, ours, print_header, print_row, race, residual_of
from precondor.backends.native.backend import Native
from precondor.compiled.jit import Array
from precondor.core.columns import solve_column
from precondor.core.driver import Driver
from precondor.core.options import Options
from precondor.cost.budget import Budget
from precondor.krylov.cbcg import Cbcg
from precondor.krylov.cg import Cg
from precondor.krylov.method import DEFAULT_BASIS, Plan
from precondor.matrix.canonical import as_matrix
from precondor_training.sides import standard_rhs

_TIMED_FROM, _LONGEST_TIMED = 1000, 0.25  # rows; seconds for one solve by CG


class PowerBasis(Cbcg):
    def polynomials(self, top: float) -> Array:
        return np.tile([1 / top, 0.0, 0.0], (len(super().polynomials(top)), 1))


class Count(NamedTuple):
    solved: bool
    products: int
    sums: int
    length: int  # of the last stride


def count(A: Any, b: Array, kind: Any) -> Count:
    class Counting(kind):  # type: ignore[misc]
        rounds = 0

        def start(self, residual: Array, target: float) -> None:
            self.rounds += 1
            super().start(residual, target)

    driver = Driver(Native(as_matrix(A), Options(preconditioner="jacobi+cg", threads=1)), 1)
    driver.prepare_first(Budget())
    if not driver.prepared:
        return Count(False, 0, 0, 0)
    method = driver.prepared.method = Counting(driver.prepared.system, Plan(), Budget())
    solution = solve_column(driver, b, None, Budget())
    solved = residual_of(A, b, solution.x) <= RTOL * (1 + 1e-6)
    if kind is Cg:
        steps = solution.iterations
        return Count(solved and not method.suspicion(), steps + method.rounds, 2 * steps + method.rounds, 1)
    return Count(solved, method.counts[0] + method.rounds, method.counts[1] + method.rounds, method.length)


def times(A: Any, b: Array) -> tuple[float, float, float]:
    """Seconds for CG and for CBCG, and the block form's time over that of eight solves by CG."""
    cg, cbcg = race(A, b, {name: ours(A, b, preconditioner=f"jacobi+{name}") for name in ("cg", "cbcg")}, 0.1).values()
    if cg.seconds > _LONGEST_TIMED:
        return cg.seconds, cbcg.seconds, np.nan
    B = A @ np.random.default_rng(0).standard_normal((A.shape[0], 8))
    singly, block = race(A, B, {m: ours(A, B, preconditioner=f"jacobi+{m}") for m in ("cg", "cbcg")}, 0.1).values()
    return cg.seconds, cbcg.seconds, (block.seconds / singly.seconds if block.solved else np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    one_blas_thread()
    bases = {"Chebyshev": Cbcg, "powers": PowerBasis}
    counts: dict[str, dict[str, Count]] = {}
    timings = []
    for name, A, _ in collection(parser.parse_args().matrices):
        if as_matrix(A).traits.hermitian and (cg := count(A, b := standard_rhs(A), Cg)).solved:
            counts[name] = {"CG": cg} | {title: count(A, b, kind) for title, kind in bases.items()}
            if A.shape[0] >= _TIMED_FROM and (mine := counts[name]["Chebyshev"]).solved and mine.sums < cg.sums:
                timings.append((*times(A, b), cg.sums - mine.sums))
    print_header(
        "basis", f"solved of {len(counts)}", "products over CG's", "worst", "sums over CG's", "kept its length"
    )
    for title in bases:
        pairs = [(each[title], each["CG"]) for each in counts.values()]
        products = [mine.products / cg.products if mine.solved else np.inf for mine, cg in pairs]
        sums = [mine.sums / cg.sums if mine.solved else np.inf for mine, cg in pairs]
        solved, kept = sum(mine.solved for mine, _ in pairs), sum(mine.length == DEFAULT_BASIS for mine, _ in pairs)
        print_row(title, solved, np.median(products), max(products), np.median(sums), kept)
    print_header("matrix", *(f"{title}: products, sums" for title in ("CG", *bases)))
    for name, each in counts.items():
        if not all(one.solved for one in each.values()):
            print_row(name, *(f"{one.products}, {one.sums}" if one.solved else "failed" for one in each.values()))
    alone, strided, block, saved = np.transpose(timings)
    block = block[~np.isnan(block)]
    print(f"\nOn {len(alone)} matrices, CBCG takes {geometric_mean(strided / alone):.2f} times CG's time.")
    print(f"It would break even at a median of {1e6 * np.median((strided - alone) / saved):.0f} µs a global sum.")
    print(
        f"On {len(block)}, a block of eight takes a median of {np.median(block):.2f} times eight solves by CG. "
        f"It is faster on {(block < 1).sum()}, and fails on {np.isinf(block).sum()}."
    )


if __name__ == "__main__":
    main()
