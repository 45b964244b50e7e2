"""One more right-hand side through a factorisation that has proved itself, as a rule in a single kernel.

Only a clean success is settled here. Any other b takes the usual road from the start.
"""

import contextlib
import math
from typing import Any

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.vectors import EPSILON, norm, weighted_norm
from precondor.cost import clock
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.cost.logbook import Stage
from precondor.errors import Halt
from precondor.krylov.equations import Iterate, MatrixEquations, Norms
from precondor.krylov.iteration import Rules
from precondor.krylov.residual import substitute_and_measure
from precondor.solver.accuracy.check import Check, foreseen_error
from precondor.solver.driver import Driver
from precondor.solver.executor import Prepared
from precondor.solver.options import Options
from precondor.solver.report import Settled, settled
from precondor.solver.solution import Solution
from precondor.solver.verdict import SAFE_SIZE, Answer, Demands, Knowledge, is_clean


def solve_again(driver: Driver, b: Any, options: Options) -> Solution | None:
    prepared, matrix, began = driver.routine, driver.matrix, clock.now()
    if prepared is None or matrix.exponent or options.max_iterations == 0 or options.time_limit == 0:
        return None
    if not (type(b) is np.ndarray and b.shape == (matrix.n,) and b.dtype == matrix.dtype):
        return None
    b = b if b.flags.carray else b.copy()
    x, r = np.empty(matrix.n, b.dtype), np.empty(matrix.n, b.dtype)
    sizes = substitute_and_measure(prepared.system.inverse.handle, *matrix.rows, matrix.row_scale, b, x, r)
    raise_pending()
    plain_b, scaled_b, plain, scaled, plain_terms, scaled_terms, backward_error, largest = sizes
    if not (1 / SAFE_SIZE < plain_b < SAFE_SIZE and options.atol < plain_b and largest + plain_terms < math.inf):
        return None
    if matrix.given is not None:
        np.subtract(b, matrix.given @ x, out=r)
        plain, scaled = norm(r), weighted_norm(r, matrix.row_scale)
    rounding, size = Norms(EPSILON * plain_terms, EPSILON * scaled_terms), Norms(plain_b, scaled_b)
    found, demands = (
        Iterate(x, Norms(plain, scaled), rounding, backward_error, largest),
        options.demands(size, options.atol),
    )
    error = foreseen_error(prepared, found, demands) if options.automatic else None
    answer = Answer(found) if error is None else Answer(found, Knowledge.ESTIMATED, error)
    history, work = [1.0, plain / plain_b], prepared.system.product.work
    if options.automatic and error is None and rounding.plain <= demands.target.plain and found.meets(demands.target):
        budget = Budget.starting_now(options.time_limit)
        answer = _checked(prepared, MatrixEquations(matrix, b), demands, answer, Rules(DEFAULT_STEPS, budget), history)
        work += budget.work
    if not is_clean(answer, demands, size) or len(history) - 1 > (options.max_iterations or DEFAULT_STEPS):
        return None
    driver.count_solve(work)
    solution = settled(Settled(answer, size, history), answer.found.x, prepared.candidate, driver.advice)
    solution.seconds[Stage.ITERATION] = clock.now() - began
    return solution


def _checked(
    prepared: Prepared, equations: MatrixEquations, demands: Demands, answer: Answer, rules: Rules, history: list[float]
) -> Answer:
    """Where the residual cannot foretell the error, that is measured and corrected as usual."""
    check = Check(prepared, equations.aiming_at(demands.target), demands, answer, steps=0, inherited=False)
    with contextlib.suppress(Halt):
        check.run(rules, history)
        return check.answer
    return answer
