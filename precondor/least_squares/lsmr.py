"""LSMR (Fong and Saunders, 2011), with a preconditioner that is known only as M⁻¹, not as a factor of it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from scipy.linalg import eigvalsh_tridiagonal

from precondor.compiled.jit import Array, kernel
from precondor.compiled.vectors import dot

Map = Callable[[Array], Array]


class Operators(NamedTuple):
    """`right` approximates (AᴴA)⁻¹. `left` approximates (AAᴴ)⁻¹, and weighs the residual."""

    forward: Map
    adjoint: Map
    left: Map | None = None
    right: Map | None = None


class _Direction(NamedTuple):
    plain: Array
    weighed: Array
    length: float  # before it was normalised


class Lsmr:
    """From x = 0. `gradient` is ‖Aᴴr‖ and `size` is ‖b‖, both of the preconditioned problem."""

    def __init__(self, operators: Operators, b: Array) -> None:
        self._operators = operators
        self._u = _normalised(b.copy(), operators.left)
        self._v = _normalised(operators.adjoint(self._u.weighed), operators.right)
        self.size, self._h = self._u.length, self._v.weighed.copy()
        self.x, self._h_bar = 0 * self._h, 0 * self._h
        self._alpha_bar, self._zeta_bar = self._v.length, self._v.length * self.size
        self._rho = self._rho_bar = self._cosine_bar = 1.0
        self._sine_bar = 0.0
        self._diagonal, self._above = list[float](), list[float]()  # of the bidiagonal matrix's triangular factor

    @property
    def gradient(self) -> float:
        return abs(self._zeta_bar)

    def step(self) -> None:
        """The gradient must not be zero."""
        forward, adjoint, left, right = self._operators
        u = _normalised(_less(forward(self._v.weighed), self._v.length, self._u.plain), left)
        v = _normalised(_less(adjoint(u.weighed), u.length, self._v.plain), right)
        rho = math.hypot(self._alpha_bar, u.length)
        theta, theta_bar = u.length / rho * v.length, self._sine_bar * rho
        rho_bar = math.hypot(self._cosine_bar * rho, theta)
        self._cosine_bar, self._sine_bar = self._cosine_bar * rho / rho_bar, theta / rho_bar
        keep, stride = theta_bar * rho / self._rho / self._rho_bar, self._cosine_bar * self._zeta_bar / rho / rho_bar
        _advance(self.x, self._h, self._h_bar, v.weighed, keep, stride, theta / rho)
        self._alpha_bar *= v.length / rho
        self._zeta_bar *= -self._sine_bar
        self._u, self._v, self._rho, self._rho_bar = u, v, rho, rho_bar
        self._diagonal.append(rho)
        self._above.append(theta)

    def least_singular_value(self) -> float:
        """The least that its steps have met."""
        if not self._diagonal:
            return math.inf
        rho, theta = self._diagonal, self._above[:-1]
        squares = [a * a + b * b for a, b in zip(rho, [0.0, *theta], strict=True)]
        beside = [a * b for a, b in zip(rho[:-1], theta, strict=True)]
        least = eigvalsh_tridiagonal(squares, beside, select="i", select_range=(0, 0))[0] if beside else squares[0]
        return math.sqrt(max(least, 0.0))


def _normalised(plain: Array, weigh: Map | None) -> _Direction:
    """A length of zero ends the run: the space is exhausted, or rounding has made the preconditioner indefinite."""
    weighed = weigh(plain) if weigh else plain
    square = dot(plain, weighed).real
    if not 0 < square < math.inf:
        plain[:] = 0
        return _Direction(plain, plain, 0.0)
    length = math.sqrt(square)
    plain *= 1 / length
    return _Direction(plain, weighed * (1 / length) if weigh else plain, length)


def _less(x: Array, multiple: float, y: Array) -> Array:
    _subtract(x, multiple, y)
    return x


@kernel
def _subtract(x: Array, multiple: float, y: Array) -> None:
    for i in range(len(x)):
        x[i] -= multiple * y[i]


@kernel
def _advance(x: Array, h: Array, h_bar: Array, v: Array, keep: float, stride: float, turn: float) -> None:
    for i in range(len(x)):
        h_bar[i] = h[i] - keep * h_bar[i]
        x[i] += stride * h_bar[i]
        h[i] = v[i] - turn * h[i]
