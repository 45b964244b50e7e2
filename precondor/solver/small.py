"""The short road for a small system: SciPy's SuperLU, which needs no compiling, under the usual verdict.

Only clean successes are settled here. Anything else takes the usual road from the start.

An exactly zero pivot can crash SuperLU, so it factorises a matrix with slightly jittered entries. One step of
refinement takes that out again, and its size shows how far such noise, and so rounding, moves x.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from precondor.advisor.ranking import rank_without_network
from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.advisor.recommendation import Recommendation
from precondor.compiled.jit import Array, strict_kernel
from precondor.compiled.sparse import Rows, csr_of
from precondor.compiled.vectors import EPSILON, norm
from precondor.cost.logbook import LOGGER, Logbook, Stage
from precondor.factor.superlu import jitter
from precondor.krylov.equations import MatrixEquations, Norms
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.candidates import CANDIDATES, candidate
from precondor.solver.accuracy.probe import random_start, vanishes_directly
from precondor.solver.accuracy.refinement import wanted_error
from precondor.solver.columns import together
from precondor.solver.options import Options
from precondor.solver.report import Settled, settled
from precondor.solver.solution import Solution, changed
from precondor.solver.verdict import SAFE_SIZE, Answer, Knowledge, is_clean

_MOST_ROWS, _MOST_COLUMNS = 1000, 8  # with more, it saves less than an attempt in vain would cost
_LEAST_TIME_LIMIT = 1.0  # seconds: SuperLU cannot be interrupted
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "lu_symmetric": {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.01, "options": {"SymmetricMode": True}},
    "lu": {"permc_spec": "COLAMD", "diag_pivot_thresh": 0.1},
}
_JITTER = 2e-13
_NOISE = jitter(SMALL_ENTRIES, _JITTER)
_FREE = -1
_NO_TARGET = Norms(0.0, 0.0)
_DETAIL = "by SuperLU, since the system is small"


class _Factors(NamedTuple):
    name: str
    lu: Any  # of the transpose, so that the pivots do not depend on the equations' units


class _Refined(NamedTuple):
    """A row for each column of b."""

    b: Array
    x: Array
    moved: list[float]  # max|change| in the last step


def solve_small(matrix: Matrix, b: Array, x0: Array | None, options: Options, logbook: Logbook) -> Solution | None:
    """b and x0 are of the matrix's type."""
    if not (_is_small(matrix, b) and _is_plain(options)):
        return None
    logbook.enter(Stage.SETUP)
    factors = _factorised(matrix)
    logbook.enter(Stage.ITERATION)
    if not (factors and (refined := _refined(matrix, factors, b))):
        return None
    logbook.enter(Stage.CHECK)
    own = map(np.ndarray.copy, matrix.rows)  # the caller may change A before looking at the advice
    advice, solutions = functools.partial(_advice, factors.name, len(refined.moved), *own), []
    for k, moved in enumerate(refined.moved):
        equations = MatrixEquations(matrix, refined.b[k])
        size = equations.size
        if not 1 / SAFE_SIZE < size.plain < SAFE_SIZE:
            return None
        demands = options.demands(size, options.atol)
        equations.target = demands.target
        first = size if x0 is None else equations.measure(x0.reshape(matrix.n, -1)[:, k].copy()).norms
        answer = _answer(equations, refined.x[k], moved)
        # A start that is good enough is to come back as it is.
        if not (demands.target.plain < first.plain < math.inf and answer.error <= wanted_error(demands)):
            return None
        if not is_clean(answer, demands, size):
            return None
        clean = Settled(answer, size, [first.plain / size.plain, answer.found.norms.plain / size.plain])
        solutions.append(settled(clean, answer.found.x, candidate(factors.name), advice, _DETAIL))
    LOGGER.info("Took %s %s: %d rows and %d entries.", factors.name, _DETAIL, matrix.n, matrix.nnz)
    if b.ndim == 1:
        return solutions[0]
    x = refined.x.T.copy()
    return together(x, [changed(each, x=x[:, k]) for k, each in enumerate(solutions)])


def solve_small_directly(matrix: Matrix, b: Array) -> Array | None:
    """An x at rounding level, shaped like b."""
    if not (_is_small(matrix, b) and (factors := _factorised(matrix)) and (refined := _refined(matrix, factors, b))):
        return None
    for column, x, moved in zip(*refined, strict=True):
        equations = MatrixEquations(matrix, column)
        if not (1 / SAFE_SIZE < equations.size.plain < SAFE_SIZE and _answer(equations, x, moved).error < 1):
            return None
    return refined.x.T.reshape(b.shape)


def _advice(taken: str, solves: int, *rows: Array) -> Recommendation:
    traits = as_matrix(csr_of(Rows(*rows), len(rows[0]) - 1)).traits
    return rank_without_network(traits, CANDIDATES, solves, taken)


def _is_small(matrix: Matrix, b: Array) -> bool:
    small = matrix.n <= _MOST_ROWS and matrix.nnz < SMALL_ENTRIES and b.size <= _MOST_COLUMNS * matrix.n
    return small and not matrix.exponent


def _is_plain(options: Options) -> bool:
    """Whether nothing was asked for that only the usual road honours or checks."""
    return (
        options.names is CANDIDATES
        and options.policy == "time"
        and options.restart is options.max_iterations is options.memory_limit is options.block_size is None
        and options.near_null is options.null_space is options.callback is None
        and options.settings is options.model is None
        and (options.time_limit is None or options.time_limit >= _LEAST_TIME_LIMIT)
        and not options.advisor.url
    )


def _factorised(matrix: Matrix) -> _Factors | None:
    (starts, columns, values), n = matrix.rows, matrix.n
    name = "lu_symmetric" if np.count_nonzero(matrix.diagonal) == n else "lu"
    # A structurally singular matrix crashes SuperLU too.
    if name == "lu" and not _can_be_matched(matrix.rows, matrix.diagonal, np.full((5, n), _FREE)):
        return None
    transposed = object.__new__(sp.csc_array)  # SciPy's constructor takes as long as a small factorisation
    vars(transposed).update(_empty(n), indptr=starts.view(np.int32), indices=columns.view(np.int32))
    transposed.data = values * _NOISE[: matrix.nnz]
    try:
        # Narrow panels save a fifth of the time at this size.
        return _Factors(name, splu(transposed, relax=1, panel_size=1, **_ARGUMENTS[name]))
    except RuntimeError:
        return None


@functools.lru_cache(maxsize=64)
def _empty(n: int) -> dict[str, Any]:
    empty = sp.csc_array((n, n))
    empty.has_canonical_format = True
    return dict(vars(empty))


def _refined(matrix: Matrix, factors: _Factors, b: Array) -> _Refined | None:
    """Two steps from zero. None unless they also take the last row, a random e with A·e = 0, to zero."""
    n, count = matrix.n, b.size // matrix.n
    shape = count + 1, n
    right, x, r = np.zeros(shape, b.dtype), np.zeros(shape, b.dtype), np.zeros(shape, b.dtype)
    right[:count], x[count], moved, left = b.T, random_start(n, b.dtype), np.empty(count + 1), []
    _step(matrix.rows, right, x, r, r, moved)
    for _ in range(2):
        left.append(_step(matrix.rows, right, x, factors.lu.solve(r.T, "T").T, r, moved))
    return _Refined(right[:count], x[:count], moved.tolist()[:count]) if vanishes_directly(*left) else None


def _answer(equations: MatrixEquations, x: Array, moved: float) -> Answer:
    """The error stays unknown unless the residual is down to its rounding errors."""
    found = equations.measure(x)
    if not (found.largest and found.at_floor(_NO_TARGET)):
        return Answer(found)
    share = moved / found.largest
    return Answer(found, Knowledge.ESTIMATED, max(share * max(EPSILON / _JITTER, share), EPSILON))


@strict_kernel
def _step(rows: Rows, b: Array, x: Array, change: Array, r: Array, moved: Array) -> float:
    """For each row of these arrays: x += change, moved = max|change|, and then r = b - Ax. Gives the last ‖x‖₂."""
    starts, columns, values = rows
    for k in range(len(moved)):
        largest = 0.0
        for i in range(x.shape[1]):
            x[k, i] += change[k, i]
            largest = max(largest, abs(change[k, i]))
        moved[k] = largest
        for i in range(x.shape[1]):
            total = b[k, i]
            for at in range(starts[i], starts[i + 1]):
                total -= values[at] * x[k, columns[at]]
            r[k, i] = total
    return norm(x[-1])


@strict_kernel
def _can_be_matched(rows: Rows, diagonal: Array, scratch: Array) -> bool:
    """Whether each row can have a nonzero column to itself. It compiles in a third of the weighted matching's time."""
    starts, columns, values = rows
    row_of, column_of, came_from, seen_by, queue = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for i in range(len(diagonal)):
        if diagonal[i] != 0:
            row_of[i] = column_of[i] = i
    for root in range(len(diagonal)):
        queue[0], head, tail, goal = root, 0, 1, _FREE
        while column_of[root] == _FREE and goal == _FREE:
            if head == tail:
                return False
            i, head = queue[head], head + 1
            for at in range(starts[i], starts[i + 1]):
                j = columns[at]
                if values[at] != 0 and seen_by[j] != root:
                    seen_by[j], came_from[j] = root, i
                    if row_of[j] == _FREE:
                        goal = j
                    else:
                        queue[tail], tail = row_of[j], tail + 1
        while goal != _FREE:
            i = came_from[goal]
            row_of[goal], column_of[i], goal = i, goal, column_of[i]
    return True
