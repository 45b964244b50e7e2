"""Many right-hand sides through a factorisation at once, under the checks that each would get alone.

Only clean successes are settled here. Any other column is left to be solved alone, from the start.
"""

import math
from collections.abc import Iterable

import numpy as np

from precondor.compiled.jit import Array
from precondor.compiled.vectors import EPSILON
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.krylov.residual import exact_residual
from precondor.matrix.canonical import Matrix, times_power_of_two
from precondor.solver.accuracy.check import foreseen_error
from precondor.solver.accuracy.refinement import CONTRACTION, wanted_error
from precondor.solver.block_residual import Measured, by_rows, measure_columns
from precondor.solver.driver import Driver
from precondor.solver.executor import Prepared
from precondor.solver.report import Settled, settled
from precondor.solver.solution import Solution
from precondor.solver.verdict import SAFE_SIZE, Answer, Knowledge, is_clean

_NARROWEST, _WIDEST = 4, 256  # columns
_CHUNK_BYTES = 2**26  # of one array: a block that is wider than this allows gains little, and delays Ctrl-C
_ARRAYS = 7  # that a chunk may need together, the substitution's own included
_WORTH_A_PASS = 0.125  # of the columns: fewer than these are cheaper alone
_MOST_REFINEMENTS, _USEFUL_GAIN = 3, 0.1
_MOST_MEASUREMENTS = 6


def chunk_width(matrix: Matrix, room: float = math.inf) -> int:
    """How many columns to take at a time, with `room` bytes to spare."""
    column = matrix.n * matrix.dtype.itemsize
    return int(min(max(_CHUNK_BYTES / column, 2 * _NARROWEST), _WIDEST, room / (_ARRAYS * column)))


def width_at_once(driver: Driver, remaining: int) -> int:
    """How many of the remaining columns can go through `solve_at_once` now; often none."""
    prepared, executor = driver.routine, driver.executor
    if not (prepared and prepared.system.solve_block):
        return 0
    widest = chunk_width(driver.matrix, executor.memory - prepared.memory - prepared.method.memory)
    return math.ceil(remaining / math.ceil(remaining / widest)) if min(widest, remaining) >= _NARROWEST else 0


def solve_at_once(driver: Driver, b: Array, x: Array, budget: Budget) -> list[Solution | None]:
    """Writes to x, of which each Solution holds a view. None stands for a column that is still to be solved."""
    assert driver.prepared
    budget.logbook.enter(Stage.ITERATION, driver.first.name)
    chunk = _Chunk(driver, driver.prepared, by_rows(b), budget)
    chunk.refine()
    if driver.options.automatic:
        budget.logbook.enter(Stage.CHECK, driver.first.name)
        chunk.estimate_errors()
    x[:] = times_power_of_two(chunk.x, -driver.matrix.exponent) if driver.matrix.exponent else chunk.x
    return [chunk.solution(k, x[:, k]) for k in range(b.shape[1])]


class _Chunk:
    def __init__(self, driver: Driver, prepared: Prepared, b: Array, budget: Budget) -> None:
        self._driver, self._prepared, self._b, self._budget = driver, prepared, b, budget
        matrix, atol = driver.matrix, driver.options.atol
        self.x = self._substitute(b)
        measured = self._measure()
        in_range = abs(matrix.exponent) < math.log2(SAFE_SIZE)
        self._sizes = [size for size, _ in measured]
        # These hold only the columns that are still in hand.
        self._demands = {
            k: driver.options.demands(size, atol)
            for k, size in enumerate(self._sizes)
            if in_range and max(atol, 1 / SAFE_SIZE) < size.plain < SAFE_SIZE
        }
        self._answers: dict[int, Answer] = {}
        self._histories: dict[int, list[float]] = {k: [] for k in self._demands}
        self._arrived: set[int] = set()
        self._take_stock(measured, self._demands)

    def refine(self) -> None:
        """For factors that are only approximate: as `substitute` does, until the tolerance is met."""
        earlier = dict.fromkeys(self._demands, 1 / EPSILON)
        for _ in range(_MOST_REFINEMENTS):
            short = {k: self._answers[k].found for k in earlier if k not in self._arrived}
            earlier = {
                k: found.above_floor
                for k, found in short.items()
                if found.above_floor < _USEFUL_GAIN * earlier[k]
                and not found.at_floor(self._demands[k].stopping_target)
            }
            if not self._is_worth_a_pass(len(earlier)):
                return
            r = np.empty_like(self._b)
            self._measure(r)
            self._add(self._substitute(r), list(earlier))

    def estimate_errors(self) -> None:
        """As `Check` does: foreseen where that is safe, and otherwise measured and corrected."""
        earlier = {}
        for k in sorted(self._arrived):
            found = self._answers[k].found
            if (error := foreseen_error(self._prepared, found, self._demands[k])) is None:
                earlier[k] = math.inf
            else:
                self._answers[k] = Answer(found, Knowledge.ESTIMATED, error)
        for _ in range(_MOST_MEASUREMENTS):
            if not self._is_worth_a_pass(len(earlier)):
                return
            errors = self._substitute(self._exact_residuals(list(earlier)))
            sizes, wanting = np.abs(errors).max(axis=0).tolist(), {}
            for k, before in earlier.items():
                found = self._answers[k].found
                error = sizes[k] / found.largest if found.largest else math.inf
                if wanted_error(self._demands[k]) < error < CONTRACTION * before:
                    wanting[k] = error
                elif error < math.inf:
                    self._answers[k] = Answer(found, Knowledge.ESTIMATED, max(error, EPSILON))
            if earlier := wanting:
                self._add(errors, list(earlier))

    def solution(self, k: int, x: Array) -> Solution | None:
        if k not in self._arrived:
            return None
        answer, size, history = self._answers[k], self._sizes[k], self._histories[k]
        most_steps = self._driver.options.max_iterations
        if not is_clean(answer, self._demands[k], size) or (most_steps is not None and len(history) > most_steps):
            return None
        detail = f"in a block of {self._b.shape[1]}"
        return settled(Settled(answer, size, [1.0, *history]), x, self._prepared.candidate, self._driver.advice, detail)

    def _take_stock(self, measured: list[Measured], columns: Iterable[int]) -> None:
        for k in columns:
            (size, found), target = measured[k], self._demands[k].stopping_target
            self._answers[k] = Answer(found)
            self._histories[k].append(found.norms.plain / size.plain)
            # A residual below its own rounding error proves nothing.
            if found.meets(target) and found.rounding.plain <= target.plain:
                self._arrived.add(k)
            else:
                self._arrived.discard(k)

    def _is_worth_a_pass(self, columns: int) -> bool:
        return columns > _WORTH_A_PASS * self._b.shape[1] and not self._budget.is_overdue

    def _substitute(self, b: Array) -> Array:
        system = self._prepared.system
        assert system.solve_block
        self._budget.work += b.shape[1] * system.product.work
        return by_rows(system.solve_block(b, False))

    def _measure(self, r: Array | None = None) -> list[Measured]:
        return measure_columns(self._driver.matrix, self._b, self.x, r)

    def _exact_residuals(self, columns: list[int]) -> Array:
        rows, residuals = self._driver.matrix.rows, np.zeros(self._b.shape[::-1], self._b.dtype)
        for k, b, x in zip(columns, by_rows(self._b.T[columns]), by_rows(self.x.T[columns]), strict=True):
            residuals[k] = exact_residual(rows, b, x)
        return residuals.T

    def _add(self, changes: Array, columns: list[int]) -> None:
        with np.errstate(all="ignore"):
            np.add(self.x, changes, out=self.x, where=np.isin(np.arange(self.x.shape[1]), columns))
        self._take_stock(self._measure(), columns)
