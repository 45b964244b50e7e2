"""Runs a Krylov method round by round, until the true residual is small enough or a rule stops it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from precondor.compiled.callback import raise_pending
from precondor.compiled.jit import Array
from precondor.compiled.vectors import weighted_norm
from precondor.cost.budget import SLICE_WORK, Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import FLOOR, ROUNDED_SOLUTION, WIDE_FLOOR, Equations, Iterate, Norms
from precondor.krylov.method import FIRST_BREAKDOWN, GOING, Method
from precondor.krylov.pace import Pace

_LOOK_WORK = 1_000_000  # between two looks at the progress, so that looking costs little
_FEWEST_UNSEEN, _MOST_UNSEEN = 5, 30  # steps between two looks
_PROGRESS = 0.99  # the least that must be gained within a method's patience
_ROUND_PROGRESS = 1 - 1e-9
_RESTART_PROGRESS = 0.5  # a short recurrence that broke down starts afresh only if it had gained this much
_OUT_OF_REACH = 0.03  # of the rounding error: no luck brings a residual this low
_FLOOR_PROGRESS = 0.5
FLOOR_DETAIL = "the tolerance is below what double precision allows"
STOPPED_DETAIL = "the callback asked to stop"
Watch = Callable[[float], None]


class Rules(NamedTuple):
    """`watch(steps still needed)` may raise Halt. `on_step(relative residual)` stops the run by returning True.

    `on_iterate(x)` hears of each cycle of GMRES, and of each step of the other methods.
    """

    max_steps: int
    budget: Budget
    watch: Watch | None = None
    on_step: Callable[[float], object] | None = None
    on_iterate: Callable[[Array], object] | None = None
    max_rounds: float = math.inf

    def require_step(self, taken: int) -> None:
        if taken >= self.max_steps:
            raise Halt(Status.ITERATION_LIMIT, f"all {self.max_steps:,} steps were taken")

    def report_step(self, residual: float) -> None:
        if self.on_step and self.on_step(residual) is True:
            raise Halt(Status.STOPPED, STOPPED_DETAIL)


@dataclass
class Run:
    """The status says why the steps ended. What x is worth is for the solver's verdict to say."""

    best: Iterate
    status: Status = Status.CONVERGED
    detail: str = ""
    history: list[float] = field(default_factory=list)  # the relative residual after each step
    stopped: bool = False  # on the very step on which it arrived

    @property
    def arrived(self) -> bool:
        return self.status in (Status.CONVERGED, Status.ROUNDING_LIMIT)


def arrival(found: Iterate, target: Norms, reduction: float = 0.0) -> Run | None:
    """A finished run, if further steps are needless or useless. The last round cut the residual by `reduction`."""
    if found.meets(target):
        return Run(found)
    stalled = reduction > _FLOOR_PROGRESS and found.norms.plain * _FLOOR_PROGRESS > target.plain
    if found.at_floor(target) and (stalled or target.plain < _OUT_OF_REACH * found.rounding.plain):
        return Run(found, Status.ROUNDING_LIMIT, FLOOR_DETAIL)
    return None


class Iteration:
    """Improves on `start`, which is left as it is. After a run that was abandoned, the next goes on from that step.

    With `weights` it works on ‖weights · r‖ from the first step, and towards the scaled target.
    """

    def __init__(self, equations: Equations, method: Method, start: Iterate, weights: Array | None = None) -> None:
        self._equations, self._method, self._best = equations, method, start
        self._current = start._replace(x=start.x.copy())
        self._spare, self._r = np.empty_like(start.x), equations.b.copy()
        if start.x.any():
            equations.measure(start.x, self._r)
        self.steps = self._rounds = 0
        self._in_round, self._reduction, self._aim = False, 0.0, 0.0
        self._look_every = int(min(max(_LOOK_WORK / method.step_work, _FEWEST_UNSEEN), _MOST_UNSEEN))
        self._weigh(weights, equations.target.plain if weights is None else equations.target.scaled)

    def run(self, rules: Rules) -> Run:
        """The result is never worse than the start."""
        history: list[float] = []
        target = self._equations.target
        try:
            with self._method.team.at_work():
                while self._in_round or not (run := arrival(self._current, target, self._reduction)):
                    self._round(rules, history)
        except Halt as halt:
            run = self._halted(halt)
        run.history = history
        return run

    def _latest(self) -> Array:
        """The next step may overwrite it."""
        if not self._in_round:
            return self._current.x
        self._method.finish(self._current.x, self._spare)
        return self._spare

    def _halted(self, halt: Halt) -> Run:
        target, best = self._equations.target, self._best
        found = [self._current]
        if self._in_round:
            found.append(self._equations.measure(self._latest(), self._r))
            raise_pending()
        for each in found:
            best = each._replace(x=each.x.copy()) if each.beats(best, target) else best
        if best.meets(target):
            return Run(best, stopped=halt.status == Status.STOPPED)
        if halt.status in (Status.STAGNATION, Status.BREAKDOWN) and best.at_floor(target, WIDE_FLOOR):
            return Run(best, Status.ROUNDING_LIMIT, FLOOR_DETAIL)
        if halt.status == Status.STAGNATION and self._method.suspicion():
            return Run(best, Status.BREAKDOWN, self._method.suspicion())
        return Run(best, halt.status, halt.detail)

    def _weigh(self, weights: Array | None, target: float) -> None:
        self._weights, self._target = weights, target
        self._method.weigh(weights)
        self._size = self._current.norms.plain if weights is None else weighted_norm(self._r, weights)
        self._pace = Pace(self._size, self.steps)
        self._mark_size, self._mark_step = self._size, self.steps

    def _weigh_rows_if_due(self) -> None:
        """Once only the scaled check still fails, one weighted norm can meet both."""
        target, current = self._equations.target, self._current
        if self._weights is not None or not current.at_floor(Norms(target.plain, math.inf)):
            return
        if current.norms.scaled <= (scaled := max(target.scaled, FLOOR * current.rounding.scaled)):
            return
        plain = target.plain if current.norms.plain <= target.plain else FLOOR * current.rounding.plain
        self._best = current._replace(x=current.x.copy())
        ratio = plain / scaled if scaled else 1.0
        self._weigh(np.maximum(1.0, self._equations.row_scale * ratio), plain)

    def _round(self, rules: Rules, history: list[float]) -> None:
        if not self._in_round:
            self._weigh_rows_if_due()
            if self._weights is not None and not (self._size and all(self._current.norms)):
                raise Halt(Status.ROUNDING_LIMIT, "the residual is too small for its norm to be taken")
            _check_limits(rules, history)
            if self._rounds >= rules.max_rounds:
                raise Halt(Status.ITERATION_LIMIT, f"all {self._rounds:,} cycles were run")
            self._rounds += 1
            self._aim = max(self._target, ROUNDED_SOLUTION * self._rounding())
            self._method.start(self._r, self._aim)
            self._in_round = True
        try:
            outcome = GOING
            while outcome == GOING:
                _check_limits(rules, history)
                outcome = self._advance(rules, history)
        except Halt as halt:
            if halt.status != Status.ABANDONED:
                self._end_round(rules)
            raise
        promised = self._pace.estimates[-1] / self._size
        self._end_round(rules)
        if not arrival(self._current, self._equations.target, self._reduction):
            self._prepare_next_round(outcome, promised)
            self._look(rules)

    def _rounding(self) -> float:
        """In the norm that the method works on; the smaller guess where rows are weighted."""
        norms, rounding = self._current.norms, self._current.rounding
        if self._weights is None:
            return rounding.plain
        return self._size * min(rounding.plain / norms.plain, rounding.scaled / norms.scaled)

    def _end_round(self, rules: Rules) -> None:
        found = self._equations.measure(self._latest(), self._r)
        self._in_round = False
        raise_pending()
        rules.budget.work += self._method.step_work
        if rules.on_iterate and self._method.monotone:
            rules.on_iterate(found.x)
        size = found.norms.plain
        if self._weights is not None and size < math.inf:
            size = weighted_norm(self._r, self._weights)
        self._reduction = size / self._size
        if self._reduction < 1 or found.meets(self._equations.target):
            self._current, self._spare, self._size = found, self._current.x, size
        self._pace.estimates[-1] = self._size

    def _prepare_next_round(self, outcome: int, promised: float) -> None:
        """Raises Halt if another round would gain nothing."""
        method, reduction = self._method, self._reduction
        if outcome >= FIRST_BREAKDOWN and not method.monotone and not reduction < _RESTART_PROGRESS:
            raise Halt(Status.BREAKDOWN, method.breakdowns[outcome - FIRST_BREAKDOWN])
        changed = method.strengthen(reduction, promised)
        if not (reduction < _ROUND_PROGRESS or changed):
            if outcome >= FIRST_BREAKDOWN:
                raise Halt(Status.BREAKDOWN, method.breakdowns[outcome - FIRST_BREAKDOWN])
            if not math.isfinite(reduction):
                raise Halt(Status.BREAKDOWN, "the iterate overflowed or was not a number")
            cause = "rounding errors undid its gain" if promised < 0.5 else "it gained nothing"
            raise Halt(Status.STAGNATION, f"a whole cycle left the residual where it was: {cause}")
        if not reduction < 1:
            self._equations.measure(self._current.x, self._r)

    def _advance(self, rules: Rules, history: list[float]) -> int:
        method = self._method
        steps = min(
            1 if rules.on_step or rules.on_iterate else self._look_every - self.steps % self._look_every,
            rules.max_steps - len(history),
            max(1, int(SLICE_WORK / method.step_work)),
        )
        buffer = np.empty(steps)
        taken, outcome = method.advance(buffer)
        raise_pending()
        estimates = buffer[:taken].tolist()
        self._pace.estimates += estimates
        self.steps += taken
        history += [estimate / self._equations.size.plain for estimate in estimates]
        rules.budget.work += taken * method.step_work
        if rules.on_iterate and taken and not method.monotone:
            rules.on_iterate(self._latest())
        if taken:
            rules.budget.logbook.steps, rules.budget.logbook.residual = self.steps, history[-1]
            rules.report_step(history[-1])
        if outcome == GOING and self.steps % self._look_every == 0:
            self._look(rules)
        return outcome

    def _look(self, rules: Rules) -> None:
        # CG's residual may climb for long while its error falls, so a short recurrence gets as long again.
        patience = max(self._method.patience, 0 if self._method.monotone else self._mark_step)
        if (least := min(self._pace.estimates[-self._look_every :])) < _PROGRESS * self._mark_size:
            self._mark_size, self._mark_step = least, self.steps
        elif (idle := self.steps - self._mark_step) >= patience:
            raise Halt(Status.STAGNATION, f"the residual fell by less than 1% in {idle:,} steps")
        if rules.watch and (needed := self._pace.steps_needed(self._aim)) is not None:
            rules.watch(needed)


def _check_limits(rules: Rules, history: list[float]) -> None:
    rules.require_step(len(history))
    rules.budget.spend(0)
