"""MKL's PARDISO. `pypardiso` has no complex types, and converts and hashes the matrix on each call."""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int
from typing import Any

import numpy as np

from benchmarks.applications.solvers.native import Refactorable, RefusedError, Substitution, address, library
from benchmarks.peers import stored_diagonal
from precondor.compiled.jit import Array

DEFINITE, INDEFINITE, UNSYMMETRIC, COMPLEX_SYMMETRIC, COMPLEX_UNSYMMETRIC = 2, -2, 11, 6, 13
_FACTORISE, _REFACTORISE, _SOLVE, _RELEASE = 12, 22, 33, -1
_ORDERING, _REFINEMENTS, _SCALING, _MATCHING, _ZERO_BASED = 1, 7, 10, 12, 34  # places in iparm
_MINIMUM_DEGREE, _METIS, _PARALLEL_METIS = 0, 2, 3


@contextmanager
def pardiso(A: Any, *settings: Any) -> Iterator[Substitution]:
    with refactorable_pardiso(A, *settings) as factors:
        yield factors.solve


@contextmanager
def refactorable_pardiso(
    A: Any, matrix_type: int, matched: bool, dissected: bool, threads: int
) -> Iterator[Refactorable]:
    """`matched` turns on weighted matching and scaling, which cost time and make the static pivots safer."""
    lib = library("mkl_rt")
    whole, halved = A, matrix_type in (DEFINITE, INDEFINITE, COMPLEX_SYMMETRIC)
    A = stored_diagonal(A, upper=True) if halved else A
    handle, iparm = np.zeros(64, np.int64), np.zeros(64, np.int32)
    lib.MKL_Set_Num_Threads(threads)
    lib.pardisoinit(address(handle), byref(c_int(matrix_type)), address(iparm))
    iparm[_ORDERING] = (_METIS if threads == 1 else _PARALLEL_METIS) if dissected else _MINIMUM_DEGREE
    iparm[_REFINEMENTS] = 0  # it still refines after perturbing a pivot
    iparm[_SCALING] = iparm[_MATCHING] = matched
    iparm[_ZERO_BASED] = 1

    def run(phase: int, b: Array) -> Array:
        x, error, one = np.empty_like(b), c_int(), byref(c_int(1))
        lib.pardiso(
            address(handle), one, one, byref(c_int(matrix_type)), byref(c_int(phase)), byref(c_int(A.shape[0])),
            address(A.data), address(A.indptr), address(A.indices), None, one, address(iparm), byref(c_int(0)),
            address(b), address(x), byref(error),
        )  # fmt: skip
        if error.value:
            raise RefusedError(f"pardiso: {error.value}")
        return x

    def refactor(values: Array) -> None:
        nonlocal A
        A = type(whole)((values, whole.indices, whole.indptr), shape=whole.shape)
        A.has_sorted_indices = True
        A = stored_diagonal(A, upper=True) if halved else A
        run(_REFACTORISE, unused)

    unused = np.zeros(A.shape[0], A.dtype)
    try:
        run(_FACTORISE, unused)
        yield Refactorable(lambda b: run(_SOLVE, b), refactor)
    finally:
        run(_RELEASE, unused)
