"""The incremental d-Spline search (Tanaka, Katagiri and Yuba, 2006), for the cheapest point of a grid."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from precondor.compiled.jit import Array

Point = tuple[int, ...]
_ALPHA = 0.1
_STEADY_ROUNDS = 2
_GAIN = 0.97
_FAILURE = math.log(1.5)  # above the worst success: enough to repel, too little to make the spline ring


def fit(count: int, measured: Mapping[int, float]) -> Array:
    """The f that minimises ‖y - Ef‖² + α²‖Df‖²."""
    identity = np.eye(count)
    equations = np.vstack([identity[list(measured)], _ALPHA * np.diff(identity, 2, axis=0)])
    return np.linalg.lstsq(equations, np.r_[list(measured.values()), np.zeros(max(count - 2, 0))], rcond=None)[0]


class Line(NamedTuple):
    """The costs that were measured along one axis; a failure costs infinity."""

    size: int
    costs: dict[int, float]

    def fitted(self) -> Array:
        """Fits the logarithms, since costs vary by factors."""
        logs = {k: math.log(cost) for k, cost in self.costs.items()}
        failure = max((value for value in logs.values() if value < math.inf), default=0.0) + _FAILURE
        return np.exp(fit(self.size, {k: min(value, failure) for k, value in logs.items()}))


class Search:
    """Searches one line at a time through the best point so far, until no line improves on it.

    Lines cannot follow a valley that runs across the axes, as fill's and threshold's does. So it then starts
    again from the point furthest from all that were measured, for as long as that gains something.
    `cost(point)` is positive. It is called once for a point at most, and only while `may_go_on()`.
    """

    def __init__(self, shape: Sequence[int], cost: Callable[[Point], float], may_go_on: Callable[[], bool]) -> None:
        self._shape, self._cost, self._may_go_on = shape, cost, may_go_on
        self.costs: dict[Point, float] = {}
        self._searched: set[tuple[int, Point]] = set()

    @property
    def best(self) -> Point:
        return min(self.costs, key=self.costs.__getitem__)

    def run(self, start: Point) -> Point:
        self._descend(start)
        while self._may_go_on() and len(self.costs) < math.prod(self._shape):
            before = self.costs[self.best]
            self._descend(self._remotest())
            if not self.costs[self.best] < _GAIN * before:
                break
        return self.best

    def line(self, axis: int, through: Point) -> Line:
        points = (_moved(through, axis, k) for k in range(self._shape[axis]))
        return Line(self._shape[axis], {point[axis]: self.costs[point] for point in points if point in self.costs})

    def _descend(self, here: Point) -> None:
        self.costs[here] = self._cost(here)
        while self._may_go_on():
            count = len(self._searched)
            for axis in range(len(self._shape)):
                if (line := (axis, _moved(here, axis, 0))) not in self._searched:
                    self._searched.add(line)
                    self._search_line(*line)
                    costs = self.line(*line).costs
                    here = _moved(here, axis, min(costs, key=costs.__getitem__))
            if len(self._searched) == count:
                break

    def _remotest(self) -> Point:
        unmeasured = np.ones(self._shape, bool)
        unmeasured[tuple(np.transpose(list(self.costs)))] = False
        distance = distance_transform_edt(unmeasured, sampling=np.reciprocal(self._shape, dtype=float))
        return tuple(int(k) for k in np.unravel_index(distance.argmax(), distance.shape))

    def _search_line(self, axis: int, through: Point) -> None:
        count, least, steady = self._shape[axis], -1, 0
        wanted = np.linspace(0, count - 1, 4).round().astype(int).tolist()
        while True:
            for point in (_moved(through, axis, k) for k in wanted):
                if point not in self.costs:
                    if not self._may_go_on():
                        return
                    self.costs[point] = self._cost(point)
            line = self.line(axis, through)
            f, before = np.log(line.fitted()), least
            least = int(f.argmin())
            steady = steady + 1 if least == before else 0
            if steady == _STEADY_ROUNDS or len(line.costs) == count:
                return
            bend = np.abs(np.r_[0, np.diff(f, 2), 0])
            bend[list(line.costs)] = -1
            wanted = [int(bend.argmax()) if least in line.costs else least]


def _moved(point: Point, axis: int, k: int) -> Point:
    return (*point[:axis], k, *point[axis + 1 :])
