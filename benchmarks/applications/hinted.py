"""The peers of an expert who has all that the simulation knows, for each kind of large 3-D system.

The likely winner comes first. Putting the unknowns in the order that a peer wants is not timed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.applications.field import HYPRE_3D, is_symmetric, refined
from benchmarks.applications.solvers import hypre_ams, mumps, pardiso, suitesparse
from precondor.compiled.jit import Array

Peer = Callable[[float], tuple[Array, int]]  # from the residual to reach, to x and its steps
Parts = dict[str, Any]

_GMRES = "-ksp_type gmres -ksp_gmres_restart 100 -ksp_pc_side right"
_CG = "-ksp_type cg -ksp_norm_type unpreconditioned"
_SPLIT = f"{_GMRES} -pc_type fieldsplit -fieldsplit_0_ksp_type preonly -fieldsplit_1_ksp_type preonly"
_SCHUR = f"{_SPLIT} -pc_fieldsplit_type schur -pc_fieldsplit_schur_fact_type upper"
_ILU = "-pc_type ilu -pc_factor_mat_ordering_type rcm"
_BOOMER = f"-pc_type hypre {HYPRE_3D}"
_GAMG = "-pc_type gamg -mg_levels_pc_type pbjacobi"
_LOW_RANK = 1e-3, 1e-5


def _within(prefix: str, options: str) -> str:
    return " ".join(f"-{prefix}_{word[1:]}" if word.startswith("-") else word for word in options.split())


def _petsc(parts: Parts, options: str, second: int = 0) -> Peer:
    """The last so many unknowns are the `second` field. With modes, the first is a solid, and goes node by node."""
    from petsc4py import PETSc

    A, b, modes = parts["A"], parts["b"], parts.get("modes")
    first, order = len(b) - second, np.arange(len(b))
    if modes is not None:
        order[:first] = order[:first].reshape(3, -1).T.ravel()
        A, b, modes = A[order][:, order], b[order], np.linalg.qr(modes[order[:first]])[0]
    A = peers.stored_diagonal(A)

    def run(bar: float) -> tuple[Array, int]:
        sizes = A.shape, 1 if second or modes is None else 3
        matrix = PETSc.Mat().createAIJWithArrays(sizes[0], (A.indptr, A.indices, A.data), sizes[1], PETSc.COMM_SELF)
        fields = PETSc.IS().createStride(first, 0, 1), PETSc.IS().createStride(second, first, 1)
        if modes is not None:
            near_null = PETSc.NullSpace().create(vectors=[PETSc.Vec().createWithArray(v) for v in modes.T.copy()])
            if not second:
                matrix.setNearNullSpace(near_null)
            fields[0].setBlockSize(3)
            fields[0].compose("nearnullspace", near_null)

        def prepare(pc: Any) -> None:
            pc.setFieldSplitIS(("0", fields[0]), ("1", fields[1]))
            if "precondition user" in options:
                mass = -parts["mass"]
                mass.indices, mass.indptr = mass.indices.astype(np.int32), mass.indptr.astype(np.int32)
                pc.setFieldSplitSchurPreType(PETSc.PC.FieldSplitSchurPreType.USER, peers.petsc_matrix(mass))

        with peers.petsc_solver(matrix, options, prepare=prepare if second else None) as solve:
            x, steps = peers.checked(A, b, solve, bar)
        return x[np.argsort(order)], steps

    return run


def _low_rank(A: Any, b: Array, symmetry: int, tolerance: float, bar: float) -> tuple[Array, int]:
    with mumps.factorised(A, symmetry, mumps.METIS, low_rank=tolerance) as factors:
        return peers.checked(A, b, peers.preconditioned_gmres(A, factors.solve), bar)


def _direct(parts: Parts, is_definite: bool = False) -> dict[str, Peer]:
    A, b = parts["A"], parts["b"]
    if is_definite:
        symmetry, matrix_type = mumps.DEFINITE, pardiso.DEFINITE
    elif is_symmetric(A):
        symmetry, matrix_type = (
            mumps.SYMMETRIC,
            pardiso.COMPLEX_SYMMETRIC if A.dtype.kind == "c" else pardiso.INDEFINITE,
        )
    else:
        symmetry, matrix_type = mumps.UNSYMMETRIC, pardiso.UNSYMMETRIC
    methods = {"CHOLMOD": refined(suitesparse.cholmod)} if is_definite else {}
    methods["PARDISO"] = refined(pardiso.pardiso, matrix_type, False, True, 1)
    low_rank = {f"MUMPS, low rank {each:g}": functools.partial(_low_rank, A, b, symmetry, each) for each in _LOW_RANK}
    return {name: functools.partial(method, A, b) for name, method in methods.items()} | low_rank


def _edge_elements(parts: Parts) -> dict[str, Peer]:
    def by_ams(cycle: int, bar: float) -> tuple[Array, int]:
        with hypre_ams.hypre_ams(parts["A"], parts["gradient"], parts["points"], cycle) as solve:
            return peers.checked(parts["A"], parts["b"], solve, bar)

    field = {f"hypre's AMS, cycle {cycle}": functools.partial(by_ams, cycle) for cycle in hypre_ams.CYCLES}
    return field | _direct(parts, parts["A"].dtype.kind != "c")


def _solid(parts: Parts) -> dict[str, Peer]:
    return _direct(parts, True) | {"CG, GAMG with the modes": _petsc(parts, f"{_CG} {_GAMG}")}


def _flow(parts: Parts) -> dict[str, Peer]:
    by_mass = f"{_SCHUR} -pc_fieldsplit_schur_precondition user -fieldsplit_1_pc_type jacobi"
    commutator = (
        f"{_SCHUR} -pc_fieldsplit_schur_precondition self -fieldsplit_1_pc_type lsc -fieldsplit_1_pc_lsc_scale_diag "
        f"-fieldsplit_1_lsc_ksp_type preonly {_within('fieldsplit_1_lsc', _BOOMER)}"
    )
    splits = {
        "field split: commutator, ILU(0)": f"{commutator} {_within('fieldsplit_0', _ILU)}",
        "field split: mass, BoomerAMG": f"{by_mass} {_within('fieldsplit_0', _BOOMER)}",
        "field split: mass, ILU(0)": f"{by_mass} {_within('fieldsplit_0', _ILU)}",
    }
    field = {name: _petsc(parts, options, parts["mass"].shape[0]) for name, options in splits.items()}
    return field | {"BiCGSTAB, ILU(0)": _petsc(parts, peers.FOR_OTHERS["BiCGSTAB, ILU(0)"])} | _direct(parts)


def _coupled(parts: Parts) -> dict[str, Peer]:
    options = f"{_SPLIT} {_within('fieldsplit_0', _GAMG)} {_within('fieldsplit_1', _BOOMER)}"
    split = _petsc(parts, options, len(parts["b"]) - len(parts["modes"]))
    return {"field split: GAMG with the modes, BoomerAMG": split} | _direct(parts)


PEERS: dict[str, Callable[[Parts], dict[str, Peer]]] = {
    "edge elements": _edge_elements,
    "rubber": _solid,
    "thin walls": _solid,
    "Stokes": _flow,
    "Oseen": _flow,
    "waves": _direct,
    "piezoelectricity": _coupled,
}
