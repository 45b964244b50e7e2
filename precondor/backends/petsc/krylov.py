"""One of PETSc's solvers, set up by a plan, and run under our watch."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from petsc4py import PETSc

from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import Flags, Plan
from precondor.compiled.jit import Array
from precondor.errors import Halt, Status
from precondor.preconditioners.petsc_options import NEED_DIAGONAL

OnStep = Callable[[float], bool]  # hears the residual as a share of the first; True ends the run
_REASON = PETSc.KSP.ConvergedReason
_numbers = itertools.count()
INDEFINITE = "A is not definite"


class Run(NamedTuple):
    """`halt` says why it ended early."""

    change: Array
    halt: Halt | None


def own_prefix() -> str:
    return f"precondor{next(_numbers)}_"


def insert(prefix: str, flags: Flags) -> None:
    database = PETSc.Options(prefix)
    for name, value in flags.items():
        database.setValue(name, value)


@contextlib.contextmanager
def in_database(prefix: str, flags: Flags) -> Iterator[None]:
    insert(prefix, flags)
    try:
        yield
    finally:
        for name in flags:
            PETSc.Options(prefix).delValue(name)


def matrix_for(plan: Plan, operand: Operand) -> Any:
    return operand.with_diagonal if plan.flags.get("pc_type") in NEED_DIAGONAL else operand.aij


class Krylov:
    """`pc` is the user's own, to be used as it is."""

    def __init__(self, plan: Plan, operand: Operand, pc: Any = None) -> None:
        self.plan, self._prefix, self._pc = plan, own_prefix(), pc
        self.is_reused = False
        self.ksp = PETSc.KSP().create(operand.aij.comm)
        self.ksp.setOptionsPrefix(self._prefix)
        self.operand = operand

    def set_up(self, operand: Operand, P: Any = None) -> None:
        """Again for new values, where PETSc keeps what it can. `P` stands in for A in the preconditioner."""
        self.operand, ksp = operand, self.ksp
        A = operand.aij if operand.has_entries else operand.operator
        is_new, matrix = ksp.getType() is None, P or matrix_for(self.plan, operand)
        with in_database(self._prefix, self.plan.flags), self._failing_as(Status.SETUP_FAILED):
            if is_new:
                ksp.setOperators(A, matrix)
                ksp.setFromOptions()
                ksp.setTolerances(max_it=2**31 - 1)
            if self._pc:
                ksp.setPC(self._pc)
            else:
                ksp.setOperators(A, matrix)
            ksp.setUp()
            ksp.setUpOnBlocks()
        if reason := int(operand.ranks.max(ksp.getPC().getFailedReason())):
            raise Halt(Status.SETUP_FAILED, f"PETSc reports {_name_in(PETSc.PC.FailedReason, reason)}")

    @property
    def is_mumps(self) -> bool:
        return "mumps" in self.plan.flags.values()

    def substitute_columns(self, columns: list[Array]) -> list[Array]:
        """Two take 1.4 times as long as one."""
        sizes, comm = (self.operand.aij.getSizes()[0], (None, len(columns))), self.operand.aij.comm
        given, found = np.array(columns), np.zeros((len(columns), len(columns[0])), columns[0].dtype)
        with in_database(self._prefix, self.plan.flags), self._failing_as(Status.BREAKDOWN):
            self.ksp.getPC().matApply(
                *(PETSc.Mat().createDense(sizes, array=each.T, comm=comm) for each in (given, found))
            )
        return list(found)

    def reuse_for(self, operand: Operand) -> None:
        """Keeps the preconditioner as it is, beside another matrix."""
        self.operand, self.is_reused, ksp = operand, True, self.ksp
        ksp.getPC().setReusePreconditioner(True)
        if not self._pc:
            ksp.setOperators(operand.aij if operand.has_entries else operand.operator, ksp.getOperators()[1])
        if ksp.getType() == "preonly":
            self.plan = self.plan.iterating()
            ksp.setType("gmres")
            ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
            ksp.setPCSide(PETSc.PC.Side.RIGHT)

    def run(self, r: Array, on_step: OnStep, adjoint: bool = False) -> Run:
        """Solves A·change = r from zero. `on_step` may raise, but only on all ranks alike."""
        first, last, stop = 0.0, 0, list[BaseException]()

        def test(ksp: Any, step: int, residual: float) -> int:
            nonlocal first, last
            if not math.isfinite(residual):
                return int(_REASON.DIVERGED_NANORINF)
            first = first or residual
            try:
                # After a restart, GMRES reports the same step again.
                is_done = residual == 0 or (step > last and on_step(residual / first))
            except BaseException as error:  # it must not unwind through PETSc
                stop.append(error)
                is_done = True
            last = step
            return int(_REASON.CONVERGED_RTOL if is_done else _REASON.CONVERGED_ITERATING)

        # Of the factorisations, only MUMPS solves with the transpose. A column of A⁻¹ then stands in for a row.
        adjoint = adjoint and not self.operand.traits.hermitian and self.is_mumps
        r, change = r.conj() if adjoint else r, np.zeros_like(r)
        self.ksp.setConvergenceTest(test)
        try:
            with in_database(self._prefix, self.plan.flags), self._failing_as(Status.BREAKDOWN):
                (self.ksp.solveTranspose if adjoint else self.ksp.solve)(*map(self.operand.vector, (r, change)))
        finally:
            self.ksp.setConvergenceTest(None)  # it holds this object, which would then never be freed
        if stop and not isinstance(stop[0], Halt):
            raise stop[0]
        halt = cast(Halt, stop.pop().with_traceback(None)) if stop else self._breakdown()
        return Run(change.conj() if adjoint else change, halt)

    def _breakdown(self) -> Halt | None:
        reason = self.ksp.getConvergedReason()
        if reason == _REASON.DIVERGED_INDEFINITE_MAT:
            return Halt(Status.BREAKDOWN, INDEFINITE)
        return Halt(Status.BREAKDOWN, f"PETSc reports {_name_in(_REASON, reason)}") if reason < 0 else None

    @contextlib.contextmanager
    def _failing_as(self, status: Status) -> Iterator[None]:
        try:
            with self.operand.ranks.sharing_errors():
                try:
                    yield
                except PETSc.Error as error:
                    raise _Refusal(_gist(error)) from None
        except _Refusal as refusal:
            raise Halt(status, f"PETSc refused: {refusal}") from None


class _Refusal(Exception):
    """PETSc's error, in a form that can be sent to other ranks."""


def _gist(error: Exception) -> str:
    lines = [line.partition("] ")[2].strip() for line in str(error).splitlines() if "() at " not in line]
    return "; ".join(filter(None, lines[-2:])) or str(error)


def _name_in(enumeration: Any, value: int) -> str:
    return next((name for name, each in vars(enumeration).items() if each == value and name.isupper()), str(value))
