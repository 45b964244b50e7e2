"""The peers that an expert would try on a system, the likely winner first. Each is timed from CSR to a checked x."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from benchmarks import peers
from benchmarks.applications.catalogue import Entry
from benchmarks.applications.solvers import mumps, pardiso, suitesparse
from benchmarks.applications.solvers.native import RefusedError, Substitution
from precondor.compiled.jit import Array

Method = Callable[[Any, Array, float], tuple[Array, int]]  # from A, b and the residual to reach, to x and its steps

# hypre's defaults are for two dimensions. These are the settings that its authors advise for three.
HYPRE_3D = " ".join(
    f"-pc_hypre_boomeramg_{option}"
    for option in ("strong_threshold 0.5", "coarsen_type HMIS", "interp_type ext+i", "P_max 4")
)


class Peer(NamedTuple):
    name: str
    method: Method
    direct: bool = True


def is_symmetric(A: Any) -> bool:
    """To rounding, and with no conjugate. Each entry is judged by its own rows, which may differ in their units."""
    largest = abs(A).max(axis=1).toarray().ravel()
    gaps = abs(A - A.T).tocoo()
    return bool((gaps.data <= 1e-13 * (largest[gaps.row] * largest[gaps.col]) ** 0.5).all())


def refined(factorise: Callable[..., AbstractContextManager[Substitution]], *settings: Any) -> Method:
    def method(A: Any, b: Array, bar: float) -> tuple[Array, int]:
        with factorise(A, *settings) as solve:
            return peers.checked(A, b, lambda residual, _: (solve(residual), 0), bar)

    return method


def _petsc(options: str, definite: bool, A: Any, b: Array, bar: float) -> tuple[Array, int]:
    return peers.petsc_checked(A, b, options, bar, definite)()


def _rslab(symmetric: bool, threads: int, A: Any, b: Array, bar: float) -> tuple[Array, int]:
    import rslab  # only ever in a child, since its pool of threads does not survive a fork

    rslab.set_threads(threads)
    try:
        factors = rslab.ldlt(A) if symmetric else rslab.lu(A)
    except RuntimeError as error:
        raise RefusedError(error) from error
    return peers.checked(A, b, lambda residual, _: (factors.solve(residual), 0), bar)


def petsc_options(entry: Entry) -> dict[str, str]:
    table = peers.FOR_DEFINITE if entry.definite else peers.FOR_OTHERS
    return {name: f"{each} {HYPRE_3D}" if entry.three_d and "hypre" in each else each for name, each in table.items()}


def iterative_peers(entry: Entry) -> list[Peer]:
    options = {name: each for name, each in petsc_options(entry).items() if "preonly" not in each}
    return [Peer(name, functools.partial(_petsc, each, entry.definite), False) for name, each in options.items()]


def _direct(entry: Entry, A: Any, threads: int) -> list[Peer]:
    def by_pardiso(matrix_type: int, matched: bool = False) -> list[Peer]:
        """In space, minimum degree has no chance. In the plane, either ordering may win."""
        name = f"PARDISO {matrix_type}{', matched' if matched else ''}"
        orderings = {name: True} if entry.three_d else {name: True, f"{name}, minimum degree": False}
        return [
            Peer(key, refined(pardiso.pardiso, matrix_type, matched, dissected, threads))
            for key, dissected in orderings.items()
        ]

    def by_mumps(name: str, symmetry: int) -> list[Peer]:
        """In the plane, METIS costs more than it saves. In space, either ordering may win."""
        orderings = {"METIS": mumps.METIS, "AMF": mumps.AMF} if entry.three_d else {"AMF": mumps.AMF}
        return [Peer(f"{name}, {key}", refined(mumps.mumps, symmetry, each)) for key, each in orderings.items()]

    if entry.definite:
        cholmod = Peer("CHOLMOD", refined(suitesparse.cholmod))
        return [cholmod, *by_pardiso(pardiso.DEFINITE), by_mumps("MUMPS LLᵀ", mumps.DEFINITE)[0]]
    is_complex, symmetric, saddle = A.dtype.kind == "c", is_symmetric(A), not A.diagonal().all()
    if symmetric:
        matrix_type = pardiso.COMPLEX_SYMMETRIC if is_complex else pardiso.INDEFINITE
        field = by_mumps("MUMPS LDLᵀ", mumps.SYMMETRIC)
    else:
        matrix_type = pardiso.COMPLEX_UNSYMMETRIC if is_complex else pardiso.UNSYMMETRIC
        field = by_mumps("MUMPS LU", mumps.UNSYMMETRIC)
    field += [*by_pardiso(matrix_type), Peer("UMFPACK", refined(suitesparse.umfpack))]
    if saddle:
        field += [*by_pardiso(matrix_type, True), Peer("UMFPACK, symmetric", refined(suitesparse.umfpack, True))]
    field.append(Peer("rslab", functools.partial(_rslab, symmetric, threads)))
    if is_complex:
        return [*field, Peer("spsolve", lambda A, b, _: peers.spsolve(A, b)())]
    # KLU has no dense kernels, so the fill of three dimensions leaves it no chance.
    return field if entry.three_d else [*field, Peer("KLU", refined(suitesparse.klu))]


def peers_for(entry: Entry, A: Any, threads: int) -> list[Peer]:
    """A direct solver leads, since it is sure to end, and its time then limits the iterations."""
    first, *others = _direct(entry, A, threads)
    return [first, *([] if A.dtype.kind == "c" else iterative_peers(entry)), *others]


def refined_lu(entry: Entry) -> Method:
    """With a bar of zero, it refines for as long as that helps."""
    return refined(suitesparse.cholmod if entry.definite else suitesparse.umfpack)
