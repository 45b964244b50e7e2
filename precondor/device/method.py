"""What the Krylov methods on a device share. A round's vectors stay there; the host hears only the norms."""

import math

import numpy as np
import torch

from precondor.compiled.jit import Array
from precondor.compiled.team import SOLO
from precondor.device.costs import step_cost
from precondor.device.graphs import Repeated
from precondor.device.inverses import Inverse
from precondor.device.place import dense_on


class DeviceMethod:
    """A round's residual is scaled to norm one, which keeps it within the range of single precision."""

    team, memory = SOLO, 0.0

    def __init__(self, name: str, A: torch.Tensor, inverse: Inverse) -> None:
        self._A, self._inverse, self._device, self._n = A, inverse, A.device, A.shape[0]
        self.step_work = step_cost(name, len(A.values()), self._n, inverse.cost).work
        self._correction, self._r = self._vectors(2).unbind()
        self._weights: torch.Tensor | None = None
        self._repeated = Repeated(A.device)
        self._unit = self._target = self._size = 1.0
        self._rate = math.nan  # of the last step

    def _vectors(self, count: int) -> torch.Tensor:
        return torch.zeros((count, self._n), dtype=self._A.dtype, device=self._device)

    def _norm(self, r: torch.Tensor) -> torch.Tensor:
        weighted = r if self._weights is None else r * self._weights
        return torch.sqrt(torch.vdot(weighted, weighted).real)

    def start(self, residual: Array, target: float) -> None:
        self._r.copy_(torch.from_numpy(residual))
        largest = float(self._r.abs().max()) or 1.0
        size = float(self._norm(self._r.div_(largest))) or 1.0
        self._r.div_(size)
        self._correction.zero_()
        self._unit, self._target, self._size = largest * size, target / largest / size, 1.0

    def _worth_taking(self, most: int) -> int:
        """Steps until the next look: not far past the one at which the last rate would arrive."""
        if not (0 < self._rate < 1 and 0 < self._target < self._size):
            return most
        return min(most, 1 + math.ceil(math.log(self._target / self._size) / math.log(self._rate)))

    def _note(self, size: float) -> float:
        """Returns it in the caller's units."""
        self._rate, self._size = size / self._size if self._size else math.nan, size
        return self._unit * size

    def _whole_correction(self) -> torch.Tensor:
        return self._correction

    def finish(self, x: Array, improved: Array) -> None:
        change = (self._whole_correction() * self._unit).cpu().numpy()
        with np.errstate(all="ignore"):
            np.add(x, change, out=improved)

    def weigh(self, weights: Array | None) -> None:
        if weights is not None or self._weights is not None:
            self._weights = None if weights is None else dense_on(weights, self._device)
            self._repeated = Repeated(self._device)

    def stretches(self) -> tuple[float, float]:
        return 1.0, 1.0

    def suspicion(self) -> str:
        return ""

    def strengthen(self, reduction: float, promised: float) -> bool:
        return False
