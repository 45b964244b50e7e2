"""Which backend serves a matrix."""

from precondor.backends.device import Device
from precondor.backends.matrix_free import MatrixFree
from precondor.backends.native.backend import Native
from precondor.core.options import Options
from precondor.matrix.canonical import Matrix
from precondor.matrix.matrix_free import Approximated


def backend_for(matrix: Matrix, options: Options) -> Native:
    if isinstance(matrix, Approximated):
        return MatrixFree(matrix, options)
    return (Device if options.device else Native)(matrix, options)
