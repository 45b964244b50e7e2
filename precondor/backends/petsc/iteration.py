"""One of PETSc's solvers as the solve loop sees it. PETSc only ever solves for a correction, from a true residual."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from precondor.backends.petsc import costs
from precondor.backends.petsc.krylov import INDEFINITE, Krylov
from precondor.compiled.jit import Array
from precondor.core.backend import Prepared
from precondor.core.thresholds import CONTRACTION
from precondor.cost.budget import Budget
from precondor.errors import Halt, Status
from precondor.krylov.equations import WIDE_FLOOR, Iterate, MatrixEquations
from precondor.krylov.iteration import FLOOR_DETAIL, Rules, Run, arrival
from precondor.krylov.pace import Pace

_MARGIN = 0.3  # by which a later round aims past the target
_DEEPEST = 1e-13  # no one round is asked to reduce a residual further


@dataclass(kw_only=True)
class PetscPrepared(Prepared):
    krylov: Krylov
    is_indefinite: bool = False  # as CG has found
    held_bytes, is_frugal = 0.0, True
    _ahead: list[Array] = field(default_factory=list)  # a right-hand side that rode along, and its solution

    @property
    def step_work(self) -> float:
        return costs.step_work(self.krylov.plan, self.krylov.operand.traits)

    def foresee(self, r: Callable[[], Array]) -> None:
        self._ahead = [r()] if self.krylov.is_mumps else []

    def substitute(self, r: Array, budget: Budget, adjoint: bool = False) -> Array:
        ahead, self._ahead = self._ahead, []
        if len(ahead) == 2 and not (adjoint or self.krylov.operand.ranks.any(not np.array_equal(ahead[0], r))):
            return ahead[1]
        budget.work += self.step_work
        if len(ahead) != 1 or adjoint:
            self._ahead = ahead
            return self.krylov.run(r, lambda share: False, adjoint).change
        x, y = self.krylov.substitute_columns([r, *ahead])
        self._ahead = [*ahead, y]
        return x

    def iteration(self, equations: MatrixEquations, start: Iterate, weights: Array | None = None) -> "KspIteration":
        return KspIteration(self, equations, start)


class KspIteration:
    """A KSP cannot pause, so after a run that was abandoned the next begins anew from its x."""

    def __init__(self, prepared: PetscPrepared, equations: MatrixEquations, start: Iterate) -> None:
        self._prepared, self._equations, self._best = prepared, equations, start
        self.steps = 0

    def run(self, rules: Rules) -> Run:
        target, history, reduction, halt = self._equations.target, list[float](), 0.0, None
        while not (run := arrival(before := self._best, target, reduction)):
            if halt is None and reduction > CONTRACTION:
                halt = Halt(Status.STAGNATION, "the true residual stopped falling")
            if halt:
                is_floor = halt.status in (Status.STAGNATION, Status.BREAKDOWN) and before.at_floor(target, WIDE_FLOOR)
                run = (
                    Run(before, Status.ROUNDING_LIMIT, FLOOR_DETAIL)
                    if is_floor
                    else Run(before, halt.status, halt.detail)
                )
                break
            after, halt = self._round(rules, history)
            reduction = min(new / old for new, old in zip(after.norms, before.norms, strict=True) if old)
            # The residual of CG may rise while its error falls.
            is_on_its_way = halt and halt.status == Status.ABANDONED and self._prepared.candidate.method.symmetric
            if after.beats(before, target) or (is_on_its_way and after.norms.plain < math.inf):
                self._best = after
            else:
                reduction = 1.0
        run.history, run.stopped = history, halt is not None and halt.status == Status.STOPPED
        return run

    def _round(self, rules: Rules, history: list[float]) -> tuple[Iterate, Halt | None]:
        equations, before, prepared, pace = self._equations, self._best, self._prepared, Pace(1.0)
        try:
            rules.require_step(len(history))
            rules.budget.spend(0)
        except Halt as limit:
            return before, limit.with_traceback(None)
        r = equations.b.copy()
        if before.largest:
            equations.measure(before.x, r)
        plain, scaled = (
            max(each[:2]) / each[2] for each in zip(equations.target, before.rounding, before.norms, strict=True)
        )
        aim = _MARGIN * min(plain, scaled) if self.steps else plain if plain < 1 else scaled
        aim, unit, step_work = (
            min(max(aim, _DEEPEST), _MARGIN),
            before.norms.plain / equations.size.plain,
            prepared.step_work,
        )

        def on_step(share: float) -> bool:
            self.steps += 1
            history.append(share * unit)
            pace.estimates.append(share)
            rules.budget.work += step_work
            rules.report_step(history[-1])
            if share <= aim:
                return True
            rules.require_step(len(history))
            rules.budget.spend(0)
            if rules.watch and (needed := pace.steps_needed(aim)) is not None:
                rules.watch(needed)
            return False

        change, halt = prepared.krylov.run(r, on_step)
        after = equations.measure_sum(before.x, change)
        if len(pace.estimates) == 1 and not halt:  # a substitution reports no step
            self.steps += 1
            history.append(math.nan)
        if history:
            history[-1] = after.norms.plain / equations.size.plain
        prepared.is_indefinite |= halt is not None and halt.detail == INDEFINITE
        return after, halt
