"""Cheap signs that a small residual may hide a large error.

The error is A⁻¹r, so it hides in modes that A shrinks far more than the others. One pass over A says whether there
is room for such modes, and so whether a probe is worth its cost.
"""

import math
from typing import NamedTuple

import numpy as np

from precondor.compiled.hints import opaque
from precondor.compiled.jit import Array, sparse_kernel, unsigned
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON
from precondor.matrix.canonical import Matrix

_NOISE = 64 * EPSILON  # of a row's size: what assembly leaves of a zero
_NULL_ROWS = 2 * EPSILON
_FAINT, _FAINT_SHARE = 1e-5, 0.01  # row sums that are nearly zero, and the share of rows at which they count
_BALANCED_SHARE = 0.5  # of rows that sum to zero, from which A is taken for an elliptic operator
_USUAL_CONTRAST = 30  # between the entries of one stencil
_BENDING = 1e3  # what slender parts and near incompressibility may add to an elliptic operator's diffusion time
UNKNOWN_CONDITION = 1e16  # so that even a residual at rounding level is not enough


class Signs(NamedTuple):
    """Each row is measured against its largest entry."""

    n: int
    least_margin: float  # by which a diagonal entry outweighs the rest of its row
    mean_margin: float
    mean_sum: float  # of the rows' sums, in magnitude
    balanced: float  # the share of rows that sum to zero
    faint: float  # the share whose sum or margin is nearly zero
    weakest: float  # coupling
    spread: float  # of the sizes of the rows, or of the columns if that is more
    drift: float  # by how much a column that should balance does not: flow that gathers in wells

    @property
    def annihilates_constants(self) -> bool:
        return self.balanced == 1 and self.mean_sum <= _NULL_ROWS


def signs_of(matrix: Matrix) -> Signs:
    n, scale = matrix.n, matrix.row_scale
    spread, drift = float(scale.max() / scale.min()), 0.0
    if not matrix.traits.hermitian:
        sums, sizes = np.zeros(n, matrix.dtype), np.zeros(n)
        sum_columns(matrix.rows, sums, sizes)
        sizes = sizes.clip(1e-300)
        spread = max(spread, float(sizes.max()) / float(sizes.min()))
        drift = float((-sums.real * np.sign(matrix.diagonal.real) / sizes).max())
    return survey_rows(matrix.rows, matrix.diagonal, scale)._replace(spread=spread, drift=drift)


def plausible_condition(signs: Signs) -> float:
    """How far the scaled A might shrink a vector, for all that the signs show."""
    bound = 1 / signs.least_margin if signs.least_margin > _NOISE else math.inf  # Varah, 1975
    gathers = signs.drift * signs.n ** (2 / 3) > 1
    dominant = signs.least_margin > -_NOISE
    anchoring = signs.mean_margin if dominant else signs.mean_sum
    if gathers or signs.faint > _FAINT_SHARE or anchoring <= _NOISE:
        return min(bound, UNKNOWN_CONDITION * signs.spread)
    diffusion_time = anchoring**-2  # a walk must cross about 1 / anchoring cells to reach an anchored row
    if dominant:
        return min(bound, diffusion_time * max(max(signs.spread, 1 / signs.weakest) / _USUAL_CONTRAST, 1))
    if signs.balanced > _BALANCED_SHARE:
        return _BENDING * diffusion_time * signs.spread
    return UNKNOWN_CONDITION * signs.spread


@sparse_kernel
def survey_rows(rows: Rows, diagonal: Array, scale: Array) -> Signs:
    """Leaves `spread` and `drift` at the values that give no warning."""
    starts, _, values = rows
    n, least_margin, margins, sums, balanced, faint, weakest = len(scale), math.inf, 0.0, 0.0, 0, 0, 1.0
    for i in range(n):
        k, end = unsigned(starts[i]), unsigned(starts[i + 1])
        row_sum, size, least, noise = values.dtype.type(0), 0.0, math.inf, _NOISE / scale[i]
        while k < end:
            entry = abs(values[k])
            row_sum, size = row_sum + values[k], size + entry
            least = entry if noise < entry < least else least
            k = opaque(k + unsigned(1))
        excess, margin = abs(row_sum) * scale[i], (2 * abs(diagonal[i]) - size) * scale[i]
        least_margin, weakest = min(least_margin, margin), min(weakest, least * scale[i])
        margins, sums = margins + margin, sums + excess
        balanced += excess <= _NOISE
        faint += _NOISE < excess < _FAINT or _NOISE < margin < _FAINT
    return Signs(n, least_margin, margins / n, sums / n, balanced / n, faint / n, weakest, 1.0, 0.0)


@sparse_kernel
def sum_columns(rows: Rows, sums: Array, magnitudes: Array) -> None:
    for k, j in enumerate(rows.columns):
        sums[j] += rows.values[k]
        magnitudes[j] += abs(rows.values[k])
