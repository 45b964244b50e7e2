"""Takes one candidate from a start to a checked x. Every solve, label, race and tuning run goes this way."""

import math
from collections.abc import Iterator

import numpy as np

from precondor.compiled.vectors import EPSILON
from precondor.core.backend import Amplification, Backend
from precondor.core.condition import (
    FAILURES,
    by_dominance,
    by_positive_vector,
    by_probe,
    componentwise_condition,
    first_probe,
    peak_of,
)
from precondor.core.forward_error import ForwardError, block_sizes
from precondor.core.refinement import NO_TARGET, Refinement
from precondor.core.requests import Requests
from precondor.core.singular import add_null_vector, homogeneous, recovers, search_null_space, without_null_part
from precondor.core.thresholds import HIDDEN_NULL_FLOOR, LEAST_MARGIN, PLAIN_NULL_FLOOR, SHARPEN_FROM
from precondor.core.verdict import Answer, Tolerances, is_final
from precondor.cost.logbook import LOGGER, Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations, Norms

_FURTHER_STEPS, _FURTHER_GRACE = 3, 30  # to rounding level: a multiple of the steps to the tolerance, and these more
_CENTRINGS = 3
UNDETERMINED = "it could not show that the entries of A determine x"


def solve_and_check(refinement: Refinement) -> Requests[None]:
    backend, equations, tolerances = refinement.backend, refinement.equations, refinement.tolerances
    is_direct, has_guess = refinement.prepared.is_exact, bool(refinement.answer.found.largest)
    if is_direct and tolerances.error_limit is not None and needs_probe(backend) and not refinement.prepared.probed:
        refinement.prepared.foresee(lambda: first_probe(backend))
    for _ in range(_CENTRINGS):
        yield from refinement.reach(equations)
        found = without_null_part(backend, equations, refinement.answer.found)
        refinement.answer = Answer(found, singular=bool(backend.null_spaces.right))
        if found.at_floor(equations.target, WIDE_FLOOR):
            break
    else:
        return
    limit = tolerances.error_limit
    if tolerances.thorough and limit is None:
        yield from _to_the_floor(refinement)
    refinement.is_checking = True
    refinement.rules.budget.logbook.enter(Stage.CHECK, refinement.prepared.candidate.name)
    if limit is not None and (has_guess or not is_direct):
        refinement.answer = refinement.answer._replace(found=_with_plain_blocks(backend, equations, found))
    found, target = refinement.answer.found, tolerances.target.plain
    # A residual that is below its own rounding errors proves nothing.
    if found.norms.plain > target or (is_direct and (limit is not None or found.rounding.plain > target)):
        yield from _check(refinement)
    elif limit is not None:
        refinement.answer = by_proof_alone(backend, equations, tolerances, found)
        if not is_final(refinement.answer, tolerances):
            yield from _check(refinement)


def by_proof_alone(backend: Backend, equations: MatrixEquations, tolerances: Tolerances, found: Iterate) -> Answer:
    """What can be said of an x without a preconditioner, and so without a probe."""
    answer = Answer(found, singular=bool(backend.null_spaces.right))
    for known in _free_bounds(backend, equations, found):
        if known:
            bounded = ForwardError(backend, equations, tolerances, known).first_answer(found)
            answer = bounded if bounded.is_determined and bounded.error < answer.error else answer
        if answer.error <= tolerances.correction_aim:
            break
    return answer


def _free_bounds(backend: Backend, equations: MatrixEquations, found: Iterate) -> Iterator[Amplification | None]:
    yield backend.amplification or by_dominance(backend)
    if backend.structure.may_be_m_matrix and not (backend.amplification or backend.null_spaces.right):
        yield by_positive_vector(backend, found.x, equations.b, peak_of(found))


def _with_plain_blocks(backend: Backend, equations: MatrixEquations, found: Iterate) -> Iterate:
    """Solves exactly for the blocks that have one unknown or no load, which an iteration leaves with noise."""
    blocks, b, diagonal = backend.structure.blocks, equations.b, backend.matrix.diagonal
    if blocks.is_whole or not backend.has_entries:
        return found
    plain = np.flatnonzero(blocks.spread((blocks.sizes == 1) | (blocks.maxima(np.abs(b)) == 0)))
    exact = np.divide(b[plain], diagonal[plain], out=np.zeros_like(b[plain]), where=diagonal[plain] != 0)
    if not backend.ranks.any((found.x[plain] != exact).any()):
        return found
    x = found.x.copy()
    x[plain] = exact
    return equations.measure(x)


def _check(refinement: Refinement) -> Requests[None]:
    backend, prepared, tolerances = refinement.backend, refinement.prepared, refinement.tolerances
    is_direct, (right, _, are_alike) = prepared.is_exact, backend.null_spaces
    if backend.amplification is None and backend.structure.margin >= LEAST_MARGIN:
        backend.amplification = by_dominance(backend)
    if needs_probe(backend) and not (is_direct and prepared.probed):
        if not is_direct:
            LOGGER.info("Estimating the condition number, since a small residual could hide a large error.")
        backend.amplification = yield from by_probe(refinement, not is_direct, may_stall=True)
        if prepared.rounded and not backend.amplification:
            backend.amplification = yield from by_probe(refinement, True, may_stall=True)
        prepared.probed = True
    goal, answer = _goal(refinement, backend.amplification)
    is_vague = goal is None or answer.condition > SHARPEN_FROM
    if is_direct and is_vague and are_alike and not right:
        sizes = block_sizes(backend, answer.found.x)
        if (yield from recovers(refinement, sizes)):
            condition = componentwise_condition(refinement, sizes)
            # Jitter caps the condition number that the factors can show, and hides the modes beyond it.
            if not (prepared.jittered and condition > SHARPEN_FROM):
                goal, answer = _goal(refinement, None, condition)
    if goal is None or not answer.is_determined:
        if prepared.rounded or prepared.jittered:
            raise Halt(Status.STAGNATION, "its factors were not accurate enough")
        is_singular = not are_alike or (goal and _take_probe_as_null(backend))
        if is_singular or (yield from search_null_space(refinement)) or (is_direct and goal):
            yield from _beside_hidden_null_space(refinement, is_searched=are_alike)
            return
        backend.amplification = backend.amplification or (yield from by_probe(refinement, True, may_stall=False))
        goal, answer = _goal(refinement, backend.amplification)
        if goal is None or not answer.is_determined:
            raise Halt(Status.STAGNATION, UNDETERMINED)
    refinement.answer = answer
    yield from refinement.refine(goal, by_krylov=not is_direct)
    if is_direct and backend.amplification and not is_final(refinement.answer, tolerances):
        yield from refinement.refine(goal, by_krylov=True)
    if backend.given_null and refinement.answer is not answer:
        centred = without_null_part(backend, refinement.equations, refinement.answer.found)
        refinement.answer = refinement.answer._replace(found=centred)


def needs_probe(backend: Backend) -> bool:
    return backend.amplification is None and backend.structure.margin < LEAST_MARGIN and backend.null_spaces.are_alike


def _take_probe_as_null(backend: Backend) -> bool:
    """Where rounding alone has made A regular, the probe's y is a null vector, amplified."""
    y = backend.probe_solution
    return y is not None and add_null_vector(backend, homogeneous(backend).measure(y))


def _goal(
    refinement: Refinement, known: Amplification | None, condition: float = 0.0
) -> tuple[ForwardError | None, Answer]:
    if not (known or condition):
        return None, refinement.answer
    goal = ForwardError(refinement.backend, refinement.equations, refinement.tolerances, known, condition)
    goal.serve(refinement.prepared)
    return goal, goal.first_answer(refinement.answer.found)


def _beside_hidden_null_space(refinement: Refinement, is_searched: bool) -> Requests[None]:
    """No probe can be solved without all of the transpose's null vectors. So x goes down to the rounding floor,
    where what is left of any slow mode is no more than rounding A's entries would do.
    """
    backend, equations, tolerances = refinement.backend, refinement.equations, refinement.tolerances
    unchecked, is_direct = refinement.answer, refinement.prepared.is_exact
    if is_direct and not backend.found_singular and not (yield from search_null_space(refinement)):
        _take_probe_as_null(backend)
    backend.found_singular |= is_searched or is_direct
    try:
        yield from _to_the_floor(refinement)
        # x may stall above the floor on a part of b outside the range, but not if the method stalls on any b.
        if not (backend.found_singular or refinement.answer.found.at_floor(NO_TARGET, WIDE_FLOOR)):
            yield from search_null_space(refinement)
            backend.found_singular = True
    except Halt:
        refinement.answer = unchecked
        raise
    found = without_null_part(backend, equations, refinement.answer.found)
    if not found.at_floor(equations.target, WIDE_FLOOR):
        found = refinement.answer.found
    is_plain = backend.given_null or backend.structure.by_rows or backend.structure.by_columns
    floor = (PLAIN_NULL_FLOOR if is_plain else HIDDEN_NULL_FLOOR) * tolerances.size.plain
    is_modest = found.rounding.plain <= max(tolerances.target.plain, floor)
    refinement.answer = Answer(found, EPSILON, 0.0 if is_modest else math.inf, singular=True)


def _to_the_floor(refinement: Refinement) -> Requests[None]:
    """Or as near as the candidate gets. The tolerance is not given up for that."""
    answer, equations = refinement.answer, refinement.equations
    if answer.found.at_floor(NO_TARGET):
        return
    most_steps = _FURTHER_STEPS * refinement.steps + _FURTHER_GRACE
    floor = Norms(0.0, equations.target.scaled if refinement.tolerances.error_limit is None else 0.0)
    try:
        yield from refinement.reach(equations.aiming_at(floor), most_steps)
    except Halt as halt:
        if halt.status not in FAILURES and refinement.tolerances.error_limit is not None:
            raise
    if answer.found.meets(equations.target) and not refinement.answer.found.meets(equations.target):
        refinement.answer = answer
