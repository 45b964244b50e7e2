"""The search for one size of problem, and the versions that it has dropped."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from precondor.autotuning.keys import Key
from precondor.autotuning.space import Space
from precondor.tuning.search import Point, Search, Timing

Value = tuple[int, int]  # an axis, and a place on it
_STRIKES = 2
# The search's own arithmetic cools the caches and lets threads fall asleep, so short calls are timed several in a row.
_BURST_SECONDS, _LONGEST_BURST = 0.015, 5


class Fault(NamedTuple):
    cause: Literal["raised", "differs"]
    detail: str


def _values_in(points: Iterable[Point]) -> set[Value]:
    return {value for point in points for value in enumerate(point)}


def culprits(faulty: Iterable[Point], sound: Iterable[Point], space: Space) -> set[Value]:
    """Values that never worked: the only such one in a setting that failed, or a choice that has failed twice."""
    proven = _values_in(sound)
    doubts = [set(enumerate(point)) - proven for point in faulty]
    strikes = Counter(value for each in doubts for value in each if not space.axes[value[0]].ordered)
    alone = {value for each in doubts if len(each) == 1 for value in each}
    # Before anything has worked, the fault may lie in the arguments.
    return alone | {value for value, count in strikes.items() if count >= _STRIKES} if proven else set()


class Problem:
    def __init__(self, key: Key, space: Space, start: Point) -> None:
        self.key, self._space, self._start = key, space, start
        self.search = Search(space.axes, start, space.points)
        self.faults: dict[Point, Fault] = {}
        self.settled: Point | None = None
        self.is_checked = False  # whether versions have been run on copies
        self.verified: set[Point] = set()  # those that agreed with the first, at this key
        self.mixes: dict[tuple[Point, str], bool] = {}  # whether one did so with parameters that the caller gave
        self._warm: set[Value] = set()
        self._burst: list[tuple[float, Point]] = []

    @property
    def sound(self) -> list[Point]:
        return [point for point in self.search.timings if point not in self.faults]

    @property
    def best(self) -> Point:
        return self.settled or self.search.best or self._start

    def next(self) -> Point | None:
        """What it has settled on, once it has. None if no version is left."""
        if self.settled:
            return self.settled
        if self._burst:
            return self._burst[0][1]
        if (point := self.search.ask()) is None:
            point = self.settled = self.search.best
            # The winner is checked once more, since the first arguments are often too plain to show a fault.
            self.verified -= {point} - {self._space.first}
        return point

    def is_warm(self, point: Point) -> bool:
        """The first run of each choice may load, compile or allocate, and so it is no measurement."""
        values = {(axis, k if not self._space.axes[axis].ordered else 0) for axis, k in enumerate(point)}
        known, self._warm = values <= self._warm, self._warm | values
        return known

    def note(self, point: Point, seconds: float) -> None:
        self._burst.append((seconds, point))
        if len(self._burst) == _LONGEST_BURST or sum(each for each, _ in self._burst) >= _BURST_SECONDS:
            self.search.tell(point, Timing(min(self._burst)[0]))
            self._burst.clear()

    def drop(self, point: Point, fault: Fault) -> None:
        self.faults[point] = fault
        self.settled = None if point == self.settled else self.settled
        self._burst.clear()
        self.search.tell(point, Timing(math.inf))
        self.rule_out(culprits(self.faults, self.sound, self._space))

    def rule_out(self, values: Iterable[Value]) -> None:
        for axis, k in values:
            self.search.close({axis: k})

    def avoid_faults_of(self, other: "Problem") -> None:
        """A check sees only one call's arguments, so what failed at one size is not trusted at another."""
        self.rule_out(other.suspects())
        for point in other.wrong:
            self.search.close(dict(enumerate(point)))

    @property
    def wrong(self) -> list[Point]:
        return [point for point, fault in self.faults.items() if fault.cause == "differs"]

    def suspects(self) -> set[Value]:
        """A number that only raised may well suit another size."""
        blamed = culprits(self.faults, self.sound, self._space)
        unproven = _values_in(self.wrong) - _values_in(self.sound)
        return unproven | {value for value in blamed if not self._space.axes[value[0]].ordered}
