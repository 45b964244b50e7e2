"""The forward model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from precondor.checks import whole_number
from precondor.compiled.jit import Array
from precondor.compiled.team import Team
from precondor.cost.machine import allowed_threads
from precondor.errors import InputError
from precondor_stencil.equation import PhaseField, checked_initial, checked_m, schedule
from precondor_stencil.sweeps import NAIVE, Blocking, Stepper, empty_planes

_BLOCKED_FROM, _THREADED_FROM = 2**20, 2**16  # cells
_USUAL_BLOCKING = Blocking(32, 2048, 16)


def stepper_for(
    field: PhaseField, dt: float, shape: tuple[int, ...], threads: int | None, blocking: tuple[int, int, int] | None
) -> Stepper:
    cells = shape[0] * shape[1]
    if threads is None:
        threads = allowed_threads(None) if cells >= _THREADED_FROM else 1
    if blocking is None:
        blocking = _USUAL_BLOCKING if cells >= _BLOCKED_FROM else NAIVE
    if np.shape(blocking) != (3,):
        raise InputError(f"blocking must be a tile's rows, its columns and a depth, not {blocking!r}.")
    checked = Blocking(
        *(whole_number(f"The blocking's {name}", blocking[k], 1) for k, name in enumerate(NAIVE._fields))
    )
    return Stepper(field, dt, shape, checked, Team(allowed_threads(whole_number("threads", threads, 1))))


def simulate(
    field: PhaseField,
    initial: Any,
    m: float,
    times: Any,
    *,
    threads: int | None = None,
    blocking: tuple[int, int, int] | None = None,
    callback: Callable[[float], object] | None = None,
) -> Array:
    """The fields at the given times, from the one at time 0.

    `blocking` is a tile's rows, its columns, and the steps that it advances at once. It changes the speed only.
    `callback` hears each time as it is reached.
    """
    initial = checked_initial(initial)
    dt, steps = schedule(field, times, checked_m(m))
    stepper, width = stepper_for(field, dt, initial.shape, threads, blocking), initial.shape[1]
    fields, planes, current = np.empty((len(steps), *initial.shape)), empty_planes(2, initial.shape), 0
    planes[0, :, :width] = initial
    with stepper.team.at_work():
        for k, count in enumerate(np.diff(steps, prepend=0).tolist()):
            current = stepper.forward(planes, current, count, m)
            fields[k] = planes[current, :, :width]
            if callback:
                callback(steps[k] * dt)
    return fields


def grains(field: PhaseField, size: int) -> Array:
    """An example field: three round grains, with the profile of a flat front."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size
    discs = ((0.3, 0.32, 0.2), (0.72, 0.4, 0.16), (0.48, 0.74, 0.18))
    inside = np.max([radius - np.hypot(x - across, y - down) for across, down, radius in discs], axis=0)
    profile: Array = expit(inside * size * field.spacing / (np.sqrt(2) * field.epsilon))
    return profile
