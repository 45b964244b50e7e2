"""What to tell PETSc for each candidate, given what the user has told it already."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from petsc4py import PETSc

from precondor.krylov.table import METHODS
from precondor.matrix.traits import Traits
from precondor.preconditioners.candidates import CANDIDATES, Candidate, candidate
from precondor.preconditioners.petsc_options import translated
from precondor.preconditioners.table import PRECONDITIONERS

Flags = dict[str, str | None]
_OF_A_SOLVER = re.compile(r"(ksp|pc|sub|mg|fieldsplit|redundant|mat_mumps|mat_superlu_dist)_")
# What ends a solve is decided here.
_NOT_PASSED_ON = re.compile(r"ksp_(python|rtol|atol|divtol|max_it|error_if|initial_guess|convergence_test)")
_REPORTS = re.compile(r"ksp_(monitor|view|converged_r)")
_SYMMETRIC_TYPES = ("none", "jacobi", "pbjacobi", "icc", "gamg", "hypre", "ml")
_GMRES: Flags = {"ksp_type": "gmres", "ksp_pc_side": "right"}
_DEFAULT_TYPES = (None, "ilu", "icc", "bjacobi")


class Wishes(NamedTuple):
    """The user's own options, without their prefix. `pc` is a preconditioner that the user has set up in code."""

    flags: Flags = {}  # noqa: RUF012
    pc: Any = None

    @property
    def pc_type(self) -> str | None:
        return self.pc.getType() if self.pc else self.flags.get("pc_type")


class Plan(NamedTuple):
    """`ranked_as` is the candidate whose forecast it takes."""

    candidate: Candidate
    flags: Flags
    step: float  # the preconditioner's cost, in products with A
    exact: bool
    ranked_as: str

    def iterating(self) -> "Plan":
        """Factors of another matrix need an iteration around them."""
        return self._replace(flags=self.flags | _GMRES) if self.flags.get("ksp_type") == "preonly" else self


@functools.cache
def packages() -> tuple[str, ...]:
    wanted = {each.needs for row in PRECONDITIONERS.values() for each in row.petsc if each.needs}
    return tuple(sorted(filter(PETSc.Sys.hasExternalPackage, wanted)))


def wishes_under(prefix: str | None, reports: bool = True) -> Wishes:
    database, prefix = PETSc.Options(prefix), prefix or ""
    names = (name.removeprefix(prefix) for name in PETSc.Options().getAll() if name.startswith(prefix))
    kept = (name for name in names if _OF_A_SOLVER.match(name) and not _NOT_PASSED_ON.match(name))
    flags = {name: database.getString(name, "") or None for name in kept if reports or not _REPORTS.match(name)}
    return Wishes({name: value for name, value in flags.items() if (name, value) != ("ksp_type", "python")})


def wishes_of(ksp: Any, earlier: Flags | None = None) -> Wishes:
    """A type that PETSc sets by default cannot be told from the same one set in code, and counts as unset.

    `earlier` flags may have been deleted since.
    """
    flags, pc = (earlier or {}) | wishes_under(ksp.getOptionsPrefix(), reports=False).flags, ksp.getPC()
    if ksp.getType() not in (None, "gmres", "python"):
        flags["ksp_type"] = ksp.getType()
    unset = (*_DEFAULT_TYPES, "none") if ksp.getType() == "python" else _DEFAULT_TYPES
    if "pc_type" in flags and pc.getType() != flags["pc_type"]:
        return Wishes(flags)
    return Wishes(flags, pc if "pc_type" in flags or pc.getType() not in unset else None)


def flags_in(options: str) -> Flags:
    return {name: value or None for name, value in re.findall(r"-([a-z]\w*)(?: (?!-[a-z])(\S+))?", options)}


def plan_for(name: str, wishes: Wishes, choices: Mapping[str, float], traits: Traits | None = None) -> Plan:
    chosen, wished = _possible(candidate(name), traits), wishes.flags.get("ksp_type")
    if wished:
        known = (each for each, row in METHODS.items() if flags_in(row.petsc)["ksp_type"] == wished)
        chosen = dataclasses.replace(chosen, method=METHODS[(method := next(known, "gmres"))], method_name=method)
    translation, method, preconditioner = translated(chosen, packages(), choices)
    if wished and flags_in(method)["ksp_type"] != wished:
        chosen, method = dataclasses.replace(chosen, method_name=wished), ""
    exact = translation.exact
    if wishes.pc_type:
        chosen, preconditioner, exact = dataclasses.replace(chosen, preconditioner_name=wishes.pc_type), "", False
    if exact:
        method = "-ksp_type preonly"  # we refine x ourselves
    flags = flags_in(f"{method} {preconditioner}")
    flags.pop("mat_no_inode", None)  # which only a matrix that is still to be made would read
    return Plan(chosen, flags | wishes.flags, translation.step, exact, name)


def _possible(chosen: Candidate, traits: Traits | None) -> Candidate:
    """PETSc's symmetric factorisations and GAMG transpose without conjugating, so a Hermitian A gets general ones."""
    if traits is None or not traits.is_complex or traits.complex_symmetric:
        return chosen
    if chosen.preconditioner_name == "cholesky":
        return candidate("lu_symmetric")
    is_general = not chosen.method.symmetric or chosen.preconditioner_name in ("none", "jacobi")
    return chosen if is_general else candidate(chosen.preconditioner_name)


def plans_for(ranking: Iterable[str], wishes: Wishes, traits: Traits | None = None) -> dict[str, Plan]:
    """In that order. Of those that come to the same, only the first is kept."""
    ranking, plans = list(ranking), dict[str, Plan]()
    if wishes.pc_type:
        alike = [name for name in ranking if plan_for(name, Wishes(), {}).flags["pc_type"] == wishes.pc_type]
        may_use_cg = wishes.pc_type in _SYMMETRIC_TYPES or "ksp_type" in wishes.flags
        ranking = [name for name in alike + ranking if may_use_cg or not candidate(name).method.symmetric] or ranking
    for plan in (plan_for(name, wishes, {}, traits) for name in ranking):
        if not any(plan.flags == other.flags for other in plans.values()):
            plans.setdefault(plan.candidate.name, plan)
    return plans


@functools.cache
def distinct_candidates() -> tuple[str, ...]:
    """Without those that this PETSc can only stand in for with another."""
    by_exactness = sorted(CANDIDATES, key=lambda name: bool(translated(candidate(name), None, {}).translation.differs))
    kept = {plan.ranked_as for plan in plans_for(by_exactness, Wishes()).values()}
    return tuple(name for name in CANDIDATES if name in kept)
