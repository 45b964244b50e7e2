"""A first guess from recent solutions (Fischer, 1998)."""

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import product_operator
from precondor.compiled.vectors import dot, norm
from precondor.matrix.canonical import Matrix, times_power_of_two

_KEPT = 5


class Guesser:
    def __init__(self) -> None:
        self._recent: list[Array] = []

    def remember(self, x: Array) -> None:
        if 0 < (size := np.abs(x).max()) < np.inf and size > 1e-300:
            self._recent = [x / size, *self._recent[: _KEPT - 1]]

    def guess(self, matrix: Matrix, b: Array) -> Array | None:
        """The combination with the least residual under the new matrix, so it is never worse than zero."""
        if not self._recent or not (size := np.abs(b).max()) > 1e-300:
            return None
        A, r, x = product_operator(matrix.rows), b / size, np.zeros_like(b)
        kept: list[tuple[Array, Array]] = []
        for earlier in self._recent:
            direction, image = earlier.copy(), A(earlier)
            before = norm(image)
            for other, other_image in kept:
                overlap = dot(other_image, image)
                image -= overlap * other_image
                direction -= overlap * other
            if (length := norm(image)) > 1e-11 * before:
                image /= length
                direction /= length
                kept.append((direction, image))
                weight = dot(image, r)
                r -= weight * image
                x += weight * direction
        with np.errstate(over="ignore"):
            return times_power_of_two(x, -matrix.exponent) * float(size)
