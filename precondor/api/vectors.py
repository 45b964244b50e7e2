"""The caller's b and x0. With a real A, their real and imaginary parts are solved for as columns of their own."""

import copy
import math
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.columns import solve_columns
from precondor.core.driver import Driver
from precondor.core.report import together
from precondor.core.solution import Solution, changed
from precondor.cost.budget import Budget
from precondor.errors import InputError
from precondor.matrix.canonical import Matrix, as_columns


def checked_vectors(b: Any, x0: Any, matrix: Matrix) -> tuple[Array, Array | None]:
    """In the type that they and A need together."""
    b = as_columns(b, "b", matrix.n)
    if x0 is None:
        return (b if b.dtype == matrix.dtype else b.astype(np.complex128, copy=False)), None
    x0 = as_columns(x0, "x0", matrix.n)
    if x0.size != b.size:
        raise InputError(f"x0 has shape {x0.shape}, but b has shape {b.shape}.")
    dtype = np.result_type(b, x0, matrix.dtype)
    return b.astype(dtype, copy=False), x0.astype(dtype, copy=False).reshape(b.shape)


def parts_of(b: Array) -> Array:
    """Each column's real part, and then its imaginary one."""
    return np.ascontiguousarray(b.reshape(len(b), -1), np.complex128).view(np.float64)


def joined_parts(parts: Array, shape: tuple[int, ...]) -> Array:
    return np.ascontiguousarray(parts).view(np.complex128).reshape(shape)


def solve_vectors(driver: Driver, b: Array, x0: Array | None, budget: Budget) -> Solution:
    backend, options = driver.backend, driver.backend.options
    if b.dtype == backend.matrix.dtype:
        return solve_columns(driver, b, x0, budget)
    parts = parts_of(b)
    largest = np.abs(parts).max(axis=0).reshape(-1, 2).max(axis=1).repeat(2)
    sizes = np.linalg.norm(parts / (largest + (largest == 0)), axis=0).reshape(-1, 2)
    whole = np.hypot(*sizes.T)
    # Each part may leave half of the square that is allowed. So one that is mere noise beside the other is harmless.
    backend.options = halved = copy.copy(options)
    halved.rtol = options.rtol / math.sqrt(2)
    halved.atol = max(options.atol / math.sqrt(2), halved.rtol * float((whole * largest[::2]).min()))
    if options.max_iterations is not None:
        halved.max_iterations = options.max_iterations // max(np.count_nonzero(sizes, axis=1).max(), 1)
    try:
        solution = solve_columns(driver, parts, None if x0 is None else parts_of(x0), budget)
    finally:
        backend.options = options
    x, shares = joined_parts(solution.x, b.shape), sizes / (whole + (whole == 0))[:, None]
    columns = [
        _joined(solution.columns[2 * k : 2 * k + 2], shares[k], column)
        for k, column in enumerate(x.reshape(len(x), -1).T)
    ]
    return columns[0] if b.ndim == 1 else together(x, columns)


def _joined(parts: list[Solution], shares: Array, x: Array) -> Solution:
    """`shares` are the parts' norms over that of b. The history goes through the real part first."""
    real, imaginary = (share * part.history for share, part in zip(shares, parts, strict=True))
    counted = [part for share, part in zip(shares, parts, strict=True) if share] or parts
    worst = together(x, counted)
    return changed(
        worst,
        residual=math.hypot(*(share * part.residual for share, part in zip(shares, parts, strict=True))),
        scaled_residual=math.hypot(*(share * part.scaled_residual for share, part in zip(shares, parts, strict=True))),
        history=np.concatenate([np.hypot(real, imaginary[0]), np.hypot(real[-1], imaginary[1:])]),
        attempts=[attempt for part in parts for attempt in part.attempts],
        message=worst.message.partition(": ")[2] if len(counted) > 1 else worst.message,
        columns=[],
    )
