"""What checking the error adds to the bare call on the application systems: python -m benchmarks.checks [NAME...]"""

import statistics
import sys
import warnings

import precondor
from benchmarks import one_blas_thread
from benchmarks.applications import catalogue
from benchmarks.harness import print_header, print_row
from precondor.preconditioners.candidates import candidate

_ROUNDS = 3


def main() -> None:
    warnings.simplefilter("ignore")
    one_blas_thread()
    print_header("system", "attempts", "s", "check, s", "added to the call", "to the steps alone", "digits")
    shares: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for entry in (each for each in catalogue.ENTRIES if each.name in (sys.argv[1:] or [each.name])):
        A, b = catalogue.load(entry)
        solution = min(
            (precondor.solve(A, b, threads=1) for _ in range(_ROUNDS)), key=lambda s: sum(s.seconds.values())
        )
        whole, check = sum(solution.seconds.values()), solution.seconds["check"]
        added = check / (whole - check), check / solution.seconds["iteration"]
        shares[candidate(solution.preconditioner).preconditioner.exact].append(added)
        path = " → ".join(f"{each.candidate} ({each.iterations})" for each in solution.attempts)
        print_row(entry.name, path, whole, check, *(f"{each:.0%}" for each in added), solution.trusted_digits)
    print_header("solved by", "systems", "added to the call: mean", "median", "most", "to the steps alone: mean")
    for is_direct, found in shares.items():
        if found:
            to_call, to_steps = zip(*found, strict=True)
            figures = statistics.mean(to_call), statistics.median(to_call), max(to_call), statistics.mean(to_steps)
            print_row(
                "a factorisation" if is_direct else "an iteration", len(found), *(f"{each:.0%}" for each in figures)
            )


if __name__ == "__main__":
    main()
