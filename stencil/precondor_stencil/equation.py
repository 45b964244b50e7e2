"""τ ∂φ/∂t = ε² Δφ + φ(1 - φ)(φ - ½ + m), by explicit steps on square cells, with no flux through the edges."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from precondor.checks import amount
from precondor.compiled.jit import Array
from precondor.errors import InputError

LARGEST_M = 0.5
MOST_STEPS = 10**8


@dataclass(frozen=True)
class PhaseField:
    """The known constants: τ, ε, the side of a cell, and the time step."""

    tau: float = 1.0
    epsilon: float = 1.0
    spacing: float = 1.0
    dt: float | None = None  # by default chosen to be stable, and to divide the times that are asked for

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name, value) != ("dt", None) and not 1e-50 <= amount(name, value) <= 1e50:
                raise InputError(f"{name} must be positive, between 1e-50 and 1e50, not {value!r}.")

    def _largest_step(self, m: float) -> float:
        """Up to here a step rises with each old value, so φ stays within [0, 1]."""
        return self.tau / (4 * (self.epsilon / self.spacing) ** 2 + 0.5 + abs(m))


def schedule(field: PhaseField, times: Any, m: float) -> tuple[float, list[int]]:
    """A time step that is stable for this |m|, and the number of steps to each time."""
    times = real_array(times, "times", 1)
    if times[0] < 0 or (np.diff(times) <= 0).any():
        raise InputError("times must rise, from 0 or later.")
    largest = field._largest_step(m)
    dt = field.dt or _dividing_step(times, field._largest_step(LARGEST_M) / 2)
    if dt > largest:
        digit = 10.0 ** (math.floor(math.log10(largest)) - 5)
        raise InputError(
            f"The time step {dt:g} is unstable for |m| = {abs(m):g}. "
            f"The largest stable one is {math.floor(largest / digit * (1 - 1e-15)) * digit:.6g}."
        )
    if times[-1] > MOST_STEPS * dt:
        raise InputError(f"Reaching time {times[-1]:g} would take more than {MOST_STEPS:,} steps of {dt:g}.")
    steps = np.rint(times / dt)
    if (between := np.abs(times / dt - steps) > 1e-6 * (steps + 1)).any() or (np.diff(steps) == 0).any():
        raise InputError(f"The time {times[between.argmax()]:g} is not a whole number of time steps of {dt:g}.")
    return dt, steps.astype(int).tolist()


def _dividing_step(times: Array, longest: float) -> float:
    if times[-1] == 0:
        return longest
    parts = math.lcm(*(Fraction(time / times[-1]).limit_denominator(10_000).denominator for time in times))
    if parts > 100_000:
        raise InputError("The times share no common time step. Round them to multiples of one.")
    unit = float(times[-1] / parts)
    return unit / math.ceil(unit / longest - 1e-9)


def checked_m(m: float) -> float:
    if not abs(m) < LARGEST_M:
        raise InputError(f"m must lie strictly between -0.5 and 0.5, not {m!r}.")
    return float(m)


def real_array(values: Any, name: str, dimensions: int) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim != dimensions or not array.size:
        raise InputError(f"{name} must be a {dimensions}-D array of real numbers, not {array.dtype} {array.shape}.")
    if not (finite := np.isfinite(array)).all():
        place = np.unravel_index(finite.argmin(), array.shape)
        raise InputError(f"{name}[{', '.join(map(str, place))}] is {array[place]}.")
    return array.astype(float, copy=False)


def checked_initial(initial: Any) -> Array:
    phi = real_array(initial, "The initial field", 2)
    if phi.min() < 0 or phi.max() > 1:
        raise InputError(f"The initial field must lie within [0, 1], but spans [{phi.min():g}, {phi.max():g}].")
    return phi
