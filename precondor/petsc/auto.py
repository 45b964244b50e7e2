"""The whole solver as a KSP type: -ksp_type python -ksp_python_type precondor.petsc.Auto"""

import contextlib
from typing import Any

from petsc4py import PETSc

from precondor.cost.budget import Budget
from precondor.errors import Status
from precondor.petsc.driver import Driver, PetscOptions
from precondor.petsc.operand import Operand
from precondor.petsc.plans import Wishes, wishes_of
from precondor.solver.call import delivered
from precondor.solver.solution import Solution

_REASON = PETSc.KSP.ConvergedReason
_FAILURES = {
    Status.ITERATION_LIMIT: _REASON.DIVERGED_MAX_IT,
    Status.SETUP_FAILED: _REASON.DIVERGED_PCSETUP_FAILED,
    Status.INCONSISTENT: _REASON.DIVERGED_NULL,
}
_DEFAULT_MAX_IT = 10_000


class Auto:
    """Chooses, watches, switches and checks, to the KSP's tolerances. `solution` tells of the last solve.

    It keeps its set-up until the matrix changes, and its choice until that fails.
    """

    def __init__(self) -> None:
        self.solution: Solution | None = None
        self._wishes = Wishes()
        self._drivers: dict[bool, tuple[Driver, tuple[int, ...]]] = {}

    def setUp(self, ksp: Any) -> None:
        self._wishes = wishes_of(ksp)
        if not self._wishes.pc:
            ksp.getPC().setType("none")  # or PETSc would go on to build its default for nothing

    def reset(self, ksp: Any) -> None:
        self._drivers.clear()

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=False)

    def solveTranspose(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=True)

    def view(self, ksp: Any, viewer: Any) -> None:
        if self.solution:
            with contextlib.suppress(PETSc.Error):  # only a text viewer takes it
                viewer.printfASCII("".join(f"  {line}\n" for line in (*self.solution.attempts, self.solution.message)))

    def _solve(self, ksp: Any, b: Any, x: Any, transpose: bool) -> None:
        budget, (rtol, atol, _, max_it), size = Budget(), ksp.getTolerances(), b.norm()

        def monitor(step: int, residual: float) -> None:
            ksp.logConvergenceHistory(residual * size)
            ksp.monitor(step, residual * size)

        steps = None if max_it == _DEFAULT_MAX_IT else max_it
        options = PetscOptions(rtol, atol, max_iterations=steps, callback=monitor, raise_on_failure=False)
        driver = self._driver(ksp, options, transpose)
        solution = self.solution = driver.solve(b, x, budget, ksp.getInitialGuessNonzero())
        delivered(solution, options, budget.logbook)
        ksp.setIterationNumber(solution.iterations)
        ksp.setResidualNorm(solution.residual * size)
        failure = _FAILURES.get(solution.status, _REASON.DIVERGED_BREAKDOWN)
        ksp.setConvergedReason(_REASON.CONVERGED_RTOL if solution.solved else failure)

    def _driver(self, ksp: Any, options: PetscOptions, transpose: bool) -> Driver:
        A, P = ksp.getOperators()
        driver, built_for = self._drivers.get(transpose, (None, ()))
        state = A.id, A.stateGet(), P.id, P.stateGet()
        if driver is None or state != built_for:
            other = None if P == A else P.transpose(PETSc.Mat()) if transpose else P
            operand = Operand(A.transpose(PETSc.Mat()) if transpose else A)
            if driver and not operand.ranks.any(driver.operand.count != operand.count):
                driver.update(operand, other)
            else:
                wishes = Wishes(self._wishes.flags) if transpose else self._wishes
                driver = Driver(operand, options, wishes, other)
        driver.options, self._drivers[transpose] = options, (driver, state)
        return driver
