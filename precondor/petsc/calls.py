"""The public functions. Each is collective: every rank of the matrix's communicator calls it, with the same options."""

import dataclasses
import re
from typing import Any

from petsc4py import PETSc

from precondor.advisor.model import ModelName
from precondor.advisor.recommendation import Recommendation
from precondor.backends.petsc.backend import Petsc, PetscOptions, advice_for
from precondor.backends.petsc.krylov import in_database, insert, matrix_for, own_prefix
from precondor.backends.petsc.operand import Operand
from precondor.backends.petsc.plans import plans_for, wishes_of, wishes_under
from precondor.core.call import delivered
from precondor.core.driver import Driver
from precondor.core.settings import Settings
from precondor.core.solution import Solution
from precondor.cost.budget import Budget
from precondor.cost.logbook import Stage
from precondor.errors import InputError
from precondor.petsc.bench import tuned
from precondor.petsc.vectors import solve_into
from precondor.preconditioners.candidates import candidate

OPTIONS = (
    *("rtol", "atol", "error_limit", "preconditioner", "method", "candidates", "max_iterations", "time_limit"),
    *("memory_limit", "settings", "model", "service", "token", "callback", "raise_on_failure"),
)
_DOMINANT = -1e-12
_OF_THE_KSP = re.compile(r"ksp_(?!ksp_|pc_type)")  # the others are those of a preconditioner that is itself a KSP


def solve(A: Any, b: Any, x: Any, *, nonzero_guess: bool = False, **options: Any) -> Solution:
    """Solves Ax = b with PETSc's solvers, and leaves the answer in the vector x, which is its start if `nonzero_guess`.

    The `Solution` is the same on every rank, except that its x holds the rank's own rows. So is any error.

    The options are those of `precondor.solve`: rtol, atol, error_limit, preconditioner, method, candidates,
    max_iterations, time_limit, memory_limit, settings, model, service, token, callback and raise_on_failure.
    `memory_limit` is for MUMPS, on each rank. Options in PETSc's database that have no prefix stay in force.
    """
    budget = Budget.starting_now(None)
    operand = Operand(A)
    checked = checked_options(operand, options)
    budget.deadline = Budget.starting_now(checked.time_limit).deadline
    backend = Petsc(operand, checked, wishes_under(None))
    budget.logbook.enter(Stage.ADVICE)
    try:
        solution = solve_into(Driver(backend, 1), b, x, budget, nonzero_guess)
    finally:
        del backend, operand
        PETSc.garbage_cleanup(A.comm)  # petsc4py keeps a parallel object that was dropped until then
    return delivered(solution, checked, budget.logbook)


def configure(
    ksp: Any,
    *,
    candidates: Any = "all",
    model: ModelName = None,
    service: str | None = None,
    token: str | None = None,
) -> Recommendation:
    """Sets the KSP to the best candidate for its own matrix. It is then plain PETSc, and nothing watches its solves.

    Its tolerances stay as they are, and so do the options and the types that the user has set.
    CG is chosen only for a diagonally dominant matrix, since any other might be indefinite.
    """
    if not isinstance(ksp, PETSc.KSP):
        raise InputError(f"ksp must be a petsc4py KSP, not {type(ksp).__name__}.")
    A, P = ksp.getOperators()
    if not P.getType():
        raise InputError("The KSP has no matrix. Call ksp.setOperators(A) first.")
    operand = Operand(P)
    options = checked_options(operand, {"candidates": candidates, "model": model, "service": service, "token": token})
    advice, wishes = advice_for(operand, options), wishes_of(ksp)
    is_definite = operand.halo.structure().margin >= _DOMINANT or "ksp_type" in wishes.flags
    ranking = [name for name in advice.ranking if is_definite or not candidate(name).method.symmetric] or advice.ranking
    plan = next(iter(plans_for(ranking, wishes, operand.traits).values()))
    plan = plan if "ksp_type" in wishes.flags else plan.iterating()  # which refines x to the KSP's tolerance
    of_ksp = {name: value for name, value in plan.flags.items() if _OF_THE_KSP.match(name)}
    if not wishes.pc:
        # The preconditioner's parts read their options whenever they are built, so those stay in the database.
        pc, prefix = ksp.getPC(), own_prefix()
        insert(prefix, {name: value for name, value in plan.flags.items() if name not in of_ksp})
        pc.setOptionsPrefix(prefix)
        if (matrix := matrix_for(plan, operand)) != P:
            ksp.setOperators(A, matrix)
    ours = {name: value for name, value in of_ksp.items() if name not in wishes.flags}
    if ksp.getType() and "ksp_type" in wishes.flags:
        ours.pop("ksp_type", None)
    with in_database(ksp.getOptionsPrefix() or "", ours):
        ksp.setFromOptions()
    return dataclasses.replace(advice, ranking=list(dict.fromkeys([plan.ranked_as, *ranking])))


def tune(A: Any, b: Any, *, time_limit: float = 60.0, **options: Any) -> Settings:
    """As `precondor.tune`, over overlap, fill, multigrid's threshold and pipelining, by the slowest rank's time.

    The result is for `solve(A, b, x, settings=)`. The other options are those of `solve`.
    """
    operand = Operand(A)
    return tuned(operand, b, checked_options(operand, options), time_limit).settings


def checked_options(operand: Operand, options: dict[str, Any]) -> PetscOptions:
    if unknown := options.keys() - set(OPTIONS):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    database = PETSc.Options()
    with operand.ranks.sharing_errors():  # a file of settings may be missing on one machine
        given = {name: database.getReal(f"ksp_{name}") for name in ("rtol", "atol") if database.hasName(f"ksp_{name}")}
        if database.hasName("ksp_max_it"):
            given["max_iterations"] = database.getInt("ksp_max_it")
        return PetscOptions(**given | options)
