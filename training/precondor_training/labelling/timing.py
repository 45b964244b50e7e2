"""Times one candidate on one matrix, with the code that the solver itself runs."""

import functools
import time
import warnings

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.errors import Halt, Status
from precondor.krylov.iteration import Rules
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.candidates import candidate
from precondor.solver.course import Course, plain_task
from precondor.solver.executor import Executor
from precondor.solver.options import Options
from precondor.solver.solve import solve
from precondor.solver.verdict import VERDICTS
from precondor_training.labelling.table import Timing

RTOL = 1e-8
_MEMORY = 8 * 2**30
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.MEMORY_LIMIT)


def standard_rhs(A: sp.csr_array) -> Array:
    """b = A·x, for a seeded x uniform in (0.5, 1.5)."""
    b: Array = A @ np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0])
    return b


def time_candidate(matrix: Matrix, b: Array, name: str, limit: float, steps: int = DEFAULT_STEPS) -> Timing:
    """As a named preconditioner; and from there on until the scaled check holds, as the automatic solver goes on."""
    executor = Executor(matrix, Options(RTOL, preconditioner=name, threads=1, memory_limit=_MEMORY, service=""))
    task = plain_task(matrix, b, RTOL)
    equations, budget = task.equations, Budget.starting_now(limit)
    start, began = equations.at_zero(), time.perf_counter()
    try:
        prepared = executor.set_up(candidate(name), budget, solves=1)
    except Halt as halt:
        return Timing(
            candidate=name,
            status=halt.status,
            lower_bound=halt.status in _LIMITS,
            setup_seconds=time.perf_counter() - began,
            limit_seconds=limit,
        )
    ready = time.perf_counter()
    outcome = verified = Course(executor, prepared, task, start).advance(Rules(steps, budget))
    ended, found = time.perf_counter(), outcome.answer.found
    if outcome.status == Status.INACCURATE:
        strict = task._replace(equations=equations.aiming_at(task.demands.target))
        verified = Course(executor, prepared, strict, found).advance(Rules(steps, budget))
    return Timing(
        candidate=name,
        # A label's status speaks of the plain residual alone, and `verified_seconds` of the scaled check.
        status=Status.CONVERGED if outcome.status in VERDICTS else outcome.status,
        lower_bound=outcome.status in _LIMITS,
        setup_seconds=ready - began,
        iteration_seconds=ended - ready,
        steps=len(outcome.history),
        residual=found.norms.plain / equations.size.plain,
        scaled_residual=found.norms.scaled / equations.size.scaled,
        verified_seconds=(ended if verified is outcome else time.perf_counter()) - began
        if verified.status in (Status.CONVERGED, Status.ROUNDING_LIMIT)
        else None,
        limit_seconds=limit,
    )


def likely_order(matrix: Matrix, b: Array) -> list[str]:
    """The candidates that apply: first the one with which the solver ends, then the rest as it ranks them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        limit = 2.0 + 1e-5 * matrix.nnz
        solution = solve(matrix, b, time_limit=limit, threads=1, service="", raise_on_failure=False)
    assert solution.recommendation
    winner = solution.attempts[-1].candidate
    return sorted(solution.recommendation.ranking, key=lambda name: name != winner)


def warm_up(name: str, dtype: object, block_size: int) -> None:
    """Compiles or loads the candidate's kernels, so that no timing includes that."""
    if candidate(name).preconditioner.exact:
        warm_up("none", dtype, 1)  # for the refinement that a harder matrix may need
    for shape in ((70, 70), (14, 14, 14)):
        lines = [sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(m, m)) for m in shape]
        A = sp.kron(functools.reduce(sp.kronsum, lines), np.eye(block_size) + 0.1, "csr")
        A = A + sp.diags_array(np.r_[1e12, np.zeros(A.shape[0] - 1)])
        pins = sp.eye_array(70 * block_size, A.shape[0], k=block_size)
        saddles = [sp.block_array([[A, pins.T], [sign * pins, None]]) for sign in (1, -1)]
        for system in (A, *saddles) if block_size == 1 else (A,):
            matrix = as_matrix(system.astype(dtype))
            time_candidate(matrix, standard_rhs(matrix.csr), name, 600.0, 90)
