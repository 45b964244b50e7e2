"""An order of pivots that serves one matrix after another, for as long as none of them becomes too small."""

from dataclasses import dataclass

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.sparse import bytes_of
from precondor.cost import work
from precondor.cost.budget import Budget
from precondor.factor import row_lu
from precondor.factor.adjoint import TwoWay
from precondor.factor.arrangement import Arrangement, arranged, sparing_dense_columns, undone
from precondor.factor.scalar import elimination
from precondor.factor.scalar.skeleton import NO_CORE, Skeleton, skeleton_of
from precondor.factor.scalar.substitution import inverse_of
from precondor.factor.tree import Estimate
from precondor.matrix.canonical import Matrix

_THRESHOLD, _NEGLIGIBLE = 1e-6, 1e-14  # of a pivot: against the rest of its row, and in a matrix scaled to 1
# A later matrix may let U grow by this multiple of what the first did. Beyond that, fresh pivots should do better.
_DRIFT = 1e3
_LEEWAY = 3  # leaving the diagonal may cost this multiple of the estimate
_SYMMETRISED = 2  # and a skeleton for the pivots so found may have this multiple of its entries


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
    skeleton: Skeleton | None = None
    growth: float = 1 / _THRESHOLD  # that is allowed


def bytes_needed(estimate: Estimate, matrix: Matrix) -> float:
    """The skeleton takes 8 bytes an entry."""
    return (estimate.entries + matrix.n) * (8 + matrix.dtype.itemsize)


def cost_of(estimate: Estimate, matrix: Matrix, with_skeleton: bool) -> float:
    numbers = work.scalar_lu(*estimate, matrix.n, matrix.dtype.kind == "c")
    return numbers + with_skeleton * work.skeleton(estimate.entries, matrix.nnz, matrix.n)


def in_order(matrix: Matrix, pivots: Pivots, budget: Budget) -> elimination.Factor | None:
    """None if a pivot is too small, or A has an entry that the order does not allow for."""
    how, values = pivots.arrangement, matrix.rows.values
    budget.work_limit += _LEEWAY * cost_of(pivots.estimate, matrix, pivots.skeleton is None)
    if pivots.skeleton is None:
        most = _SYMMETRISED * pivots.estimate.entries
        pivots.skeleton = skeleton_of(matrix.rows, pivots.counted, how, pivots.bounds, pivots.core, most, budget)
    if (skeleton := pivots.skeleton) is None or values.take(skeleton.absent).any():
        return None
    entries = 2 * len(skeleton.below.members) + len(skeleton.coupling.values) + matrix.n
    held = skeleton.nbytes + entries * matrix.dtype.itemsize + 40 * matrix.n
    budget.require(held + 3 * bytes_of(matrix.n, matrix.n, matrix.dtype), "the factors")
    column_scale = how.column_scale.take(how.columns)
    with np.errstate(all="ignore"):
        least = (matrix.row_max / (pivots.row_max * how.row_scale)).take(how.rows) * (_NEGLIGIBLE / column_scale)
    found = elimination.factorise(values, skeleton, elimination.Limits(least, column_scale, pivots.growth), budget)
    if found is None:
        return None
    budget.reserve(held, "the factors")
    pivots.growth = min(pivots.growth, _DRIFT * max(found[1], 1.0))
    return found[0]


def inverse(pivots: Pivots, factor: elimination.Factor, core: TwoWay | None = None) -> TwoWay:
    """Of A."""
    ones = np.ones(len(pivots.row_max))
    return undone(pivots.arrangement._replace(row_scale=ones, column_scale=ones), inverse_of(factor, pivots.core, core))


def by_searching(matrix: Matrix, pivots: Pivots, budget: Budget) -> TwoWay:
    """The inverse, where the diagonal has failed. `pivots` become those that were found instead."""
    how, estimate, pivots.skeleton = sparing_dense_columns(pivots.arrangement, matrix.rows), pivots.estimate, None
    budget.work_limit += _LEEWAY * work.row_lu(estimate.entries + matrix.nnz, estimate[1], matrix.dtype.kind == "c")
    rows = arranged(matrix.rows, how, budget)
    found, columns = row_lu.factorise(rows, estimate.entries, _THRESHOLD, _NEGLIGIBLE, budget)
    pivots.arrangement = how._replace(columns=how.columns[columns])
    return undone(pivots.arrangement, found)
