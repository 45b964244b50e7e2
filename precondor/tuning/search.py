"""Searches a grid for its fastest setting, from noisy times. It proposes, and the caller measures.

Next is always the setting whose expected gain over the leader, by the fitted surface, is greatest for the time that
it will take. That may be a close rival once more, and then the leader is measured as often.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from precondor.compiled.blas import serial_blas
from precondor.compiled.jit import Array
from precondor.tuning.noise import noise_of, undisturbed
from precondor.tuning.spline import Axis, Samples, Surface

Point = tuple[int, ...]
PATIENCE = 2.0  # times the leader: a run that takes longer is hopeless
_BEYOND = 1.3  # what a run that was stopped, or failed, is taken for: this multiple of its bound
_KNEE = 1.0  # in log time above the best. Slower settings are pressed together, since their order does not matter
_BOLDNESS = (1.0, 4.0)  # in turn, on the surface's doubt: a fit to a few runs knows nothing of narrow valleys
_LEAST_GAIN = 0.002  # expected of a measurement, in log time
_LEADER_REPEATS, _MOST_REPEATS = 3, 7
_FEWEST_AN_AXIS, _MOST_AN_AXIS = 12, 40
_MOST_WEIGHED = 1500  # settings, at one step


class Timing(NamedTuple):
    """Infinite for a failure. If `stopped`, the run would have taken longer."""

    seconds: float
    stopped: bool = False


class Line(NamedTuple):
    """Along one axis: the fitted seconds, and the measured ones."""

    fitted: Array
    measured: dict[int, float]


def grid_of(axes: Sequence[Axis]) -> Array:
    """A row for each setting."""
    return np.indices([axis.size for axis in axes]).reshape(len(axes), -1).T


class Search:
    """`points` has a row for each setting that is allowed; by default all are."""

    def __init__(self, axes: Sequence[Axis], start: Point, points: Array | None = None) -> None:
        self._axes, self._start = axes, start
        self._open = grid_of(axes) if points is None else points
        self.timings: dict[Point, list[Timing]] = defaultdict(list)
        self.count = 0
        self._kinds: Sequence[int] = ()
        self._fitted: _Fit | None = None

    @property
    def best(self) -> Point | None:
        """Of those that have run to their end."""
        return leaders[0] if (leaders := self.leaders()) else None

    def leaders(self) -> list[Point]:
        return fit.leaders if (fit := self._fit()) else []

    @property
    def limit(self) -> float:
        """Seconds after which the next measurement may be stopped."""
        return math.inf if self.best is None else PATIENCE * self.seconds(self.best)

    def seconds(self, point: Point) -> float:
        """Infinite if it failed or never ended."""
        timings = self.timings.get(point, [])
        ended = [each.seconds for each in timings if not each.stopped]
        return undisturbed(ended) if ended and max(ended) < math.inf else math.inf

    def tell(self, point: Point, timing: Timing) -> None:
        self.timings[point].append(timing._replace(seconds=max(timing.seconds, 1e-9)))
        self.count, self._fitted = self.count + 1, None
        if timing.seconds == math.inf or (timing.stopped and self.seconds(point) == math.inf):
            self.close(dict(enumerate(point)))

    def close(self, places: Mapping[int, int]) -> None:
        """Rules out the settings that lie at all these places, which are given by axis."""
        self._open = self._open[(self._open[:, list(places)] != list(places.values())).any(axis=1)]

    def ask(self, settle: bool = True) -> Point | None:
        """None once nothing is worth measuring."""
        if not len(self._open):
            return None
        if not (fit := self._fit()):
            return self._first()
        leader, counts = fit.leaders[0], self.timings
        rival, gain = self._challenger(fit)
        is_due = gain > _LEAST_GAIN or len(counts) < min(_FEWEST_AN_AXIS * len(self._axes), len(self._open))
        if rival is None or (settle and not (is_due and self.count < _MOST_AN_AXIS * len(self._axes))):
            return leader if len(counts[leader]) < _LEADER_REPEATS else None
        return leader if len(counts.get(rival, ())) >= len(counts[leader]) else rival

    def run(self, measure: Callable[[Point, float], Timing], may_go_on: Callable[[], bool]) -> Point | None:
        """`measure` is given a setting and the limit."""
        while may_go_on() and (point := self.ask()) is not None:
            self.tell(point, measure(point, self.limit))
        return self.best

    def line(self, axis: int) -> Line:
        """Through the best setting."""
        fit = self._fit()
        assert fit
        points = np.tile(fit.leaders[0], (self._axes[axis].size, 1))
        points[:, axis] = range(len(points))
        measured = {k: self.seconds(p) for k, p in enumerate(map(tuple, points.tolist())) if p in self.timings}
        return Line(np.exp(fit.least + _released(fit.surface.at(points))), measured)

    def _first(self) -> Point:
        """The start; and for as long as all fail, the setting that is least like those."""
        if not self.timings and (self._open == self._start).all(axis=1).any():
            return self._start
        points, failed = self._weighed(self._start), np.array(list(self.timings) or [self._start])
        return tuple(points[(points[:, None] != failed).sum(axis=2).min(axis=1).argmax()].tolist())

    def _weighed(self, centre: Point) -> Array:
        """On a large grid: a sample, and the lines through the centre."""
        if len(self._open) <= _MOST_WEIGHED:
            return self._open
        chosen = (self._open != centre).sum(axis=1) <= 1
        chosen[np.random.default_rng(self.count).choice(len(chosen), _MOST_WEIGHED)] = True
        points: Array = self._open[chosen]
        return points

    @serial_blas()
    def _challenger(self, fit: "_Fit") -> tuple[Point | None, float]:
        """And the most that any measurement is expected to gain."""
        leader = fit.leaders[0]
        points = self._weighed(leader)
        behind, spread = fit.surface.above(np.array(leader), points)
        # One more time narrows the gap only by what is not noise (Frazier et al., 2009).
        spread = spread**2 / np.hypot(spread, fit.noise)
        spread *= _BOLDNESS[self.count % len(_BOLDNESS)]
        z = -np.abs(behind) / spread
        gains = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)) + (-behind).clip(0)
        for point in (each for each, own in self.timings.items() if each == leader or len(own) >= _MOST_REPEATS):
            gains[(points == point).all(axis=1)] = -1
        chosen = (gains / np.exp(_released(behind.clip(0)))).argmax()
        return (tuple(points[chosen].tolist()) if gains[chosen] >= 0 else None), float(gains.max())

    def _fit(self) -> "_Fit | None":
        if self._fitted is None and (logs := self._ended()):
            self._fitted = self._fitted_to(logs)
            self._kinds = self._fitted.surface.kinds
        return self._fitted

    @serial_blas()  # its idle threads would spin, and slow the next measurement
    def _fitted_to(self, logs: dict[Point, Array]) -> "_Fit":
        noise = noise_of(list(logs.values()))
        levels = {point: noise.level(each) for point, each in logs.items()}
        least, worst = min(levels.values()), max(levels.values())
        for point in self.timings.keys() - levels.keys():
            bound = math.log(max(self.timings[point]).seconds)
            levels[point] = math.log(_BEYOND) + (bound if bound < math.inf else max(worst, least + 1))
        above = np.array(list(levels.values())) - least
        repeats = np.array([len(logs[point]) if point in logs else 1 for point in levels])
        samples = Samples(np.array(list(levels)), _pressed(above), noise.variance(repeats))
        surface = Surface(self._axes, samples, self._kinds, self.count % len(self._axes))
        values = dict(zip(logs, surface.at(np.array(list(logs))), strict=True))
        return _Fit(surface, sorted(logs, key=values.__getitem__), least, math.sqrt(noise.variance(1)))

    def _ended(self) -> dict[Point, Array]:
        """Log times of the settings that work. Beside a run that ended, one that was stopped counts by its bound."""
        return {
            point: np.log([each.seconds for each in own])
            for point, own in self.timings.items()
            if max(own).seconds < math.inf and not all(each.stopped for each in own)
        }


class _Fit(NamedTuple):
    surface: Surface
    leaders: list[Point]
    least: float  # log time
    noise: float


def _pressed(above: Array) -> Array:
    return np.asarray(_KNEE * np.log1p(above.clip(0) / _KNEE))


def _released(values: Array) -> Array:
    return _KNEE * np.expm1(values / _KNEE)
