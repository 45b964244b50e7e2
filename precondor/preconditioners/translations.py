"""PETSc's counterparts of our preconditioners. Each runs on any number of ranks."""

from collections.abc import Collection
from typing import NamedTuple

from precondor.krylov.parameter import Parameter


class Translation(NamedTuple):
    options: str  # with a placeholder for each parameter
    step: float  # what one application costs, in products with A
    differs: str = ""
    needs: str = ""  # a package that PETSc may have been built without
    parameters: tuple[Parameter, ...] = ()
    under_cg: str = ""  # the options that keep it symmetric and definite, where those are others
    exact: bool = False


def first_available(translations: tuple[Translation, ...], packages: Collection[str] | None) -> Translation:
    """None stands for a PETSc that has every package. The last translation needs none."""
    return next(each for each in translations if packages is None or not each.needs or each.needs in packages)


def _fill(default: int) -> Parameter:
    return Parameter("fill", default, (0, 1, 2, 3, 4))


_OVERLAP = Parameter("overlap", 1, (0, 1, 2, 3, 4))
_SHIFT = "-sub_pc_factor_shift_type"
_SCHWARZ = f"-pc_type asm -pc_asm_overlap {{overlap}} -sub_pc_type ilu -sub_pc_factor_levels {{fill}} {_SHIFT} nonzero"
_BY_MUMPS = "MUMPS orders and pivots differently"

NONE = (Translation("-pc_type none", 0.0),)
JACOBI = (Translation("-pc_type jacobi", 0.1),)
CHEBYSHEV = (
    Translation(
        "-pc_type ksp -ksp_ksp_type chebyshev -ksp_ksp_chebyshev_kind fourth -ksp_ksp_max_it 4 "
        "-ksp_ksp_norm_type none -ksp_ksp_convergence_test skip -ksp_pc_type jacobi",
        4.0,
        "PETSc estimates the spectrum differently",
    ),
)
GAUSS_SEIDEL = (Translation("-pc_type sor -pc_sor_local_symmetric -mat_no_inode", 2.0),)
ILU0 = (
    Translation(
        "-pc_type bjacobi -sub_pc_type ilu -sub_pc_factor_levels {fill}",
        1.3,
        parameters=(_fill(0),),
        under_cg=f"-pc_type bjacobi -sub_pc_type icc -sub_pc_factor_levels {{fill}} {_SHIFT} positive_definite",
    ),
)
ILU0_DIAGONAL = (ILU0[0]._replace(differs="PETSc has no diagonal ILU, so this is ILU(0)"),)
ILUT = (Translation(_SCHWARZ, 5.0, "PETSc's own ILU drops by level, not by size", parameters=(_OVERLAP, _fill(1))),)
ILU_ROBUST = (
    Translation(
        f"{_SCHWARZ} -sub_pc_factor_mat_ordering_type rcm",
        7.0,
        "PETSc's own ILU has no matching and drops by level",
        parameters=(_OVERLAP, _fill(2)),
    ),
)
AMG_SA = (
    Translation(
        "-pc_type gamg -pc_gamg_type agg -pc_gamg_threshold {threshold}",
        7.0,
        "GAMG aggregates and smooths differently",
        parameters=(Parameter("threshold", 0.01, (0.0, 0.003, 0.01, 0.02, 0.04, 0.08, 0.15)),),
    ),
)
AMG_RS = (
    Translation(
        "-pc_type hypre -pc_hypre_type boomeramg -pc_hypre_boomeramg_strong_threshold {threshold} "
        "-pc_hypre_boomeramg_coarsen_type HMIS -pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_P_max 4",
        15.0,
        "hypre coarsens and smooths differently",
        "hypre",
        (Parameter("threshold", 0.25, (0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)),),
    ),
    *AMG_SA,
)
SCHUR = (
    Translation(
        "-pc_type fieldsplit -pc_fieldsplit_detect_saddle_point -pc_fieldsplit_type schur "
        "-pc_fieldsplit_schur_fact_type upper -pc_fieldsplit_schur_precondition selfp "
        "-fieldsplit_0_ksp_type preonly -fieldsplit_1_ksp_type preonly",
        2.5,
        "PETSc approximates both blocks differently",
    ),
)
_LOCAL_LU = Translation(
    f"-pc_type asm -pc_asm_overlap {{overlap}} -sub_pc_type lu {_SHIFT} nonzero",
    12.0,
    "with no parallel direct solver, each rank factorises its own rows",
    parameters=(_OVERLAP,),
)
_SUPERLU = Translation(
    "-pc_type lu -pc_factor_mat_solver_type superlu_dist",
    25.0,
    "SuperLU orders differently",
    "superlu_dist",
    exact=True,
)


def _by_mumps(options: str) -> tuple[Translation, ...]:
    mumps = Translation(f"{options} -pc_factor_mat_solver_type mumps", 25.0, _BY_MUMPS, "mumps", exact=True)
    return mumps, _SUPERLU, _LOCAL_LU


LU = _by_mumps("-pc_type lu -mat_mumps_cntl_1 0.1 -mat_mumps_icntl_14 300")
LU_SYMMETRIC = _by_mumps("-pc_type lu -mat_mumps_icntl_14 60")
CHOLESKY = _by_mumps("-pc_type cholesky -mat_mumps_icntl_14 60")
_HYPRE_AMS = "the counterpart is hypre's AMS, which needs the gradient and the vertices from your program"
AMS = tuple(each._replace(differs=_HYPRE_AMS) for each in CHOLESKY)
_PCMG = "the counterpart is PCMG on two levels, which needs the interpolation from your program"
TWO_LEVEL = tuple(each._replace(differs=_PCMG) for each in LU_SYMMETRIC)
