"""`precondor solve`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import precondor
from precondor_cli.arguments import Candidates, Files, Json, Model, Service
from precondor_cli.batch import run_batch
from precondor_cli.output import DONE, UNSOLVED, say, say_json


def solve(
    files: Files,
    preconditioner: Annotated[str, typer.Option(help="Naming one turns selection and fallback off.")] = "auto",
    candidates: Candidates = "all",
    rtol: Annotated[float, typer.Option(help="The relative residual to reach.")] = 1e-8,
    max_iterations: Annotated[int | None, typer.Option(help="Krylov steps, over all attempts.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds for each system.")] = None,
    model: Model = None,
    service: Service = None,
    as_json: Json = False,
) -> None:
    """Solve Ax = b for each matrix. b is the file's own, or else A times a vector of ones."""
    import numpy as np

    from precondor.solver.wire import SolutionMessage

    def handle(path: Path) -> int:
        A, b = precondor.read_system(path)
        solution = precondor.solve(
            A,
            A @ np.ones(A.shape[1]) if b is None else b,
            rtol=rtol,
            preconditioner=preconditioner,
            candidates=candidates,
            max_iterations=max_iterations,
            time_limit=time_limit,
            model=model,
            service=service,
            raise_on_failure=False,
        )
        if as_json:
            say_json({"file": str(path), **json.loads(SolutionMessage.model_validate(solution).model_dump_json())})
        else:
            say(f"{path}: {solution.status} with {solution.preconditioner} in {solution.iterations} iterations")
        return DONE if solution.converged else UNSOLVED

    run_batch(files, as_json, handle)
