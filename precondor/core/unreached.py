"""Rows that an iteration never reached. Far from a source x can be tiny, and a small residual says nothing of it there.

Such a row's backward error is large. A factorisation reaches them all. So does refinement on those rows' residuals
alone, about ten decades of x at a time.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.core.attempt import RunningAttempt
from precondor.core.backend import Backend, Prepared
from precondor.core.blocks import quotients
from precondor.core.check import solve_and_check
from precondor.core.refinement import Correction, Refinement
from precondor.core.requests import Requests
from precondor.core.scheduler import CostEstimate
from precondor.core.state import SolveState
from precondor.core.thresholds import (
    CORRECT_DIGIT,
    DEEPEST_GAIN,
    NEARLY_EXACT,
    REACH_FACTOR,
    REACH_SECONDS,
    REACHED,
    SMALLEST_TERM,
    UNREACHED,
)
from precondor.core.verdict import Answer, is_final
from precondor.cost.budget import WORK_SECONDS
from precondor.cost.logbook import LOGGER
from precondor.errors import Halt, Status
from precondor.krylov.equations import Iterate, MatrixEquations

_DIMENSIONS = 3  # at most, in which the reached region grows
_FORECAST_ERROR = 2  # by which a factorisation's forecast may pass the allowance, and still be worth counting
_ROUND_COST = 1.5  # of a solve


class _RowErrors:
    """The backward error of each row. One that only fixes an unknown to zero has no digits to lose."""

    def __init__(self, backend: Backend, equations: MatrixEquations, found: Iterate) -> None:
        self.r, terms = equations.exact_residual(found.x), equations.terms(found.x) + np.abs(equations.b)
        is_coupled = equations.terms(np.ones_like(found.x)) > backend.matrix.row_max
        self.terms = terms
        self.errors = quotients(np.abs(self.r), terms) * (is_coupled & (terms > SMALLEST_TERM))
        self.worst = float(backend.ranks.max(self.errors.max(initial=0.0)))
        self.reached = int(backend.ranks.sum(np.count_nonzero((self.errors <= REACHED) & (terms > 0))))


def _solves_to_reach(state: SolveState) -> float:
    """About what refinement would cost, in solves; zero if every row has been reached."""
    backend, equations, found = state.backend, state.equations, state.best.found
    if found.backward_error < UNREACHED or not backend.has_entries:
        return 0.0
    rows, error = _RowErrors(backend, equations, found), state.best.error / state.best.safety
    is_tiny = CORRECT_DIGIT * rows.terms * equations.row_scale < error * found.largest * backend.structure.widest
    if not backend.ranks.any((is_tiny & (rows.errors >= UNREACHED)).any()):
        return 0.0
    within = int(backend.ranks.sum(np.count_nonzero((rows.errors < UNREACHED) & (found.x != 0))))
    return float(_ROUND_COST * math.ceil((backend.n / max(within, 1)) ** (1 / _DIMENSIONS)))


def reach_every_row(
    state: SolveState, prepared: Prepared | None, estimates: Sequence[CostEstimate], spent: float
) -> Prepared | None:
    """By refinement or by a factorisation, the cheaper first, within an allowance. Returns the set-up to keep."""
    backend, budget, equations, tolerances = state.backend, state.budget, state.equations, state.tolerances
    if not (state.is_final and (solves := _solves_to_reach(state))):
        return prepared
    end = math.inf if tolerances.thorough else budget.work + max(REACH_SECONDS / WORK_SECONDS, REACH_FACTOR * spent)
    refining = {None: solves * len(state.history) * prepared.step_work} if prepared and not prepared.rounded else {}
    factorising = {each.name: each.cost(1) / _FORECAST_ERROR for each in estimates if each.exact}
    costs: dict[Any, float] = dict(refining)
    if factorising and not (prepared and prepared.is_exact and refining):
        costs |= [min(factorising.items(), key=lambda each: each[1])]

    def watch(steps: float) -> None:
        if budget.work > end:
            raise Halt(Status.ABANDONED, "reaching every row would have taken too long")

    for name in sorted(costs, key=costs.__getitem__):
        if backend.rows_out_of_reach or state.is_cut_short or costs[name] > end - budget.work:
            break
        LOGGER.info("Going on with %s, since some rows of x have no digits yet.", name or "refinement")
        try:
            used = backend.set_up(name, budget, end - budget.work) if name else prepared
        except Halt:
            continue
        assert used
        start = Answer(equations.at_zero()) if name else state.best
        attempt = RunningAttempt(backend, used, equations, tolerances, start, _solve_anew if name else _refine)
        outcome = attempt.advance(state.rules(watch))
        is_kept = is_final(outcome.answer, tolerances)
        if outcome.history:
            state.record(used.candidate, outcome, "for the rows not yet reached", preferred=is_kept)
        if is_kept and (used.is_exact or not _solves_to_reach(state)):
            return used
    state.has_unreached_rows, backend.rows_out_of_reach = True, not state.is_cut_short
    return prepared


def _solve_anew(refinement: Refinement) -> Requests[None]:
    yield from solve_and_check(refinement)
    if refinement.answer.found.backward_error >= UNREACHED:
        yield from _refine(refinement)


def _refine(refinement: Refinement) -> Requests[None]:
    refinement.is_checking = True
    yield from refinement.refine(_EveryRow(refinement), by_krylov=not refinement.prepared.is_exact)


class _EveryRow:
    """Only entries of the residual become smaller, so the bound on the forward error stands."""

    def __init__(self, refinement: Refinement) -> None:
        self._backend, self._equations = refinement.backend, refinement.equations
        self._rows = _RowErrors(self._backend, self._equations, refinement.answer.found)

    def correction(self, answer: Answer) -> Correction | None:
        if self._rows.worst <= REACHED:
            return None
        r = self._rows.r * (self._rows.errors > NEARLY_EXACT)
        return Correction(r, DEEPEST_GAIN, float(self._backend.ranks.max(np.abs(r).max(initial=0.0))))

    def improved(self, answer: Answer, x: Array, r: Array, change: Array) -> Answer | None:
        found, before = self._equations.measure(x), self._rows
        if not found.at_floor(self._equations.target):
            return None
        self._rows = _RowErrors(self._backend, self._equations, found)
        return answer._replace(found=found) if self._rows.reached > before.reached else None
