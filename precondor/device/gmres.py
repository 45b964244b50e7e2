"""Restarted GMRES on a device, with classical Gram-Schmidt done twice. The host solves the small problem.

It is flexible (Saad, 1993), so a preconditioner in single precision costs no accuracy. A round is many cycles,
each begun from a residual that the device recomputes.
"""

import math

import numpy as np
import torch
from scipy.linalg import solve_triangular

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.device.inverses import Inverse
from precondor.device.method import DeviceMethod
from precondor.device.place import dense_on
from precondor.krylov import gmres
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, ROUND_OVER

_NOT_FINITE, _SINGULAR = FIRST_BREAKDOWN, FIRST_BREAKDOWN + 1
_STALLED = 0.99  # of the residual: a cycle that leaves more ends the round, so that the host may judge


class _SmallProblem:
    """The Hessenberg matrix, brought to a triangle by Givens rotations as its columns come."""

    def __init__(self, size: float) -> None:
        self.columns: list[list[complex]] = []
        self._rotations: list[tuple[complex, float]] = []
        self._rhs: list[complex] = [size]

    @property
    def residual(self) -> float:
        return abs(self._rhs[-1])

    def add(self, column: list[complex], below: float) -> int:
        length = math.hypot(*map(abs, column), below)
        for k, (cosine, sine) in enumerate(self._rotations):
            upper, lower = column[k : k + 2]
            column[k : k + 2] = cosine.conjugate() * upper + sine * lower, cosine * lower - sine * upper
        pivot = math.hypot(abs(column[-1]), below)
        if not EPSILON * length < pivot < math.inf:
            return _SINGULAR if math.isfinite(length) else _NOT_FINITE
        cosine, sine = column[-1] / pivot, below / pivot
        self._rotations.append((cosine, sine))
        self.columns.append([*column[:-1], pivot])
        self._rhs[-1:] = cosine.conjugate() * self._rhs[-1], -sine * self._rhs[-1]
        return ROUND_OVER if below <= EPSILON * length else GOING

    def solution(self) -> Array:
        lower = np.array([column + [0] * (len(self.columns) - len(column)) for column in self.columns])
        y: Array = solve_triangular(lower.T, self._rhs[:-1], check_finite=False)
        return y


class Gmres(DeviceMethod):
    patience, monotone, breakdowns = gmres.Gmres.patience, True, gmres.Gmres.breakdowns

    def __init__(self, A: torch.Tensor, inverse: Inverse, restart: int) -> None:
        super().__init__("gmres", A, inverse)
        self._restart = restart = min(restart, self._n)
        self._basis, self._directions = self._vectors(restart), self._vectors(restart * inverse.rounded)
        self._v, self._z, self._w = self._vectors(3).unbind()
        self._hessenberg = torch.zeros((restart, restart + 1), dtype=A.dtype, device=A.device)
        self._small, self._began_at = _SmallProblem(1.0), 1.0

    def _start(self, residual: Array, target: float) -> None:
        super()._start(residual, target)
        self._begin_cycle(self._r)

    def _begin_cycle(self, r: torch.Tensor) -> None:
        self._began_at = float(self._norm(r))
        torch.div(r if self._weights is None else r * self._weights, self._began_at, out=self._v)
        self._small = _SmallProblem(self._began_at)

    def _advance(self, estimates: Array) -> tuple[int, int]:
        small, first = self._small, len(self._small.columns)
        end = min(first + self._worth_taking(len(estimates)), self._restart)
        for j in range(first, end):
            self._step(j)
        for step, column in enumerate(self._hessenberg[first:end].tolist()):
            outcome = small.add(column[: first + step + 1], column[first + step + 1].real)
            estimates[step] = self._note(small.residual)
            if outcome != GOING or small.residual <= self._target:
                return step + 1, outcome or ROUND_OVER
        return end - first, GOING if end < self._restart else self._go_round()

    def _go_round(self) -> int:
        before = self._began_at
        self._correction.copy_(self._whole_correction())
        self._begin_cycle(torch.addmv(self._r, self._A, self._correction, alpha=-1))
        return GOING if self._target < self._began_at < _STALLED * before else ROUND_OVER

    def _precondition(self, v: torch.Tensor) -> torch.Tensor:
        """With weights W the method works on W·A·M⁻¹·W⁻¹."""
        self._inverse.apply(v if self._weights is None else v / self._weights, self._z)
        return self._z

    def _multiply(self) -> None:
        torch.mv(self._A, self._precondition(self._v), out=self._w)
        if self._weights is not None:
            self._w.mul_(self._weights)

    def _step(self, j: int) -> None:
        basis, w, column = self._basis[: j + 1], self._w, self._hessenberg[j].zero_()
        basis[j].copy_(self._v)
        self._repeated.run(self._multiply)
        if self._inverse.rounded:
            self._directions[j].copy_(self._z)
        for _ in range(2):
            parts = basis.mv(w.conj_physical()).conj_physical()
            w.addmv_(basis.T, parts, alpha=-1)
            column[: j + 1].add_(parts)
        size = torch.vdot(w, w).real.sqrt()
        column[j + 1].copy_(size)
        torch.div(w, size, out=self._v)

    def _whole_correction(self) -> torch.Tensor:
        if not (count := len(self._small.columns)):
            return self._correction
        y = dense_on(self._small.solution(), self._device).to(self._A.dtype)
        if self._inverse.rounded:
            return self._correction.addmv(self._directions[:count].T, y)
        return self._correction + self._precondition(self._basis[:count].T.mv(y))
