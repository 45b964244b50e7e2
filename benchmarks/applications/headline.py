"""The bare call against the expert, who is the fastest peer on each system, chosen with hindsight."""

import json

import numpy as np

import precondor
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.summary import print_summary
from benchmarks.applications.survey import Run, problem_of, survey
from benchmarks.applications.timing import fastest, winner
from benchmarks.harness import RESULTS, print_header, print_row, speed_over
from precondor.compiled.jit import Array


def _measure(entry: Entry, run: Run) -> float | None:
    """Prints the system's row. Returns our speed over the expert, if a peer succeeds."""
    A, b, bar = problem = problem_of(entry)
    outcomes = survey(entry, problem, run)
    solutions: list[precondor.Solution] = []

    def bare() -> tuple[Array, int]:
        solutions.append(precondor.solve(A, b, threads=run.threads, raise_on_failure=False))
        return solutions[-1].x, len(solutions) - 1  # in place of the steps, to find the fastest run's story

    ours = fastest(A, b, bare)
    solution, expert = solutions[ours.steps], winner(outcomes)
    speed = speed_over(outcomes[expert].seconds, ours.seconds, ours.meets(bar)) if expert else None
    theirs = (expert, outcomes[expert].seconds) if expert else ("none succeeds", np.nan)
    seconds = ours.seconds if ours.meets(bar) else f"failed in {ours.seconds:.3g}"
    path = " → ".join(f"{attempt.candidate} ({attempt.iterations})" for attempt in solution.attempts)
    print_row(entry.name, entry.kind, f"{len(b):,}", bar, *theirs, seconds, path, solution.status, speed or "")
    return speed


def headline(run: Run) -> None:
    print_header("system", "kind", "unknowns", "residual to reach", "the expert", "s", "ours, s",
                 "what we chose (steps)", "status", "speed")  # fmt: skip
    speeds = {entry: speed for entry in run.entries if (speed := _measure(entry, run))}
    if run.threads == 1:
        path = RESULTS / "applications.json"
        earlier = json.loads(path.read_text()) if path.exists() else {}
        latest = {each.name: {"split": each.split, "speed": round(speed, 3)} for each, speed in speeds.items()}
        path.write_text(json.dumps(earlier | latest, indent=1) + "\n")
    print_summary(f"the bare call's speed over the expert, threads={run.threads}", speeds)
