"""Times one candidate on one matrix, with the code that the solver itself runs."""

import contextlib
import math
import time
import warnings

from precondor.api.solve import solve
from precondor.backends.native.backend import Native
from precondor.compiled.jit import Array
from precondor.core.attempt import Outcome, RunningAttempt
from precondor.core.options import Options
from precondor.core.verdict import VERDICTS, Answer, Tolerances, is_final, tolerances_for
from precondor.cost import clock
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.cost.logbook import Stage
from precondor.errors import Halt, Status
from precondor.krylov.equations import Norms
from precondor.krylov.iteration import Rules
from precondor.krylov.method import Method
from precondor.matrix.canonical import Matrix
from precondor.preconditioners.base import Setup
from precondor.preconditioners.candidates import candidate
from precondor_training.labelling.table import Look, Timing

RTOL = 1e-8
_LOOK_SPACING, _FOR_EVER = 2, 1e15
_ORDER_LIMITS = 2  # times the limit on a run, for finishing an order
_MEMORY = 8 * 2**30
_LIMITS = (Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.MEMORY_LIMIT)


class _Observer:
    """Notes a look each time that the work has doubled, and keeps the time for that off the run's."""

    def __init__(self, method: Method, budget: Budget) -> None:
        self._method, self._budget, self._began = method, budget, budget.work
        self.looks: list[Look] = []
        self._lost = 0.0

    def now(self) -> float:
        return time.perf_counter() - self._lost

    def __call__(self, steps: float) -> None:
        work, logbook = self._budget.work - self._began, self._budget.logbook
        checking, last = logbook.stage == Stage.CHECK, self.looks[-1] if self.looks else None
        if last is None or work >= _LOOK_SPACING * last.work or checking != last.checking:
            began = time.perf_counter()
            least, most = (_decades(each) for each in self._method.stretches())
            needs = min(steps * self._method.step_work, _FOR_EVER)
            self.looks.append(Look(work, needs, _decades(1 / (logbook.residual or 1.0)), least, most, checking))
            self._lost += time.perf_counter() - began


def _decades(value: float) -> float:
    return round(math.log10(min(max(value, 1e-30), 1e30)), 2) if value == value else 30.0


class _Counting(Budget):
    """Refuses nothing beforehand, and notes what was last foreseen."""

    foreseen = 0.0

    def foresee(self, work: float, purpose: str) -> None:
        self.foreseen = work


def counted_work(matrix: Matrix, name: str, limit: float) -> float:
    """Of a factorisation that is too slow to run. A model that learns only lower bounds takes it for cheap."""
    budget = _Counting(clock.now() + _ORDER_LIMITS * limit)
    with contextlib.suppress(Halt):
        candidate(name).analyse(Setup(matrix, budget, rounded_for=1))
    return budget.work + budget.foreseen


def time_candidate(matrix: Matrix, b: Array, name: str, limit: float) -> Timing:
    """A run during which a kernel was compiled or loaded is made again."""
    while True:
        lost, timing = clock.lost(), _run(matrix, b, name, limit)
        if clock.lost() == lost:
            return timing


def _run(matrix: Matrix, b: Array, name: str, limit: float) -> Timing:
    """As a named preconditioner; then on until the scaled check holds; then through the check of the error."""
    backend = Native(matrix, Options(RTOL, preconditioner=name, threads=1, memory_limit=_MEMORY, service=""))
    equations, budget = backend.equations(b), Budget.starting_now(limit)
    named, automatic = (tolerances_for(equations.size, RTOL, 0.0, each, None) for each in (False, True))
    began = time.perf_counter()
    try:
        prepared = backend.set_up(name, budget, solves=1)
    except Halt as halt:
        ended, is_refused = (
            time.perf_counter(),
            halt.status == Status.TIME_LIMIT and candidate(name).preconditioner.exact,
        )
        work = max(budget.work + halt.needs, counted_work(backend.matrix, name, limit) if is_refused else 0.0)
        return Timing(
            candidate=name,
            status=halt.status,
            lower_bound=halt.status in _LIMITS,
            setup_seconds=ended - began,
            limit_seconds=limit,
            setup_work=work,
            work=work,
        )
    ready, observer = time.perf_counter(), _Observer(prepared.method, budget)
    answer, steps = Answer(equations.at_zero()), 0

    def go_on(target: Norms, tolerances: Tolerances) -> Outcome:
        nonlocal answer, steps
        attempt = RunningAttempt(backend, prepared, equations.aiming_at(target), tolerances, Answer(answer.found))
        attempt.refinement.steps = steps
        reached = attempt.advance(Rules(DEFAULT_STEPS, budget, observer))
        answer, steps = reached.answer, attempt.refinement.steps
        return reached

    outcome = verified = go_on(named.stopping_target, named)
    ended = observer.now()
    if outcome.status == Status.INACCURATE:
        verified = go_on(named.target, named)
    verified_seconds = checked_seconds = None
    if verified.status in (Status.CONVERGED, Status.ROUNDING_LIMIT):
        verified_seconds = (ended if verified is outcome else observer.now()) - began
        budget.deadline += limit
        if is_final(go_on(automatic.target, automatic).answer, automatic):
            checked_seconds = observer.now() - began
    found = outcome.answer.found
    return Timing(
        candidate=name,
        # A label's status speaks of the plain residual alone.
        status=Status.CONVERGED if outcome.status in VERDICTS else outcome.status,
        lower_bound=outcome.status in _LIMITS,
        setup_seconds=ready - began,
        iteration_seconds=ended - ready,
        steps=len(outcome.history),
        residual=found.norms.plain / equations.size.plain,
        scaled_residual=found.norms.scaled / equations.size.scaled,
        verified_seconds=verified_seconds,
        limit_seconds=limit,
        checked_seconds=checked_seconds,
        setup_work=prepared.setup_work,
        work=budget.work,
        looks=observer.looks,
    )


def likely_order(matrix: Matrix, b: Array, limit: float) -> list[str]:
    """The candidates that apply: first the one with which the solver ends, then the rest as it ranks them.

    Empty if the solver shows that b has no solution.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        solution = solve(matrix, b, time_limit=limit, threads=1, service="", raise_on_failure=False)
    if solution.status == Status.INCONSISTENT:
        return []
    assert solution.recommendation
    winner = solution.attempts[-1].candidate if solution.attempts else ""
    return sorted(solution.recommendation.ranking, key=lambda name: name != winner)
