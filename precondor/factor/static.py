"""Complete factorisation in an order of A + Aᵀ. Pivots stay near the diagonal, so its cost is known beforehand."""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import Rows
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.cost.scaling import factorisation_speed
from precondor.factor.analysis import Analysis
from precondor.factor.arrangement import Arrangement
from precondor.factor.graph import Graph, graph_of, uncompressed
from precondor.factor.pairing import is_uneven, paired, scaled_by_matching, weak_unknowns
from precondor.factor.scalar import pivots
from precondor.factor.search import Ordered, OrderSearch
from precondor.factor.supernodal import factorisation
from precondor.factor.supernodal.factor import Form, Room
from precondor.factor.supernodal.ldu import LDU
from precondor.factor.supernodal.panels import Layout, layout_of
from precondor.factor.tree import Estimate, tree_of
from precondor.matrix.canonical import Matrix

_STORED_ZEROS = 1.1  # what panels add to the entries, before they are laid out
_PAIRING_BYTES, _LAYOUT_BYTES = 170, 130  # for each unknown, while they are worked out
_SINGLE_FROM = 250  # multiplications an entry, for each right-hand side: the factors must cost more than refinement


class Request(NamedTuple):
    """`arrangement` scales, and may move columns. With `pairs`, weak diagonal entries get partners."""

    arrangement: Arrangement
    form: Form
    pairs: bool
    threads: int
    rounded_for: float  # so many right-hand sides may be refined from single precision
    threshold: float = factorisation.QUICK
    by_panels: bool = False  # even where row by row is cheaper
    zeros: bool = False  # the layout is to allow for stored zeros, even where they may be many


class Plan(NamedTuple):
    """A factorisation that has been ordered, and found affordable. With no layout it goes row by row."""

    request: Request
    arrangement: Arrangement
    estimate: Estimate
    layout: Layout | None
    room: Room


class _Kept(NamedTuple):
    weak: Array | None
    order: Array
    estimate: Estimate
    layout: Layout | None


def analyse(matrix: Matrix, request: Request, analysis: Analysis, budget: Budget) -> Plan:
    rows, arrangement, form = matrix.rows, request.arrangement, request.form
    is_complex = matrix.dtype.kind == "c"

    def check(estimate: Estimate) -> None:
        by_rows, by_panels = _costs(matrix, estimate, request)
        entries = _STORED_ZEROS * form.halves * estimate.entries / (4 if _rounds(estimate, request) else 2)
        scalar = pivots.bytes_needed(estimate, matrix)
        budget.require(scalar if by_rows <= by_panels else entries * matrix.dtype.itemsize, "the factors")
        gain = factorisation_speed(request.threads) * (work.SINGLE_GAIN if _rounds(estimate, request) else 1)
        budget.foresee(by_rows if by_rows <= by_panels else by_panels / gain, "the factorisation")

    graphs: list[Graph] = []  # the one that was searched, if it was made just now and pairing may need it

    def start(pattern: Rows) -> OrderSearch:
        graph, rate = graph_of(pattern), analysis.uses * work.panel_multiplication(is_complex) * form.halves / 2
        graphs.extend([graph] * bool(weak.any()))
        return OrderSearch(graph, budget, request.threads, rate)

    weak = weak_unknowns(matrix, arrangement.row_scale) if request.pairs else np.zeros(0, np.bool_)
    skip_zeros = (matrix.traits.saddle or arrangement.moves_columns) and not request.zeros
    search = analysis.searched(
        rows, arrangement, budget, "static", start, skip_zeros=skip_zeros, check=check, digest=matrix.pattern
    )
    is_strict = request.threshold > factorisation.QUICK
    is_matched = form.halves == 1 and weak.any() and (is_strict or is_uneven(matrix, weak))
    scaled = scaled_by_matching(matrix, budget) if is_matched else arrangement
    request = request._replace(
        by_panels=bool(request.by_panels or is_matched)
    )  # such pivots seldom hold in a fixed order
    kept: _Kept | None = analysis.kept.get(name := "panels" if request.by_panels else "plan")
    is_weaker = weak.any() and (kept is None or kept.weak is None or (weak > kept.weak).any())
    if kept is None or is_weaker:
        ordered, glued = search.result, np.zeros(search.result.compressed.graph.nodes, np.bool_)
        if weak.any():
            # Whatever was ever weak stays so, or each step of an interior-point method would need a new layout.
            weak = weak if kept is None or kept.weak is None else weak | kept.weak
            budget.require(_PAIRING_BYTES * matrix.n + 16 * matrix.nnz, "the pivots' order")
            memory = budget.memory
            graph = graphs.pop() if graphs else graph_of(analysis.pattern(rows, arrangement, budget))
            order, glued = paired(rows, arrangement.row_scale, weak, ordered.unknowns)
            ordered, budget.memory = Ordered(uncompressed(graph), tree_of(graph, order)), memory
            budget.spend(work.pairing(matrix.nnz, matrix.n))
            check(ordered.tree.estimate)
        analysis.kept[name] = kept = _laid_out(matrix, ordered, glued, weak if weak.any() else None, request, budget)
    if kept.weak is not None:  # or else the search has checked this very estimate
        check(kept.estimate)
    return Plan(
        request, scaled.reordered(kept.order), kept.estimate, kept.layout, analysis.kept.setdefault("room", Room())
    )


def factorise(matrix: Matrix, plan: Plan, budget: Budget) -> LDU:
    """For a plan with a layout."""
    request, arrangement, estimate, layout, room = plan
    assert layout is not None
    task = factorisation.Task(matrix.rows, arrangement, layout, request.form, room, request.threads, request.threshold)
    return factorisation.factors_of(task, _rounds(estimate, request), budget)


def _rounds(estimate: Estimate, request: Request) -> bool:
    return estimate.multiplications > _SINGLE_FROM * request.rounded_for * estimate.entries


def _costs(matrix: Matrix, estimate: Estimate, request: Request) -> tuple[float, float]:
    """Row by row, and by panels."""
    is_complex, share = matrix.dtype.kind == "c", request.form.halves / 2
    by_panels = work.supernodal(share * estimate.entries, share * estimate.multiplications, matrix.n, is_complex)
    return math.inf if request.by_panels else pivots.cost_of(estimate, matrix, with_skeleton=True), by_panels


def _laid_out(
    matrix: Matrix, ordered: Ordered, glued: Array, weak: Array | None, request: Request, budget: Budget
) -> _Kept:
    estimate = ordered.tree.estimate
    by_rows, by_panels = _costs(matrix, estimate, request)
    if by_rows <= by_panels and not (glued.any() and request.form.halves == 1):
        return _Kept(weak, ordered.unknowns, estimate, None)
    graph = ordered.compressed.graph
    budget.require(_LAYOUT_BYTES * matrix.n, "the factors' layout")
    budget.spend(work.laying_out(len(graph.neighbours), graph.nodes))
    layout, order = layout_of(ordered.compressed, ordered.tree, glued)
    return _Kept(weak, order, estimate, layout)
