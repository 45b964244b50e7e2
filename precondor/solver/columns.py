"""Any number of right-hand sides, within one time limit and one memory limit."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.errors import InputError, Status
from precondor.matrix.canonical import Matrix, as_columns
from precondor.solver.at_once import solve_at_once, width_at_once
from precondor.solver.block import WIDEST_BLOCK, run_together
from precondor.solver.column import Column, solve_column
from precondor.solver.driver import Driver
from precondor.solver.report import unworked
from precondor.solver.solution import Solution, changed

_RECORD_BYTES = 2000  # for each column's Solution
_MOST_LEFT_OVER = 0.9  # of a chunk


def checked_vectors(b: Any, x0: Any, matrix: Matrix) -> tuple[Array, Array | None]:
    """b and x0, in the type that they and A need together."""
    b = as_columns(b, "b", matrix.n)
    if x0 is None:
        return (b if b.dtype == matrix.dtype else b.astype(np.complex128, copy=False)), None
    x0 = as_columns(x0, "x0", matrix.n)
    if x0.size != b.size:
        raise InputError(f"x0 has shape {x0.shape}, but b has shape {b.shape}.")
    dtype = np.result_type(b, x0, matrix.dtype)
    return b.astype(dtype, copy=False), x0.astype(dtype, copy=False).reshape(b.shape)


def solve_columns(driver: Driver, b: Array, x0: Array | None, budget: Budget) -> Solution:
    if b.ndim == 1:
        return solve_column(driver, np.ascontiguousarray(b), x0, budget)
    return _solve_many(driver, b, x0, budget)


def _solve_many(driver: Driver, b: Array, x0: Array | None, budget: Budget) -> Solution:
    """Each column's x is a view of the whole, which counts against the memory limit."""
    executor, count = driver.executor, b.shape[1]
    needed = b.nbytes + count * _RECORD_BYTES if count > 1 else 0
    if needed > max(executor.memory, 0):
        zeros = np.broadcast_to(np.zeros((), b.dtype), b.shape)
        why = f"x alone would need about {needed / 2**20:,.2f} MiB"
        return together(zeros, [_given_up(driver, b, zeros, k, Status.MEMORY_LIMIT, why) for k in range(count)])
    x, columns = np.zeros(b.shape, b.dtype), dict[int, Solution]()
    executor.memory -= needed
    try:
        if driver.prepared and driver.prepared.memory + driver.prepared.method.memory > executor.memory:
            driver.prepared = None
        fresh, left_over, at_once = 0, list[int](), x0 is None
        while len(columns) < count and not (columns and x0 is None and budget.is_overdue):
            if at_once and (width := width_at_once(driver, count - fresh)):
                chunk = slice(fresh, fresh + width)
                found = solve_at_once(driver, b[:, chunk], x[:, chunk], budget)
                columns |= {k: solution for k, solution in enumerate(found, fresh) if solution}
                left_over += (k for k, solution in enumerate(found, fresh) if not solution)
                # Where most must be solved again alone, as at the rounding floor, blocks only add to the cost.
                fresh, at_once = chunk.stop, found.count(None) <= _MOST_LEFT_OVER * width
                continue
            width = WIDEST_BLOCK if driver.first.method.block_form else 1
            chosen = [left_over.pop(0)] if left_over else range(fresh, min(fresh + width, count))
            fresh = max(fresh, chosen[-1] + 1)
            for k, solution in zip(chosen, _solve_block(driver, b, x0, chosen, budget), strict=True):
                x[:, k] = solution.x
                columns[k] = changed(solution, x=x[:, k])
    finally:
        executor.memory += needed
    x[:, left_over] = 0
    why = "the time limit passed"
    return together(x, [columns.get(k) or _given_up(driver, b, x, k, Status.TIME_LIMIT, why) for k in range(count)])


def _solve_block(
    driver: Driver, b: Array, x0: Array | None, chosen: Iterable[int], budget: Budget
) -> Iterator[Solution]:
    block = [
        Column(driver, np.ascontiguousarray(b[:, k]), None if x0 is None else x0[:, k], budget, None) for k in chosen
    ]
    run_together(driver, [column.story for column in block if column.story])
    return map(Column.solve, block)


def _given_up(driver: Driver, b: Array, zeros: Array, k: int, status: Status, why: str) -> Solution:
    if b[0, k] or b[:, k].any():
        return unworked(driver, zeros[:, k], status, f"Not solved ({status}): {why}. {status.remedy}")
    return unworked(driver, zeros[:, k], Status.CONVERGED, "b is zero.")


def together(x: Array, columns: list[Solution]) -> Solution:
    k = max(range(len(columns)), key=lambda k: _badness(columns[k]))
    errors = [column.error_estimate for column in columns if column.error_estimate is not None]
    return changed(
        columns[k],
        x=x,
        converged=all(column.converged for column in columns),
        iterations=sum(column.iterations for column in columns),
        message=f"Column {k}: {columns[k].message}" if len(columns) > 1 else columns[k].message,
        columns=columns,
        seconds={},
        optimality=max((column.optimality for column in columns if column.optimality is not None), default=None),
        backward_error=max(column.backward_error for column in columns),
        error_estimate=max(errors) if len(errors) == len(columns) else None,
    )


def _badness(solution: Solution) -> tuple[bool, bool, bool, float]:
    return not solution.solved, solution.status == Status.INACCURATE, not solution.converged, solution.residual
