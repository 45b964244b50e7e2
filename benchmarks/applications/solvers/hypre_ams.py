"""hypre's auxiliary-space Maxwell solver, through PETSc, with the gradient and the vertices that it needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from benchmarks.peers import Solve, preconditioned_gmres
from precondor.compiled.jit import Array

CYCLES = 1, 13  # on the vector field at once, and component by component
_MOST_STEPS = 300


@contextmanager
def hypre_ams(A: Any, gradient: Any, points: Array, cycle: int) -> Iterator[Solve]:
    """Under CG. A complex K + i·M gets SciPy's GMRES, preconditioned for K + M, since this PETSc is real."""
    from petsc4py import PETSc

    used = np.unique(gradient.indices)
    gradient = gradient[:, used]
    real, G = (
        PETSc.Mat().createAIJ(each.shape, csr=(each.indptr.astype(np.int32), each.indices.astype(np.int32), values))
        for each, values in ((A, A.data.real + A.data.imag), (gradient, gradient.data))
    )
    ksp, (x, r) = PETSc.KSP().create(), real.createVecs()
    PETSc.Options()["ams_pc_hypre_ams_cycle_type"] = cycle
    ksp.setOptionsPrefix("ams_")
    ksp.setOperators(real)
    ksp.setType("cg")
    ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    (pc := ksp.getPC()).setType("hypre")
    pc.setHYPREType("ams")
    pc.setHYPREDiscreteGradient(G)
    pc.setCoordinates(points[used])
    ksp.setFromOptions()
    ksp.setUp()

    def applied(action: Any, b: Array) -> Array:
        r.array[:] = b
        action(r, x)
        return x.array.copy()

    def inverse(b: Array) -> Array:
        return applied(pc.apply, b.real) + 1j * applied(pc.apply, b.imag)

    def solve(b: Array, rtol: float) -> tuple[Array, int]:
        ksp.setTolerances(rtol, 0.0, 1e30, _MOST_STEPS)
        return applied(ksp.solve, b), ksp.getIterationNumber()

    try:
        yield preconditioned_gmres(A, inverse) if A.dtype.kind == "c" else solve
    finally:
        for each in (ksp, real, G):
            each.destroy()
