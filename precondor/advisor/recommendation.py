"""The advice that comes back, and how it follows from forecasts."""

from collections import defaultdict
from dataclasses import dataclass, field

from precondor.advisor.forecast import Forecast
from precondor.display import duration, html_table
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate
from precondor.preconditioners.petsc_options import petsc_options

_SHOWN = 3


@dataclass(frozen=True, repr=False)
class Recommendation:
    """`ranking` lists the candidates that apply, best first, and `reasons` says why.

    `forecasts` has each one's `setup_seconds`, `iteration_seconds` and chance of `failure`.
    `confidence` is the chance that the first is within 25% of the fastest, or None where the model gives none.
    `unfamiliar` says that the matrix is unlike those that the model learnt from. `source` is "local" or
    "service".
    """

    ranking: list[str]
    reasons: list[str]
    model: str
    forecasts: dict[str, Forecast]
    block_size: int = 1
    confidence: float | None = None
    unfamiliar: bool = False
    source: str = "local"
    _indefinite: bool = field(default=False, kw_only=True)
    _lacks_diagonal: bool = field(default=False, kw_only=True)
    _is_by_rule: bool = field(default=False, kw_only=True)  # the forecasts come from a kind of element that was found
    _packages: tuple[str, ...] | None = field(default=None, kw_only=True)  # of the PETSc at hand

    @property
    def preconditioner(self) -> str:
        """That of the first candidate."""
        return candidate(self.ranking[0]).preconditioner_name

    @property
    def method(self) -> str:
        """That of the first candidate."""
        return candidate(self.ranking[0]).method_name

    @property
    def petsc_options(self) -> str:
        """The first candidate as PETSc options. A closing comment says where the translation is inexact."""
        return petsc_options(self.ranking[0], self._indefinite, self._packages, self._lacks_diagonal)

    def __repr__(self) -> str:
        sure = "" if self.confidence is None else f", confidence {self.confidence:.0%}"
        ranking = ", ".join(self.ranking[:_SHOWN] + ["..."] * (len(self.ranking) > _SHOWN))
        return f"<Recommendation: {ranking}; model {self.model}{sure}{', unfamiliar' * self.unfamiliar}>"

    def __str__(self) -> str:
        return "\n  ".join([repr(self)[1:-1], *self.reasons])

    def _repr_html_(self) -> str:
        rows = [("candidate", "set-up", "each solve", "chance of failing")]
        for name in filter(self.forecasts.__contains__, self.ranking):
            setup, iteration, failure = self.forecasts[name]
            rows.append((name, duration(setup), duration(iteration), f"{failure:.0%}"))
        return html_table(" ".join(self.reasons), rows)


def rule_out(candidates: tuple[str, ...], traits: Traits) -> tuple[list[str], list[str]]:
    """The candidates that apply, and the reasons against the rest. If none does, all stay, to fail by name."""
    against: dict[str, list[str]] = defaultdict(list)
    for name in candidates:
        against[candidate(name).objection(traits)].append(name)
    usable = against.pop("", list(candidates))
    return usable, [f"{why[0].upper()}{why[1:]}, which rules out {_listed(names)}." for why, names in against.items()]


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
