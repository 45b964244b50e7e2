"""The one-call solver."""

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

from precondor.advisor.model import ModelName
from precondor.api.vectors import checked_vectors, solve_vectors
from precondor.backends.choice import backend_for
from precondor.backends.native.unadvised import driver_for
from precondor.core.call import begun, delivered
from precondor.core.options import Options
from precondor.core.settings import Settings
from precondor.core.solution import Solution
from precondor.matrix.matrix_free import system_matrix

_OPTIONS_OF = operator.itemgetter(*Options.__dataclass_fields__)


def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-8,
    atol: float = 0.0,
    preconditioner: str = "auto",
    method: str = "auto",
    candidates: str | Iterable[str] = "all",
    restart: int | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    policy: str = "time",
    threads: int | None = None,
    block_size: int | None = None,
    near_null: Any = None,
    gradient: Any = None,
    null_space: Any = None,
    settings: Settings | str | os.PathLike[str] | None = None,
    model: ModelName = None,
    service: str | None = None,
    token: str | None = None,
    callback: Callable[[int, float], object] | None = None,
    raise_on_failure: bool = True,
    error_limit: float | None = None,
    progress: bool = False,
    remember: str | os.PathLike[str] | None = None,
    device: Any = None,
    approximation: Any = None,
) -> Solution:
    """Solves Ax = b until ‖b - Ax‖₂ ≤ max(rtol·‖b‖₂, atol), recomputed from A and b, and x's error is small too.

    A is any square SciPy sparse matrix or dense array; b has shape (n,) or (n, k), and x is shaped like it.
    The caller's arrays are never changed. Bad input raises `InputError`, and an unsolved system `SolveError`.

    Args:
        preconditioner: "auto" follows the ranking and switches when a candidate is too slow. A name turns that
            off, and the method is then GMRES(30) unless one is named.
        method: "auto", or the Krylov method to use with every preconditioner.
        candidates: "all", "xabclib" (the paper's six), or a list of names such as "ilu0+cg".
        restart: a fixed restart length for GMRES.
        max_iterations: Krylov steps for each right-hand side, over all attempts.
        time_limit: seconds for the whole call.
        memory_limit: bytes beside the caller's arrays; by default half of the machine's memory.
        policy: "time", "accuracy" (every digit that can be had), "memory", or "stable" (no run-time tuning).
        threads: the most to use. Small systems use one.
        block_size: the number of unknowns at each node, where they are numbered node by node.
        near_null: vectors that A nearly annihilates, such as rigid-body modes, as columns, for multigrid.
        gradient: for the lowest edge elements, the sparse matrix that takes the vertices' values to the edges'.
        null_space: null vectors of A, as columns. x is made orthogonal to them.
        settings: what `tune` returned, or its file. If they fail, the automatic solver takes over.
        model, service, token: where the advice comes from; see `recommend`.
        callback: called with the step's number and relative residual. Returning True stops the solve.
        raise_on_failure: if False, an unsolved system's best `Solution` is returned.
        error_limit: the automatic solver goes on until `error_estimate` is below it; by default 1e5·rtol, or 0.01
            if that is less.
        progress: shows the stage, the candidate and the residual on stderr.
        remember: a file in which to note what won, so that the next solve of a like system starts there.
        device: one of PyTorch's, such as "cuda", on which the iteration runs. A factorisation stays on the host.
        approximation: where A is a `LinearOperator`, an assembled matrix that resembles it. The advice and the
            preconditioner come from that, and the residual and the check from A.
    """
    options = Options(*_OPTIONS_OF(locals()))
    with begun(options) as budget:
        matrix = system_matrix(A, approximation)
        b, x0 = checked_vectors(b, x0, matrix)
        backend, solves = backend_for(matrix, options), b.size // matrix.n * (1 if b.dtype == matrix.dtype else 2)
        driver = driver_for(backend, b.size // matrix.n, solves, budget)
        solution = solve_vectors(driver, b, x0, budget)
    return delivered(solution, options, budget.logbook)
