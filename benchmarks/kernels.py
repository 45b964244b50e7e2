"""Our GMRES(30) beside PETSc's and SciPy's, with the same preconditioner on the right, on one thread.

A case runs to rtol 1e-8 or to a step limit. Where neither code converges, time per step is compared instead.
"""

import argparse
import csv
import itertools
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import large_systems, one_blas_thread, peers
from benchmarks.bandwidth import triad
from benchmarks.harness import collection, geometric_mean, ours, print_header, print_row, race, timed
from precondor_training.labelling.timing import standard_rhs

_COLUMNS = ("matrix", "n", "preconditioner", "outcome", "steps", "petsc_steps", "seconds", "petsc", "scipy")


def measure(name: str, A: Any, preconditioner: str) -> dict[str, Any]:
    b, most = standard_rhs(A), 1000 if A.nnz < 1_000_000 else 300
    contestants = {
        "ours": ours(A, b, preconditioner=preconditioner, max_iterations=most),
        "petsc": peers.petsc(A, b, f"{peers.GMRES} {peers.PAIRS[preconditioner]}", most),
    }
    mine, theirs = race(A, b, contestants, 0.3, 5).values()
    outcome = {(True, True): "both", (True, False): "ours only", (False, True): "PETSc only"}.get(
        (mine.solved, theirs.solved), "neither" if min(mine.steps, theirs.steps) >= 60 else "failed early"
    )
    petsc = scipy = None
    if outcome in ("both", "neither"):
        petsc = theirs.seconds / mine.seconds * (mine.steps / theirs.steps if outcome == "neither" else 1)
    if outcome == "both" and preconditioner in ("none", "jacobi"):
        other = timed(A, b, peers.scipy_gmres(A, b, preconditioner == "jacobi", most))
        scipy = other.seconds / mine.seconds if other.solved else None
    cells = name, A.shape[0], preconditioner, outcome, mine.steps, theirs.steps, mine.seconds, petsc, scipy
    return dict(zip(_COLUMNS, cells, strict=True))


def summarise(cases: list[dict[str, Any]]) -> None:
    print_header("preconditioner", "both converge", "speed over PETSc", "worst", "steps over PETSc's", "over SciPy",
                 "neither", "speed a step", "ours only", "PETSc only")  # fmt: skip
    for name in (*peers.PAIRS, "all"):
        mine = [case for case in cases if name in (case["preconditioner"], "all")]
        both, neither, *alone = (
            [case for case in mine if case["outcome"] == kind]
            for kind in ("both", "neither", "ours only", "PETSc only")
        )
        print_row(
            name,
            len(both),
            geometric_mean(case["petsc"] for case in both),
            min((case["petsc"] for case in both), default="-"),
            geometric_mean(case["steps"] / case["petsc_steps"] for case in both),
            geometric_mean(case["scipy"] for case in both if case["scipy"]),
            len(neither),
            geometric_mean(case["petsc"] for case in neither),
            *map(len, alone),
        )


def plot(cases: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(peers.PAIRS, "os^D", strict=True):
        mine = [case for case in cases if case["preconditioner"] == name and case["outcome"] == "both"]
        axes.scatter([case["n"] for case in mine], [case["petsc"] for case in mine], 14, marker=marker, label=name)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="unknowns", ylabel="PETSc's time over ours")
    axes.set_yticks([0.5, 1, 1.5, 2, 3, 5], ["0.5", "1", "1.5", "2", "3", "5"])
    axes.yaxis.set_minor_formatter("")
    axes.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("--output", type=Path, default=Path("benchmarks/results"))
    parser.add_argument("--every", type=int, default=1, help="take every so many systems, for a quick look")
    arguments = parser.parse_args()
    for warm in (large_systems.laplacian(70, 2), large_systems.laplacian(18, 3)):
        for preconditioner in peers.PAIRS:
            measure("warm-up", warm, preconditioner)
    one_blas_thread()
    print(f"STREAM triad: {triad(1) / 1e9:.1f} GB/s")
    systems = itertools.chain(
        ((name, A) for name, A, _ in collection(arguments.matrices, 5000)),
        ((name, large_systems.load(name)) for name in large_systems.NAMES),
    )
    real = ((name, A) for name, A in systems if A.dtype.kind != "c")  # conda-forge's PETSc is real
    cases = [
        measure(name, A, preconditioner)
        for name, A in itertools.islice(real, 0, None, arguments.every)
        for preconditioner in peers.PAIRS
    ]
    summarise(cases)
    arguments.output.mkdir(exist_ok=True)
    plot(cases, arguments.output / "kernels.png")
    with (arguments.output / "kernels.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows([f"{v:.3g}" if isinstance(v, float) else v for v in case.values()] for case in cases)


if __name__ == "__main__":
    main()
