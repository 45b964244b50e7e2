"""A first guess from recent solutions (Fischer, 1998)."""

from typing import Any

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array, kernel
from precondor.compiled.operator import Operator
from precondor.compiled.vectors import dot, norm
from precondor.matrix.canonical import times_power_of_two

_KEPT = 5
_DEPENDENT = 1e-11  # what is left of an image that the earlier ones span


class Guesser:
    def __init__(self) -> None:
        self._recent: list[Array] = []

    def remember(self, x: Array) -> None:
        if 0 < (size := np.abs(x).max()) < np.inf and size > 1e-300:
            self._recent = [x / size, *self._recent[: _KEPT - 1]]

    def guess(self, A: Operator, exponent: int, b: Array) -> Array | None:
        """The combination with the least residual under the new A·2^exponent, so it is never worse than zero."""
        if not self._recent or not (size := np.abs(b).max()) > 1e-300:
            return None
        r, count = b / size, len(self._recent)
        kept: list[tuple[Array, Array]] = []  # orthonormal images, each with its mix of the solutions
        weights = np.zeros(count, b.dtype)
        for earlier, mix in zip(self._recent, np.eye(count, dtype=b.dtype), strict=True):
            before = norm(image := A(earlier))
            raise_pending()
            for other, other_mix in kept:
                mix -= _remove(other, image) * other_mix
            if (length := norm(image)) > _DEPENDENT * before:
                image *= 1 / length
                kept.append((image, mix / length))
                weights += _remove(image, r) * mix / length
        x = np.zeros_like(b)
        for weight, earlier in zip(weights, self._recent, strict=True):
            _add(weight, earlier, x)
        with np.errstate(over="ignore"):
            return times_power_of_two(x, -exponent) * float(size)


def _remove(unit: Array, x: Array) -> Any:
    """Takes x's part along a unit vector out, and returns its size."""
    _add(-(overlap := dot(unit, x)), unit, x)
    return overlap


@kernel
def _add(weight: Any, x: Array, total: Array) -> None:
    for i in range(len(x)):
        total[i] += weight * x[i]
