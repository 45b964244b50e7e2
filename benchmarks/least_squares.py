"""`lstsq` beside SciPy's `lsqr` and `lsmr`: python -m benchmarks.least_squares [MATRIX_FILE...].

All must bring the normal equations' residual to RTOL. The peers are told, with hindsight, how many steps that takes.
"""

import math
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr, lsqr

import precondor
from benchmarks import one_blas_thread, rectangular
from benchmarks.harness import RTOL, SPEED_COLUMNS, best_times, print_header, print_row, speed_over, speed_summary
from benchmarks.rectangular import Fit
from precondor.compiled.jit import Array

_LONGEST = 10.0  # seconds, after which a peer is stopped and its time counts as it stands
_NEAR = 1.05


def optimality(fit: Fit, x: Array) -> float:
    A, b, damp = fit
    return float(np.linalg.norm(A.T @ (b - A @ x) - damp**2 * x) / np.linalg.norm(A.T @ b))


def _peer(fit: Fit, method: Callable[..., tuple[Array, ...]]) -> Callable[[int], Array]:
    limit = "iter_lim" if method is lsqr else "maxiter"
    return lambda steps: method(*fit, atol=0, btol=0, conlim=0, **{limit: steps})[0]


def fewest_steps(fit: Fit, run: Callable[[int], Array]) -> tuple[int, bool]:
    """And whether they suffice."""
    most = int(_LONGEST / timeit.timeit(lambda: run(20), number=1) * 20)
    low, high = 1, 16
    while optimality(fit, run(high)) > RTOL:
        if high == most:
            return most, False
        low, high = high, min(2 * high, most)
    while high > _NEAR * low + 1:
        middle = round(math.sqrt(low * high))
        low, high = (low, middle) if optimality(fit, run(middle)) <= RTOL else (middle, high)
    return high, True


def compare(name: str, fit: Fit) -> float:
    def ours() -> precondor.Solution:
        return precondor.lstsq(*fit, threads=1, raise_on_failure=False)

    solution, peers = ours(), [_peer(fit, method) for method in (lsqr, lsmr)]
    needs = [fewest_steps(fit, peer) for peer in peers]
    works = [ours, *(lambda run=run, steps=steps: run(steps) for run, (steps, _) in zip(peers, needs, strict=True))]
    mine, *theirs = best_times(*works, rounds=2)
    k = int(np.argmin(theirs))
    speed = speed_over(theirs[k], mine, solution.status == "converged" and optimality(fit, solution.x) <= RTOL)
    peer = f"{('lsqr', 'lsmr')[k]}, {needs[k][0]:,} steps{'' if needs[k][1] else ', stopped'}"
    gap = np.abs(peers[k](needs[k][0]) - solution.x).max() / np.abs(solution.x).max()
    shape = " × ".join(f"{size:,}" for size in fit.A.shape)
    print_row(name, shape, solution.preconditioner, mine, peer, theirs[k], f"{gap:.0e}", speed)
    return speed


def main(files: list[str]) -> None:
    fits = {maker.__name__: rectangular.made(maker) for maker in rectangular.MAKERS}
    for file in files:
        A, b = precondor.read_system(file)
        b = np.random.default_rng(0).normal(size=A.shape[0]) if b is None else b
        fits[Path(file).name.partition(".")[0]] = Fit(sp.csr_array(A), b)
    print_header("system", "shape", "ours", "s", "the faster peer", "s", "gap between the two x", "speed")
    speeds = [compare(name, fit) for name, fit in fits.items()]
    print_header(*SPEED_COLUMNS)
    print_row(*speed_summary(speeds))


if __name__ == "__main__":
    one_blas_thread()
    main(sys.argv[1:])
