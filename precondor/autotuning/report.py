"""What a tuned function has found: a table and a plot."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from precondor.autotuning.problem import Problem
from precondor.autotuning.space import Space
from precondor.display import duration, html_table

_SHOWN = 5


class Report:
    """Prints as a table. `best` has the setting for each key, and `dropped` what failed, with the cause."""

    def __init__(self, name: str, space: Space, problems: Sequence[Problem]) -> None:
        self._name, self._space = name, space
        self._problems = [each for each in problems if each.search.count]
        self.best = {each.key: space.setting(each.best) for each in self._problems if each.sound}
        self.dropped = {
            each.key: [(space.setting(point), fault.detail) for point, fault in each.faults.items()]
            for each in self._problems
            if each.faults
        }

    def _rows(self) -> Iterator[tuple[str, ...]]:
        yield "key", *self._space.parameters, "time", "timings", "note"
        for problem in self._problems:
            search, key = problem.search, _title(problem)
            state = f"{'settled' if problem.settled else 'best so far'} after {search.count} timings"
            notes = {problem.best: state} if problem.sound else {}
            notes |= {point: "" for point in search.leaders()[:_SHOWN] if point not in notes}
            if self._space.first in problem.sound:
                notes[self._space.first] = notes.get(self._space.first) or "the first version"
            for point, note in (notes | {p: f"dropped: {fault.detail}" for p, fault in problem.faults.items()}).items():
                seconds, count = search.seconds(point), len(search.timings.get(point, ()))
                yield key, *self._space.labels(point).values(), _time(seconds), str(count), note
                key = ""

    def __repr__(self) -> str:
        rows = list(self._rows())
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([self._name, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])

    def _repr_html_(self) -> str:
        return html_table(self._name, self._rows())

    def plot(self) -> Any:
        """A matplotlib `Figure`: for each key, the time along each parameter through the best setting."""
        from precondor.tuning.plot import Drawn, Scale, figure_of

        scales = [Scale(name, each.labels, each.ordered) for name, each in self._space.parameters.items()]
        first = self._space.first
        return figure_of({_title(p): Drawn(scales, p.search, p.search.seconds(first)) for p in self._problems})


def _title(problem: Problem) -> str:
    return ", ".join(map(str, problem.key)) or "any"


def _time(seconds: float) -> str:
    if seconds == math.inf:
        return ""
    if seconds >= 1:
        return duration(seconds)
    return f"{1e3 * seconds:.3g} ms" if seconds >= 1e-3 else f"{1e6 * seconds:.3g} µs"
