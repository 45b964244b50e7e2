"""The twelve large systems: the bare call, and the best of our four highest ranked, beside the best peer.

The peers that `large_peers` found to be the closest race us again, and the fastest counts. All run on one thread.
"""

import math
import resource
import warnings
from typing import Any

import precondor
from benchmarks import large_peers, large_systems
from benchmarks.harness import (
    SPEED_COLUMNS,
    Result,
    ours,
    print_header,
    print_row,
    race,
    speed_over,
    speed_summary,
    timed,
)
from benchmarks.large_peers import MOST_SECONDS, Problem
from precondor.preconditioners.candidates import CANDIDATES
from precondor_training.sides import standard_rhs


def best_candidate(problem: Problem, solution: precondor.Solution) -> str:
    A, b, bar, _ = problem
    assert solution.recommendation
    best, least = solution.attempts[-1].candidate, MOST_SECONDS
    for name in dict.fromkeys([best, *solution.recommendation.ranking[:4]]):
        result = timed(A, b, ours(A, b, preconditioner=name, time_limit=least))
        if result.meets(bar) and result.seconds < least:
            best, least = name, result.seconds
    return best


def measure(name: str, problem: Problem) -> list[float]:
    """Prints the system's row. Returns the speeds of the bare call and of our best, unless no peer succeeds."""
    A, b, bar, finalists = problem
    solution = precondor.solve(A, b, threads=1, time_limit=MOST_SECONDS, raise_on_failure=False)
    best = best_candidate(problem, solution)
    mine = {
        "bare": ours(A, b, time_limit=MOST_SECONDS),
        "best": ours(A, b, preconditioner=best, time_limit=MOST_SECONDS),
    }
    results = race(A, b, mine | finalists, 8.0, 3)
    bare, named = results.pop("bare"), results.pop("best")
    peer = min((each for each in results if results[each].meets(bar)), key=results.__getitem__, default=None)
    theirs = results[peer] if peer else Result(math.nan, 0, math.nan)
    speeds = [speed_over(theirs.seconds, each.seconds, each.meets(bar)) for each in (bare, named)]

    def seconds(result: Result) -> Any:
        return result.seconds if result.meets(bar) else f"failed in {result.seconds:.3g}"

    path = " → ".join(each.candidate for each in solution.attempts)
    our_cells = path, solution.status, seconds(bare), best, seconds(named), named.steps
    print_row(name, bar, *our_cells, peer or "none succeeds", theirs.seconds, theirs.steps, *speeds)
    return speeds if peer else []


def main() -> None:
    arguments = large_peers.command_line(__doc__)
    large_peers.one_thread_for_peers()
    warnings.simplefilter("ignore", precondor.PrecondorWarning)  # the status is in the table
    for unit in (1, 1 + 0j):
        warm = unit * large_systems.laplacian(70, 2)
        for name in ("auto", *CANDIDATES):
            ours(warm, standard_rhs(warm), preconditioner=name)()
    large_peers.one_thread_for_peers()  # again, for the libraries that our solver has loaded
    print_header("system", "residual to reach", "bare call", "status", "s", "our best", "s", "steps",
                 "best peer", "s", "steps", "speed of the bare call", "of our best")  # fmt: skip
    speeds = [pair for name in arguments.systems if (pair := measure(name, large_peers.load(name, arguments.rhs)))]
    print_header(
        f"speed over the best peer, {'b = A·x' if arguments.rhs == 'product' else 'physical b'}", *SPEED_COLUMNS
    )
    for column, title in enumerate(("the bare call", "our best")):
        print_row(title, *speed_summary([pair[column] for pair in speeds]))
    print(f"\nPeak memory of the whole process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


if __name__ == "__main__":
    main()
