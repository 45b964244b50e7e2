"""A candidate as PETSc options."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from precondor.krylov.parameter import Parameter
from precondor.preconditioners.candidates import Candidate, candidate
from precondor.preconditioners.translations import Translation, first_available

PIPELINED = Parameter("pipelined", 0, (0, 1))
NEED_DIAGONAL = ("asm", "bjacobi", "ilu", "icc", "fieldsplit")  # PETSc's incomplete factorisations, and their users
_TOLERANCE = "-ksp_rtol 1e-8"


class Translated(NamedTuple):
    """The options for the method, and those for the preconditioner."""

    translation: Translation
    method: str
    preconditioner: str


def parameters_of(chosen: Candidate, packages: Collection[str] | None) -> tuple[Parameter, ...]:
    translation = first_available(chosen.preconditioner.petsc, packages)
    return () if translation.exact else (*translation.parameters, PIPELINED)


def any_parameters_of(chosen: Candidate) -> tuple[Parameter, ...]:
    """Whichever packages PETSc has."""
    found: dict[str, Parameter] = {}
    for each in (each for translation in chosen.preconditioner.petsc for each in translation.parameters):
        found[each.name] = replace(each, values=tuple(sorted({*each.values, *found.get(each.name, each).values})))
    return (*found.values(), PIPELINED)


def translated(chosen: Candidate, packages: Collection[str] | None, choices: Mapping[str, float]) -> Translated:
    translation = first_available(chosen.preconditioner.petsc, packages)
    template = (chosen.method.symmetric and translation.under_cg) or translation.options
    values = {each.name: f"{each.chosen(choices):g}" for each in translation.parameters}
    method = chosen.method.petsc_pipelined if PIPELINED.chosen(choices) else chosen.method.petsc
    return Translated(translation, method, template.format(**values))


def petsc_options(
    name: str, indefinite: bool = False, packages: Collection[str] | None = None, lacks_diagonal: bool = False
) -> str:
    """A closing comment says where the translation is inexact."""
    chosen, differences = candidate(name), []
    if indefinite and chosen.method.symmetric:
        chosen = candidate(chosen.preconditioner_name)
        differences.append("PETSc's CG stops at an indefinite matrix, so this is GMRES")
    translation, method, preconditioner = translated(chosen, packages, {})
    if lacks_diagonal and preconditioner.split()[1] in NEED_DIAGONAL:
        differences.append("for PETSc, store every diagonal entry, even if zero")
    needs = f"it needs {translation.needs}" if translation.needs and packages is None else ""
    remark = "; ".join(filter(None, (*differences, translation.differs, needs, chosen.method.petsc_differs)))
    return f"{method} {_TOLERANCE} {preconditioner}{f'  # inexact: {remark}' if remark else ''}"
