"""Advice and set-ups for a PETSc matrix."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from petsc4py import PETSc

from precondor.advisor.forecast import Forecast
from precondor.advisor.recommendation import Recommendation
from precondor.backends.petsc.equations import SharedEquations
from precondor.backends.petsc.iteration import PetscPrepared
from precondor.backends.petsc.krylov import Krylov
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import Plan, Wishes, distinct_candidates, packages, plan_for, plans_for
from precondor.backends.petsc.preparation import Preparer, allowance_of
from precondor.checks import PETSC
from precondor.compiled.jit import Array
from precondor.core.backend import Backend, Prepared
from precondor.core.cost_estimates import cost_estimates
from precondor.core.null_space import Inconsistency
from precondor.core.options import Options
from precondor.core.scheduler import CostEstimate
from precondor.core.structure import Structure
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.errors import Halt
from precondor.preconditioners.candidates import CANDIDATES, Candidate, candidate

_WITH_NEAR_NULL = 0.3  # of GAMG's iteration and its chance of failure; the labels were timed without those vectors
_FOR_EVER = 1e30  # the work of a set-up that the caller has told us not to repeat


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


class Petsc(Backend):
    """`P` stands in for A in the preconditioners."""

    most_waiting = 1  # a set-up may be as large as A several times

    def __init__(self, operand: Operand, options: Options, wishes: Wishes, P: Any = None) -> None:
        super().__init__(operand.halo.matrix, operand.n, options)
        self.operand, self._wishes, self._P = operand, wishes, P
        self.ranks, self.first, self.has_entries = operand.ranks, operand.first, operand.has_entries
        self._is_own = P is None and operand.has_entries  # so a factorisation is A's
        self._plans: dict[str, Plan] = {}
        self._forecasts: dict[str, float] = {}  # of set-ups, whose work PETSc counts only in MUMPS
        self._renewable: Krylov | None = None  # the last matrix's, of which PETSc keeps what it can
        self._latest: PetscPrepared | None = None
        self._preparer = Preparer(operand, P, wishes.pc)
        self.given_null = self._basis(operand.operator.getNullSpace() or operand.given.getNullSpace())
        self.given_left_null = self._basis(operand.operator.getTransposeNullSpace())
        if self.given_null and not self.given_left_null and operand.traits.hermitian:
            self.given_left_null = self.given_null

    def _basis(self, space: Any) -> tuple[Array, ...]:
        if not space:
            return ()
        constant = np.full(self.matrix.n, 1 / math.sqrt(self.n), self.matrix.dtype)
        return (*[constant] * space.hasConstant(), *(vector.array_r.copy() for vector in space.getVecs()))

    @property
    def ruled_out(self) -> list[str]:  # type: ignore[override]
        is_indefinite = self._latest and self._latest.is_indefinite
        return [name for name, plan in self._plans.items() if is_indefinite and plan.candidate.method.symmetric]

    def equations(self, b: Array) -> SharedEquations:
        return SharedEquations(self.operand, b)

    def survey(self) -> Structure:
        found = self.operand.halo.structure()
        return found if self.has_entries else found.without_proofs()

    def advise(self, solves: int) -> Recommendation:
        return advice_for(self.operand, self.options)

    def cost_estimates(self, advice: Recommendation, solves: int) -> list[CostEstimate]:
        ranked = {each.name: each for each in cost_estimates(advice, self.operand.traits, self.options.rtol, 1, 1)}
        self._plans = plans_for(ranked, self._wishes, self.operand.traits)
        self._forecasts = {name: ranked[plan.ranked_as].setup for name, plan in self._plans.items()}
        return [
            ranked[plan.ranked_as]._replace(name=name, exact=plan.exact, analysis=math.inf)
            for name, plan in self._plans.items()
        ]

    def candidate(self, name: str) -> Candidate:
        if name not in self._plans:
            plan = plan_for(name, self._wishes, self.settings.parameters if self.settings else {}, self.operand.traits)
            self._plans[name] = self._plans[plan.candidate.name] = plan
        return self._plans[name].candidate

    def set_up(
        self, name: str, budget: Budget, limit: float = math.inf, held: float = 0.0, solves: float = math.inf
    ) -> PetscPrepared:
        plan, preparer, began = self._plans[name], self._preparer, self._preparer.work
        budget.logbook.enter(Stage.SETUP, name)
        self._latest = None
        PETSc.garbage_cleanup(self.operand.aij.comm)
        try:
            krylov = self._renewed(name) or preparer.set_up(
                plan if self._is_own else plan.iterating(),
                allowance_of(limit, budget, self.options.memory_limit, self.operand.ranks),
                plan.exact and any(self.null_spaces[:2]),
            )
        finally:
            budget.work += (work := preparer.work - began)
        budget.work += 0.0 if work else self._forecasts.get(name, 0.0)
        work = work or self._forecasts.get(name, 0.0)
        complete = plan.exact and self._is_own
        self._latest = PetscPrepared(candidate=plan.candidate, complete=complete, setup_work=work, krylov=krylov)
        return self._latest

    def _renewed(self, name: str) -> Krylov | None:
        krylov, self._renewable = self._renewable, None
        if krylov is None or krylov.plan.candidate.name != name or krylov.is_reused:
            return None
        try:
            krylov.set_up(self.operand, self._P)
        except Halt:
            return None
        return krylov

    def inconsistency(self, b: Array, budget: Budget) -> Inconsistency | None:
        """The null vectors of a Hermitian A are those of its transpose."""
        right = self.null_spaces.right
        if not (right and self.has_entries and self.operand.traits.hermitian):
            return None
        return Inconsistency(b - right.without(b), "A is singular to working precision, and b lies outside its range")

    def inherit(self, earlier: Self) -> None:
        super().inherit(earlier)
        self._renewable = earlier._latest.krylov if earlier._latest else None

    def adopt(self, earlier: Prepared) -> Prepared:
        """Whatever it costs."""
        assert isinstance(earlier, PetscPrepared)
        earlier.krylov.reuse_for(self.operand)
        self._latest = dataclasses.replace(earlier, stale=True, probed=False, setup_work=_FOR_EVER, life=None)
        return self._latest
