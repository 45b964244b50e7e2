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

    Your arrays are never changed. Bad input raises `InputError`, and an unsolved system raises `SolveError`.

    Args:
        A: A square SciPy sparse matrix or dense array, with fewer than 2³¹ stored entries. With `approximation`, it
            may be a `LinearOperator`.
        b: Of shape (n,) or (n, k). If it is complex and A is real, its two parts are solved for in turn.
        x0: A first guess, shaped like b.
        rtol: The tolerance on the residual, relative to b.
        atol: The absolute tolerance on the residual.
        preconditioner: "auto" follows the ranking, and switches when a candidate is too slow. A name turns that and
            the check of the error off, and the method is then GMRES(30) unless one is named.
        method: "auto", or the Krylov method for every preconditioner: "gmres", "cg", "bicgstab" or "cbcg".
        candidates: "all", "xabclib" for the paper's six, or a list of names such as "ilu0+cg".
        restart: A fixed restart length for GMRES. By default it adapts.
        max_iterations: Krylov steps for each right-hand side, over all attempts. By default each candidate gets 30,000.
        time_limit: Seconds for the whole call. Columns of b that were not begun by then keep x0, or zeros.
        memory_limit: Bytes beside your own arrays, x included. The default is half of what the process may use.
        policy: "time", "accuracy" for every digit that can be had, "memory", or "stable" for no run-time tuning.
        threads: The most to use. The default is up to eight, and small systems use one.
        block_size: The number of unknowns at each node, where they are numbered node by node.
        near_null: Vectors that A nearly annihilates, such as rigid-body modes, as columns. Multigrid uses them.
        gradient: For the lowest edge elements, the sparse matrix that takes the vertices' values to the edges'.
        null_space: Null vectors of A, as columns. x is made orthogonal to them.
        settings: What `tune` returned, or its file. It excludes a named preconditioner, method or restart.
        model: "default", "paper" or a model folder. If neither this nor a service is named, a small system is
            factorised without advice.
        service: The URL of a service to ask for advice. The default is `PRECONDOR_SERVICE`.
        token: The service's token. The default is `PRECONDOR_TOKEN`.
        callback: Is called with each step's number and relative residual. Returning True stops the solve.
        raise_on_failure: If False, an unsolved system's best `Solution` is returned.
        error_limit: The solver goes on until its bound on the error is below this. The default is 1e5·rtol, but at
            most 0.01. Infinity turns the check off.
        progress: Shows the stage, the candidate and the residual on stderr.
        remember: A file in which to note what won, so that the next solve of a similar system starts there.
        device: One of PyTorch's, such as "cuda", on which the iteration runs. A factorisation stays on the host.
        approximation: An assembled matrix that resembles A. The advice and the preconditioner then come from it, and
            the residual and the check from A.
    """
    options = Options(*_OPTIONS_OF(locals()))
    with begun(options) as budget:
        matrix = system_matrix(A, approximation)
        b, x0 = checked_vectors(b, x0, matrix)
        backend, solves = backend_for(matrix, options), b.size // matrix.n * (1 if b.dtype == matrix.dtype else 2)
        driver = driver_for(backend, b.size // matrix.n, solves, budget)
        solution = solve_vectors(driver, b, x0, budget)
    return delivered(solution, options, budget.logbook)
