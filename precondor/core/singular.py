"""Finds null vectors, and proof that b lies outside A's range."""

import math

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.core.backend import Backend, NullSpaces
from precondor.core.blocks import quotients
from precondor.core.condition import FAILURES, draws_for
from precondor.core.null_space import Inconsistency
from precondor.core.refinement import NO_TARGET, Refinement
from precondor.core.requests import Krylov, Requests, correction_by
from precondor.core.thresholds import (
    CONTRACTION,
    DATA_NOISE,
    DEEPEST_GAIN,
    DOMINANT_NULL,
    FEW_REFINEMENTS,
    MOST_NULL_VECTORS,
    MOST_REFINEMENTS,
    VANISHED,
)
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations


def plain_inconsistency(backend: Backend, equations: MatrixEquations) -> Inconsistency | None:
    """From the null vectors of the transpose that are known without a search."""
    if not (left := backend.null_spaces.left):
        return None
    b = equations.b
    part = b - left.without(b)
    if left.floating:
        rows = (backend.first + np.flatnonzero(left.floating.empty & (b != 0)))[:1].tolist()
        if (rows := backend.ranks.gathered(rows)) and equations.norms_of(part).plain > equations.target.plain:
            return Inconsistency(part, f"row {rows[0]} of A is empty, but b[{rows[0]}] is not zero")
    if equations.norms_of(part).plain <= max(equations.target.plain, DATA_NOISE * left.noise * equations.size.plain):
        return None
    if left.floating:
        return Inconsistency(part, "the columns of A sum to zero, but b does not")
    return Inconsistency(part, "b has a part along null_space")


def without_null_part(backend: Backend, equations: MatrixEquations, found: Iterate) -> Iterate:
    """The caller's null vectors are always taken out. Others are where they could spoil x, or raise its floor."""
    right, target = backend.null_spaces.right, equations.target
    if not right:
        return found
    centred = equations.measure(right.without(found.x))
    if backend.given_null or not found.meets(target):
        return centred
    if found.rounding.plain <= target.plain and found.largest <= DOMINANT_NULL * centred.largest:
        return found
    # Where the entries were rounded, x needs a null part to meet a tolerance below that rounding.
    needed = not centred.meets(target) and centred.at_floor(target, DATA_NOISE * right.noise / EPSILON)
    return found if needed and found.rounding.plain <= target.plain else centred


def recovers(refinement: Refinement, sizes: Array) -> Requests[bool]:
    """Whether the factors get a vector back from its product with A, in the magnitudes of x's own entries.

    Where those span many decades, x can be well determined though a probe's y is not. `sizes` has max|x| by block.
    Each step must gain a digit: what the factors' rounding errors can take away, rounding A's entries could too.
    """
    backend, prepared = refinement.backend, refinement.prepared
    s, units = draws_for(backend), backend.structure.blocks.spread(sizes)
    x, y = refinement.answer.found.x, prepared.substitute(s / backend.matrix.row_scale, refinement.rules.budget)
    # A factorisation that passed over a dependent row sets an unknown to zero, whatever it should be.
    e = s * np.where((units == 0) | ((x == 0) & (y == 0)), 1, quotients(np.abs(x), units))
    return (yield from _remainder(refinement, e, False, FEW_REFINEMENTS)).largest <= VANISHED


def search_null_space(refinement: Refinement) -> Requests[bool]:
    """Whether a new null vector was found. A factorisation looks for several; an iteration pays a solve for one."""
    backend, by_krylov, found = refinement.backend, not refinement.prepared.is_exact, False
    for k in range(1, 2 if by_krylov else MOST_NULL_VECTORS + 1):
        e = draws_for(backend, k)
        left = yield from _remainder(refinement, e, by_krylov)
        if left.largest <= VANISHED or not add_null_vector(backend, left):
            if by_krylov and left.largest > VANISHED:
                raise Halt(Status.STAGNATION, "it could not resolve the slowest modes of a test system")
            break
        found = True
    return found


def add_null_vector(backend: Backend, homogeneous: Iterate) -> bool:
    """If it is one, to working precision, and a new one."""
    right, left, _ = backend.null_spaces
    if not (homogeneous.largest and homogeneous.at_floor(NO_TARGET, WIDE_FLOOR)):
        return False
    grown = right.with_vector(homogeneous.x / homogeneous.largest, VANISHED)
    backend.null_spaces = NullSpaces(grown, left, False)
    return grown is not right


def homogeneous(backend: Backend) -> MatrixEquations:
    return backend.equations(np.zeros(backend.matrix.n, backend.matrix.dtype))


def _remainder(refinement: Refinement, e: Array, by_krylov: bool, steps: int = MOST_REFINEMENTS) -> Requests[Iterate]:
    """Repeats e -= A⁻¹·A·e beside the known null space. Either e vanishes, or what stays is a null vector."""
    backend, prepared = refinement.backend, refinement.prepared
    equations, right = homogeneous(backend), backend.null_spaces.right
    left = equations.measure(right.without(e))
    for _ in range(steps):
        if left.largest <= VANISHED or (by_krylov and left.at_floor(NO_TARGET)):
            break
        r = equations.exact_residual(left.x)
        if by_krylov:
            iteration = correction_by(backend, prepared, r, max(1 / left.above_floor, DEEPEST_GAIN))
            run = yield Krylov(iteration, expected=refinement.steps)
            if not (run.arrived or run.status in FAILURES):
                raise Halt(run.status, f"it could not resolve the slowest modes of a test system: {run.detail}")
            change = run.best.x
        else:
            change = prepared.substitute(r, refinement.rules.budget)
        with np.errstate(all="ignore"):
            before, left = left, equations.measure(right.without(left.x + change))
        if left.norms.plain == math.inf:
            return before
        if not (left.largest < CONTRACTION * before.largest or left.above_floor < CONTRACTION * before.above_floor):
            break
    return left
