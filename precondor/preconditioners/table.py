"""The one table of preconditioners. The solver, command, service, labeller and tests all read it."""

from collections.abc import Callable
from dataclasses import dataclass

from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.matrix.traits import Traits
from precondor.preconditioners import (
    amg_rs,
    amg_sa,
    block_ilu0,
    gauss_seidel,
    ilu0,
    ilu0_diagonal,
    ilu_robust,
    ilut,
    jacobi,
    lu,
    lu_symmetric,
    multigrid,
    none,
    objections,
    schur,
)
from precondor.preconditioners.base import Setup


@dataclass(frozen=True)
class Preconditioner:
    build: Callable[[Setup], Preconditioned]
    summary: str
    prior: tuple[float, float]  # set-up and iteration, in products with A, where no model knows better
    memory: float  # typically, in copies of A
    petsc: str
    petsc_differs: str = ""
    objection: Callable[[Traits], str] = objections.no_objection
    symmetric: bool = True  # where A is
    exact: bool = False
    methods: tuple[str, ...] = ("gmres",)  # with which it is a candidate
    parameters: tuple[Parameter, ...] = ()


_NONZERO_SHIFT = "-pc_factor_shift_type nonzero"
PRECONDITIONERS = {
    "none": Preconditioner(none.build, "no preconditioner", (0, 1500), 0, "-pc_type none", methods=("gmres", "cg")),
    "jacobi": Preconditioner(
        jacobi.build,
        "the diagonal",
        (1, 900),
        0.1,
        "-pc_type jacobi",
        objection=objections.needs_nonzero_diagonal,
        methods=("gmres", "cg"),
    ),
    "gauss_seidel": Preconditioner(
        gauss_seidel.build,
        "symmetric Gauss-Seidel",
        (6, 800),
        1,
        "-pc_type sor -pc_sor_symmetric -mat_no_inode",
        objection=objections.needs_nonzero_diagonal,
        parameters=(gauss_seidel.WEIGHT,),
    ),
    "ilu0_diagonal": Preconditioner(
        ilu0_diagonal.build,
        "incomplete LU that changes the diagonal only",
        (9, 700),
        1,
        "-pc_type ilu",
        "PETSc has no diagonal ILU, so this is ILU(0)",
        objection=objections.needs_stored_diagonal,
    ),
    "ilu0": Preconditioner(
        ilu0.build,
        "incomplete LU with no fill",
        (15, 400),
        1,
        "-pc_type ilu",
        objection=objections.needs_stored_diagonal,
        methods=("gmres", "cg", "bicgstab"),
    ),
    "ilut": Preconditioner(
        ilut.build,
        "threshold incomplete LU",
        (80, 400),
        1.5,
        f"-pc_type ilu -pc_factor_levels 1 {_NONZERO_SHIFT}",
        "PETSc's own ILU drops by level, not by size",
        objection=objections.needs_filled_rows,
        symmetric=False,
        parameters=(ilut.FILL, ilut.THRESHOLD),
    ),
    "amg_rs": Preconditioner(
        amg_rs.build,
        "classical multigrid",
        (200, 250),
        4,
        "-pc_type hypre -pc_hypre_type boomeramg",
        "hypre coarsens and smooths differently, and must be installed",
        objection=objections.needs_real_nonzero_diagonal,
        parameters=(amg_rs.STRENGTH, multigrid.SWEEPS),
    ),
    "amg_sa": Preconditioner(
        amg_sa.build,
        "smoothed-aggregation multigrid",
        (200, 250),
        3,
        "-pc_type gamg -pc_gamg_type agg",
        "GAMG aggregates and smooths differently",
        objection=objections.needs_nonzero_diagonal,
        methods=("gmres", "cg"),
        parameters=(amg_sa.STRENGTH, multigrid.SWEEPS),
    ),
    "ilu_robust": Preconditioner(
        ilu_robust.build,
        "threshold incomplete LU after matching, scaling and reordering",
        (350, 300),
        5,
        f"-pc_type ilu -pc_factor_levels 3 -pc_factor_mat_ordering_type rcm {_NONZERO_SHIFT}",
        "PETSc's own ILU has no matching and drops by level; store every diagonal entry, even if zero",
        symmetric=False,
        parameters=(ilu_robust.FILL_FACTOR, ilu_robust.THRESHOLD),
    ),
    "block_ilu0": Preconditioner(
        block_ilu0.build,
        "incomplete LU on small dense blocks",
        (25, 400),
        1,
        "-pc_type ilu -mat_type baij -mat_block_size {block_size}",
        objection=objections.needs_blocks,
    ),
    "schur": Preconditioner(
        schur.build,
        "block triangular, with an approximate Schur complement",
        (250, 500),
        5,
        "-pc_type fieldsplit -pc_fieldsplit_detect_saddle_point -pc_fieldsplit_type schur "
        "-pc_fieldsplit_schur_fact_type upper -pc_fieldsplit_schur_precondition selfp "
        "-fieldsplit_0_ksp_type preonly -fieldsplit_1_ksp_type preonly",
        "PETSc approximates both blocks differently",
        objection=objections.needs_zero_block,
        symmetric=False,
    ),
    "lu": Preconditioner(
        lu.build,
        "complete LU with partial pivoting",
        (900, 30),
        40,
        "-pc_type lu -pc_factor_mat_solver_type superlu",
        "SuperLU orders differently, and must be installed",
        exact=True,
    ),
    "lu_symmetric": Preconditioner(
        lu_symmetric.build,
        "complete LU with diagonal pivots",
        (250, 20),
        20,
        "-pc_type lu -pc_factor_mat_solver_type mumps",
        "MUMPS orders and pivots differently, and must be installed",
        exact=True,
    ),
}
