"""Gets advice from the service if there is one, and otherwise from a local model."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from precondor.advisor.descriptor import Descriptor, describe
from precondor.advisor.finite_elements import for_finite_elements
from precondor.advisor.model import ModelName, load_model, model_for
from precondor.advisor.ranking import for_small_systems, rank, rank_without_network
from precondor.advisor.recommendation import Recommendation
from precondor.advisor.secret import concealed
from precondor.checks import OWN, whole_number
from precondor.errors import InputError
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.candidates import CANDIDATES, candidate_names

# On generated systems with fewer entries, factorising at once was no slower than asking the network first.
SMALL_ENTRIES = 15_000


@dataclass(frozen=True)
class Advisor:
    model: ModelName = None
    service: str | None = None
    token: str | None = None

    def __post_init__(self) -> None:
        if self.service is None and self.token is None:
            return
        for name, value in zip(("service", "token"), concealed(self.service, self.token), strict=True):
            if not isinstance(value, str | None):
                raise InputError(f"{name} must be a string.")
            object.__setattr__(self, name, value)

    @property
    def url(self) -> str | None:
        return os.environ.get("PRECONDOR_SERVICE") if self.service is None else self.service

    def advise(
        self,
        matrix: Matrix,
        names: tuple[str, ...],
        solves: int,
        block_size: int | None = None,
        hurry: bool = False,
        has_gradient: bool = False,
    ) -> Recommendation:
        """`hurry` lets a small system go straight to a complete factorisation."""
        traits = dataclasses.replace(matrix.traits, block_size=block_size) if block_size else matrix.traits
        small = matrix.nnz < SMALL_ENTRIES and for_small_systems(names)
        if hurry and small and not self.url and self.model is None:
            return rank_without_network(traits, names, solves)
        advice = self.advise_on(dataclasses.replace(describe(matrix), traits=traits), names, solves)
        return for_finite_elements(advice, matrix, solves, has_gradient) if names == CANDIDATES else advice

    def advise_on(
        self, described: Descriptor, names: tuple[str, ...], solves: int, engine: str = OWN
    ) -> Recommendation:
        if url := self.url:
            from precondor.advisor.client import ask_service

            token = os.environ.get("PRECONDOR_TOKEN") if self.token is None else self.token
            if advice := ask_service(url, token, described, names, solves, engine):
                return advice
        return rank(described, names, solves, load_model(model_for(engine, self.model)))


def recommend(
    A: Any,
    candidates: str | Iterable[str] = "all",
    solves: int = 1,
    model: ModelName = None,
    service: str | None = None,
    token: str | None = None,
) -> Recommendation:
    """Ranks the candidates for A, without solving. `solves` is the number of right-hand sides to come.

    `model` is a bundled model's name or a model folder. With `service`, a URL, the descriptor is sent there,
    never the matrix; if no usable answer comes in two seconds, it warns once and uses the local model.
    """
    names, solves = candidate_names(candidates), whole_number("solves", solves, 1)
    return Advisor(model, service, token).advise(as_matrix(A), names, solves)
