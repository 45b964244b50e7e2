"""The promises of an answer, on seeded traps: python -m benchmarks.trust.sweep [kinds] [placements]

kinds       200 systems of each of ten kinds, at an rtol from 1e-4 to 1e-12, against exact references. Each is solved by
            the bare call, and again by an iteration that has no factorisation to fall back on.
placements  a slow mode on two unknowns, joined to a well-conditioned grid at each of 5,000 places.
"""

import argparse
import re
import warnings
import zlib
from collections import Counter

import numpy as np
import scipy.sparse as sp

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import print_header, print_row
from benchmarks.trust import traps

_ITERATIONS = "jacobi+cg", "ilu0+cg", "amg_sa+cg", "ilu0", "ilu0+bicgstab", "amg_sa", "gauss_seidel"
_COUNTS = "systems", "solved", "solved without a digit", "fewer digits than promised", "refused, though x is determined"
_NO_DIGIT, _SIDE, _COUPLING = 0.1, 24, 1e-12


def promised_error(solution: precondor.Solution) -> float:
    digits = re.search(r"About (\d+) digit", solution.message)
    return 10.0 ** -int(digits[1]) if digits else _NO_DIGIT


def judged(trap: traps.Trap, solution: precondor.Solution) -> list[bool]:
    if trap.x is None or not solution.solved:
        return [True, solution.solved, solution.solved, False, trap.x is not None]
    by_blocks = trap._replace(entrywise=0.0).error(solution.x)
    return [True, True, trap.error(solution.x) > _NO_DIGIT, by_blocks > promised_error(solution), False]


def kinds(draws: int, only: list[str]) -> None:
    print_header("kind", "by", *_COUNTS)
    totals = {"the bare call": np.zeros(len(_COUNTS), int), "an iteration alone": np.zeros(len(_COUNTS), int)}
    for kind in only:
        counts = {way: np.zeros_like(each) for way, each in totals.items()}
        for seed in range(draws):
            random = np.random.default_rng([zlib.crc32(kind.encode()), seed])
            trap, rtol = traps.KINDS[kind](random), 10.0 ** -random.integers(4, 13)
            names = [name for name in _ITERATIONS if "cg" not in name.split("+") or not (trap.A != trap.A.T).nnz]
            for way, candidates in zip(counts, ("all", [str(random.choice(names))]), strict=True):
                solution = precondor.solve(trap.A, trap.b, rtol=rtol, candidates=candidates, raise_on_failure=False)
                counts[way] += (found := judged(trap, solution))
                if any(found[2:]):
                    print(f"  {kind} {seed}, rtol {rtol:g}, {candidates}: {found[2:]} {solution.message}", flush=True)
        for way, each in counts.items():
            print_row(kind, way, *each.tolist())
            totals[way] += each
    for way, each in totals.items():
        print_row("all", way, *each.tolist())


def placements(count: int) -> None:
    """The coupling is too weak to move x from (-2, 1), but keeps the pair from being a block of its own."""
    grid, n, random, outcomes = traps.cube(_SIDE, 1.0), _SIDE**3, np.random.default_rng(0), Counter[str]()
    link = sp.coo_array(([_COUPLING], ([0], [0])), shape=(n, 2))
    whole = sp.block_array([[grid, link], [link.T, sp.csr_array([[1 + 1e-8, 2], [2, 4]])]], format="csr")
    for place in random.choice(n, count, replace=False):
        order = np.r_[:place, n, n + 1, place:n]
        A, x = whole[order][:, order], np.r_[np.ones(n), -2, 1][order]
        for candidates in ("all", ["jacobi+cg"]):
            solution = precondor.solve(A, A @ x, candidates=candidates, raise_on_failure=False)
            is_right = np.abs(solution.x - x).max() < 2 * _NO_DIGIT
            outcomes[f"{candidates}: {'refused' if not solution.solved else 'right' if is_right else 'missed'}"] += 1
    print(dict(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["kinds", "placements"])
    parser.add_argument("--draws", type=int, default=200, help="systems of each kind")
    parser.add_argument("--places", type=int, default=5000)
    parser.add_argument("--only", nargs="+", choices=traps.KINDS, default=list(traps.KINDS))
    arguments = parser.parse_args()
    one_blas_thread()
    warnings.simplefilter("ignore")
    if "kinds" in arguments.parts:
        kinds(arguments.draws, arguments.only)
    if "placements" in arguments.parts:
        placements(arguments.places)


if __name__ == "__main__":
    main()
