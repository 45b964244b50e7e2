"""From a descriptor to a recommendation."""

from precondor.advisor.descriptor import Descriptor
from precondor.advisor.forecast import Forecast, prior
from precondor.advisor.model import Model
from precondor.advisor.recommendation import Recommendation, rule_out
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate


def rank(described: Descriptor, candidates: tuple[str, ...], solves: int, model: Model) -> Recommendation:
    traits = described.traits
    usable, against = rule_out(candidates, traits)
    chances = model.scores(described)
    # This network only orders its own candidates, so they take each other's places in the fixed order.
    forecasts = {name: prior(name, traits) for name in usable}
    known = sorted((name for name in usable if name in chances), key=lambda name: -chances[name])
    places = sorted((forecasts[name] for name in known), key=lambda each: each.expected_seconds(solves))
    forecasts |= zip(known, places, strict=True)
    ranking = _ordered(forecasts, solves)
    reasons = [f"The network gives {name} a {chances[name]:.0%} chance of being the fastest that it knows." for name in known[:1]]
    return Recommendation(ranking, reasons + against, model.name, forecasts, traits.block_size)


def rank_without_network(traits: Traits, candidates: tuple[str, ...], solves: int) -> Recommendation:
    usable, against = rule_out(candidates, traits)
    forecasts = {name: prior(name, traits) for name in usable}
    reason = "The system is so small that asking the network would take longer than solving it."
    return Recommendation(_ordered(forecasts, solves), [reason, *against], "none", forecasts, traits.block_size)


def _ordered(forecasts: dict[str, Forecast], solves: int) -> list[str]:
    return sorted(forecasts, key=lambda name: forecasts[name].expected_seconds(solves))
