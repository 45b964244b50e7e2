"""Solves for any number of right-hand sides, within one time limit and one memory limit."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.attempt import RunningAttempt, substitute_together
from precondor.core.driver import Driver
from precondor.core.report import report, together, unworked
from precondor.core.singular import plain_inconsistency
from precondor.core.solution import Solution, changed
from precondor.core.state import SolveState
from precondor.core.verdict import Answer, tolerances_for
from precondor.cost.budget import Budget
from precondor.errors import Status

_RECORD_BYTES = 2000  # for each column's Solution
_NOTHING_LEFT = 1e-14  # of b


def solve_column(
    driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None = None
) -> Solution:
    return _finish(driver, _begin(driver, b, x0, budget, on_iterate))


def solve_columns(driver: Driver, b: Array, x0: Array | None, budget: Budget) -> Solution:
    """For b of shape (n,) or (n, k). Each column's x is a view of the whole, which counts against the memory limit."""
    if b.ndim == 1:
        return solve_column(driver, b, x0, budget)
    backend, count = driver.backend, b.shape[1]
    needed = b.nbytes + count * _RECORD_BYTES if count > 1 else 0
    if needed > max(backend.memory, 0):
        zeros = np.broadcast_to(np.zeros((), b.dtype), b.shape)
        why = f"x alone would need about {needed / 2**20:,.2f} MiB"
        return together(zeros, [_given_up(driver, b, zeros, k, Status.MEMORY_LIMIT, why) for k in range(count)])
    x, columns = np.zeros(b.shape, b.dtype, "F"), list[Solution]()
    backend.memory -= needed
    try:
        if driver.prepared and driver.prepared.held_bytes > backend.memory:
            driver.prepared = None
        while (first := len(columns)) < count and not (columns and x0 is None and budget.is_overdue):
            widest = backend.block_width(driver.trusted, driver.first)
            width = math.ceil((count - first) / math.ceil((count - first) / widest))
            block = np.array(b[:, first : first + width].T, order="C")
            states = [
                _begin(driver, each, None if x0 is None else x0[:, k], budget) for k, each in enumerate(block, first)
            ]
            for k, solution in enumerate(_solve_block(driver, states), first):
                x[:, k] = solution.x
                columns.append(changed(solution, x=x[:, k]))
    finally:
        backend.memory += needed
    late = (_given_up(driver, b, x, k, Status.TIME_LIMIT, "the time limit passed") for k in range(len(columns), count))
    return together(x, [*columns, *late])


def _begin(
    driver: Driver, b: Array, x0: Array | None, budget: Budget, on_iterate: Callable[[Array], object] | None = None
) -> SolveState:
    state = SolveState(driver.backend, b, x0, budget, on_iterate)
    if not state.is_zero and state.first_residual > state.equations.target.plain:
        state.inconsistency = plain_inconsistency(driver.backend, state.equations)
    return state


def _solve_block(driver: Driver, states: list[SolveState]) -> Iterator[Solution]:
    """A column that the block leaves unsolved goes on alone."""
    open_states = [state for state in states if not (state.is_zero or state.inconsistency)]
    attempts: dict[SolveState, RunningAttempt] = {}
    if len(open_states) > 1 and (prepared := driver.trusted):
        attempts = {state: state.attempt_with(prepared, state.best.found) for state in open_states}
        substitute_together(list(attempts.values()), [state.rules() for state in attempts])
    elif len(open_states) > 1:
        driver.prepare_first(states[0].budget)
        if driver.prepared and not driver.prepared.stale:
            driver.backend.iterate_together(driver.prepared, open_states)
    note = f"in a block of {len(attempts)}"
    return (_finish(driver, state, attempts.pop(state, None), note * bool(open_states[1:])) for state in states)


def _finish(driver: Driver, state: SolveState, begun: RunningAttempt | None = None, note: str = "") -> Solution:
    if state.is_zero:
        return unworked(driver, np.zeros_like(state.equations.b), Status.CONVERGED, "b is zero.")
    start = state.best.found
    if not state.inconsistency:
        driver.run(state, begun, note if begun else "")
    if state.inconsistency:
        _solve_for_the_rest(driver, state, start.x)
    return report(driver, state)


def _solve_for_the_rest(driver: Driver, state: SolveState, x: Array) -> None:
    """What remains of b beside the part outside the range can be solved for, which gives a least-squares x."""
    assert state.inconsistency
    (part, why, best), equations, tolerances = state.inconsistency, state.equations, state.tolerances
    rest = driver.backend.equations(equations.b - part)
    if best is None and rest.size.plain > _NOTHING_LEFT * equations.size.plain:
        state.tolerances = tolerances_for(rest.size, driver.backend.options.rtol, 0.0, False, None)
        state.equations = rest.aiming_at(state.tolerances.stopping_target)
        state.best = Answer(state.equations.measure(x))
        driver.run(state)
        x, state.equations, state.tolerances = state.best.found.x, equations, tolerances
    x = driver.backend.null_spaces.right.without(x if best is None else best)
    state.best = Answer(equations.measure(x), condition=math.inf)
    state.status, state.detail = Status.INCONSISTENT, why


def _given_up(driver: Driver, b: Array, zeros: Array, k: int, status: Status, why: str) -> Solution:
    if b[0, k] or b[:, k].any():
        return unworked(driver, zeros[:, k], status, f"Not solved ({status}): {why}. {status.remedy}")
    return unworked(driver, zeros[:, k], Status.CONVERGED, "b is zero.")
