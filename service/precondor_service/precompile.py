"""Compiles the kernels for real matrices, so that no request waits for that: python -m precondor_service.precompile"""

import io

import numpy as np
from scipy.io import mmwrite

import precondor
from precondor.preconditioners.candidates import CANDIDATES
from precondor_service.jobs import example


def main() -> None:
    file = io.BytesIO()
    mmwrite(file, example())
    A = precondor.read_matrix(io.BytesIO(file.getvalue()))
    precondor.recommend(A, service="")
    for name in CANDIDATES:
        precondor.solve(A + A.T, np.ones(A.shape[0]), preconditioner=name, service="", raise_on_failure=False)
    # The checks of the error have kernels too.
    precondor.solve(A, np.ones(A.shape[0]), candidates=["ilu0"], policy="accuracy", service="")


if __name__ == "__main__":
    main()
