"""The misfit J = ½ Σₖ ‖φ(tₖ) - observedₖ‖² and its exact gradient, within a memory budget.

If the forward run does not fit, it is recomputed from binomial checkpoints (Griewank, 1992).
"""

import bisect
import itertools
import math

import numpy as np

from precondor.compiled.basis import basis_bytes
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor_stencil.sweeps import Stepper, empty_planes

_WORKING_PLANES = 5  # two for λ, two for recomputing φ, and the gradient
_FEWEST_SLOTS = 2


class Misfit:
    def __init__(self, stepper: Stepper, observed: Array, steps: list[int], memory: float) -> None:
        self._stepper, self._observed, self._steps = stepper, observed, steps
        plane = basis_bytes(stepper.shape[0], stepper.shape[1], float)
        slots = int(min(memory / plane - _WORKING_PLANES, max(steps[-1] + 1, _FEWEST_SLOTS)))
        if slots < _FEWEST_SLOTS:
            least = (_WORKING_PLANES + _FEWEST_SLOTS) * plane
            raise InputError(f"A memory limit of {memory:,.0f} bytes is too small: this grid needs {least:,}.")
        planes = empty_planes(slots + 4, stepper.shape)
        self._adjoint, self._scratch, self._slots = planes[:2], planes[2:4], planes[4:]
        self.forward_steps = 0  # of the last call

    def __call__(self, initial: Array, m: float) -> tuple[float, Array, float]:
        """J, and its gradients in the initial field and in m."""
        width = self._stepper.shape[1]
        self._slots[0, :, :width], self._adjoint[0] = initial, 0
        self._m, self._current, self._value, self._slope, self.forward_steps = m, 0, 0.0, 0.0, 0
        with self._stepper.team.at_work():
            self._reverse(self._slots, 0, self._steps[-1] + 1)
        return self._value, self._adjoint[self._current, :, :width].copy(), self._slope

    def _reverse(self, slots: Array, start: int, stop: int) -> None:
        """Takes λ from step `stop` back to `start`, whose φ is in slots[0]."""
        while stop - start > len(slots):
            count = _steps_to_checkpoint(stop - start, len(slots))
            self._scratch[0] = slots[0]
            slots[1] = self._scratch[self._forward(self._scratch, count)]
            self._reverse(slots[1:], start + count, stop)
            stop = start + count
        self._forward(slots, stop - start - 1)
        for k in reversed(range(bisect.bisect_left(self._steps, start), bisect.bisect_left(self._steps, stop))):
            self._backward(slots[self._steps[k] - start : stop - start])
            stop = self._steps[k]
            self._observe(slots[stop - start], self._observed[k])
        self._backward(slots[: stop - start])

    def _forward(self, planes: Array, count: int) -> int:
        self.forward_steps += count
        return self._stepper.forward(planes, 0, count, self._m)

    def _backward(self, states: Array) -> None:
        self._current, slope = self._stepper.backward(self._adjoint, self._current, states, self._m)
        self._slope += slope

    def _observe(self, plane: Array, observed: Array) -> None:
        width = observed.shape[1]
        error = np.subtract(plane[:, :width], observed, out=self._scratch[0, :, :width])
        self._adjoint[self._current, :, :width] += error
        self._value += 0.5 * float(np.square(error, out=error).sum())


def _steps_to_checkpoint(states: int, slots: int) -> int:
    """With s slots, and no step made more than r times, C(s - 1 + r, r) states can be reversed."""
    r = next(r for r in itertools.count(1) if math.comb(slots - 1 + r, r) >= states)
    return min(math.comb(slots - 2 + r, r - 1), states - math.comb(slots - 3 + r, r - 1))
