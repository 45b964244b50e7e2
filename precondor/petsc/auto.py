"""The whole solver as a KSP type: -ksp_type python -ksp_python_type precondor.petsc.Auto"""

import contextlib
import ctypes
from typing import Any, NamedTuple, cast

from petsc4py import PETSc

from precondor.backends.petsc.backend import Petsc, PetscOptions
from precondor.backends.petsc.operand import NotFiniteError, Operand, has_entries
from precondor.backends.petsc.plans import Flags, Wishes, wishes_of, wishes_under
from precondor.core.call import delivered
from precondor.core.driver import Driver
from precondor.core.solution import Solution
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.errors import Status
from precondor.petsc.vectors import solve_into

_REASON = PETSc.KSP.ConvergedReason
_FAILURES = {
    Status.ITERATION_LIMIT: _REASON.DIVERGED_MAX_IT,
    Status.SETUP_FAILED: _REASON.DIVERGED_PCSETUP_FAILED,
    Status.INCONSISTENT: _REASON.DIVERGED_NULL,
}
_DEFAULT_MAX_IT = 10_000
_SLIGHTLY_OFF = 1e-2  # of b: up to this part along the caller's null space is dropped, as PETSc's own solvers do
_TIGHTENING = 1e-3  # of the tolerance, each time that the caller's own test asks for more


class _Kept(NamedTuple):
    """Each state is a matrix's identity and its count of changes."""

    driver: Driver
    state_of_a: tuple[int, int]
    state_of_p: tuple[int, int]


class Auto:
    """Chooses, watches, switches and checks, to the KSP's tolerances. `solution` tells of the last solve.

    It keeps its set-up until the matrix changes, and its choice until that fails.
    """

    def __init__(self) -> None:
        self.solution: Solution | None = None
        self._flags: Flags = {}
        self._wishes = Wishes()
        self._kept: dict[bool, _Kept] = {}

    def setFromOptions(self, ksp: Any) -> None:
        """DOLFINx deletes the options straight afterwards."""
        self._flags = wishes_under(ksp.getOptionsPrefix(), reports=False).flags

    def setUp(self, ksp: Any) -> None:
        self._wishes = wishes_of(ksp, self._flags)
        if not self._wishes.pc:
            ksp.getPC().setType("none")  # or PETSc would go on to build its default for nothing

    def reset(self, ksp: Any) -> None:
        self._kept.clear()

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=False)

    def solveTranspose(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=True)

    def view(self, ksp: Any, viewer: Any) -> None:
        if self.solution:
            with contextlib.suppress(PETSc.Error):  # only a text viewer takes it
                viewer.printfASCII("".join(f"  {line}\n" for line in (*self.solution.attempts, self.solution.message)))

    def _solve(self, ksp: Any, b: Any, x: Any, transpose: bool) -> None:
        self.solution = None
        try:
            ksp.setConvergedReason(self._reason(ksp, b, x, transpose))
        except NotFiniteError:  # on which SNES and TS cut their step
            ksp.setConvergedReason(_REASON.DIVERGED_NANORINF)
        PETSc.garbage_cleanup(ksp.comm)

    def _reason(self, ksp: Any, b: Any, x: Any, transpose: bool) -> int:
        budget, (rtol, atol, _, max_it), from_x = Budget(), ksp.getTolerances(), ksp.getInitialGuessNonzero()
        options = PetscOptions(rtol, atol, max_iterations=None if max_it == _DEFAULT_MAX_IT else max_it)
        options.raise_on_failure = False
        driver = self._driver(ksp, options, transpose, budget)
        b = _in_range(cast(Petsc, driver.backend), b)
        monitor = options.callback = _Monitor(ksp, b.norm(), options)
        while True:
            driver.backend.options = options
            solution = self.solution = solve_into(driver, b, x, budget, from_x)
            monitor.earlier += solution.iterations
            if monitor.reason or solution.status != Status.CONVERGED or monitor.is_content(solution.residual):
                break
            options, from_x = options.with_tolerances(_TIGHTENING * solution.residual, 0.0), True
        options.callback = driver.backend.options.callback = monitor.ksp = None  # or the KSP would hold itself
        delivered(solution, options, budget.logbook)
        ksp.setIterationNumber(monitor.earlier)
        ksp.setResidualNorm(solution.residual * monitor.size)
        failure = _FAILURES.get(solution.status, _REASON.DIVERGED_BREAKDOWN)
        return int(monitor.reason or (_REASON.CONVERGED_RTOL if solution.solved else failure))

    def _driver(self, ksp: Any, options: PetscOptions, transpose: bool, budget: Budget) -> Driver:
        A, P = ksp.getOperators()
        kept, states = self._kept.pop(transpose, None), [(each.id, each.stateGet()) for each in (A, P)]
        earlier = kept and cast(Petsc, kept.driver.backend)
        if kept and earlier and list(kept[1:]) == states and earlier.operand.is_up_to_date(A, transpose):
            driver = kept.driver
        else:
            operand, other = _operand_of(A, P, transpose)
            backend = Petsc(operand, options, Wishes(self._wishes.flags) if transpose else self._wishes, other)
            is_alike = earlier is not None and earlier.operand.is_like(operand)
            budget.logbook.enter(Stage.ADVICE)
            driver = Driver(backend, 1, kept.driver.advice if kept and is_alike else None)
            if kept and earlier and is_alike:
                backend.inherit(earlier)
                driver.first, prepared = kept.driver.first, kept.driver.prepared
                if prepared and (_is_told_to_reuse(ksp) or (P != A and kept.state_of_p == states[1])):
                    driver.prepared = backend.adopt(prepared)
        self._kept[transpose] = _Kept(driver, *states)
        return driver


class _Monitor:
    """Tells the KSP's monitors of each step, and asks the caller's own convergence test. `reason` is its word."""

    def __init__(self, ksp: Any, size: float, options: PetscOptions) -> None:
        self.ksp, self.size, self._target = ksp, size, max(options.rtol * size, options.atol)
        self.earlier, self.reason, self._has_test = 0, 0, bool(ksp.getConvergenceTest())
        if self._has_test:
            ksp.callConvergenceTest(0, size)

    def __call__(self, step: int, residual: float) -> bool:
        ksp, step, norm = self.ksp, self.earlier + step, residual * self.size
        ksp.logConvergenceHistory(norm)
        ksp.monitor(step, norm)
        reason = self._has_test and ksp.callConvergenceTest(step, norm)
        # Once the tolerance holds, the check of the error goes on.
        self.reason = reason if reason < 0 or norm > self._target else 0
        return bool(self.reason)

    def is_content(self, residual: float) -> bool:
        return not (self._has_test and residual) or bool(
            self.ksp.callConvergenceTest(self.earlier, residual * self.size)
        )


def _is_told_to_reuse(ksp: Any) -> bool:
    """petsc4py can set this flag, but not read it."""
    flag = ctypes.c_int(0)
    ctypes.CDLL(PETSc.__file__).KSPGetReusePreconditioner(ctypes.c_void_p(ksp.handle), ctypes.byref(flag))
    return bool(flag.value)


def _operand_of(A: Any, P: Any, transpose: bool) -> tuple[Operand, Any]:
    """And the matrix for the preconditioners, if that is another."""

    def facing(matrix: Any) -> Any:
        if not transpose:
            return matrix
        return matrix.transpose(PETSc.Mat()) if has_entries(matrix) else PETSc.Mat().createTranspose(matrix)

    if not has_entries(A):
        return Operand(facing(P), facing(A)), None
    return Operand(facing(A)), None if P == A else facing(P)


def _in_range(backend: Petsc, b: Any) -> Any:
    if not (backend.given_null and (left := backend.null_spaces.left)):
        return b
    rest = b.duplicate()
    rest.array[:] = left.without(b.array_r)
    is_declared = bool(backend.operand.operator.getTransposeNullSpace())
    return rest if is_declared or (b - rest).norm() <= _SLIGHTLY_OFF * b.norm() else b
