"""Compiles the kernels for real matrices, so that no request waits for that: python -m precondor_service.precompile"""

import io

import numpy as np
import scipy.sparse as sp
from scipy.io import mmwrite

import precondor
from precondor.preconditioners.candidates import CANDIDATES
from precondor_service.jobs import example

_SOLID_SIDE = 40


def main() -> None:
    file = io.BytesIO()
    mmwrite(file, example())
    A = precondor.read_matrix(io.BytesIO(file.getvalue()))
    precondor.recommend(A, service="")
    for name in CANDIDATES:
        precondor.solve(A + A.T, np.ones(A.shape[0]), preconditioner=name, service="", raise_on_failure=False)
    # Multigrid renumbers a mesh whose neighbours lie far apart, and has its own way with a flow.
    shuffled = np.random.default_rng(0).permutation(A.shape[0])
    precondor.solve(A[shuffled][:, shuffled], np.ones(A.shape[0]), preconditioner="amg_sa", service="")
    # The checks of the error have kernels too.
    precondor.solve(A, np.ones(A.shape[0]), candidates=["ilu0"], policy="accuracy", service="")
    # Only large systems call for dissection, panels in either precision, and partners for a zero diagonal.
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(_SOLID_SIDE, _SOLID_SIDE))
    solid = sp.kronsum(sp.kronsum(line, line), line)
    pinned = sp.eye_array(10, solid.shape[0])
    saddle = sp.block_array([[solid, pinned.T], [2 * pinned, None]])
    for A, name, steps in ((solid, "cholesky", None), (saddle, "lu_symmetric", 10)):
        precondor.solve(A, np.ones(A.shape[0]), preconditioner=name, max_iterations=steps, service="")


if __name__ == "__main__":
    main()
