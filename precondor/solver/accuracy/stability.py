"""Whether substitution with a factorisation is backward stable, and the refinement that makes it so."""

import math
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from precondor.compiled.jit import Array, kernel
from precondor.compiled.sparse import Rows
from precondor.compiled.vectors import EPSILON
from precondor.krylov.equations import FLOOR, WIDE_FLOOR, Iterate, MatrixEquations, Norms
from precondor.matrix.canonical import Matrix
from precondor.solver.block_residual import measure_columns

Substitution = Callable[[Array], Array]
_STABLE = 100 * EPSILON  # the backward error of the worst row, up to which substitution needs no refinement
_VANISHED, _CONTRACTION = 1e-6, 0.1  # of the probe's error: where it ends, and what each step must leave at most
_SIZING_SOLVES = 2  # in one alone, some entries are small by chance
_SETTLING_STEPS = 2  # which clear a null vector of what a perturbed pivot adds to it
_MOST_REFINEMENTS, _USEFUL_GAIN = 20, 0.5
_NO_TARGET = Norms(0.0, 0.0)
_LEAST_COLUMN = 1e-100  # so that the squares of a probe stay finite


class Quality(Enum):
    STABLE = auto()
    APPROXIMATE = auto()  # refinement converges
    USELESS = auto()
    SINGULAR = auto()  # the fault is the matrix's

    @property
    def is_usable(self) -> bool:
        return self in (Quality.STABLE, Quality.APPROXIMATE)


def quality_of(matrix: Matrix, substitute: Substitution) -> Quality:
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        quality = _probe(matrix, substitute, _draws(matrix, random), 1 / _column_sizes(matrix))
        if quality.is_usable:
            return quality
        # The unknowns may differ in size by more than the columns show. Solutions show it.
        sizes = sum(np.abs(substitute(matrix.row_max * _draws(matrix, random))) for _ in range(_SIZING_SOLVES))
        again = _probe(matrix, substitute, _draws(matrix, random), sizes / np.max(sizes))
    return again if again.is_usable else quality


def _draws(matrix: Matrix, random: np.random.Generator) -> Array:
    """None is small, so that every term of every row counts."""
    draws = random.uniform(-1, 1, matrix.n)
    return (draws + np.copysign(1, draws)).astype(matrix.dtype, copy=False)


def _probe(matrix: Matrix, substitute: Substitution, draws: Array, units: Array) -> Quality:
    """Recovers a known x from A·x, by refinement. Where A is singular, a null vector stays behind."""
    known = draws * units
    b = matrix.csr @ known
    x = substitute(b)
    stable = MatrixEquations(matrix, b).measure(x).backward_error <= _STABLE
    error, size = known - x, 1.0
    while not (latest := float(np.abs(error / units).max())) <= _VANISHED:
        if not latest < _CONTRACTION * size:
            return Quality.SINGULAR if _settles_on_null(matrix, substitute, error) else Quality.USELESS
        error, size = error - substitute(matrix.csr @ error), latest
    return Quality.STABLE if stable else Quality.APPROXIMATE


def _settles_on_null(matrix: Matrix, substitute: Substitution, error: Array) -> bool:
    for _ in range(_SETTLING_STEPS):
        error = error - substitute(matrix.csr @ error)
    return MatrixEquations(matrix, np.zeros_like(error)).measure(error).at_floor(_NO_TARGET)


def _column_sizes(matrix: Matrix) -> Array:
    """Once the rows are scaled."""
    sizes = np.full(matrix.n, _LEAST_COLUMN)
    _raise_to_columns(matrix.rows, matrix.row_scale, sizes)
    return sizes


@kernel
def _raise_to_columns(rows: Rows, row_scale: Array, sizes: Array) -> None:
    for i in range(len(row_scale)):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            sizes[rows.columns[k]] = max(sizes[rows.columns[k]], abs(rows.values[k]) * row_scale[i])


def refine_to_floor(matrix: Matrix, substitute: Substitution, b: Array, x: Array) -> bool:
    """Improves x in place. False unless each finite column of b is then solved to rounding level."""
    r, earlier = np.empty_like(b), np.where(np.isfinite(b).all(axis=0) & b.any(axis=0), math.inf, 0.0)
    counted = earlier > 0
    for steps_left in range(_MOST_REFINEMENTS, -1, -1):
        excess = np.array([found.above_floor for found in _measure(matrix, b, x, r)])
        gaining = (excess > FLOOR) & (excess < _USEFUL_GAIN * earlier)
        if not (steps_left and gaining.any()):
            break
        with np.errstate(all="ignore"):
            np.add(x, substitute(r), out=x, where=gaining)
        earlier = np.where(gaining, excess, 0.0)
    return bool((excess[counted] <= WIDE_FLOOR).all())


def _measure(matrix: Matrix, b: Array, x: Array, r: Array) -> list[Iterate]:
    if b.shape[1] == 1:
        return [MatrixEquations(matrix, b.ravel()).measure(x.ravel(), r.ravel())]
    return [each.found for each in measure_columns(matrix, b, x, r)]
