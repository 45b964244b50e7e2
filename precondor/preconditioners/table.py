"""The one table of preconditioners. The solver, command, service, labeller and tests all read it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from precondor.factor.analysis import Analysis
from precondor.krylov.method import Preconditioned
from precondor.krylov.parameter import Parameter
from precondor.matrix.traits import Traits
from precondor.preconditioners import (
    amg_rs,
    amg_sa,
    ams,
    block_ilu0,
    chebyshev,
    cholesky,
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
    translations,
    two_level,
)
from precondor.preconditioners.base import Setup


@dataclass(frozen=True)
class Preconditioner:
    """Has three stages: `analyse` the pattern, `set_up` from the values, and apply what that returns.

    `set_up` takes the Setup, and then the result of `analyse` if there is one.
    """

    set_up: Callable[..., Preconditioned]
    summary: str
    prior: tuple[float, float]  # set-up and iteration, in products with A, where no model knows better
    memory: float  # typically, in copies of A
    petsc: tuple[translations.Translation, ...]  # in order of preference
    objection: Callable[[Traits], str] = objections.no_objection
    symmetric: bool = True  # where A is
    exact: bool = False
    methods: tuple[str, ...] = ("gmres",)  # with which it is a candidate
    parameters: tuple[Parameter, ...] = ()
    analyse: Callable[[Setup, Analysis], Any] | None = None  # is handed the Analysis that it last worked on
    pivots_freely: bool = False  # so only a singular matrix defeats it
    halves_the_work: bool = False  # of any other factorisation, where it applies
    for_small_systems: bool = False  # which go straight to it
    compiles_by_matrix: bool = False  # its kernels depend on the nodes and elements that it finds
    threaded: bool = False  # its set-up is shared among threads
    plain: str = field(kw_only=True)  # what it does, for someone who has never heard of it
    xabclib: bool = False  # one of Xabclib's six


PRECONDITIONERS = {
    "none": Preconditioner(
        none.set_up,
        "no preconditioner",
        (0, 1500),
        0,
        translations.NONE,
        methods=("gmres", "cg"),
        xabclib=True,
        plain="Uses the matrix as it is. Nothing to prepare, but it may take many steps.",
    ),
    "jacobi": Preconditioner(
        jacobi.set_up,
        "the diagonal",
        (1, 900),
        0.1,
        translations.JACOBI,
        objection=objections.needs_nonzero_diagonal,
        methods=("gmres", "cg"),
        xabclib=True,
        plain="Divides each equation by its diagonal entry. Very cheap, and enough for easy systems.",
    ),
    "gauss_seidel": Preconditioner(
        gauss_seidel.set_up,
        "symmetric Gauss-Seidel",
        (6, 800),
        1,
        translations.GAUSS_SEIDEL,
        objection=objections.needs_nonzero_diagonal,
        parameters=(gauss_seidel.WEIGHT,),
        xabclib=True,
        plain="Sweeps down and up the equations, fixing one unknown at a time.",
    ),
    "ilu0_diagonal": Preconditioner(
        ilu0_diagonal.set_up,
        "incomplete LU that changes the diagonal only",
        (9, 700),
        1,
        translations.ILU0_DIAGONAL,
        objection=objections.needs_pivots,
        xabclib=True,
        plain="The cheapest rough elimination, which changes only the diagonal.",
    ),
    "ilu0": Preconditioner(
        ilu0.set_up,
        "incomplete LU with no fill",
        (15, 400),
        1,
        translations.ILU0,
        objection=objections.needs_pivots,
        methods=("gmres", "cg", "bicgstab"),
        xabclib=True,
        plain="A rough Gaussian elimination that keeps only the places where A has entries.",
    ),
    "ilut": Preconditioner(
        ilut.set_up,
        "threshold incomplete LU",
        (80, 400),
        1.5,
        translations.ILUT,
        objection=objections.needs_filled_rows,
        symmetric=False,
        parameters=(ilut.FILL, ilut.THRESHOLD),
        xabclib=True,
        plain="A rough Gaussian elimination that keeps the largest few entries of each row.",
    ),
    "chebyshev": Preconditioner(
        chebyshev.set_up,
        "a Chebyshev polynomial",
        (30, 1000),
        0.3,
        translations.CHEBYSHEV,
        objection=objections.needs_nonzero_diagonal,
        methods=(),
        parameters=(chebyshev.TERMS,),
        plain="Several well-timed rounds of dividing by the diagonal. It suits a GPU.",
    ),
    "amg_rs": Preconditioner(
        amg_rs.set_up,
        "classical multigrid",
        (200, 250),
        4,
        translations.AMG_RS,
        objection=objections.needs_real_nonzero_diagonal,
        parameters=(amg_rs.STRENGTH, multigrid.SWEEPS),
        compiles_by_matrix=True,
        threaded=True,
        plain="Works on ever smaller copies of the problem, made by picking unknowns. Good for large diffusion.",
    ),
    "amg_sa": Preconditioner(
        amg_sa.set_up,
        "smoothed-aggregation multigrid",
        (100, 200),
        3,
        translations.AMG_SA,
        objection=objections.needs_nonzero_diagonal,
        methods=("gmres", "cg"),
        parameters=(amg_sa.STRENGTH, multigrid.SWEEPS),
        compiles_by_matrix=True,
        threaded=True,
        plain="Works on ever smaller copies of the problem, made by merging unknowns. Good for large meshes.",
    ),
    "ilu_robust": Preconditioner(
        ilu_robust.set_up,
        "threshold incomplete LU after matching, scaling and reordering",
        (350, 300),
        5,
        translations.ILU_ROBUST,
        symmetric=False,
        parameters=(ilu_robust.FILL_FACTOR, ilu_robust.THRESHOLD),
        analyse=ilu_robust.analyse,
        plain="Reorders and rescales the equations, then eliminates roughly. For awkward matrices.",
    ),
    "block_ilu0": Preconditioner(
        block_ilu0.set_up,
        "incomplete LU on small dense blocks",
        (25, 400),
        1,
        translations.ILU0,
        objection=objections.needs_blocks,
        plain="A rough elimination that treats the unknowns of one node together.",
    ),
    "schur": Preconditioner(
        schur.set_up,
        "block triangular, with an approximate Schur complement",
        (250, 500),
        5,
        translations.SCHUR,
        objection=objections.needs_zero_block,
        symmetric=False,
        compiles_by_matrix=True,
        threaded=True,
        plain="Handles constraints, such as pressure in a flow, apart from the other unknowns.",
    ),
    "ams": Preconditioner(
        ams.set_up,
        "auxiliary-space multigrid for edge elements",
        (450, 950),
        5,
        translations.AMS,
        objection=objections.needs_symmetry_and_diagonal,
        methods=(),  # it joins a ranking only where edge elements are found
        compiles_by_matrix=True,
        threaded=True,
        plain="For electromagnetic fields on a mesh's edges. It moves the hard part of the problem to the vertices.",
    ),
    "two_level": Preconditioner(
        two_level.set_up,
        "a factorisation of the linear elements within a higher order, and relaxation",
        (250, 300),
        6,
        translations.TWO_LEVEL,
        objection=objections.needs_nonzero_diagonal,
        symmetric=False,
        methods=(),  # it joins a ranking only where such elements are found
        compiles_by_matrix=True,
        threaded=True,
        plain="Solves a rougher version of the problem exactly, and smooths the rest. For waves and fast flows.",
    ),
    "lu": Preconditioner(
        lu.set_up,
        "complete LU with partial pivoting",
        (900, 30),
        40,
        translations.LU,
        exact=True,
        threaded=True,
        analyse=lu.analyse,
        pivots_freely=True,
        plain="Full Gaussian elimination with the safest pivots. The surest way, and it needs the most memory.",
    ),
    "lu_symmetric": Preconditioner(
        lu_symmetric.set_up,
        "complete LU with diagonal pivots",
        (250, 20),
        20,
        translations.LU_SYMMETRIC,
        exact=True,
        threaded=True,
        analyse=lu_symmetric.analyse,
        for_small_systems=True,
        plain="Full Gaussian elimination, in an order that keeps the work small.",
    ),
    "cholesky": Preconditioner(
        cholesky.set_up,
        "complete Cholesky, or LDLᵀ where A is not definite",
        (170, 15),
        10,
        translations.CHOLESKY,
        objection=objections.needs_symmetry,
        exact=True,
        threaded=True,
        analyse=cholesky.analyse,
        halves_the_work=True,
        for_small_systems=True,
        plain="Full elimination that uses the symmetry of A to halve the work.",
    ),
}
