"""A number that a preconditioner or method lets the tuner choose."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from precondor.checks import amount, whole_number
from precondor.errors import InputError


@dataclass(frozen=True)
class Parameter:
    name: str
    default: float
    values: tuple[float, ...]  # ascending, and spaced so that the cost varies smoothly along them

    def chosen(self, choices: Mapping[str, float]) -> float:
        return choices.get(self.name, self.default)

    def checked(self, value: Any) -> float:
        whole = all(isinstance(each, int) for each in self.values)
        number = whole_number(self.name, value, 0) if whole else amount(self.name, value)
        if not self.values[0] <= number <= self.values[-1]:
            raise InputError(f"{self.name} must lie between {self.values[0]} and {self.values[-1]}, not {value!r}.")
        return number
