"""What checking the error adds to the bare call on the twelve large systems: python -m benchmarks.checks

The baseline is a call with `error_limit=inf`, less the time that it still spends on its estimate.
"""

import contextlib
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from precondor.solver import course
from precondor.solver.accuracy import check

import precondor
from benchmarks import large_systems, one_blas_thread
from benchmarks.harness import print_header, print_row
from precondor_training.sides import standard_rhs

_ROUNDS = 5


@contextlib.contextmanager
def stopwatch_on_checks() -> Iterator[list[float]]:
    spent: list[float] = []

    def timing(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            began = time.perf_counter()
            try:
                return function(*arguments, **named)
            finally:
                spent.append(time.perf_counter() - began)

        return timed

    with (
        mock.patch.object(course, "first_look", timing(course.first_look)),
        mock.patch.object(check.Check, "run", timing(check.Check.run)),
    ):
        yield spent


def measure(A: Any, b: Any) -> list[Any]:
    checked, unchecked = [], []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        solution = precondor.solve(A, b, threads=1)
        checked.append(time.perf_counter() - began)
        with stopwatch_on_checks() as spent:
            began = time.perf_counter()
            precondor.solve(A, b, threads=1, error_limit=float("inf"))
            unchecked.append(time.perf_counter() - began - sum(spent))
    estimate = "none" if solution.error_estimate is None else f"{solution.error_estimate:.0e}"
    return [min(checked), f"{min(checked) / min(unchecked) - 1:.0%}", estimate]


def main() -> None:
    warnings.simplefilter("ignore")
    one_blas_thread()
    print_header("system", "physical b, s", "added", "estimate", "b = A·x, s", "added", "estimate")
    for name in sys.argv[1:] or large_systems.NAMES:
        A = large_systems.load(name)
        print_row(name, *measure(A, large_systems.physical_rhs(name, A)), *measure(A, standard_rhs(A)))


if __name__ == "__main__":
    main()
