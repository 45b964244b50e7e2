"""The whole `solve(A, b)` call on real matrices, beside `spsolve`, refined LU and the oracle, on one thread.

Each matrix is advised by a model that never saw its family, from `precondor evaluate --keep`. The oracle is the
fastest candidate in the label table, timed again here. Each case is added to a CSV
as it ends, and `end_to_end_summary` makes the tables from that.
"""

import argparse
import csv
import functools
import math
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import precondor
from benchmarks import one_blas_thread, peers, real_systems
from benchmarks.end_to_end_summary import RESULTS, SIDES, TIMED_FROM, Case, read_cases, summarise
from benchmarks.folds import as_default, fold_parser, model_without
from benchmarks.harness import Result, race
from benchmarks.real_systems import System
from benchmarks.trust.reference import error_of
from precondor.matrix.canonical import as_matrix
from precondor_training.labelling.table import Label, Timing, read_labels
from precondor_training.labelling.timing import time_candidate


def measure(system: System, model: Path, time_limit: float, timing: bool) -> dict[str, Any]:
    """The fields of a Case that tell how we and `spsolve` did."""
    A, b = system.A, system.b
    outcomes: list[Any] = []

    def solve() -> tuple[Any, int]:
        try:
            solution = precondor.solve(A, b, threads=1, time_limit=time_limit, raise_on_failure=False)
        except Exception as error:  # a failure like any other, and the run goes on
            outcomes.append(error)
            return np.full_like(b, math.nan), 0
        outcomes.append(solution)
        return solution.x, solution.iterations

    contestants = {"ours": solve}
    # SuperLU can crash on a singular matrix, so it runs in this process only where a child got a finite x.
    if timing and math.isfinite(system.spsolve_residual):
        contestants["spsolve"] = peers.spsolve(A, b)
    with warnings.catch_warnings(record=True, action="always") as caught, as_default(model):
        results = race(A, b, contestants, 0.06, 7 if timing else 1)
    mine, theirs = results["ours"], results.get("spsolve", Result(math.nan, 0, system.spsolve_residual))
    outcome = outcomes[-1]
    measured = {
        "residual": mine.residual,
        "seconds": mine.seconds,
        "warning": next((str(w.message) for w in caught or () if w.category is precondor.PrecondorWarning), ""),
        "spsolve": "success" if theirs.meets(system.bar) else system.spsolve.replace("finished", "failure"),
        "spsolve_residual": theirs.residual,
        "spsolve_seconds": theirs.seconds,
    }
    if isinstance(outcome, Exception):
        return measured | {"status": "exception", "message": f"{type(outcome).__name__}: {outcome}"}
    return measured | {
        "status": str(outcome.status),
        "solved": bool(outcome.solved),
        "success": mine.meets(system.bar) and outcome.status != "time_limit",
        "false_convergence": bool(outcome.converged) and not mine.solved,
        "error": math.nan if system.x_star is None else error_of(outcome.x, system.x_star),
        "error_estimate": math.nan if outcome.error_estimate is None else float(outcome.error_estimate),
        "backward_error": float(outcome.backward_error),
        "attempts": " ".join(attempt.candidate for attempt in outcome.attempts),
        "message": "" if outcome.solved else " ".join(outcome.message.split()),
    }


def oracle(system: System, labels: list[Label]) -> dict[str, float]:
    """The fastest candidate's time to the scaled check, and the fastest with the check of the error too."""
    matrix, found = as_matrix(system.A.astype(system.b.dtype)), {}

    @functools.cache
    def timings(name: str, repeats: int) -> list[Timing]:
        return [time_candidate(matrix, system.b, name, 60) for _ in range(repeats)]

    for field, column in (("verified_seconds", "oracle_seconds"), ("checked_seconds", "checked_oracle_seconds")):
        times = {label.candidate: getattr(label, field) for label in labels if getattr(label, field)}
        if times and matrix.n >= TIMED_FROM:
            name = min(times, key=times.__getitem__)
            again = (getattr(each, field) for each in timings(name, 3 if times[name] < 0.05 else 1))
            found[column] = min(filter(None, again), default=math.nan)
    return found


def _arguments() -> argparse.Namespace:
    parser = fold_parser(__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS)
    parser.add_argument("--rhs", nargs="+", choices=SIDES, default=list(SIDES), help="product is b = A·x")
    parser.add_argument("--only", nargs="+", metavar="PATTERN", help="names such as HB/sherman5 or 'Sandia/*'")
    parser.add_argument("--every", type=int, default=1, help="take every so many matrices, for a quick look")
    parser.add_argument("--untimed", action="store_true", help="solve once, and time no peer")
    parser.add_argument("--time-limit", type=float, default=60.0, help="for one solve; reaching it is a failure")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="keep the output's cases, and add the missing ones")
    existing.add_argument("--overwrite", action="store_true")
    arguments = parser.parse_args()
    if arguments.output.exists() and not (arguments.resume or arguments.overwrite):
        parser.error(f"{arguments.output} exists: give --resume, --overwrite or another --output.")
    return arguments


def main() -> None:
    arguments = _arguments()
    warnings.simplefilter("ignore")
    files = real_systems.chosen_files(arguments.matrices, arguments.only)[:: arguments.every]
    cases = read_cases(arguments.output) if arguments.resume and arguments.output.exists() else []
    done = {(case.matrix, case.rhs) for case in cases}
    labels: dict[str, list[Label]] = defaultdict(list)
    for label in read_labels(arguments.labels):
        labels[label.matrix].append(label)
    one_blas_thread()
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    with arguments.output.open("a" if cases else "w", buffering=1, encoding="utf-8", newline="") as output:
        writer = csv.writer(output, lineterminator="\n")
        if not cases:
            writer.writerow(Case._fields)
        for kind, file in ((kind, file) for kind in arguments.rhs for file in files):
            if (file.name, kind) in done or not (system := real_systems.load(file).get(kind)):
                continue
            print(file.name, kind, end=" ", file=sys.stderr, flush=True)
            family = labels[file.name][0].family
            model = model_without(family, arguments.models)
            measured = measure(system, model, arguments.time_limit, not arguments.untimed)
            if not arguments.untimed:
                measured |= oracle(system, [label for label in labels[file.name] if label.rhs == kind])
            lu = system.lu, system.lu_residual, system.lu_error, system.lu_error < 0.1
            case = Case(file.name, family, kind, system.A.shape[0], *lu, **measured)
            writer.writerow(f"{cell:.4g}" if isinstance(cell, float) else cell for cell in case)
            print(case.status, f"{case.seconds:.3g} s", case.attempts, file=sys.stderr)
    summarise(read_cases(arguments.output))


if __name__ == "__main__":
    main()
