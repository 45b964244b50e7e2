"""Fits m and the initial field to observed fields."""

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field as attribute
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from precondor.checks import amount, whole_number
from precondor.compiled.blas import serial_blas
from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor_stencil.adjoint import Misfit
from precondor_stencil.equation import LARGEST_M, PhaseField, checked_initial, checked_m, real_array, schedule
from precondor_stencil.simulation import stepper_for

_INSIDE = 1e-9  # the bounds are strict
# Once so many iterations gain less than this share of the misfit, further ones would only fit the noise.
_PATIENCE, _LEAST_GAIN = 20, 1e-3


@dataclass(frozen=True, eq=False)
class Fit:
    """`history` has a row for each iteration: the root-mean-square misfit, and m."""

    m: float
    misfit: float
    converged: bool
    message: str
    initial: Array = attribute(repr=False)
    history: Array = attribute(repr=False)


def assimilate(
    field: PhaseField,
    observed: Any,
    times: Any,
    *,
    m: float = 0.0,
    initial: Any = None,
    max_iterations: int = 1000,
    memory_limit: float = 2**30,
    threads: int | None = None,
    blocking: tuple[int, int, int] | None = None,
    callback: Callable[[int, float, float], object] | None = None,
) -> Fit:
    """The m and the field at time 0 that best explain observed[k], seen at times[k], by L-BFGS-B.

    The search starts from `m` and `initial`, by default the first observation. `memory_limit` is the bytes that
    the gradient may use. `callback` hears each iteration's number, misfit and m.
    """
    observed = real_array(observed, "fields", 3)
    dt, steps = schedule(field, times, LARGEST_M)
    shape = observed.shape[1:]
    if len(steps) != len(observed) or len(steps) < 2:
        raise InputError(f"m needs two or more fields, each with a time: got {len(observed)} and {len(steps)} times.")
    if observed.min() < -1 or observed.max() > 2:
        raise InputError(f"fields span [{observed.min():g}, {observed.max():g}]. Scale them to the phases 0 and 1.")
    start = observed[0].clip(0, 1) if initial is None else checked_initial(initial)
    if start.shape != shape:
        raise InputError(f"The initial field has shape {start.shape}, but the observed ones have {shape}.")
    stepper = stepper_for(field, dt, shape, threads, blocking)
    misfit = Misfit(stepper, observed, steps, amount("memory_limit", memory_limit, infinite=True))
    # ∂φ/∂m is about φ(1 - φ)·t/τ. In this unit, m moves the fields as much as one cell of the initial field does.
    fronts = (observed.clip(0, 1) * (1 - observed.clip(0, 1))) ** 2
    unit = 1 / max(float(np.sqrt(fronts.sum(axis=(1, 2)) @ (np.array(steps) * dt / field.tau) ** 2)), 1.0)
    history: list[tuple[float, float]] = []

    def objective(x: Array) -> tuple[float, Array]:
        value, in_field, in_m = misfit(x[:-1].reshape(shape), x[-1] * unit)
        return value, np.append(in_field, in_m * unit)

    def summary(result: Any) -> tuple[float, float]:
        return float(np.sqrt(2 * result.fun / observed.size)), float(result.x[-1] * unit)

    def on_iteration(intermediate_result: Any) -> None:
        history.append(summary(intermediate_result))
        if callback:
            callback(len(history), *history[-1])
        if _levelled(history):
            raise StopIteration

    reach = (LARGEST_M - _INSIDE) / unit
    bounds = Bounds(np.append(np.full(shape, _INSIDE), -reach), np.append(np.full(shape, 1 - _INSIDE), reach))
    x = np.append(start, checked_m(m) / unit).clip(bounds.lb, bounds.ub)
    options = {"maxiter": whole_number("max_iterations", max_iterations, 1)}
    with serial_blas():  # idle BLAS threads would spin on the sweeps' cores
        result = minimize(
            objective, x, jac=True, method="L-BFGS-B", bounds=bounds, callback=on_iteration, options=options
        )
    error, found = summary(result)
    converged = bool(result.success) or _levelled(history)
    message = "the misfit stopped falling" if converged else f"L-BFGS-B stopped early ({result.message})"
    return Fit(found, error, converged, message, result.x[:-1].reshape(shape), np.reshape(history, (-1, 2)))


def _levelled(history: list[tuple[float, float]]) -> bool:
    return len(history) > _PATIENCE and history[-1][0] > (1 - _LEAST_GAIN) * history[-1 - _PATIENCE][0]
