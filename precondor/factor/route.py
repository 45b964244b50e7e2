"""Chooses how a matrix is factorised: as a band, with an earlier one's pivots, by diagonal blocks, or whole."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.cost.budget import Budget
from precondor.factor import band, static
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arrangement
from precondor.factor.band import Band
from precondor.factor.blocks import Blocks, blocks_of, core_of
from precondor.factor.factors import Factors
from precondor.factor.pairing import scaled_symmetrically
from precondor.factor.scalar import pivots as scalar
from precondor.factor.scalar.pivots import Pivots
from precondor.factor.scalar.skeleton import NO_CORE
from precondor.factor.static import Request
from precondor.factor.supernodal.factor import Form
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix

_SMALL = 10_000  # entries of A; with fewer, splitting costs more than it can save
_DELAYING = 4  # factorisations, after which a fixed order gets another chance


class Panels(NamedTuple):
    """For A, or for its core."""

    matrix: Matrix
    plan: static.Plan


class Route(NamedTuple):
    """A factorisation that has been found affordable. With both `pivots` and `panels`, the latter take the core."""

    analysis: Analysis
    band: Band | None = None
    pivots: Pivots | None = None
    panels: Panels | None = None
    inherited: bool = False  # the pivots were chosen for an earlier matrix


def shortcut(matrix: Matrix, analysis: Analysis, budget: Budget) -> Route | None:
    """One that needs no matching and no order."""
    if (pivots := analysis.pivots) and pivots.pattern == matrix.pattern:
        _check(matrix, pivots, budget)
        return Route(analysis, pivots=pivots, inherited=True)
    analysis.pivots = None
    if narrow := band.band_of(matrix):
        budget.require(band.bytes_of(narrow, matrix), "the factors")
        budget.foresee(band.cost_of(narrow, matrix), "the factorisation")
        return Route(analysis, band=narrow)
    return None


def analyse(matrix: Matrix, request: Request, analysis: Analysis, budget: Budget) -> Route:
    arrangement, traits, nonzero = request.arrangement, matrix.traits, analysis.ever_nonzero(matrix)
    request = request._replace(by_panels=request.by_panels or analysis.delaying > 0)
    counted = nonzero if traits.saddle or arrangement.moves_columns else np.ones_like(nonzero)
    symmetric = traits.hermitian or traits.complex_symmetric  # so nothing would lie between its blocks
    if not (symmetric or matrix.nnz < _SMALL or analysis.undivided == matrix.pattern):
        blocks, memory = blocks_of(matrix, nonzero, arrangement, budget), budget.memory
        if blocks and (route := _by_blocks(matrix, request, counted, blocks, analysis, budget)):
            return route
        analysis.undivided, budget.memory = matrix.pattern, memory
    plan = static.analyse(matrix, request, analysis, budget)
    if plan.layout is not None:
        return Route(analysis, panels=Panels(matrix, plan))
    pivots = Pivots(matrix.pattern, plan.arrangement, matrix.row_max, counted, np.array([0, matrix.n]), plan.estimate)
    return Route(analysis, pivots=pivots)


def factorise(matrix: Matrix, route: Route, budget: Budget) -> Factors | None:
    """None if the values have defeated this route; `analyse` then finds another."""
    analysis, narrow, pivots, panels, inherited = route
    began, analysis.pivots = budget.work, None
    factors: Factors | None
    if narrow:
        factors = band.factorise(matrix, narrow, budget)
    elif pivots is None:
        assert panels
        factors, analysis.delaying = static.factorise(*panels, budget), max(analysis.delaying - 1, 0)
    elif not (factor := scalar.in_order(matrix, pivots, budget)):
        if panels or not inherited:
            analysis.undivided, analysis.delaying = matrix.pattern, _DELAYING
        return None
    elif panels:
        factors = scalar.factors_of(pivots, factor, static.factorise(*panels, budget))
    else:
        analysis.pivots, analysis.renewal = pivots, scalar.cost_of(pivots.estimate, matrix, with_skeleton=False)
        return scalar.factors_of(pivots, factor)
    analysis.renewal = budget.work - began
    return factors


def _by_blocks(
    matrix: Matrix, request: Request, counted: Array, blocks: Blocks, analysis: Analysis, budget: Budget
) -> Route | None:
    """None if the core needs panels, and its blocks hang together."""
    unknowns, estimate, panels = blocks.in_core, blocks.estimate_outside_core, None
    if blocks.core:
        memory = budget.memory
        core, coupled = core_of(matrix, counted, blocks, budget)
        plan = static.analyse(core, _request_for(core, request, blocks.row_of[unknowns], unknowns), analysis, budget)
        if plan.layout is None:
            budget.memory, unknowns = memory, unknowns[plan.arrangement.columns]
            estimate = Estimate(*np.add(estimate, plan.estimate).tolist())
        elif coupled or core.exponent:
            return None
        else:
            blocks, panels = blocks.merged(), Panels(core, plan)
    order = blocks.order(unknowns)
    arrangement = request.arrangement._replace(rows=blocks.row_of[order], columns=order)
    own = blocks.core.start if panels else NO_CORE
    pivots = Pivots(matrix.pattern, arrangement, matrix.row_max, counted, blocks.bounds, estimate, own)
    _check(matrix, pivots, budget)
    return Route(analysis, pivots=pivots, panels=panels)


def _request_for(core: Matrix, whole: Request, rows: Array, columns: Array) -> Request:
    """Rows that fix a boundary value often are all that keeps a matrix from being symmetric."""
    if core.traits.hermitian or core.traits.complex_symmetric:
        form = Form.HERMITIAN if core.traits.hermitian else Form.SYMMETRIC
        return whole._replace(arrangement=scaled_symmetrically(core), form=form, pairs=True)
    natural, (_, _, row_scale, column_scale) = np.arange(core.n, dtype=np.int32), whole.arrangement
    return whole._replace(arrangement=Arrangement(natural, natural, row_scale[rows], column_scale[columns]))


def _check(matrix: Matrix, pivots: Pivots, budget: Budget) -> None:
    budget.require(scalar.bytes_needed(pivots.estimate, matrix), "the factors")
    budget.foresee(scalar.cost_of(pivots.estimate, matrix, pivots.fixed is None), "the factorisation")
