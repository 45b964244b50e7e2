"""A small system's first factorisation: SciPy's SuperLU, which needs no compiling and no advice.

An exactly zero pivot can crash SuperLU, so it factorises a matrix with slightly jittered entries. One step of
refinement takes that out again.
"""

import functools
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from precondor.advisor.recommend import SMALL_ENTRIES
from precondor.compiled.jit import Array, strict_kernel
from precondor.compiled.sparse import Rows
from precondor.core.backend import Prepared
from precondor.core.options import Options
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.errors import Halt, Status
from precondor.factor.superlu import jitter, scipy_splu
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.candidates import CANDIDATES, candidate

_MOST_ROWS, _MOST_COLUMNS = 1000, 8  # with more, it saves less than an attempt in vain would cost
_LEAST_TIME_LIMIT = 1.0  # seconds: SuperLU cannot be interrupted
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "lu_symmetric": {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.01, "options": {"SymmetricMode": True}},
    "lu": {"permc_spec": "COLAMD", "diag_pivot_thresh": 0.1},
}
_NOISE = jitter(SMALL_ENTRIES, 2e-13)
_FREE = -1


@dataclass(kw_only=True)
class SmallFactors(Prepared):
    lu: Any  # of the transpose, so that the pivots do not depend on the equations' units
    step_work = held_bytes = 0.0
    note = "by SuperLU, since the system is small"

    def substitute(self, r: Array, budget: Budget, adjoint: bool = False) -> Array:
        x: Array = self.lu.solve(r.conj()).conj() if adjoint else self.lu.solve(r, "T")
        return x

    def iteration(self, *_: Any) -> NoReturn:
        raise Halt(Status.STAGNATION, "refinement did not converge")


def small_factors(matrix: Matrix, columns: int, options: Options, budget: Budget) -> SmallFactors | None:
    (starts, indices, values), n = matrix.rows, matrix.n
    if n > _MOST_ROWS or matrix.nnz >= SMALL_ENTRIES or columns > _MOST_COLUMNS or not is_plain(options):
        return None
    budget.logbook.enter(Stage.SETUP)
    name = "lu_symmetric" if np.count_nonzero(matrix.diagonal) == n else "lu"
    # A structurally singular matrix crashes SuperLU too.
    if name == "lu" and not _can_be_matched(matrix.rows, matrix.diagonal, np.full((5, n), _FREE)):
        return None
    transposed = object.__new__(sp.csc_array)  # SciPy's constructor takes as long as a small factorisation
    vars(transposed).update(_empty(n), indptr=starts.view(np.int32), indices=indices.view(np.int32))
    transposed.data = values * _NOISE[: matrix.nnz]
    try:
        # Narrow panels save a fifth of the time at this size.
        lu = scipy_splu(transposed, relax=1, panel_size=1, **_ARGUMENTS[name])
    except RuntimeError:
        return None
    return SmallFactors(candidate=candidate(name), complete=True, jittered=True, lu=lu)


def is_plain(options: Options) -> bool:
    """Whether nothing was asked for that only our own candidates honour."""
    return (
        options.names is CANDIDATES
        and options.policy == "time"
        and options.restart is options.max_iterations is options.memory_limit is options.block_size is None
        and options.callback is None
        and options.settings is options.model is None
        and (options.time_limit is None or options.time_limit >= _LEAST_TIME_LIMIT)
        and not options.advisor.url
    )


@functools.lru_cache(maxsize=64)
def _empty(n: int) -> dict[str, Any]:
    empty = sp.csc_array((n, n))
    empty.has_canonical_format = True
    return dict(vars(empty))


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
