"""A number that a preconditioner or method lets the tuner choose."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    name: str
    default: float
    values: tuple[float, ...]  # ascending, and spaced so that the cost varies smoothly along them

    def chosen(self, choices: Mapping[str, float]) -> float:
        return choices.get(self.name, self.default)
