"""A d-Spline (Tanaka, Katagiri and Yuba, 2006) over a whole grid, which knows how sure it is.

On a line, a d-Spline minimises ‖y - Ef‖² + α²‖Df‖², with D the second differences. That is the mean of a Gaussian
process whose precision is DᵀD. Here each axis has such a process, or an exchangeable one if its values have no order,
and the grid's covariance is their product. So parameters may interact, and noisy values are weighed as such.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from precondor.compiled.jit import Array

_LEAST_SPREAD = 0.25
_IRREGULAR = 0.03  # a setting's own part of its value, which no neighbour tells of
_PRIOR_WEIGHT = 0.5


class Axis(NamedTuple):
    size: int
    ordered: bool = True


class _Kind(NamedTuple):
    """`reach` is the stiffness, in lengths of the axis. `weight` is the share of the variance that the axis moves."""

    reach: float
    weight: float


_KINDS = (
    *(_Kind(0.6, 0.02), _Kind(0.4, 0.12), _Kind(0.35, 0.35)),
    *(_Kind(0.3, 0.7), _Kind(0.17, 0.8), _Kind(0.09, 0.9)),
)
_USUAL = 4


class Samples(NamedTuple):
    points: Array  # a row for each
    values: Array
    variances: Array


@functools.lru_cache(maxsize=256)
def _covariance(axis: Axis, kind: _Kind) -> Array:
    along: Array = np.eye(axis.size)
    if axis.ordered:
        bends = np.diff(along, 2, axis=0) * (kind.reach * axis.size) ** 2
        along = np.linalg.inv(along + bends.T @ bends)
        along /= np.sqrt(np.outer(along.diagonal(), along.diagonal()))
    return 1 - kind.weight + kind.weight * along


class Surface:
    """`kinds` are those of an earlier fit. They change along `axis` alone, to what makes the samples likeliest."""

    def __init__(self, axes: Sequence[Axis], samples: Samples, kinds: Sequence[int] = (), axis: int = 0) -> None:
        self._axes, self._samples = axes, samples
        self._variance = max(float(samples.values.std()), _LEAST_SPREAD) ** 2
        earlier = list(kinds or [_USUAL] * len(axes))
        near = range(max(earlier[axis] - 1, 0), min(earlier[axis] + 2, len(_KINDS)))
        self.kinds = max(([*earlier[:axis], k, *earlier[axis + 1 :]] for k in near), key=self._fit)
        self._fit(self.kinds)

    def _between(self, these: Array, those: Array, kinds: Sequence[int]) -> Array:
        smooth, same = np.full((len(these), len(those)), self._variance), np.ones((len(these), len(those)), bool)
        for axis, kind, rows, columns in zip(self._axes, kinds, these.T, those.T, strict=True):
            smooth *= _covariance(axis, _KINDS[kind])[rows][:, columns]
            same &= rows[:, None] == columns
        return np.asarray(smooth + _IRREGULAR**2 * same)

    def _fit(self, kinds: Sequence[int]) -> float:
        """Returns the logarithm of the likelihood, with a slight prior for the usual kind."""
        points, values, variances = self._samples
        self._root = cholesky(self._between(points, points, kinds) + np.diag(variances), lower=True)
        ones, white = solve_triangular(self._root, np.c_[np.ones(len(values)), values], lower=True).T
        self._level = ones @ white / (ones @ ones)
        self._white = white - self._level * ones
        unusual = _PRIOR_WEIGHT * sum(abs(kind - _USUAL) for kind in kinds)
        return float(-self._white @ self._white / 2 - np.log(self._root.diagonal()).sum() - unusual)

    def _projected(self, points: Array) -> Array:
        found: Array = solve_triangular(self._root, self._between(self._samples.points, points, self.kinds), lower=True)
        return found

    def at(self, points: Array) -> Array:
        values: Array = self._level + self._white @ self._projected(points)
        return values

    def above(self, base: Array, points: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation of each point's value less that of `base`."""
        apart = self._projected(points) - self._projected(base[None])
        prior = 2 * (self._variance + _IRREGULAR**2 - self._between(base[None], points, self.kinds)[0])
        return self._white @ apart, np.sqrt((prior - (apart**2).sum(axis=0)).clip(1e-12))
