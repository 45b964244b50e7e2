"""The one-call solver."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from precondor.advisor.model import ModelName
from precondor.advisor.recommend import recommend
from precondor.errors import Halt, Status
from precondor.krylov.budget import DEFAULT_STEPS, Budget
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.gmres import DEFAULT_RESTART, Gmres
from precondor.krylov.iteration import Rules, Run, iterate
from precondor.matrix.canonical import as_columns, as_matrix, times_power_of_two
from precondor.preconditioners.base import Setup
from precondor.preconditioners.table import PRECONDITIONERS, candidate_names
from precondor.solver.solution import Attempt, Solution, SolveError


def solve(
    A: Any,
    b: Any,
    *,
    rtol: float = 1e-8,
    preconditioner: str = "auto",
    candidates: str | Iterable[str] = "all",
    max_iterations: int | None = None,
    time_limit: float | None = None,
    model: ModelName = None,
    service: str | None = None,
    raise_on_failure: bool = True,
) -> Solution:
    """Solves Ax = b, trying the candidates in the order of their ranking."""
    budget = Budget.starting_now(time_limit)
    matrix = as_matrix(A)
    b = times_power_of_two(as_columns(b, "b", matrix.n).astype(matrix.dtype), -matrix.exponent)
    advice = recommend(matrix, candidates, model=model, service=service) if preconditioner == "auto" else None
    ranking = advice.ranking if advice else candidate_names([preconditioner])
    equations = MatrixEquations(matrix, b, rtol, 0.0, False) if b.any() else None
    size = equations.size if equations else Norms(1.0, 1.0)
    run = Run(Iterate(np.zeros_like(b), size if equations else Norms(0.0, 0.0)))
    name, attempts, history = ranking[0], [], [run.best.norms.plain / size.plain]
    for name in ranking if equations else ():
        try:
            method = Gmres(PRECONDITIONERS[name].build(Setup(matrix, budget)), DEFAULT_RESTART)
            steps = DEFAULT_STEPS if max_iterations is None else max_iterations + 1 - len(history)
            assert equations
            run = iterate(equations, method, run.best, Rules(steps, budget))
        except Halt as halt:
            run = Run(run.best, halt.status, halt.detail)
        history += run.history
        attempts.append(Attempt(name, run.status, len(run.history), run.best.norms.plain / size.plain, run.detail))
        if run.status in (Status.CONVERGED, Status.TIME_LIMIT):
            break
    converged = run.status == Status.CONVERGED
    residual, scaled = run.best.norms.plain / size.plain, run.best.norms.scaled / size.scaled
    solution = Solution(
        run.best.x, converged, run.status, len(history) - 1, residual, scaled, name, "gmres",
        np.array(history), attempts, advice, f"{run.status}: {run.detail}. {run.status.remedy}",
    )  # fmt: skip
    if raise_on_failure and not converged:
        raise SolveError(solution)
    return solution
