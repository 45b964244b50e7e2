"""`remember`: what won on a like system before takes the place of the model's advice."""

import hashlib
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from precondor.advisor import wins
from precondor.advisor.forecast import Forecast, prior
from precondor.advisor.recommendation import Recommendation, rule_out
from precondor.advisor.wins import Win
from precondor.core.experience import Seen
from precondor.core.options import Options
from precondor.core.scheduler import CostEstimate
from precondor.cost.logbook import LOGGER
from precondor.errors import InputError, PrecondorWarning
from precondor.matrix.canonical import Matrix

_SAMPLED = 24  # rows
_LEAST_SHARE = 1e-4  # of a row's largest entry: smaller diagonals and sums count alike
_STRENGTH_STEPS, _SPREAD_STEP = 2, 3  # to an octave of the diagonal's strength; decades of the rows' sizes
_OFF_ROUND = 0.37  # keeps the steps off the round ratios that real matrices hit exactly
_LIKE_CHANGE = 0.5  # of an entry, at most, in a matrix that may stand in for the first
_STALE_COST = 2.0  # the winner's cost is written anew once it has changed by this factor


def key_of(matrix: Matrix, options: Options, solves: int, threads: int) -> str:
    """Alike for systems that the same candidate should suit: one pattern, like values, and a like request."""
    traits, (starts, _, entries), sample = matrix.traits, matrix.rows, np.arange(0, matrix.n, matrix.n // _SAMPLED | 1)
    sizes = matrix.row_max[sample].clip(1e-300)
    sums = np.abs([entries[starts[i] : starts[i + 1]].sum() for i in sample]) / sizes
    values = (
        *(traits.is_complex, traits.hermitian, traits.definite_diagonal, traits.zero_diagonals > 0),
        _step(math.log2(np.mean(np.abs(matrix.diagonal[sample]) / sizes) + _LEAST_SHARE) * _STRENGTH_STEPS),
        _step(math.log10(np.sort(sums)[len(sums) // 2] + _LEAST_SHARE)),
        _step((math.log10(sizes.max()) - math.log10(sizes.min())) / _SPREAD_STEP),
    )
    digits = _step(math.log10(options.rtol + 1e-17) / 2)
    hints = options.near_null is not None, options.null_space is not None
    request = options.names, options.policy, digits, solves.bit_length() // 2, threads, hints
    return hashlib.sha256(matrix.pattern + repr((values, request)).encode()).hexdigest()[:24]


def _step(value: float) -> int:
    return math.floor(value + _OFF_ROUND)


def measured(forecast: Forecast, estimate: CostEstimate, seen: Seen | None) -> Forecast:
    """Estimates count work for this tolerance and team, so the forecast is scaled as its estimate turned out."""
    if seen is None:
        return forecast
    setup = forecast.setup_seconds * seen.setup / estimate.setup if estimate.setup else forecast.setup_seconds
    return Forecast(setup, forecast.iteration_seconds * seen.iteration / estimate.iteration, float(seen.failed))


class Remembered:
    """One system's place in the file."""

    def __init__(self, matrix: Matrix, options: Options, solves: int, threads: int) -> None:
        assert options.remember is not None
        self._path, self._key = Path(options.remember), key_of(matrix, options, solves, threads)
        self._matrix, self._names, self._request = matrix, options.names, (options, solves, threads)
        self._win = wins.find(self._path, self._key)

    def for_matrix(self, matrix: Matrix) -> "Remembered | None":
        """What wins on an unlike matrix says nothing of this one. The key reads a few rows, so all are compared."""
        if key_of(matrix, *self._request) != self._key:
            return None
        return self if np.allclose(matrix.rows.values, self._matrix.rows.values, _LIKE_CHANGE, 0) else None

    def for_options(self, options: Options) -> "Remembered | None":
        """Nor does what wins at another tolerance."""
        own, solves, threads = self._request
        return (
            self if options.atol == own.atol and key_of(self._matrix, options, solves, threads) == self._key else None
        )

    def advice(self) -> Recommendation | None:
        traits, win = self._matrix.traits, self._win
        usable, against = rule_out(self._names, traits)
        if win is None or win.winner not in usable:
            return None
        ranking = [name for name in dict.fromkeys([*win.forecasts, *usable]) if name in usable]
        forecasts = {name: win.forecasts.get(name) or prior(name, traits) for name in ranking}
        reason = f"{win.winner} is remembered to have won on a system with this pattern and like values."
        return Recommendation(ranking, [reason, *against], win.model, forecasts, traits.block_size)

    def note(
        self, winner: str, advice: Recommendation, estimates: Sequence[CostEstimate], seen: Mapping[str, Seen | None]
    ) -> None:
        found = {each.name: measured(advice.forecasts[each.name], each, seen.get(each.name)) for each in estimates}
        if self._win and self._win.winner == winner:
            change = found[winner].expected_seconds() / self._win.forecasts[winner].expected_seconds()
            if 1 / _STALE_COST < change < _STALE_COST:
                return
        ranking = sorted(found, key=lambda name: (name != winner, found[name].expected_seconds()))
        LOGGER.info("Remembering that %s won, in %s.", winner, self._path)
        self._write(Win(advice.model, {name: found[name] for name in ranking}))

    def forget(self) -> None:
        if self._win:
            LOGGER.info("Forgetting %s, which did not solve this system.", self._win.winner)
            self._write(None)

    def _write(self, win: Win | None) -> None:
        """A solve that has succeeded is not lost for this."""
        try:
            wins.replace(self._path, self._key, win)
        except (OSError, InputError) as error:
            warnings.warn(f"Nothing could be remembered in {self._path}: {error}", PrecondorWarning, stacklevel=2)
