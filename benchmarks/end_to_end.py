"""The whole `solve(A, b)` call on real matrices, beside `spsolve` and the oracle, on one thread.

Each matrix is advised by a model that never saw its family, from `precondor evaluate --keep`. The oracle is the
fastest candidate in the label table, timed again here.
"""

import argparse
import csv
import math
import sys
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import precondor
from benchmarks import one_blas_thread, peers
from benchmarks.harness import Result, collection, in_child, print_header, print_row, race, residual_of, timed
from precondor.advisor.model import load_model
from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import CANDIDATES
from precondor_training.dataset import FAMILY_CAP
from precondor_training.labelling.table import Label, read_labels
from precondor_training.labelling.timing import standard_rhs, time_candidate, warm_up

_SPSOLVE_SECONDS = 8.0


def measure(A: Any, b: Any, model: Path, oracle: str | None) -> dict[str, Any]:
    # The bare call asks no model about a small system, but it would if one were named.
    options = {} if A.nnz < SMALL_ENTRIES else {"model": model}
    solutions: list[Any] = []

    def solve() -> Any:
        solutions.append(precondor.solve(A, b, threads=1, raise_on_failure=False, **options))
        return solutions[-1].x, solutions[-1].iterations

    # spsolve can crash or run for hours, so a child tries it first. Its time there stands if it is long.
    trial: Result | None = in_child(lambda: timed(A, b, peers.spsolve(A, b)), _SPSOLVE_SECONDS)
    again = trial and trial.solved and trial.seconds < 0.2
    results = race(A, b, {"ours": solve} | ({"spsolve": peers.spsolve(A, b)} if again else {}), 0.06)
    theirs, solution = results.get("spsolve", trial), solutions[-1]
    best = math.nan
    if oracle:
        matrix = as_matrix(A)
        repeats = 3 if results["ours"].seconds < 0.05 else 1
        best = min(time_candidate(matrix, b, oracle, 60).verified_seconds or math.inf for _ in range(repeats))
    return {
        "n": A.shape[0],
        "status": solution.status,
        "false_success": solution.converged and residual_of(A, b, solution.x) > 1.000001e-8,
        "solved": results["ours"].solved,
        "seconds": results["ours"].seconds,
        "oracle_seconds": best,
        "spsolve": "stopped or crashed" if theirs is None else "solved" if theirs.solved else "failed",
        "spsolve_seconds": theirs.seconds if theirs else math.nan,
        "attempts": " ".join(attempt.candidate for attempt in solution.attempts),
    }


def summarise(cases: list[dict[str, Any]]) -> None:
    print_header("right-hand side", "systems", "we solve", "spsolve solves", "only spsolve", "false successes")
    for kind in ("standard", "own"):
        mine = [case for case in cases if case["rhs"] == kind]
        theirs = [case for case in mine if case["spsolve"] == "solved"]
        counts = sum(c["solved"] for c in mine), len(theirs), sum(not c["solved"] for c in theirs)
        print_row(kind, len(mine), *counts, sum(c["false_success"] for c in mine))
    print_header("right-hand side, n ≥ 1,000", "speed over spsolve", "time over the oracle's", "its 95th percentile")
    for kind in ("standard", "own"):
        big = [case for case in cases if case["rhs"] == kind and case["n"] >= 1000]
        both = [case for case in big if case["spsolve"] == "solved"]
        known = [case for case in big if case["oracle_seconds"] < math.inf]
        speed = np.average([math.log(c["spsolve_seconds"] / c["seconds"]) for c in both], weights=_weights(both))
        slow = [min(c["seconds"] / c["oracle_seconds"], 25) if c["solved"] else 25 for c in known]
        tail = np.quantile(slow, 0.95, weights=_weights(known), method="inverted_cdf")
        print_row(kind, math.exp(speed), math.exp(np.average(np.log(slow), weights=_weights(known))), float(tail))
    small = [c for c in cases if c["rhs"] == "standard" and c["n"] < 1000 and c["spsolve"] == "solved"]
    gap = np.median([case["seconds"] - case["spsolve_seconds"] for case in small])
    print(f"\nn < 1,000: median {1e3 * gap:.2f} ms behind spsolve")
    for case in cases:
        if case["status"] != "converged":
            print(f"{case['matrix']} ({case['rhs']} b): {case['status']}; spsolve {case['spsolve']}")


def _weights(cases: list[dict[str, Any]]) -> list[float]:
    sizes = Counter(case["family"] for case in cases)
    return [min(1, FAMILY_CAP / sizes[case["family"]]) for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("models", type=Path, help="holds one model folder for each fold")
    parser.add_argument("--labels", type=Path, default=Path("data/suitesparse_labels.csv"))
    parser.add_argument("--output", type=Path, default=Path("benchmarks/results/end_to_end.csv"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    races: dict[str, list[Label]] = defaultdict(list)
    for label in read_labels(arguments.labels):
        races[label.matrix].append(label)
    seen = {folder: load_model(folder).settings["training"]["families"] for folder in arguments.models.iterdir()}
    for name in CANDIDATES:
        for dtype in (np.float64, np.complex128):
            warm_up(name, dtype, 2 if name == "block_ilu0" else 1)
    one_blas_thread()
    cases = []
    for name, A, own in collection(arguments.matrices):
        family = races[name][0].family
        model = next(folder for folder, families in seen.items() if family not in families)
        fastest = min(races[name], key=lambda label: label.verified_seconds or math.inf)
        systems = {"standard": standard_rhs(A)} | ({} if own is None else {"own": own.reshape(len(own), -1)[:, 0]})
        for kind, b in systems.items():
            if b.any():
                oracle = fastest.candidate if fastest.verified_seconds and b.dtype == A.dtype else None
                cases.append({"matrix": name, "family": family, "rhs": kind} | measure(A, b.copy(), model, oracle))
                print(name, kind, *(cases[-1][key] for key in ("status", "seconds", "attempts")), file=sys.stderr)
    arguments.output.parent.mkdir(exist_ok=True)
    with arguments.output.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(cases[0])
        writer.writerows([f"{v:.3g}" if isinstance(v, float) else v for v in case.values()] for case in cases)
    summarise(cases)


if __name__ == "__main__":
    main()
