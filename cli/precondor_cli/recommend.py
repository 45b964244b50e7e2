"""`precondor recommend`."""

from pathlib import Path

import precondor
from precondor_cli.arguments import Candidates, Files, Json, Model, Service
from precondor_cli.batch import run_batch
from precondor_cli.output import DONE, say, say_json


def recommend(
    files: Files, candidates: Candidates = "all", model: Model = None, service: Service = None, as_json: Json = False
) -> None:
    """Name the best preconditioner for each matrix."""
    from precondor.advisor.wire import RecommendationMessage

    def handle(path: Path) -> int:
        advice = precondor.recommend(precondor.read_matrix(path), candidates, model=model, service=service)
        if as_json:
            say_json({"file": str(path), **RecommendationMessage.model_validate(advice).model_dump(mode="json")})
        else:
            say(f"{path}: {advice.preconditioner} with {advice.method} ({advice.source}, model {advice.model})")
            say("\n".join(f"  {line}" for line in [f"ranking: {', '.join(advice.ranking)}", *advice.reasons]))
        return DONE

    run_batch(files, as_json, handle)
