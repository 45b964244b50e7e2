"""Puts the verdict on a solve into a Solution, and into words."""

import math
from typing import cast

import numpy as np

from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.backend import Backend
from precondor.core.driver import Driver
from precondor.core.loop import SINGULAR
from precondor.core.solution import Solution, changed
from precondor.core.state import SolveState
from precondor.core.thresholds import ROUNDING
from precondor.core.verdict import VERDICTS
from precondor.errors import Status, warn_caller

_SINGULAR_REMEDY = "Look for a missing boundary condition or ground, or for equations that repeat others."
_UNREACHED = 'Entries of x far below the largest may have no digits; policy="accuracy" would find them.'
_LIMITS = {
    Status.ITERATION_LIMIT: "max_iterations",
    Status.TIME_LIMIT: "time_limit",
    Status.MEMORY_LIMIT: "memory_limit",
}


def report(driver: Driver, state: SolveState) -> Solution:
    x, backend, tolerances = state.x_in_callers_units(), state.backend, state.tolerances
    (found, error, condition, singular, safety), size, status = state.best, tolerances.size, _status(state)
    winner, solved, right = state.winner or driver.first, status in VERDICTS, backend.null_spaces.right
    estimated = solved and tolerances.error_limit is not None and not (singular or right)
    about_a, is_news = (
        _about_singularity(backend, solved) if singular or right or backend.null_spaces.left else ("", False)
    )
    about_a = singularity(backend) if about_a and not solved and "singular" in state.detail else about_a
    remedy = _SINGULAR_REMEDY if state.detail == SINGULAR and not solved else status.remedy
    if not about_a and (used := driver.prepared) and used.is_exact and used.is_indefinite:
        about_a = "A is not positive definite."
    parts = _account(state, status, winner.name), about_a, _UNREACHED * state.has_unreached_rows, remedy
    message = " ".join(filter(None, parts))
    if status == Status.INACCURATE or (solved and (is_news or (estimated and error > (tolerances.error_limit or 0)))):
        warn_caller(message)
    return Solution(
        x=x,
        converged=found.norms.plain <= tolerances.target.plain,
        status=status,
        iterations=len(state.history),
        residual=found.norms.plain / size.plain,
        scaled_residual=found.norms.scaled / size.scaled if size.scaled else 0.0,
        preconditioner=winner.preconditioner_name,
        method=winner.method_name,
        history=np.array([state.first_residual / size.plain, *state.history]),
        attempts=state.attempts,
        recommendation=cast(Recommendation, driver.advice or driver.deferred_advice),
        message=message,
        backward_error=found.backward_error,
        error_estimate=min(max(error / safety, EPSILON), 1.0) if estimated else None,
        trusted_digits=digits_of(error, condition) if estimated else None,
        condition_estimate=max(condition, 1.0) if 0 < condition < math.inf and not singular else None,
        null_space=right.columns if right else None,
    )


def _status(state: SolveState) -> Status:
    """An x that meets the tolerance with no certain digit is handed over only if the caller's limit is why."""
    status, options = state.verdict, state.backend.options
    if status == Status.INACCURATE and state.tolerances.error_limit is not None and not state.best.has_digits:
        limited = any(getattr(options, _LIMITS.get(each.status, ""), None) is not None for each in state.attempts)
        if not (limited or state.is_cut_short or state.tolerances.error_limit >= 1):
            state.detail = f"x meets the tolerance, but no digit of it could be established ({state.detail})"
            return Status.STAGNATION
    return status or (Status.STAGNATION if state.status in VERDICTS else state.status)


def singularity(backend: Backend) -> str:
    """Names the empty rows and columns, and the unknowns that float."""
    structure, ranks, facts = backend.structure, backend.ranks, []
    for line, floating in (("row", structure.by_columns), ("column", structure.by_rows)):
        if floating and (count := int(ranks.sum(np.count_nonzero(floating.empty)))):
            first = ranks.gathered((backend.first + np.flatnonzero(floating.empty)[:1]).tolist())[0]
            facts.append(f"{line} {first} is empty" + (f" (as are {count - 1:,} more)" if count > 1 else ""))
    if unknowns := backend.null_spaces.right.unknowns:
        cause = ", tied to no fixed value" if structure.by_rows else ": they can change together, and A·x barely does"
        facts.append(f"{unknowns} float{'s' * unknowns.startswith('unknown ')}{cause}")
    return f"In A, {', and '.join(facts)}." if facts else ""


def _about_singularity(backend: Backend, solved: bool) -> tuple[str, bool]:
    """What to say of a singular A, and whether the caller may not expect it."""
    (right, left, _), by_rows = backend.null_spaces, backend.structure.by_rows
    is_hidden = len(right.vectors) > len(backend.given_null) + bool(left and not right.floating) or not (right or left)
    is_expected = not is_hidden and (
        backend.given_null or (by_rows and not backend.ranks.any(not by_rows.blocks.all()))
    )
    so = ", so x is one of many that fit" * solved + "; null_space can pin it down" * (solved and not is_expected)
    return f"A is singular{' to working precision' * is_hidden}{so}. {singularity(backend)}".rstrip(), not is_expected


def unworked(driver: Driver, zeros: Array, status: Status, message: str) -> Solution:
    """x = 0: the answer if b is zero, and otherwise a column that was never begun."""
    converged = status == Status.CONVERGED
    residual, is_checked = 0.0 if converged else 1.0, converged and driver.backend.options.automatic
    return Solution(
        x=zeros,
        converged=converged,
        status=status,
        iterations=0,
        residual=residual,
        scaled_residual=residual,
        preconditioner=driver.first.preconditioner_name,
        method=driver.first.method_name,
        history=np.array([residual]),
        attempts=[],
        recommendation=cast(Recommendation, driver.advice or driver.deferred_advice),
        message=message,
        backward_error=residual,
        error_estimate=0.0 if is_checked else None,
        trusted_digits=digits_of(0.0) if is_checked else None,
    )


def together(x: Array, columns: list[Solution]) -> Solution:
    """Speaks of the worst column."""
    k = worst_of(columns)
    errors = [column.error_estimate for column in columns if column.error_estimate is not None]
    digits = [column.trusted_digits for column in columns if column.trusted_digits is not None]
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
        trusted_digits=min(digits) if len(digits) == len(columns) else None,
        condition_estimate=max(filter(None, (column.condition_estimate for column in columns)), default=None),
    )


def worst_of(solutions: list[Solution]) -> int:
    return max(range(len(solutions)), key=lambda k: _badness(solutions[k]))


def _badness(solution: Solution) -> tuple[bool, bool, bool, int, float]:
    is_inaccurate, digits = solution.status == Status.INACCURATE, solution.trusted_digits
    return (
        not solution.solved,
        is_inaccurate,
        not solution.converged,
        -99 if digits is None else -digits,
        solution.residual,
    )


def _account(state: SolveState, status: Status, name: str) -> str:
    (found, error, condition, singular, _), tolerances = state.best, state.tolerances
    residual, how = found.norms.plain / tolerances.size.plain, f"{name} in {len(state.history):,} steps"
    digits = digits_in_words(digits_of(error, condition)) if error < math.inf and not singular else ""
    if status == Status.CONVERGED:
        return f"Converged with {how}, to a residual of {residual:.1e}. {digits}".rstrip()
    if status == Status.ROUNDING_LIMIT:
        limit = f"The residual, {residual:.1e}, is as small as double precision allows."
        return f"Solved with {how}. {limit} {digits}".rstrip()
    if status == Status.INACCURATE:
        if not found.meets(tolerances.target):
            doubt = f"{found.norms.scaled / tolerances.size.scaled:.1e} with the rows scaled, so x may be far off"
        elif error < math.inf:
            doubt = (
                f"A is so ill-conditioned that the error in x may be {min(error, 1):.0e}"
                + f" ({state.detail})" * bool(state.detail)
            )
        else:
            doubt = f"A may be so ill-conditioned that x is far off, and that was not ruled out ({state.detail})"
        return f"The residual is {residual:.1e}, but {doubt}. {digits or 'No digit of x is certain.'}"
    account = f"Not solved ({status}): {state.detail}. The residual is {residual:.1e}."
    refused = (each for each in state.attempts if each.status == Status.MEMORY_LIMIT != status)
    if too_large := next(
        (each for each in refused if state.backend.candidate(each.candidate).preconditioner.exact), None
    ):
        account += f" A complete factorisation might succeed with a higher memory_limit: {too_large.detail}."
    return account


def digits_of(error: float, condition: float = 0.0) -> int:
    """No digit is promised that one rounding of A's entries could take away."""
    doubt = max(error, ROUNDING * condition, EPSILON)
    return math.floor(-math.log10(doubt)) if doubt < 1 else 0


def digits_in_words(digits: int) -> str:
    return (
        f"About {digits} digit{'s' * (digits > 1)} of x can be trusted." if digits else "No digit of x can be trusted."
    )
