"""CG and BiCGSTAB on a device.

Their scalars stay there too. Once the target is met every step's length is zero, so the steps that are left before
the next look change nothing.
"""

import math

import torch

from precondor.compiled.jit import Array
from precondor.device.inverses import Inverse
from precondor.device.method import DeviceMethod
from precondor.device.products import Shape, dot, times
from precondor.krylov import bicgstab, cg
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, ROUND_OVER

_NOT_FINITE, _NO_STEP = FIRST_BREAKDOWN, FIRST_BREAKDOWN + 1


def _quotient(above: torch.Tensor, below: torch.Tensor) -> torch.Tensor:
    """Zero where it is not finite."""
    quotient = above / below
    (torch.view_as_real(quotient) if quotient.is_complex() else quotient).nan_to_num_(0.0, 0.0, 0.0)
    return quotient


class _Recurrence(DeviceMethod):
    monotone = False

    def __init__(self, name: str, A: torch.Tensor, inverse: Inverse, shape: Shape, vectors: int) -> None:
        super().__init__(name, A, inverse, shape)
        self._own = self._vectors(vectors)
        self._scalars = torch.zeros((3, *shape), dtype=A.dtype, device=A.device)
        # The residual's norm, and the step's length.
        self._news = torch.zeros((2, *shape), dtype=torch.float64, device=A.device)
        self._aim = torch.zeros((), dtype=torch.float64, device=A.device)

    def _start(self, residual: Array, target: float) -> None:
        super()._start(residual, target)
        self._own.zero_()
        self._scalars.zero_()
        self._news.fill_(math.inf)
        self._aim.fill_(self._target)

    def _advance(self, estimates: Array) -> tuple[int, int]:
        log = self._news.new_empty((self._worth_taking(len(estimates)), *self._news.shape))
        for row in log:
            self._repeated.run(self._step)
            row.copy_(self._news)
        for step, (size, length) in enumerate((log.amax(dim=2) if self._shape else log).tolist()):
            if not math.isfinite(size):
                return step, _NOT_FINITE
            estimates[step] = self._note(size)
            if size <= self._target or not length:
                return step + 1, ROUND_OVER if size <= self._target else _NO_STEP
        return len(log), GOING

    def _step(self) -> None:
        raise NotImplementedError

    def _move(self, length: torch.Tensor, direction: torch.Tensor, product: torch.Tensor) -> torch.Tensor:
        length = length * (self._news[0] > self._aim)
        self._correction.addcmul_(direction, length)
        self._r.addcmul_(product, length, value=-1)
        self._norm(self._r, out=self._news[0])
        torch.abs(length, out=self._news[1])
        return length


class Cg(_Recurrence):
    patience = cg.Cg.patience
    breakdowns: tuple[str, ...] = (cg.Cg.breakdowns[0], "the matrix or the preconditioner is not definite")

    def __init__(self, A: torch.Tensor, inverse: Inverse, shape: Shape) -> None:
        super().__init__("cg", A, inverse, shape, 3)

    def _step(self) -> None:
        (p, z, q), (last_rho, curvature, _) = self._own, self._scalars
        self._inverse.apply(self._r, z)
        rho = dot(self._r, z).real
        # The first form keeps p conjugate to the last, whatever rounding has done to z (Notay, 2000).
        beta = -_quotient(dot(q, z), curvature.real) if self._inverse.rounded else _quotient(rho, last_rho)
        torch.addcmul(z, p, beta, out=p)
        dot(p, times(self._A, p, out=q), out=curvature)
        last_rho.copy_(rho)
        self._move(_quotient(rho, curvature.real), p, q)


class Bicgstab(_Recurrence):
    patience = bicgstab.Bicgstab.patience
    breakdowns: tuple[str, ...] = (bicgstab.Bicgstab.breakdowns[0], "ρ, ω or the pivot vanished")

    def __init__(self, A: torch.Tensor, inverse: Inverse, shape: Shape) -> None:
        super().__init__("bicgstab", A, inverse, shape, 5)

    def _start(self, residual: Array, target: float) -> None:
        super()._start(residual, target)
        self._own[0].copy_(self._r)

    def _step(self) -> None:
        (shadow, p, v, z, t), (last_rho, alpha, omega), r = self._own, self._scalars, self._r
        rho = dot(shadow, r)
        beta = _quotient(rho, last_rho) * _quotient(alpha, omega)
        torch.addcmul(r, p.addcmul_(v, omega, value=-1), beta, out=p)
        self._inverse.apply(p, z)
        alpha.copy_(self._move(_quotient(rho, dot(shadow, times(self._A, z, out=v))), z, v))
        self._inverse.apply(r, z)
        times(self._A, z, out=t)
        omega.copy_(self._move(_quotient(dot(t, r), dot(t, t)), z, t))
        self._news[1].mul_(alpha != 0)
        last_rho.copy_(rho)
