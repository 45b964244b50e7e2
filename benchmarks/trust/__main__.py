"""How far the bare call's answers can be trusted, against solutions refined in extended precision.

python -m benchmarks.trust [reported] [tuning] [unseen]
"""

import argparse
import csv
import statistics
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import precondor
from benchmarks import one_blas_thread
from benchmarks.harness import ours, print_header, print_row, race
from benchmarks.trust import reported, tuning_kinds, unseen_kinds
from benchmarks.trust.reference import error_of
from benchmarks.trust.suite import Case, cases, reported_cases
from precondor.api.checked_factors import exact_candidates
from precondor.matrix.canonical import as_matrix

WRONG, GOOD, NEAR = 1e-2, 1e-5, 100
_RESOLUTION = 2.0**-53  # of an error between two rounded vectors
_KINDS = {"tuning": tuning_kinds.KINDS, "unseen": unseen_kinds.KINDS}
_RESULTS = Path(__file__).parent.parent / "results"


class Record(NamedTuple):
    kind: str
    seed: int
    n: int
    status: str
    solved: bool
    warned: bool
    error: float
    estimate: float | None
    lu_error: float
    seconds: float
    attempts: str

    @property
    def is_near(self) -> bool:
        """No estimate counts as a miss."""
        return self.estimate is not None and 1 / NEAR <= self.estimate / max(self.error, _RESOLUTION) <= NEAR


def measure(case: Case, **options: Any) -> Record:
    (A, b), truth = case.system, case.reference.x
    with warnings.catch_warnings(record=True, action="always") as heard:
        began = time.perf_counter()
        solution = precondor.solve(A, b, threads=1, raise_on_failure=False, **options)
        seconds = time.perf_counter() - began
    return Record(
        kind=case.kind,
        seed=case.seed,
        n=len(b),
        status=solution.status,
        solved=solution.solved,
        warned=any(each.category is precondor.PrecondorWarning for each in heard),
        error=error_of(solution.x, truth),
        estimate=solution.error_estimate,
        lu_error=error_of(case.reference.lu_x, truth),
        seconds=seconds,
        attempts=" ".join(attempt.candidate for attempt in solution.attempts),
    )


def show_reported(**options: Any) -> None:
    print_header("system", "status", "attempts", "error", "estimate", "s", "over our best factorisation")
    for case in reported_cases(reported.FLOOR | reported.SLOW_MODES):
        record, (A, b) = measure(case, **options), case.system
        exact = [each.name for each in exact_candidates(as_matrix(A))]
        field = {name: ours(A, b, preconditioner=name) for name in ("auto", *exact)}
        times = {name: result.seconds for name, result in race(A, b, field, 3.0).items()}
        ratio = times["auto"] / min(times[name] for name in exact)
        print_row(case.kind, record.status, record.attempts, record.error, record.estimate, times["auto"], ratio)


def summary(name: str, records: list[Record]) -> list[Any]:
    return [
        name,
        len(records),
        sum(not each.solved for each in records),
        sum(each.status == "converged" and each.error > WRONG for each in records),
        sum(each.warned and each.error < GOOD for each in records),
        sum(each.is_near for each in records),
        sum(each.error > max(each.lu_error, 1e-14) for each in records),
        statistics.median(each.error for each in records),
        max(each.error for each in records),
    ]


def show_drawn(groups: Iterable[str], draws: int, output: Path, **options: Any) -> None:
    found: dict[str, list[Record]] = {}
    for group in groups:
        for case in cases(_KINDS[group], draws):
            found.setdefault(group, []).append(record := measure(case, **options))
            print(*record, file=sys.stderr)
    everything = [record for records in found.values() for record in records]
    counts = "systems", "unsolved", "wrong but converged", "needless warnings", "near estimates", "behind refined LU"
    print_header("kinds", *counts, "median error", "worst")
    for kind in dict.fromkeys(record.kind for record in everything):
        print_row(*summary(kind, [record for record in everything if record.kind == kind]))
    for name, records in (found | {"all": everything}).items():
        print_row(*summary(name, records))
    with output.open("w", newline="") as file:
        rows = ([f"{cell:.3g}" if isinstance(cell, float) else cell for cell in record] for record in everything)
        csv.writer(file, lineterminator="\n").writerows([Record._fields, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["reported", *_KINDS])
    parser.add_argument("--draws", type=int, default=20, help="systems of each kind")
    parser.add_argument("--policy", default="time")
    parser.add_argument("--output", type=Path, default=_RESULTS / "trust.csv")
    arguments = parser.parse_args()
    one_blas_thread()
    warnings.simplefilter("ignore")
    if "reported" in arguments.groups:
        show_reported(policy=arguments.policy)
    if groups := [group for group in arguments.groups if group != "reported"]:
        show_drawn(groups, arguments.draws, arguments.output, policy=arguments.policy)


if __name__ == "__main__":
    main()
