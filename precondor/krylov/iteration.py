"""Runs a Krylov method round by round, until the true residual is small enough or a rule stops it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.operator import Operator
from precondor.compiled.vectors import weighted_norm
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import Equations, Iterate, satisfies
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, Method

_LOOK_WORK = 1_000_000  # between two looks at the progress, so that looking costs little
_PROGRESS = 0.99  # the least that must be gained within a method's patience
_ROUND_PROGRESS = 1 - 1e-9
_RESTART_PROGRESS = 0.1  # a short recurrence that broke down starts afresh only if it had gained this much


@dataclass
class Rules:
    """`watch(estimates, target)` may raise Halt. `on_step(relative residual)` stops the run by returning True.

    `on_iterate(x)` hears of each cycle of GMRES, and of each step of the other methods.
    """

    max_steps: int
    budget: Budget
    watch: Callable[[list[float], float], None] | None = None
    on_step: Callable[[float], object] | None = None
    on_iterate: Callable[[Array], object] | None = None
    max_rounds: float = math.inf


@dataclass
class Run:
    best: Iterate
    status: Status = Status.CONVERGED
    detail: str = ""
    needs: float = 0.0
    history: list[float] = field(default_factory=list)  # the relative residual after each step


def iterate(equations: Equations, method: Method, start: Iterate, rules: Rules) -> Run:
    """Improves on `start`, which is left as it is. The result is never worse than it."""
    loop = _Loop(equations, method, start, rules)
    run = loop.run
    try:
        with method.team.at_work():
            while not satisfies(loop.current.norms, equations.target):
                loop.next_round()
    except Halt as halt:
        run.status, run.detail, run.needs = halt.status, halt.detail, halt.needs
        if halt.status == Status.STAGNATION and method.suspicion():
            run.status, run.detail = Status.BREAKDOWN, method.suspicion()
    if loop.current.beats(run.best, equations.target):
        run.best = loop.current
    if satisfies(run.best.norms, equations.target):
        run.status, run.detail = Status.CONVERGED, ""
    return run


def solve_directly(equations: Equations, inverse: Operator, start: Iterate) -> Run | None:
    """One application of an exact inverse, if that is enough. A step of GMRES would apply it twice."""
    r = equations.b.copy()
    if start.norms != equations.size or start.x.any():
        equations.residual(start.x, r)
    x = inverse(r)
    raise_pending()
    x += start.x
    norms = equations.residual(x, r)
    if satisfies(norms, equations.target):
        return Run(Iterate(x, norms), history=[norms.plain / equations.size.plain])
    return None


class _Loop:
    def __init__(self, equations: Equations, method: Method, start: Iterate, rules: Rules) -> None:
        self.equations, self.method, self.rules = equations, method, rules
        self.run = Run(start)
        self.current = Iterate(start.x.copy(), start.norms)
        self._spare, self._r = np.empty_like(start.x), equations.b.copy()
        if start.norms != equations.size or start.x.any():
            equations.residual(start.x, self._r)
        self._weights: Array | None = None
        self._rounds = 0
        method.weigh(None)
        self._measure_from(start.norms.plain, equations.target.plain)
        self._look_every = int(min(max(_LOOK_WORK / method.step_work, 5), 30))
        self._buffer = np.empty(1 if rules.on_step or rules.on_iterate else self._look_every)

    def _measure_from(self, size: float, target: float) -> None:
        self._size, self._target, self._estimates = size, target, [size]
        self._mark_size, self._mark_step = size, len(self.run.history)

    def next_round(self) -> None:
        equations, method = self.equations, self.method
        if self._weights is None and self.current.norms.plain <= equations.target.plain:
            self._weigh_rows()
        self._check_limits()
        if self._rounds >= self.rules.max_rounds:
            raise Halt(Status.ITERATION_LIMIT, f"all {self._rounds:,} cycles were run")
        self._rounds += 1
        method.start(self._r, self._target)
        halt, outcome = None, GOING
        try:
            while (outcome := self._advance()) == GOING:
                self._check_limits()
        except Halt as caught:
            halt = caught
        method.finish(self.current.x, self._spare)
        norms = equations.residual(self._spare, self._r)
        raise_pending()
        self.rules.budget.work += method.step_work
        if self.rules.on_iterate and method.monotone:
            self.rules.on_iterate(self._spare)
        size = norms.plain if self._weights is None else weighted_norm(self._r, self._weights)
        reduction, promised = size / self._size, self._estimates[-1] / self._size
        if reduction < 1 or satisfies(norms, equations.target):
            self.current, self._spare, self._size = Iterate(self._spare, norms), self.current.x, size
            self._estimates[-1] = size
        if halt:
            raise halt
        if satisfies(norms, equations.target):
            return
        if outcome >= FIRST_BREAKDOWN and not method.monotone and not reduction < _RESTART_PROGRESS:
            raise Halt(Status.BREAKDOWN, method.breakdowns[outcome - FIRST_BREAKDOWN])
        changed = method.strengthen(reduction, promised)
        if not (reduction < _ROUND_PROGRESS or changed):
            if outcome >= FIRST_BREAKDOWN:
                raise Halt(Status.BREAKDOWN, method.breakdowns[outcome - FIRST_BREAKDOWN])
            if not math.isfinite(size):
                raise Halt(Status.BREAKDOWN, "the iterate overflowed or was not a number")
            cause = "rounding errors undid its gain" if promised < 0.5 else "it gained nothing"
            raise Halt(Status.STAGNATION, f"a whole cycle left the residual where it was: {cause}")
        if not reduction < 1:
            equations.residual(self.current.x, self._r)
            self._estimates[-1] = self._size
        self._look()

    def _weigh_rows(self) -> None:
        """Only the scaled check still fails. Below the target, this one norm meets both checks."""
        target = self.equations.target
        self.run.best = Iterate(self.current.x.copy(), self.current.norms)
        ratio = target.plain / target.scaled if target.scaled else 1.0
        self._weights = np.maximum(1.0, self.equations.row_scale * ratio)
        self.method.weigh(self._weights)
        self._measure_from(weighted_norm(self._r, self._weights), target.plain if target.scaled else 0.0)

    def _advance(self) -> int:
        history, rules = self.run.history, self.rules
        steps = min(
            self._look_every - len(history) % self._look_every,
            rules.max_steps - len(history),
            max(1, int(SLICE_WORK / self.method.step_work)),
        )
        taken, outcome = self.method.advance(self._buffer[:steps])
        raise_pending()
        estimates = self._buffer[:taken].tolist()
        self._estimates += estimates
        history += [estimate / self.equations.size.plain for estimate in estimates]
        rules.budget.work += taken * self.method.step_work
        if rules.on_iterate and taken and not self.method.monotone:
            self.method.finish(self.current.x, self._spare)
            rules.on_iterate(self._spare)
        if rules.on_step and taken and rules.on_step(history[-1]) is True:
            raise Halt(Status.STOPPED, "the callback asked to stop")
        if outcome == GOING and len(history) % self._look_every == 0:
            self._look()
        return outcome

    def _check_limits(self) -> None:
        if len(self.run.history) >= self.rules.max_steps:
            raise Halt(Status.ITERATION_LIMIT, f"all {self.rules.max_steps:,} steps were taken")
        self.rules.budget.spend(0)

    def _look(self) -> None:
        steps = len(self.run.history)
        # CG's residual may climb for long while its error falls, so a short recurrence gets as long again.
        patience = max(self.method.patience, 0 if self.method.monotone else self._mark_step)
        if (least := min(self._estimates[-self._look_every :])) < _PROGRESS * self._mark_size:
            self._mark_size, self._mark_step = least, steps
        elif (idle := steps - self._mark_step) >= patience:
            raise Halt(Status.STAGNATION, f"the residual fell by less than 1% in {idle:,} steps")
        if self.rules.watch:
            self.rules.watch(self._estimates, self._target)
