"""The one table of Krylov methods."""

from collections.abc import Callable
from dataclasses import dataclass, field

from precondor.cost.budget import Budget
from precondor.krylov.bicgstab import Bicgstab
from precondor.krylov.cbcg import BASIS, Cbcg
from precondor.krylov.cg import Cg
from precondor.krylov.gmres import RESTART, Gmres
from precondor.krylov.method import Method, Plan, Preconditioned
from precondor.krylov.parameter import Parameter


@dataclass(frozen=True)
class KrylovMethod:
    make: Callable[[Preconditioned, Plan, Budget], Method]
    vectors: int  # that it keeps, by default
    petsc: str
    petsc_pipelined: str  # overlaps its global sums with other work
    symmetric: bool = False  # needs a Hermitian matrix and preconditioner
    petsc_differs: str = ""
    parameters: tuple[Parameter, ...] = ()  # named as the fields of Plan that they set
    block_form: bool = False
    monotone: bool = False
    plain: str = field(kw_only=True)  # as for a preconditioner


_PIPELINED_CG = "-ksp_type pipecg -ksp_norm_type unpreconditioned"
METHODS = {
    "gmres": KrylovMethod(
        Gmres,
        33,
        "-ksp_type gmres -ksp_gmres_restart 30 -ksp_pc_side right",
        "-ksp_type pgmres -ksp_gmres_restart 30 -ksp_pc_side right",
        parameters=(RESTART,),
        monotone=Gmres.monotone,
        plain="GMRES improves x step by step, for any matrix.",
    ),
    "cg": KrylovMethod(
        Cg,
        4,
        "-ksp_type cg -ksp_norm_type unpreconditioned",
        _PIPELINED_CG,
        symmetric=True,
        plain="CG improves x in cheap steps, for symmetric matrices.",
    ),
    "bicgstab": KrylovMethod(
        Bicgstab,
        7,
        "-ksp_type bcgs -ksp_pc_side right",
        "-ksp_type pipebcgs -ksp_pc_side right",
        plain="BiCGSTAB improves x in cheap steps, but less steadily than GMRES.",
    ),
    "cbcg": KrylovMethod(
        Cbcg,
        34,
        _PIPELINED_CG,
        _PIPELINED_CG,
        symmetric=True,
        petsc_differs="PETSc has no Chebyshev-basis CG, so this is pipelined CG",
        parameters=(BASIS,),
        block_form=True,
        plain="CBCG takes several steps of CG at once.",
    ),
}
