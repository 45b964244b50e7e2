"""What a candidate is expected to cost."""

from typing import NamedTuple

from precondor.cost.budget import WORK_SECONDS
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import candidate

FAILURE_PENALTY = 25.0
_METHOD_PRIORS = {"gmres": 1.0, "bicgstab": 1.1}
_SYMMETRIC_METHOD_PRIOR = 0.6
# Today's counted set-up is factor · (the learnt one) ** power, in products: a fit to 67 collection and tuning systems.
_CHOLESKY_FACTOR, _LU_FACTOR, _SUPERNODAL_POWER, _SUBSTITUTION_POWER = 0.92, 1.44, 0.81, 0.75
# Today's set-up and iteration over the learnt ones, on the tuning kinds and the large grids.
_MULTIGRID_SHARES = {"amg_sa": (0.4, 0.6), "schur": (0.65, 0.6)}
_LEVELS_SECONDS = 5e-3  # what the levels' fixed costs take, now as then
_NO_MATCHING = 0.9  # of lu_symmetric's set-up, at most
_ROW_WISE_SECONDS = 3e-3  # a shorter factorisation has no supernodes
_OVERHEAD = 2000  # work that stands for the fixed costs, which small matrices feel


class Forecast(NamedTuple):
    """Seconds on the machine that made the labels, if the candidate converges; and the chance that it does not."""

    setup_seconds: float
    iteration_seconds: float
    failure: float

    @property
    def risk(self) -> float:
        return float(FAILURE_PENALTY**self.failure)

    def expected_seconds(self, solves: int = 1) -> float:
        """A geometric expectation, in which a failure costs a fixed multiple."""
        return (self.setup_seconds + solves * self.iteration_seconds) * self.risk


def product_seconds(traits: Traits) -> float:
    """The unit in which models give costs: about one product with A."""
    return (traits.nnz + 2 * traits.n + _OVERHEAD) * WORK_SECONDS


def prior(name: str, traits: Traits) -> Forecast:
    """The fixed order that places a candidate when no model does."""
    chosen = candidate(name)
    setup, iteration = chosen.preconditioner.prior
    product = product_seconds(traits)
    iteration *= _METHOD_PRIORS.get(chosen.method_name, _SYMMETRIC_METHOD_PRIOR)
    return Forecast(setup * product, iteration * product, 0.0)


def brought_up_to_date(known: dict[str, Forecast], traits: Traits) -> dict[str, Forecast]:
    """A model that does not know `cholesky` learnt the costs of a slower multigrid, and of an LU without supernodes.

    The latter still tells of the fill, so both of today's forecasts follow from it. The exact count comes later.
    """
    if "cholesky" in known:
        return known
    known = {name: _with_faster_multigrid(name, forecast) for name, forecast in known.items()}
    if "lu_symmetric" not in known:
        return known
    old, product = known["lu_symmetric"], product_seconds(traits)

    def updated(factor: float, most: float) -> Forecast:
        fitted = factor * product * (old.setup_seconds / product) ** _SUPERNODAL_POWER
        share = min(max(fitted, _ROW_WISE_SECONDS) / old.setup_seconds, most)
        return Forecast(share * old.setup_seconds, share**_SUBSTITUTION_POWER * old.iteration_seconds, old.failure)

    lu = updated(_LU_FACTOR, 1.0)
    return known | {"lu_symmetric": lu, "cholesky": updated(_CHOLESKY_FACTOR, _NO_MATCHING * lu[0] / old[0])}


def _with_faster_multigrid(name: str, learnt: Forecast) -> Forecast:
    shares = _MULTIGRID_SHARES.get(name.partition("+")[0])
    if shares is None or learnt.setup_seconds <= _LEVELS_SECONDS:
        return learnt
    setup, iteration = (share + (1 - share) * _LEVELS_SECONDS / learnt.setup_seconds for share in shares)
    return Forecast(setup * learnt.setup_seconds, iteration * learnt.iteration_seconds, learnt.failure)
