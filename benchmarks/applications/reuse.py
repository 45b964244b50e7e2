"""What a factorisation costs once there is one: new values on its pattern, and many right-hand sides."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

import precondor
from benchmarks import peers
from benchmarks.applications import catalogue, factorisations
from benchmarks.applications.solvers.suitesparse import refactorable_klu
from benchmarks.applications.survey import Run, problem_of
from benchmarks.applications.timing import Problem
from benchmarks.harness import RTOL, Result, print_header, print_row, race, speed_over, timed
from precondor.compiled.jit import Array

_REPEATS = 15
_COLUMNS = 200
_FOR_MANY_COLUMNS = ("rubber2d_p2", "girder3d_p2", "glazing2d", "power_flow", "pose_graph")


def _seconds(result: Result, bar: float) -> float | str:
    return result.seconds if result.meets(bar) else f"residual of {result.residual:.1e} in {result.seconds:.3g}"


def refactoring(run: Run) -> None:
    """From one Newton step of the power flow to the next."""
    first = catalogue.load(next(entry for entry in catalogue.ENTRIES if entry.name == "power_flow"))
    A, b = catalogue.load(catalogue.NEXT_POWER_FLOW)
    assert np.array_equal(A.indptr, first.A.indptr) and np.array_equal(A.indices, first.A.indices)

    def by_klu() -> Result:
        def step() -> tuple[Array, int]:
            factors.refactor(A.data)
            return peers.checked(A, b, lambda residual, _: (factors.solve(residual), 0), RTOL)

        with refactorable_klu(first.A) as factors:
            return timed(A, b, step)

    def by_solver(name: str) -> Result:
        def step() -> tuple[Array, int]:
            solver.update(A)
            solution = solver.solve(b)
            return solution.x, solution.iterations

        # A new one each time, since a Solver would guess x from its last answer.
        solver = precondor.Solver(first.A, preconditioner=name, threads=run.threads, raise_on_failure=False)
        solver.solve(first.b)
        return timed(A, b, step)

    def by_factorization() -> Result:
        def step() -> tuple[Array, int]:
            factors.update(A.data)
            return factors.solve(b), 1

        factors = precondor.Factorization(first.A, threads=run.threads)
        return timed(A, b, step)

    names = ("auto", "lu_symmetric", "lu")
    rounds = [(by_klu(), by_factorization(), *map(by_solver, names)) for _ in range(_REPEATS)]
    klu, *ours = map(min, zip(*rounds, strict=True))
    print_header("the next Newton step of the power flow", "s", "steps", "speed over KLU")
    print_row("klu_refactor and klu_tsolve", _seconds(klu, RTOL), 0, 1.0)
    for name, result in zip(("Factorization", *names), ours, strict=True):
        speed = speed_over(klu.seconds, result.seconds, result.solved)
        print_row(f"update and solve, with {name}", _seconds(result, RTOL), result.steps, speed)


def _loads(b: Array) -> Array:
    """The application's load, reweighted at random for each column, so that the columns are independent."""
    return b[:, None] * np.random.default_rng(0).uniform(0, 2, (len(b), _COLUMNS))


def _ready_solvers(problem: Problem, name: str, threads: int) -> dict[str, Callable[[Array], Array]]:
    solver = precondor.Solver(problem.A, preconditioner=name, threads=threads, raise_on_failure=False)
    solver.solve(problem.b)
    ready = {"SciPy": splu(problem.A.tocsc()).solve, "Solver": lambda B: solver.solve(B).x}
    if hasattr(precondor, "splu"):
        ready["splu"] = precondor.splu(problem.A).solve
    return ready


def _cells(ours: Result | None, theirs: Result, bar: float) -> tuple[Any, float]:
    if ours is None:
        return "absent", math.nan
    return _seconds(ours, bar), speed_over(theirs.seconds, ours.seconds, ours.meets(bar))


def many_columns(run: Run) -> None:
    print_header(f"{_COLUMNS} right-hand sides", "SciPy's splu, s", "our splu, s", "speed", "Solver with", "s", "speed")
    for entry in run.entries:
        if entry.name not in _FOR_MANY_COLUMNS:
            continue
        problem, name = problem_of(entry), factorisations.best(entry, run.threads).name
        B, ready = _loads(problem.b), _ready_solvers(problem, name, run.threads)
        results = race(problem.A, B, {who: lambda f=solve: (f(B), 0) for who, solve in ready.items()}, 3.0, 3)
        theirs = results["SciPy"]
        # SciPy's does not refine, so no more is asked of ours than ten times what it reaches.
        bar = max(problem.bar, 10 * theirs.residual)
        by_splu, by_solver = (_cells(results.get(who), theirs, bar) for who in ("splu", "Solver"))
        print_row(entry.name, theirs.seconds, *by_splu, name, *by_solver)
