"""Continuous polynomials of any order on simplices, with a nodal or a hierarchical basis.

scikit-fem has neither a hierarchical basis on simplices nor cubic tetrahedra. With coefficients that are constant on
each cell, every form is also one product with a table of integrals, which is many times faster than quadrature.
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from skfem.quadrature import get_quadrature

from precondor.compiled.jit import Array
from precondor_training.generators.draws import entries

_STEP = 1e-20j  # the imaginary part of f(x + ih) is h·f'(x)


def _nodal(corners: tuple[int, ...], at: Array) -> Any:
    order = len(corners)
    return math.prod((order * at[k] - j) / (j + 1) for k in set(corners) for j in range(corners.count(k)))


def _hierarchical(corners: tuple[int, ...], at: Array) -> Any:
    first, *others = sorted(set(corners))
    turns = (legendre.legval(at[k] - at[first], np.eye(corners.count(k))[-1]) for k in others)
    return at[first] * math.prod(at[k] * turn for k, turn in zip(others, turns, strict=True))


class Space:
    """A basis function is named by `order` corners of a cell, with repeats. Vertices come first, then edges."""

    def __init__(self, mesh: Any, order: int, hierarchical: bool = False) -> None:
        self.dimension, self.order = mesh.dim(), order
        cells, points = np.sort(mesh.t.T, axis=1).astype(np.int64), mesh.p.T
        local = list(itertools.combinations_with_replacement(range(self.dimension + 1), order))
        names = cells[:, local]
        keys = names @ len(points) ** np.arange(order)[::-1] + np.array([len(set(each)) << 60 for each in local])
        _, first, numbers = np.unique(keys.ravel(), return_index=True, return_inverse=True)
        self._numbers, self._names = numbers.reshape(keys.shape), names.reshape(-1, order)[first]
        self.size, self.points = len(first), points[self._names].mean(axis=1).T
        self.anchors = self._names[:, 0]  # a vertex beside each function
        edges = points[cells[:, 1:]] - points[cells[:, :1]]
        self.volumes = abs(np.linalg.det(edges)) / math.factorial(self.dimension)
        slopes = np.linalg.inv(edges)
        self._slopes = np.concatenate([-slopes.sum(axis=2, keepdims=True), slopes], axis=2)  # of barycentrics
        nodes, self._weights = get_quadrature(mesh.refdom, 8)
        at, basis = np.vstack([1 - nodes.sum(axis=0), nodes]), _hierarchical if hierarchical else _nodal
        steps = _STEP * np.eye(len(at))[:, :, None]
        self._values = np.array([[basis(each, at) for each in local]])
        self._derivatives = np.array([[basis(each, at + step).imag / _STEP.imag for each in local] for step in steps])
        self.constant = (self._names[:, 0] == self._names[:, -1]) * 1.0 if hierarchical else np.ones(self.size)

    def within(self, vertices: Array) -> Array:
        """The functions all of whose corners are among these vertices, given as a mask."""
        return np.asarray(vertices[self._names].all(axis=1))

    def form(self, weight: Any = 1.0, test: Any = None, trial: Any = None, trial_space: "Space | None" = None) -> Any:
        """∫ weight · (test·∇)v · (trial·∇)u. A direction may differ by cell; without one, the value is taken."""
        other = trial_space or self
        (left, left_table), (right, right_table) = self._factors(test), other._factors(trial)
        return self._assembled(weight, left[:, :, None] * right[:, None, :], left_table, right_table, other)

    def diffusion(self, weight: Any = 1.0, tensor: Array | None = None) -> Any:
        """∫ weight · ∇v·tensor·∇u."""
        fluxes = self._slopes if tensor is None else tensor @ self._slopes
        return self._assembled(weight, self._slopes.swapaxes(1, 2) @ fluxes, self._derivatives, self._derivatives, self)

    def _factors(self, direction: Any) -> tuple[Array, Array]:
        if direction is None:
            return np.ones((len(self.volumes), 1)), self._values
        return (np.reshape(direction, (self.dimension, -1)).T[:, :, None] * self._slopes).sum(axis=1), self._derivatives

    def _assembled(self, weight: Any, factors: Array, left: Array, right: Array, other: "Space") -> Any:
        table = np.einsum("aiq,bjq,q->abij", left, right, self._weights / self._weights.sum())
        local = (weight * self.volumes)[:, None] * np.tensordot(factors, table).reshape(len(factors), -1)
        rows = np.repeat(self._numbers.astype(np.int32), other._numbers.shape[1], axis=1)
        columns = np.tile(other._numbers.astype(np.int32), self._numbers.shape[1])
        return entries(local.ravel(), rows.ravel(), columns.ravel(), self.size, other.size)
