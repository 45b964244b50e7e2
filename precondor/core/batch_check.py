"""The check of a factorisation's answer, for many systems at once. It passes only the plainly well-conditioned ones.

It takes the same survey, residual and probe as the solve loop does, to which every other system is left.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON, magnitude, norm, weighted_norm
from precondor.core.condition import draws, with_constant_part
from precondor.core.structure import survey_lines
from precondor.core.thresholds import (
    FEW_REFINEMENTS,
    PROBE_DEPTH,
    ROUNDED_DATA,
    ROW_SAFETY,
    SAMPLE_SAFETY,
    SHARPEN_FROM,
    STABLE,
)
from precondor.core.verdict import Tolerances
from precondor.factor.interleaved import Factors, Pattern
from precondor.krylov.equations import ROUNDED_SOLUTION
from precondor.krylov.residual import Sizes, plain_residual
from precondor.matrix.canonical import survey_rows

_MEASURES = len(Sizes._fields) + 3
_SAFE = 1e100  # within this factor of 1, no square in a norm overflows or vanishes


class Checked(NamedTuple):
    """Each field has an entry for each matrix and right-hand side. The residuals are relative, and `error` a bound."""

    x: Array
    passed: Array
    residual: Array
    scaled_residual: Array
    backward_error: Array
    error: Array
    condition: Array


class CheckedBatch:
    """`rows.values` has a row for each matrix."""

    def __init__(self, pattern: Pattern, rows: Rows, are_symmetric: bool) -> None:
        count, n, dtype = len(rows.values), len(pattern.rows), rows.values.dtype
        self._rows, self._scale, self._widest = rows, np.empty((count, n)), np.empty(count)
        _survey(rows, self._scale, self._widest, np.empty((2, n), np.int32), np.empty((3, n), dtype), np.empty((4, n)))
        self._factors = Factors(pattern, rows.values, are_symmetric)
        self._condition: Array | None = None

    def solve(self, b: Array, unit: Tolerances) -> Checked:
        """For b of shape (matrices, right-hand sides, n). `unit` has the tolerances for a b of norm 1."""
        sides, n = b.shape[1:]
        with np.errstate(all="ignore"):
            if self._condition is None:  # the probe rides along
                s = draws(0, n, b.dtype)
                b = np.concatenate([b, (with_constant_part(s, float(s.real.mean()), n) / self._scale)[:, None]], axis=1)
            x, r, measures = self._factors.solve(b), np.empty_like(b), np.empty((*b.shape[:2], _MEASURES))
            for step in range(FEW_REFINEMENTS + 1):
                _measure(self._rows, self._scale, b, x, r, measures)
                is_rough = _parts(measures)[0].backward_error[:, :sides] > STABLE
                if step == FEW_REFINEMENTS or not is_rough.any():
                    break
                np.add(x, self._factors.solve(r), out=x, where=is_rough.any(axis=1)[:, None, None])
            if self._condition is None:
                self._condition = _condition(measures[:, sides:], self._widest[:, None])
            return _judged(x[:, :sides], measures[:, :sides], self._condition, unit)


def _parts(measures: Array) -> tuple[Any, Array, Array, Array]:
    """The `Sizes` of the residuals, as arrays; then both norms of b, and that of x."""
    *fields, size, scaled_size, size_of_x = measures.transpose(2, 0, 1)
    return Sizes(*fields), size, scaled_size, size_of_x


def _condition(of_probe: Array, widest: Array) -> Array:
    """As `by_probe` bounds it. Infinite where the probe was not solved."""
    sizes, _, _, length = _parts(of_probe)
    sample = np.maximum(sizes.largest_x, 1.0)
    amplification = np.maximum(np.minimum(length, sample * sample), sample)
    return np.where(sizes.peak + EPSILON * sizes.peak_terms <= PROBE_DEPTH, amplification * widest, math.inf)


def _judged(x: Array, measures: Array, condition: Array, unit: Tolerances) -> Checked:
    sizes, size, scaled_size, _ = _parts(measures)
    condition = condition.repeat(size.shape[1], axis=1)
    residual, scaled_residual = sizes.plain / size, sizes.scaled / scaled_size
    error = 2 * SAMPLE_SAFETY * condition * (sizes.backward_error + ROUNDED_SOLUTION * EPSILON)
    passed = (
        (np.minimum(size, scaled_size) > 1 / _SAFE)
        & (np.maximum(size, sizes.largest_x) < _SAFE)
        & (np.maximum(residual, EPSILON * sizes.terms_plain / size) <= unit.target.plain)
        & (scaled_residual <= unit.target.scaled)
        & (error <= min(SAMPLE_SAFETY / ROW_SAFETY * unit.direct_aim, unit.correction_aim))
        & (condition < SHARPEN_FROM)
    )
    return Checked(x, passed, residual, scaled_residual, sizes.backward_error, error, condition)


@kernel
def _survey(rows: Rows, scale: Array, widest: Array, places: Array, sums: Array, sizes: Array) -> None:
    """`widest` is infinite where a block may float, or a row is far from unit size."""
    labels, leaks = places[1], sizes[2:]
    for m in range(len(widest)):
        own, is_plain = Rows(rows.starts, rows.columns, rows.values[m]), True
        survey_rows(own, places[0], sums[2], scale[m])
        for i in range(len(labels)):
            is_plain &= 1 / _SAFE < scale[m, i] < _SAFE
            scale[m, i], labels[i], sums[1, i], sizes[1, i], leaks[0, i], leaks[1, i] = 1 / scale[m, i], i, 0, 0, 0, 0
        blocks, _, most, _ = survey_lines(
            own.starts, own.columns, own.values, sums[2], scale[m], sums[0], sizes[0], sums[1], sizes[1], labels
        )
        for line in range(2):
            for i in range(len(labels)):
                leaks[line, labels[i]] = max(leaks[line, labels[i]], magnitude(sums[line, i]) / sizes[line, i])
            for block in range(blocks):
                is_plain &= leaks[line, block] > ROUNDED_DATA
        widest[m] = most if is_plain else math.inf


@kernel
def _measure(rows: Rows, scale: Array, b: Array, x: Array, r: Array, measures: Array) -> None:
    for m in range(len(b)):
        for side in range(b.shape[1]):
            given, found, own = b[m, side], x[m, side], measures[m, side]
            sizes = plain_residual(rows.starts, rows.columns, rows.values[m], scale[m], given, found, r[m, side])
            for k in range(len(sizes)):
                own[k] = sizes[k]
            own[8], own[9], own[10] = norm(given), weighted_norm(given, scale[m]), norm(found)
