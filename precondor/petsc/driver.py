"""Gets advice for a PETSc matrix, follows it for each right-hand side, and keeps the set-up that won."""

import dataclasses
import math
from typing import Any

import numpy as np
from petsc4py import PETSc

from precondor.advisor.forecast import Forecast
from precondor.advisor.recommendation import Recommendation
from precondor.checks import PETSC
from precondor.compiled.jit import Array
from precondor.cost.budget import DEFAULT_STEPS, Budget
from precondor.cost.logbook import Stage
from precondor.errors import Halt, InputError, Status
from precondor.matrix.canonical import times_power_of_two
from precondor.petsc.contest import Contest, Field
from precondor.petsc.equations import SharedEquations
from precondor.petsc.krylov import Krylov
from precondor.petsc.operand import Operand
from precondor.petsc.plans import Plan, Wishes, distinct_candidates, packages, plan_for, plans_for
from precondor.petsc.preparation import Preparer
from precondor.preconditioners.candidates import CANDIDATES, Candidate, candidate
from precondor.solver.contest import steps_allowed
from precondor.solver.course import Task
from precondor.solver.options import Options
from precondor.solver.outlooks import outlooks_of
from precondor.solver.report import report, unworked
from precondor.solver.scheduler import Outlook
from precondor.solver.solution import Solution
from precondor.solver.story import Story
from precondor.solver.verdict import Answer

_WITH_NEAR_NULL = 0.3  # of GAMG's iteration and its chance of failure; the labels were timed without those vectors
_WORST_GUESS = 1e8


class PetscOptions(Options):
    engine = PETSC


def advice_for(operand: Operand, options: Options) -> Recommendation:
    """Rank 0 asks the model or the service. CG is left out for a matrix that seems indefinite."""
    described = operand.described()
    names = distinct_candidates() if options.names == CANDIDATES else options.names
    if described.seems_indefinite:
        names = tuple(name for name in names if not candidate(name).method.symmetric) or names
    advice = operand.ranks.from_first(lambda: options.advisor.advise_on(described, names, 1, PETSC))
    if operand.given.getNearNullSpace():
        forecasts = dict(advice.forecasts)
        for name in (name for name in forecasts if candidate(name).preconditioner_name == "amg_sa"):
            setup, iteration, failure = forecasts[name]
            forecasts[name] = Forecast(setup, _WITH_NEAR_NULL * iteration, _WITH_NEAR_NULL * failure)
        ranking = sorted(advice.ranking, key=lambda name: forecasts[name].expected_seconds())
        reason = "The matrix has a near-null space, which favours GAMG."
        advice = dataclasses.replace(
            advice, ranking=ranking, forecasts=forecasts, reasons=[reason, *advice.reasons[1:]]
        )
    return dataclasses.replace(advice, _packages=packages())


class Driver:
    """Every method is collective. `P` stands in for A in the preconditioners."""

    empty_lines = ""

    def __init__(
        self, operand: Operand, options: Options, wishes: Wishes, P: Any = None, falls_back: bool = True
    ) -> None:
        self._falls_back = falls_back  # from tuned settings that fail, to the ranking
        self.operand, self.options, self._wishes, self._P = operand, options, wishes, P
        self.advice: Recommendation | None = None
        self._kept: Krylov | None = None
        self._tuned = options.tuned if options.tuned and options.tuned.candidate != "auto" else None
        self._plans: dict[str, Plan] = {}

    @property
    def first(self) -> Candidate:
        return next(iter(self._plans.values())).candidate

    def update(self, operand: Operand, P: Any = None) -> None:
        """For a matrix of the same size. What won last goes first."""
        self.operand, self._P = operand, P

    def solve(self, b: Any, x: Any, budget: Budget, from_x: bool = False) -> Solution:
        """The answer goes to the vector x, and this rank's part of it into the Solution too."""
        ranks = self.operand.ranks
        with ranks.sharing_errors():
            own, guess = self._own_part(b, "b", True), self._own_part(x, "x", from_x)
        budget.logbook.enter(Stage.ADVICE)
        outlooks = self._outlooks()
        budget.logbook.enter(Stage.INPUT)
        if not (largest := float(ranks.max(np.abs(own).max(initial=0.0)))):
            x.set(0.0)
            return unworked(self, np.zeros_like(own), Status.CONVERGED, "b is zero.")
        exponent = math.frexp(largest)[1]
        task = self._task(times_power_of_two(own, -exponent), math.ldexp(self.options.atol, -exponent))
        start = task.equations.measure(times_power_of_two(guess, -exponent)) if from_x else None
        if start is None or not start.norms.plain < _WORST_GUESS * task.equations.size.plain:
            start = task.equations.at_zero()
        story = Story(task, Answer(start), budget, self.first, self.options.max_iterations)
        if self._is_inconsistent(task):
            story.status, story.detail = Status.INCONSISTENT, "part of b lies in the null space of A's transpose"
        elif story.max_steps == 0:
            story.status, story.detail = Status.ITERATION_LIMIT, "no step was allowed"
        else:
            self._run(story, outlooks)
        x.array[:] = answer = times_power_of_two(story.best.found.x, exponent)
        if ranks.any(not np.isfinite(answer).all()):
            raise InputError("x lies outside the range of double precision; scale the system.")
        return report(self, story, answer, start.norms.plain)

    def _own_part(self, vector: Any, name: str, is_read: bool) -> Array:
        if not isinstance(vector, PETSc.Vec):
            raise InputError(f"{name} must be a petsc4py Vec, not {type(vector).__name__}.")
        if vector.getSizes() != (self.operand.count, self.operand.n):
            own, whole = vector.getSizes()
            raise InputError(
                f"{name} has {whole:,} entries, {own:,} of them on rank {self.operand.ranks.rank}, "
                f"where A has {self.operand.n:,} rows and {self.operand.count:,}."
            )
        values: Array = vector.array_r.copy()
        if is_read and not (finite := np.isfinite(values)).all():
            raise InputError(f"{name}[{self.operand.first + finite.argmin()}] is NaN or infinite.")
        return values

    def _task(self, b: Array, atol: float) -> Task:
        equations = SharedEquations(self.operand, b)
        demands = self.options.demands(equations.size, atol)
        singular = bool(self.operand.given.getNullSpace()) or self.operand.signs.annihilates_constants
        return Task(equations.aiming_at(demands.stopping_target), demands, singular)

    def _is_inconsistent(self, task: Task) -> bool:
        operand, b = self.operand, task.equations.b
        space = operand.given.getTransposeNullSpace()
        if not space and task.singular and operand.traits.hermitian:
            space = operand.given.getNullSpace() or PETSc.NullSpace().create(constant=True, comm=operand.aij.comm)
        if not space:
            return False
        rest = b.copy()
        space.remove(operand.vector(rest))
        return task.equations.norms_of(b - rest).plain > task.demands.target.plain

    def _outlooks(self) -> list[Outlook]:
        if self._tuned or not self.options.automatic:
            name, choices = (
                (self._tuned.candidate, self._tuned.parameters) if self._tuned else (self.options.names[0], {})
            )
            plan = plan_for(name, self._wishes, choices)
            self._plans = {plan.candidate.name: plan}
            return [Outlook(plan.candidate.name, 0.0, 1.0)]
        self.advice = self.advice or advice_for(self.operand, self.options)
        ranked = {each.name: each for each in outlooks_of(self.advice, self.operand.traits, self.options.rtol, 1, 1)}
        self._plans = plans_for(ranked, self._wishes)
        if self._P:  # its factors are not A's, so they need an iteration
            exact = (name for name, plan in self._plans.items() if plan.exact)
            iterating = {"ksp_type": "gmres", "ksp_pc_side": "right"}
            self._plans |= {
                name: self._plans[name]._replace(flags=self._plans[name].flags | iterating) for name in exact
            }
        outlooks = [
            ranked[plan.ranked_as]._replace(name=name, exact=plan.exact, analysis=math.inf)
            for name, plan in self._plans.items()
        ]
        kept = self._kept.plan.candidate.name if self._kept else ""
        return sorted(outlooks, key=lambda each: each.name != kept)

    def _run(self, story: Story, outlooks: list[Outlook]) -> None:
        self._renew_kept(story.budget)
        most_steps = steps_allowed(self._tuned) or DEFAULT_STEPS
        preparer = Preparer(self.operand, self._P, self._wishes.pc, story.task.singular)
        contest = Contest(
            Field(self.operand, preparer, self._plans, outlooks, self.options, most_steps), story, self._kept
        )
        self._kept = None
        contest.run()
        is_final = story.task.is_final(story.best)
        self._kept = contest.krylov if is_final else None
        if (
            self._tuned
            and self._falls_back
            and not is_final
            and story.status not in (Status.TIME_LIMIT, Status.STOPPED)
        ):
            self._tuned = None
            if len(story.history) != story.max_steps:
                self._run(story, self._outlooks())

    def _renew_kept(self, budget: Budget) -> None:
        if self._kept and self._kept.operand is not self.operand:
            budget.logbook.enter(Stage.SETUP, self._kept.plan.candidate.name)
            try:
                self._kept.set_up(self.operand, self._P)
            except Halt:
                self._kept = None
