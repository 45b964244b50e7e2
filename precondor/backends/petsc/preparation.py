"""Sets a plan up within the work that the scheduler allows.

PETSc cannot interrupt a factorisation, nor analyse one apart. But MUMPS stops after its analysis if it has too little
memory, and then tells what the factorisation would take. So a limit on work is passed to it as one on memory.
"""

import math
from typing import Any, NamedTuple

from precondor.backends.petsc import costs
from precondor.backends.petsc.krylov import Krylov
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import Plan
from precondor.backends.petsc.ranks import MpiRanks
from precondor.cost import clock
from precondor.cost.budget import WORK_SECONDS, Budget
from precondor.errors import Halt, Status

_ORDER, _MEMORY, _NULL_PIVOTS = "mat_mumps_icntl_7", "mat_mumps_icntl_23", "mat_mumps_icntl_24"
_MINIMUM_FILL = "2"
_NO_ROOM, _ZERO_PIVOT = (-19, -9), -10
_DISSECTION_PAYS_FROM = 4  # times its own cost, in the factorisation under the quicker order


class Allowance(NamedTuple):
    work: float = math.inf
    status: Status = Status.ABANDONED  # if that is too little
    mebibytes: float = math.inf  # on each rank


def allowance_of(work: float, budget: Budget, memory_limit: float | None, ranks: MpiRanks) -> Allowance:
    in_time = -float(ranks.max(clock.now() - budget.deadline)) / WORK_SECONDS * ranks.size / costs.LABELLED_RANKS
    status = Status.TIME_LIMIT if in_time < work else Status.ABANDONED
    return Allowance(max(min(in_time, work), 0.0), status, math.inf if memory_limit is None else memory_limit / 2**20)


class Preparer:
    """`work` is what has been counted for factorisations, those that were refused included."""

    def __init__(self, operand: Operand, P: Any, pc: Any) -> None:
        self._operand, self._P, self._pc, self._singular = operand, P, pc, False
        self._counted: dict[str, float] = {}
        self.work = 0.0

    def set_up(self, plan: Plan, allowance: Allowance, singular: bool) -> Krylov:
        """Raises Halt."""
        self._singular |= singular
        if (needs := costs.fill_work(plan, self._operand.traits, self._operand.hub_cubes)) > allowance.work:
            raise Halt(allowance.status, "its fill would take more work than was allowed", needs)
        if plan.flags.get("pc_factor_mat_solver_type") != "mumps" or not plan.exact or _MEMORY in plan.flags:
            return self._built(plan)
        name, traits = plan.candidate.name, self._operand.traits
        worth_dissecting = _DISSECTION_PAYS_FROM * costs.dissection_work(traits)
        if name not in self._counted:
            room = costs.mebibytes_for(min(allowance.work, worth_dissecting), self._operand.ranks.size)
            if krylov := self._by_mumps(plan, min(room, allowance.mebibytes), quick_order=True):
                return krylov
        if (needs := self._counted[name]) > allowance.work:
            raise Halt(allowance.status, "MUMPS counted more work for its factorisation than was allowed", needs)
        if krylov := self._by_mumps(plan, allowance.mebibytes, quick_order=needs < worth_dissecting):
            return krylov
        if allowance.mebibytes < math.inf:
            raise Halt(Status.MEMORY_LIMIT, f"MUMPS would need over {allowance.mebibytes:,.0f} MiB on a rank")
        raise Halt(Status.SETUP_FAILED, "pivoting outgrew the room that MUMPS had set aside")

    def _built(self, plan: Plan) -> Krylov:
        krylov = Krylov(plan, self._operand, self._pc)
        krylov.set_up(self._operand, self._P)
        return krylov

    def _by_mumps(self, plan: Plan, mebibytes: float, quick_order: bool) -> Krylov | None:
        """None if it had too little memory."""
        own = {_MEMORY: str(math.ceil(mebibytes)) if mebibytes < math.inf else "0", _NULL_PIVOTS: f"{self._singular:d}"}
        traits = self._operand.traits
        krylov = Krylov(
            plan._replace(flags=own | {_ORDER: _MINIMUM_FILL if quick_order else "7"} | plan.flags), self._operand
        )
        analysis = costs.analysis_work(traits) if quick_order else costs.dissection_work(traits)
        self.work += analysis
        try:
            krylov.set_up(self._operand, self._P)
        except Halt:
            if not self._operand.ranks.any(krylov.ksp.getPC().getFailedReason()):
                raise
            if (cause := krylov.ksp.getPC().getFactorMatrix().getMumpsInfog(1)) not in _NO_ROOM:
                self.work += _counted_work(krylov)
                if cause != _ZERO_PIVOT or self._singular:
                    raise
                self._singular = True
                return self._by_mumps(plan, mebibytes, quick_order)
            self._counted[plan.candidate.name] = analysis + _counted_work(krylov)
            return None
        self.work += _counted_work(krylov)
        return krylov


def _counted_work(krylov: Krylov) -> float:
    factors = krylov.ksp.getPC().getFactorMatrix()
    entries = factors.getMumpsInfog(20)  # in millions, if negative
    return costs.factor_work(factors.getMumpsRinfog(1), entries if entries >= 0 else -1e6 * entries)
