"""The advice that comes back, and how it follows from a descriptor."""

from dataclasses import dataclass

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.model import Model
from precondor.preconditioners.table import PRECONDITIONERS


@dataclass(frozen=True)
class Recommendation:
    """`ranking` lists the candidates that apply, best first. `source` is "local" or "service"."""

    ranking: list[str]
    reasons: list[str]
    model: str
    source: str = "local"

    @property
    def preconditioner(self) -> str:
        return self.ranking[0].partition("+")[0]

    @property
    def method(self) -> str:
        return self.ranking[0].partition("+")[2] or "gmres"


def rank(described: Descriptor, candidates: tuple[str, ...], model: Model) -> Recommendation:
    scores = model.scores(described)
    objections = {name: PRECONDITIONERS[name].objection(described.traits) for name in candidates}
    usable = [name for name in candidates if not objections[name]] or list(candidates)
    ranking = sorted(usable, key=lambda name: -scores.get(name, 0.0))
    reasons = [f"The network gives {ranking[0]} a {scores.get(ranking[0], 0.0):.0%} chance of being the fastest."]
    return Recommendation(ranking, reasons, model.name)
