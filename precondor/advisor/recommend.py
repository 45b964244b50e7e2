"""Gets advice from the service if there is one, and otherwise from a local model."""

import os
from collections.abc import Iterable
from typing import Any

from precondor.advisor.descriptor import describe
from precondor.advisor.model import ModelName, load_model
from precondor.advisor.recommendation import Recommendation, rank
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.table import candidate_names


def recommend(
    A: Any, candidates: str | Iterable[str] = "all", *, model: ModelName = None, service: str | None = None
) -> Recommendation:
    """Ranks the candidates for A, without solving."""
    names = candidate_names(candidates)
    described = describe(as_matrix(A))
    if url := os.environ.get("PRECONDOR_SERVICE") if service is None else service:
        from precondor.advisor.client import ask_service

        if advice := ask_service(url, described, names):
            return advice
    return rank(described, names, load_model(model))
