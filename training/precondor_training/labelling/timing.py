"""Times one candidate on one matrix, with the code that the solver itself runs."""

import math
import time

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import Halt, Status
from precondor.krylov.budget import DEFAULT_STEPS, Budget
from precondor.krylov.equations import Iterate, MatrixEquations
from precondor.krylov.method import Plan
from precondor.krylov.iteration import Rules, iterate
from precondor.matrix.canonical import Matrix, as_matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from precondor_training.labelling.table import Timing

RTOL = 1e-8
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.MEMORY_LIMIT)


def standard_rhs(A: sp.csr_array) -> Array:
    """b = A·x, for a seeded x uniform in (0.5, 1.5)."""
    b: Array = A @ np.random.default_rng(0).uniform(0.5, 1.5, A.shape[0])
    return b


def time_candidate(matrix: Matrix, b: Array, name: str, limit: float) -> Timing:
    equations = MatrixEquations(matrix, b, RTOL, 0.0, check_scaled=False)
    start = Iterate(np.zeros_like(b), equations.size)
    budget = Budget.starting_now(limit)
    began = time.perf_counter()
    try:
        chosen = candidate(name)
        method = chosen.method.make(chosen.build(Setup(matrix, budget)), Plan(), budget)
    except Halt as halt:
        return Timing(
            candidate=name,
            status=halt.status,
            lower_bound=halt.status in _LIMITS,
            setup_seconds=time.perf_counter() - began,
            limit_seconds=limit,
        )
    ready = time.perf_counter()
    run = iterate(equations, method, start, Rules(DEFAULT_STEPS, budget))
    ended = time.perf_counter()

    verified = math.nan
    if run.status == Status.CONVERGED:
        strict = MatrixEquations(matrix, b, RTOL, 0.0, check_scaled=True)
        resumed = time.perf_counter()
        if run.best.norms.scaled <= strict.target.scaled:
            verified = ended - began
        elif iterate(strict, method, run.best, Rules(DEFAULT_STEPS, budget)).status == Status.CONVERGED:
            verified = ended - began + time.perf_counter() - resumed
    return Timing(
        candidate=name,
        status=run.status,
        lower_bound=run.status in _LIMITS,
        setup_seconds=ready - began,
        iteration_seconds=ended - ready,
        steps=len(run.history),
        residual=run.best.norms.plain / equations.size.plain,
        scaled_residual=run.best.norms.scaled / equations.size.scaled,
        verified_seconds=None if math.isnan(verified) else verified,
        limit_seconds=limit,
    )


def warm_up(name: str, dtype: object) -> None:
    """Compiles or loads the candidate's kernels, so that no timing includes that."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30))
    penalty = sp.diags_array(np.r_[1e12, np.zeros(899)])
    matrix = as_matrix((sp.kronsum(line, line) + penalty).astype(dtype))
    time_candidate(matrix, standard_rhs(matrix.csr), name, 600.0)
