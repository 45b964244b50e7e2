"""From a descriptor to a recommendation."""

from collections.abc import Iterable

from precondor.advisor.descriptor import STATISTICS, Descriptor
from precondor.advisor.forecast import Forecast, brought_up_to_date, prior
from precondor.advisor.model import CLASSIFIER, Model
from precondor.advisor.recommendation import Recommendation, rule_out
from precondor.display import duration
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate
from precondor.preconditioners.table import PRECONDITIONERS

_DOMINANT, _SIZES = STATISTICS.index("dominant rows"), STATISTICS.index("row size, quantile 0")
_SMALL = "The system is so small or sparse that it was factorised without asking the network."
_UNFAMILIAR = "This matrix is unlike those that the model learnt from, so trust its ranking less."


def rank(described: Descriptor, candidates: tuple[str, ...], solves: int, model: Model) -> Recommendation:
    traits = described.traits
    usable, against = rule_out(candidates, traits)
    if model.kind == CLASSIFIER:
        return _rank_by_chances(described, usable, against, solves, model)
    known, unfamiliar = model.forecasts(described)
    forecasts = completed(known, usable, traits)
    ranking, costs = _ordered(forecasts, solves)
    confidence = model.confidence(costs, forecasts[ranking[0]].failure)
    reasons = [_outlook(ranking, costs, forecasts[ranking[0]]), *_observations(described), *against]
    reasons += [_UNFAMILIAR] * unfamiliar
    return Recommendation(
        ranking,
        reasons,
        model.name,
        forecasts,
        traits.block_size,
        confidence,
        unfamiliar,
        _indefinite=described.seems_indefinite,
        _lacks_diagonal=described.traits.missing_diagonals > 0,
    )


def completed(known: dict[str, Forecast], names: list[str], traits: Traits) -> dict[str, Forecast]:
    """A pairing that the model never saw borrows the forecast of its preconditioner under GMRES."""
    known = brought_up_to_date(known, traits)
    return {
        name: known.get(name) or known.get(candidate(name).preconditioner_name) or prior(name, traits) for name in names
    }


def for_small_systems(names: Iterable[str]) -> list[str]:
    """A bare name is the preconditioner under GMRES, which refines any factorisation."""
    return [name for name in names if name in PRECONDITIONERS and PRECONDITIONERS[name].for_small_systems]


def rank_without_network(traits: Traits, candidates: tuple[str, ...], solves: int, taken: str = "") -> Recommendation:
    """`taken` is a factorisation that has been chosen already."""
    usable, against = rule_out(candidates, traits)
    forecasts = {name: prior(name, traits) for name in usable}
    ordered = _ordered(forecasts, solves)[0]
    ranking = list(dict.fromkeys(filter(None, [taken, *for_small_systems(ordered), *ordered])))
    return Recommendation(
        ranking,
        [_SMALL, *against],
        "none",
        forecasts,
        traits.block_size,
        _indefinite=not traits.definite_diagonal,
        _lacks_diagonal=traits.missing_diagonals > 0,
    )


def _rank_by_chances(
    described: Descriptor, usable: list[str], against: list[str], solves: int, model: Model
) -> Recommendation:
    """A classifier only orders its own candidates, so they take each other's places in the fixed order."""
    chances, forecasts = model.chances(described), {name: prior(name, described.traits) for name in usable}
    known = sorted((name for name in usable if name in chances), key=lambda name: -chances[name])
    places = sorted((forecasts[name] for name in known), key=lambda each: each.expected_seconds(solves))
    forecasts |= zip(known, places, strict=True)
    ranking = known[:1] + [name for name in _ordered(forecasts, solves)[0] if name not in known[:1]]
    total = sum(chances[name] for name in known) or 1.0
    reasons = [f"The network puts {chances[name] / total:.0%} of its trust in {name}." for name in known[:1]]
    return Recommendation(
        ranking,
        reasons + against,
        model.name,
        forecasts,
        described.traits.block_size,
        _indefinite=described.seems_indefinite,
        _lacks_diagonal=described.traits.missing_diagonals > 0,
    )


def _ordered(forecasts: dict[str, Forecast], solves: int) -> tuple[list[str], list[float]]:
    costs = {name: forecast.expected_seconds(solves) for name, forecast in forecasts.items()}
    return sorted(costs, key=costs.__getitem__), sorted(costs.values())


def _outlook(ranking: list[str], costs: list[float], first: Forecast) -> str:
    text = (
        f"{ranking[0]} ({candidate(ranking[0]).preconditioner.summary}) should take about "
        f"{duration(first.setup_seconds)} to set up and {duration(first.iteration_seconds)} to solve, "
        f"with a {first.failure:.0%} chance of failing."
    )
    return f"{text} Next is {ranking[1]}, at {costs[1] / costs[0]:.1f} times the cost." if ranking[1:] else text


def _observations(described: Descriptor) -> list[str]:
    found, statistics = [], described.statistics
    if statistics[_DOMINANT] > 0.95:
        found.append("Nearly all rows are diagonally dominant, which keeps simple preconditioners stable.")
    if statistics[_SIZES] < -6:
        found.append(f"The rows differ in size by {-statistics[_SIZES]:.0f} orders of magnitude or more.")
    if described.traits.block_size > 1:
        found.append(f"The unknowns come in blocks of {described.traits.block_size}.")
    return found
