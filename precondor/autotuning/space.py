"""A function's parameters, and the combinations that are allowed."""

import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from precondor.errors import InputError
from precondor.tuning.search import Point, grid_of
from precondor.tuning.spline import Axis

MOST_VALUES, MOST_SETTINGS = 200, 200_000


class Choices(NamedTuple):
    """Ordered values ascend. `first` is the place of the one that was listed first."""

    values: tuple[Any, ...]
    labels: tuple[str, ...]
    ordered: bool
    first: int = 0


class Space:
    def __init__(self, given: Mapping[str, Any], allowed: Callable[..., object] | None) -> None:
        if not given:
            raise InputError("autotune needs a parameter with its values, as in autotune(tile=[16, 32, 64]).")
        self.parameters = {name: _choices(name, values) for name, values in given.items()}
        self.axes = [Axis(len(each.values), each.ordered) for each in self.parameters.values()]
        if (count := math.prod(axis.size for axis in self.axes)) > MOST_SETTINGS:
            raise InputError(f"The parameters have {count:,} combinations, and autotune takes {MOST_SETTINGS:,}.")
        self.points = grid_of(self.axes)
        if allowed:
            self.points = self.points[self._mask(allowed)]
        if not len(self.points):
            raise InputError("allowed rules out every combination.")
        first = [each.first for each in self.parameters.values()]
        self.first: Point = tuple(self.points[np.abs(self.points - first).sum(axis=1).argmin()].tolist())

    def _mask(self, allowed: Callable[..., object]) -> list[bool]:
        """The rule names the parameters that it needs."""
        asked = inspect.signature(allowed).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in asked.values())
        needed = (name for name, each in asked.items() if each.default is each.empty and each.kind != each.VAR_KEYWORD)
        if unknown := [name for name in needed if name not in self.parameters]:
            raise InputError(f"allowed asks for {unknown[0]!r}, but the parameters are {', '.join(self.parameters)}.")
        settings = map(self.setting, self.points.tolist())
        return [bool(allowed(**{k: v for k, v in each.items() if takes_all or k in asked})) for each in settings]

    def setting(self, point: Sequence[int]) -> dict[str, Any]:
        return {name: each.values[k] for (name, each), k in zip(self.parameters.items(), point, strict=True)}

    def labels(self, point: Point) -> dict[str, str]:
        return {name: each.labels[k] for (name, each), k in zip(self.parameters.items(), point, strict=True)}

    def text(self, point: Point) -> str:
        return ", ".join(f"{name}={label}" for name, label in self.labels(point).items())


def _choices(name: str, given: Any) -> Choices:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"{name} needs a list of values, or a dict of named ones, not {given!r}.")
    listed = list(itertools.islice(given, MOST_VALUES + 1))
    if not 0 < len(listed) <= MOST_VALUES:
        raise InputError(f"{name} needs from 1 to {MOST_VALUES} values.")
    listed = [each.item() if isinstance(each, np.generic) else each for each in listed]
    if isinstance(given, set | frozenset):  # whose order may change from run to run
        listed.sort(key=_label)
    labels = tuple(map(_label, listed))
    if len(set(labels)) < len(labels) or any(" at 0x" in label for label in labels):
        raise InputError(f"The values of {name} cannot be told apart by name. List each once, or give a dict of them.")
    if isinstance(given, Mapping):
        return Choices(tuple(given.values()), labels, False)
    if not all(isinstance(each, numbers.Real) and not isinstance(each, bool) for each in listed):
        return Choices(tuple(listed), labels, False)
    values = sorted(listed)
    return Choices(tuple(values), tuple(map(_label, values)), True, values.index(listed[0]))


def _label(value: Any) -> str:
    return str(getattr(value, "__name__", value))
