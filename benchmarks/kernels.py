"""Our GMRES(30) beside PETSc's and SciPy's, with the same preconditioner on the right, on one thread.

Ours runs twice: with policy="stable", which is the same method as theirs, and by default, where a long run may store
its basis in float32.

A case runs to rtol 1e-8 or to a step limit. Where neither code converges, time per step is compared instead.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks import large_systems, one_blas_thread, peers, real_systems
from benchmarks.bandwidth import triad
from benchmarks.harness import SPEED_COLUMNS, geometric_mean, ours, print_header, print_row, race, speed_summary, timed
from precondor_training.sides import standard_rhs

_VARIANTS = {"same method": "stable", "default": "time"}
_COLUMNS = ("matrix", "n", "preconditioner", "variant", "outcome", "steps", "petsc_steps", "seconds", "petsc", "scipy")


def measure(name: str, A: Any, preconditioner: str) -> list[dict[str, Any]]:
    """A case for each variant. Its `petsc` and `scipy` are their times over ours."""
    b, most = standard_rhs(A), 1000 if A.nnz < 1_000_000 else 300
    contestants = {
        variant: ours(A, b, preconditioner=preconditioner, max_iterations=most, restart=30, policy=policy)
        for variant, policy in _VARIANTS.items()
    } | {"petsc": peers.petsc(A, b, f"{peers.GMRES} {peers.PAIRS[preconditioner]}", most)}
    results = race(A, b, contestants, 0.3, 5)
    theirs, other, cases = results.pop("petsc"), None, []
    if theirs.solved and any(mine.solved for mine in results.values()) and preconditioner in ("none", "jacobi"):
        other = timed(A, b, peers.scipy_gmres(A, b, preconditioner == "jacobi", most))
    for variant, mine in results.items():
        outcome = {(True, True): "both", (True, False): "ours only", (False, True): "PETSc only"}.get(
            (mine.solved, theirs.solved), "neither" if min(mine.steps, theirs.steps) >= 60 else "failed early"
        )
        petsc = None
        if outcome in ("both", "neither"):
            petsc = theirs.seconds / mine.seconds * (mine.steps / theirs.steps if outcome == "neither" else 1)
        scipy = other.seconds / mine.seconds if other and other.solved and mine.solved else None
        cells = name, A.shape[0], preconditioner, variant, outcome, mine.steps, theirs.steps, mine.seconds, petsc, scipy
        cases.append(dict(zip(_COLUMNS, cells, strict=True)))
    return cases


def summarise(cases: list[dict[str, Any]]) -> None:
    groups = {
        (variant, name): [c for c in cases if c["variant"] == variant and name in (c["preconditioner"], "all")]
        for variant in _VARIANTS
        for name in (*peers.PAIRS, "all")
    }
    for title, peer, outcome in (
        ("speed over PETSc, where both converge", "petsc", "both"),
        ("speed of a step over PETSc's, where neither does", "petsc", "neither"),
        ("speed over SciPy", "scipy", "both"),
    ):
        print_header(title, "preconditioner", *SPEED_COLUMNS)
        for key, mine in groups.items():
            if speeds := [case[peer] for case in mine if case["outcome"] == outcome and case[peer]]:
                print_row(*key, *speed_summary(speeds))
    outcomes = "both", "neither", "ours only", "PETSc only", "failed early"
    print_header("which converge", "preconditioner", *outcomes, "steps over PETSc's")
    for key, mine in groups.items():
        steps = geometric_mean(case["steps"] / case["petsc_steps"] for case in mine if case["outcome"] == "both")
        print_row(*key, *(sum(case["outcome"] == outcome for case in mine) for outcome in outcomes), steps)


def plot(cases: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(peers.PAIRS, "os^D", strict=True):
        mine = [case for case in cases if case["preconditioner"] == name]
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
    parser.add_argument("--every", type=int, default=1, help="take every so many systems, in order of size")
    arguments = parser.parse_args()
    for warm in (large_systems.laplacian(70, 2), large_systems.laplacian(18, 3)):
        for preconditioner in peers.PAIRS:
            measure("warm-up", warm, preconditioner)
    one_blas_thread()
    print(f"STREAM triad: {triad(1) / 1e9:.1f} GB/s")
    systems = [(file.name, real_systems.read(file)[0]) for file in real_systems.chosen_files(arguments.matrices, None)]
    systems += [(name, large_systems.load(name)) for name in large_systems.NAMES]
    # conda-forge's PETSc is real. A subset goes by size alone, so it spans the sizes and owes nothing to any result.
    systems = sorted(
        ((name, A) for name, A in systems if A.dtype.kind != "c" and A.shape[0] >= 5000), key=lambda each: each[1].nnz
    )
    cases = [
        case
        for name, A in systems[arguments.every // 2 :: arguments.every]
        for preconditioner in peers.PAIRS
        for case in measure(name, A, preconditioner)
    ]
    summarise(cases)
    arguments.output.mkdir(exist_ok=True)
    with (arguments.output / "kernels.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows([f"{v:.3g}" if isinstance(v, float) else v for v in case.values()] for case in cases)
    if shown := [case for case in cases if case["variant"] == "same method" and case["outcome"] == "both"]:
        plot(shown, arguments.output / "kernels.png")


if __name__ == "__main__":
    main()
