"""Keeps the ranking to what a device can run, with the factorisations on the host behind that."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

from precondor.advisor.forecast import Forecast, product_seconds
from precondor.advisor.recommendation import Recommendation
from precondor.cost.budget import WORK_SECONDS
from precondor.device.costs import STEPS, Cost, step_cost, term_cost, vector_cost
from precondor.errors import InputError
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import CANDIDATES, candidate


class _Port(NamedTuple):
    """How a preconditioner on a device compares with the one on the host that the models know."""

    like: str
    host_products: float  # in one step there
    steps: float  # as a share of that one's
    terms: float  # of a polynomial, on a matrix like A
    levels: int
    setup_products: float  # that come on top, for the copies


_PORTS = {
    "none": _Port("none", 1.5, 1.0, 0, 0, 3),
    "jacobi": _Port("jacobi", 1.6, 1.0, 0, 0, 3),
    "chebyshev": _Port("jacobi", 1.6, 0.32, 3.5, 1, 30),
    "amg_rs": _Port("amg_rs", 7.0, 1.3, 10, 8, 80),
    "amg_sa": _Port("amg_sa", 5.0, 1.5, 7, 5, 60),
}
_HOST_ORTHOGONALISING = 1.5  # products, in a step of GMRES
_BICGSTAB_STEPS = 0.4  # of restarted GMRES's
_LEVEL_LAUNCHES, _CHECK_PRODUCTS = 20, 8
# Whoever names a device wants it used, so the host's factorisations must promise to gain this much.
_HOST_HANDICAP, _HOST_SECONDS = 3.0, 0.05
_ADDED = ("chebyshev+cg", "jacobi+bicgstab", "amg_sa+bicgstab")


def can_run(name: str) -> bool:
    chosen = candidate(name)
    return chosen.preconditioner.exact or (chosen.preconditioner_name in _PORTS and chosen.method_name in STEPS)


def runnable(names: tuple[str, ...]) -> tuple[str, ...]:
    if kept := tuple(filter(can_run, names + _ADDED * (names == CANDIDATES))):
        return kept
    raise InputError(
        f"A device cannot run {', '.join(names)}. It has the preconditioners {', '.join(_PORTS)}, "
        f"under {', '.join(STEPS)}; factorisations run on the host."
    )


def counterparts(names: Iterable[str]) -> tuple[str, ...]:
    """What to ask a model about."""
    return tuple(dict.fromkeys(map(_counterpart, names)))


def _counterpart(name: str) -> str:
    chosen = candidate(name)
    if chosen.preconditioner.exact:
        return name
    return _PORTS[chosen.preconditioner_name].like + ("+cg" if chosen.method.symmetric else "")


def for_a_device(
    advice: Recommendation, names: Iterable[str], traits: Traits, solves: int, is_small: bool
) -> Recommendation:
    """`advice` is on the counterparts of `names`. The host factorises a small system in the time of a few launches."""
    forecasts = {
        name: _ported(name, advice.forecasts[like], traits, is_small)
        for name in names
        if (like := _counterpart(name)) in advice.forecasts
    }
    ranking = sorted(forecasts, key=lambda name: forecasts[name].expected_seconds(solves))
    reason = f"With a device, {ranking[0]} should be fastest. The times are projected from the host's."
    if is_small:
        ranking.sort(key=lambda name: not candidate(name).preconditioner.exact)
        reason = "The system is so small that the host factorises it sooner than a device could iterate."
    return dataclasses.replace(
        advice, ranking=ranking, forecasts=forecasts, confidence=None, reasons=[reason, *advice.reasons[1:]]
    )


def _ported(name: str, host: Forecast, traits: Traits, is_small: bool) -> Forecast:
    chosen, product = candidate(name), product_seconds(traits)
    if chosen.preconditioner.exact:
        if is_small:
            return host
        setup, iteration = _HOST_HANDICAP * host.setup_seconds, _HOST_HANDICAP * host.iteration_seconds
        return Forecast(setup + _HOST_SECONDS, iteration + math.sqrt(_HOST_SECONDS * product), host.failure)
    port, method = _PORTS[chosen.preconditioner_name], chosen.method_name
    host_step = product * (port.host_products + _HOST_ORTHOGONALISING * (method != "cg"))
    steps = host.iteration_seconds / host_step * port.steps * (_BICGSTAB_STEPS if method == "bicgstab" else 1.0)
    inverse = vector_cost(traits.n, 3, 1).plus(Cost(term_cost(traits.nnz, traits.n).entries), port.terms)
    step = step_cost(method, traits.nnz, traits.n, inverse.plus(Cost(0, _LEVEL_LAUNCHES), port.levels))
    iteration = steps * step.work * WORK_SECONDS + _CHECK_PRODUCTS * product
    return Forecast(host.setup_seconds + port.setup_products * product, iteration, host.failure)
