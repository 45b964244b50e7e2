"""What the Krylov methods on a device share. A round's vectors stay there; the host hears only the norms."""

import math

import numpy as np
import torch

from precondor.compiled.jit import Array
from precondor.compiled.team import SOLO
from precondor.device.costs import step_cost
from precondor.device.graphs import Repeated
from precondor.device.inverses import Inverse
from precondor.device.memory import allocating
from precondor.device.place import dense_on
from precondor.device.products import Shape


class DeviceMethod:
    """A round's residual is scaled to norm one, which keeps it within the range of single precision.

    The columns of a block take their steps together, each with its own scalars. Its norm is that of the worst.
    """

    team, memory, has_started = SOLO, 0.0, False
    patience: int
    monotone: bool
    breakdowns: tuple[str, ...]

    def __init__(self, name: str, A: torch.Tensor, inverse: Inverse, shape: Shape = ()) -> None:
        self._A, self._inverse, self._device, self._n = A, inverse, A.device, A.shape[0]
        self._shape, cost = shape, step_cost(name, len(A.values()), self._n, inverse.cost)
        self.step_work = cost._replace(entries=cost.entries * math.prod(shape)).work
        self._correction, self._r = self._vectors(2).unbind()
        self._weights: torch.Tensor | None = None
        self._weight_room: torch.Tensor | None = None
        self._plain, self._weighted = Repeated(A.device), Repeated(A.device)
        self._unit = self._target = self._size = 1.0
        self._rate = math.nan  # of the last step

    def _vectors(self, count: int) -> torch.Tensor:
        return torch.zeros((count, self._n, *self._shape), dtype=self._A.dtype, device=self._device)

    @property
    def _repeated(self) -> Repeated:
        return self._plain if self._weights is None else self._weighted

    def _norm(self, r: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
        weighted = r if self._weights is None else r * self._weights
        norm: torch.Tensor = torch.linalg.vector_norm(weighted, dim=0, out=out)
        return norm

    @allocating()
    def start(self, residual: Array, target: float) -> None:
        self.has_started = True
        self._start(residual, target)

    @allocating()
    def advance(self, estimates: Array) -> tuple[int, int]:
        return self._advance(estimates)

    def _advance(self, estimates: Array) -> tuple[int, int]:
        raise NotImplementedError

    def _start(self, residual: Array, target: float) -> None:
        self._r.copy_(torch.from_numpy(residual.T))  # on the host, a block has a row for each right-hand side
        largest = float(self._r.abs().max()) or 1.0
        size = float(self._norm(self._r.div_(largest)).max()) or 1.0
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

    @allocating()
    def finish(self, x: Array, improved: Array) -> None:
        change = (self._whole_correction() * self._unit).cpu().numpy()
        with np.errstate(all="ignore"):
            np.add(x, change.T, out=improved)

    @allocating()
    def weigh(self, weights: Array | None) -> None:
        """New weights take the old ones' place, so that the step need not be recorded again."""
        self._weights = None
        if weights is not None:
            if self._weight_room is None:
                self._weight_room = torch.empty(self._n, dtype=torch.float64, device=self._device)
            self._weights = self._weight_room.copy_(dense_on(weights, torch.device("cpu")))

    def stretches(self) -> tuple[float, float]:
        return 1.0, 1.0

    def suspicion(self) -> str:
        return ""

    def strengthen(self, reduction: float, promised: float) -> bool:
        return False
