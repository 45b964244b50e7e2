"""The tables of `end_to_end`, from its CSV.

Success is a recomputed residual of 1e-8 or, where refined LU ends above that, within ten times refined LU's. That
says nothing of x where LU itself fails, so the errors in x are counted apart, wherever the reference is certain.
"""

import argparse
import csv
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import (
    FAILURE,
    SPEED_COLUMNS,
    bar_for,
    geometric_mean,
    print_header,
    print_row,
    speed_over,
    speed_summary,
)
from precondor_training.dataset import FAMILY_CAP

RESULTS = Path("benchmarks/results/end_to_end.csv")
SIDES = {"own": "the matrix's own", "ones": "ones", "random": "random", "product": "A·x"}
TIMED_FROM = 1000
_ROUNDING = 2.0**-52


class Case(NamedTuple):
    """A row of the CSV. A number that is not known is NaN."""

    matrix: str
    family: str
    rhs: str
    n: int
    lu: str  # "certain", or why there is no reference
    lu_residual: float
    lu_error: float
    lu_digit: bool  # whether refined LU's error is below 0.1
    status: str
    solved: bool = False  # what we say
    success: bool = False  # what the benchmark finds
    false_convergence: bool = False  # we say `converged`, and the recomputed residual is above 1e-8
    residual: float = math.nan
    backward_error: float = math.nan
    error: float = math.nan
    error_estimate: float = math.nan
    seconds: float = math.nan
    spsolve: str = ""  # "success", "failure", "stopped" or "crashed"
    spsolve_residual: float = math.nan
    spsolve_seconds: float = math.nan
    oracle_seconds: float = math.nan
    checked_oracle_seconds: float = math.nan
    attempts: str = ""
    warning: str = ""
    message: str = ""

    @property
    def missed(self) -> bool:
        """Refined LU has a correct digit, and we give up, miss the residual, or have none."""
        return self.lu_digit and not (self.solved and self.success and self.error < 0.1)

    @property
    def estimated_well(self) -> bool:
        """Within a factor of 100. Errors below the unit roundoff cannot be told apart."""
        error, estimate = np.maximum([self.error, self.error_estimate], _ROUNDING)
        return bool(error / 100 <= estimate <= error * 100)


Groups = dict[str, list[Case]]

_OUTCOMES: dict[str, Callable[[Case], bool]] = {
    "systems": lambda case: True,
    "we succeed": lambda case: case.success,
    "`spsolve` succeeds": lambda case: case.spsolve == "success",
    "only `spsolve`": lambda case: case.spsolve == "success" and not case.success,
    "we say `solved`": lambda case: case.solved,
    "we succeed and say so": lambda case: case.success and case.solved,
    "refined LU is so far off that x = 0 would succeed": lambda case: bar_for(case.lu_residual) >= 1,
    "`spsolve` is stopped": lambda case: case.spsolve == "stopped",
    "`spsolve` crashes": lambda case: case.spsolve == "crashed",
    "the reference is certain": lambda case: case.lu == "certain",
    "refined LU has a correct digit": lambda case: case.lu_digit,
    "we have an error below 1e-5": lambda case: case.error < 1e-5,
}
_FAULTS: dict[str, Callable[[Case], bool]] = {
    "refined LU solves it with a correct digit, and we do not": lambda case: case.missed,
    "`converged`, with an error above 1e-2": lambda case: case.status == "converged" and case.error > 1e-2,
    "`rounding_limit`, with no correct digit": lambda case: case.status == "rounding_limit" and case.error >= 0.1,
    "`converged`, with a residual above 1e-8": lambda case: case.false_convergence,
    "a warning, with an error below 1e-5": lambda case: bool(case.warning) and case.error < 1e-5,
}


def read_cases(path: Path) -> list[Case]:
    parsers = [(lambda text: text == "True") if kind is bool else kind for kind in Case.__annotations__.values()]
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.reader(file)
        if tuple(next(rows, Case._fields)) != Case._fields:
            raise SystemExit(f"{path} does not have this benchmark's columns.")
        return [Case(*(parse(text) for parse, text in zip(parsers, row, strict=True))) for row in rows]


def summarise(cases: list[Case]) -> None:
    groups = {title: mine for kind, title in SIDES.items() if (mine := [case for case in cases if case.rhs == kind])}
    _print_counts(groups)
    _print_speeds(groups)
    _print_oracle(cases)
    _print_causes(groups)
    _print_faults(cases)


def _print_counts(groups: Groups) -> None:
    print_header("right-hand side", *groups)
    for title, holds in (_OUTCOMES | _FAULTS).items():
        print_row(title, *(sum(map(holds, cases)) for cases in groups.values()))
    # An answer that comes without an estimate counts against the share.
    answers = [[case for case in cases if case.solved and case.lu == "certain"] for cases in groups.values()]
    print_row("`solved`, with a certain reference", *map(len, answers))
    print_row("of those, without an estimate", *(sum(math.isnan(c.error_estimate) for c in each) for each in answers))
    shares = (f"{np.mean([case.estimated_well for case in each]):.1%}" if each else "" for each in answers)
    print_row("of those, the estimate is within a factor of 100", *shares)


def _print_speeds(groups: Groups) -> None:
    raced = {
        title: [case for case in cases if case.spsolve == "success" and case.spsolve_seconds > 0]
        for title, cases in groups.items()
    }
    if not any(raced.values()):
        return
    print(f"\nSpeed over `spsolve` where it succeeds. A failure of ours counts as 1/{FAILURE:g} at best.")
    print_header(f"right-hand side, from {TIMED_FROM:,} rows", "systems", *SPEED_COLUMNS)
    for title, cases in raced.items():
        big = [case for case in cases if case.n >= TIMED_FROM]
        meaningful = [case for case in big if case.lu_digit]
        for note, part, weights in (
            ("all, unweighted", big, None),
            (f"all, a family weighing {FAMILY_CAP} at most", big, _weights(big)),
            ("those where refined LU has a correct digit, unweighted", meaningful, None),
        ):
            speeds = [speed_over(case.spsolve_seconds, case.seconds, case.success) for case in part]
            print_row(title, note, *speed_summary(speeds, weights))
    print_header(f"right-hand side, below {TIMED_FROM:,} rows", "systems", "median ms behind `spsolve`")
    for title, cases in raced.items():
        if gaps := [case.seconds - case.spsolve_seconds for case in cases if case.n < TIMED_FROM]:
            print_row(title, len(gaps), 1e3 * float(np.median(gaps)))


def _print_oracle(cases: list[Case]) -> None:
    known = [case for case in cases if case.oracle_seconds > 0 and case.checked_oracle_seconds > 0]
    print_header(
        f"time from {TIMED_FROM:,} rows, families capped", "systems", "over the oracle's", "95th percentile",
        "over an oracle that checks its error", "95th percentile", "the oracle's own speed over `spsolve`, unweighted",
    )  # fmt: skip
    for title, is_product in (("own, ones and random", False), (SIDES["product"], True)):
        if not (part := [case for case in known if (case.rhs == "product") == is_product]):
            continue
        weights, figures = _weights(part), []
        for oracles in ([case.oracle_seconds for case in part], [case.checked_oracle_seconds for case in part]):
            pairs = zip(part, oracles, strict=True)
            slow = [min(case.seconds / best, FAILURE) if case.success else FAILURE for case, best in pairs]
            figures.append(math.exp(np.average(np.log(slow), weights=weights)))
            figures.append(float(np.quantile(slow, 0.95, weights=weights, method="inverted_cdf")))
        ceilings = [case.spsolve_seconds / case.oracle_seconds for case in part if case.spsolve == "success"]
        print_row(title, len(part), *figures, f"mean {geometric_mean(ceilings):.2f}, median {np.median(ceilings):.2f}")


def _print_causes(groups: Groups) -> None:
    causes: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in (case for cases in groups.values() for case in cases if not case.solved):
        # Without its numbers, a message is the same for all the systems that share its cause.
        causes[case.status, re.sub(r"(?<![\w-])\d[\d,]*(\.\d+)?(e[-+]?\d+)?", "#", case.message)].append(case)
    if causes:
        print_header("not solved: status", "cause", *groups, "the reference")
    for (status, cause), cases in sorted(causes.items(), key=lambda item: (item[0][0], -len(item[1]))):
        sides, states = Counter(SIDES[case.rhs] for case in cases), Counter(case.lu for case in cases)
        references = ", ".join(f"{count} {state}" for state, count in states.most_common())
        print_row(status, cause.replace("|", r"\|"), *(sides[title] for title in groups), references)


def _print_faults(cases: list[Case]) -> None:
    for title, holds in ({"only `spsolve` succeeds": _OUTCOMES["only `spsolve`"]} | _FAULTS).items():
        if faulty := list(filter(holds, cases)):
            print_header(title, "b", "status", "residual", "refined LU's", "error", "refined LU's", "our estimate")
        for case in faulty:
            figures = case.residual, case.lu_residual, case.error, case.lu_error, case.error_estimate
            print_row(case.matrix, case.rhs, case.status, *figures)


def _weights(cases: list[Case]) -> list[float]:
    sides, sizes = Counter(case.matrix for case in cases), Counter({c.matrix: c.family for c in cases}.values())
    return [min(1, FAMILY_CAP / sizes[case.family]) / sides[case.matrix] for case in cases]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", default=RESULTS)
    summarise(read_cases(parser.parse_args().results))


if __name__ == "__main__":
    main()
