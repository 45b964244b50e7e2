"""`precondor recommend`."""

from pathlib import Path
from typing import Annotated

import typer

import precondor
from precondor_cli.arguments import Candidates, Files, Json, Model, Service, Token
from precondor_cli.batch import run_batch
from precondor_cli.hints import Hints, with_hints
from precondor_cli.output import DONE, milliseconds, say, say_json, say_table

_SHOWN = 5


@with_hints
def recommend(
    files: Files,
    candidates: Candidates = "all",
    solves: Annotated[int, typer.Option(min=1, help="How many right-hand sides are to come.")] = 1,
    model: Model = None,
    service: Service = None,
    token: Token = None,
    petsc: Annotated[bool, typer.Option("--petsc", help="Print only the PETSc options.")] = False,
    as_json: Json = False,
    *,
    hints: Hints,
) -> None:
    """Name the best preconditioner for each matrix."""
    from precondor.advisor.wire import RecommendationMessage

    def handle(path: Path) -> int:
        advice = precondor.recommend(precondor.read_matrix(path, **hints), candidates, solves, model, service, token)
        if as_json:
            say_json({"file": str(path), **RecommendationMessage.model_validate(advice).model_dump(mode="json")})
        elif petsc:
            say(advice.petsc_options)
        else:
            sure = "" if advice.confidence is None else f", {advice.confidence:.0%} confident"
            say(f"{path}: {advice.preconditioner} with {advice.method} ({advice.source}, model {advice.model}{sure})")
            say("\n".join(f"  {line}" for line in [*advice.reasons, f"PETSc: {advice.petsc_options}"]))
            forecasts = ((name, advice.forecasts[name]) for name in advice.ranking[:_SHOWN])
            rows = [[name, *map(milliseconds, each[:2]), f"{each.failure:.0%}"] for name, each in forecasts]
            say_table(["candidate", "set-up, ms", "solve, ms", "may fail"], rows)
        return DONE

    run_batch(files, as_json, handle)
