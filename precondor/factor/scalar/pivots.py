"""An order of pivots that serves one matrix after another, for as long as none of them becomes too small."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import bytes_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor.arrangement import Arranged, Arrangement
from precondor.factor.factors import Factors
from precondor.factor.scalar import elimination
from precondor.factor.scalar.skeleton import NO_CORE, Skeleton, skeleton_of
from precondor.factor.scalar.substitution import ByBlocks
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix

_THRESHOLD, _NEGLIGIBLE = 1e-6, 1e-14  # of a pivot: against the rest of its row, and in a matrix scaled to 1
# A later matrix may let U grow by this multiple of what the first did. Beyond that, fresh pivots should do better.
_DRIFT = 1e3
_LEEWAY = 3  # a factorisation that was accepted may overrun by this multiple of its estimate


class _Fixed(NamedTuple):
    """What follows from the order of the pivots, and serves each matrix in turn."""

    skeleton: Skeleton
    unscaled: Arrangement
    row_scale: Array  # by step, times the row's largest entry
    column_scale: Array  # by step
    least: Array  # by step: the smallest pivot, over its row's largest entry


@dataclass
class Pivots:
    """They lie on the diagonal of `arrangement`, which was scaled for rows whose largest entries were `row_max`."""

    pattern: bytes
    arrangement: Arrangement
    row_max: Array
    counted: Array  # for each stored entry: whether the order allows for it
    bounds: Array  # of the diagonal blocks
    estimate: Estimate
    core: int = NO_CORE
    fixed: _Fixed | None = None
    growth: float = 1 / _THRESHOLD  # that is allowed


def bytes_needed(estimate: Estimate, matrix: Matrix) -> float:
    """The skeleton takes 8 bytes an entry."""
    return (estimate.entries + matrix.n) * (8 + matrix.dtype.itemsize)


def cost_of(estimate: Estimate, matrix: Matrix, with_skeleton: bool) -> float:
    numbers = work.scalar_lu(*estimate, matrix.n, matrix.dtype.kind == "c")
    return numbers + with_skeleton * work.skeleton(estimate.entries, matrix.nnz, matrix.n)


def in_order(matrix: Matrix, pivots: Pivots, budget: Budget) -> elimination.Factor | None:
    """None if a pivot is too small, or A has an entry that the order does not allow for."""
    budget.work_limit += _LEEWAY * cost_of(pivots.estimate, matrix, pivots.fixed is None)
    values, pivots.fixed = matrix.rows.values, pivots.fixed or _fixed(matrix, pivots, budget)
    if values.take(pivots.fixed.skeleton.absent).any():
        return None
    skeleton, how, row_scale, column_scale, least = pivots.fixed
    entries = 2 * len(skeleton.below.members) + len(skeleton.coupling.values) + matrix.n
    held = skeleton.nbytes + entries * matrix.dtype.itemsize + 60 * matrix.n
    budget.require(held + 3 * bytes_of(matrix.n, matrix.n, matrix.dtype), "the factors")
    row_max = matrix.row_max.take(how.rows).clip(min=1e-300)
    limits = elimination.Limits(least * row_max, row_scale / row_max, column_scale, pivots.growth)
    found = elimination.factorise(values, skeleton, limits, budget)
    if found is None:
        return None
    budget.reserve(held, "the factors")
    pivots.growth = min(pivots.growth, _DRIFT * max(found[1], 1.0))
    return found[0]


def _fixed(matrix: Matrix, pivots: Pivots, budget: Budget) -> _Fixed:
    how, ones = pivots.arrangement, np.ones(matrix.n)
    skeleton = skeleton_of(matrix.rows, pivots.counted, how, pivots.bounds, pivots.core, budget)
    row_scale, column_scale = (pivots.row_max * how.row_scale).take(how.rows), how.column_scale.take(how.columns)
    with np.errstate(all="ignore"):
        least = (_NEGLIGIBLE / (row_scale * column_scale)).clip(max=1.0)
    return _Fixed(skeleton, how._replace(row_scale=ones, column_scale=ones), row_scale, column_scale, least)


def factors_of(pivots: Pivots, factor: elimination.Factor, core: Factors | None = None) -> Arranged:
    """Of A."""
    assert pivots.fixed
    return Arranged(pivots.fixed.unscaled, ByBlocks(factor, pivots.core, core))
