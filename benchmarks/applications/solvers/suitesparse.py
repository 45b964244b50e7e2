"""CHOLMOD, UMFPACK and KLU. They take CSC, so they factorise Aᵀ, which needs no copy, and solve with its transpose."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

import numpy as np

from benchmarks.applications.solvers.native import Refactorable, RefusedError, Substitution, address, library
from precondor.compiled.jit import Array

_COMMON_BYTES = 1 << 16  # far more than either library's block of settings, which we leave at their defaults
_UMFPACK_STRATEGY, _UMFPACK_REFINEMENTS, _UMFPACK_ORDERING = 5, 7, 10  # places in its array of settings
_UMFPACK_SYMMETRIC, _UMFPACK_AMD_THEN_METIS, _UMFPACK_TRANSPOSED = 3, 0, 2


class _Sparse(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax")),
        *((name, c_void_p) for name in ("p", "i", "nz", "x", "z")),
        *((name, c_int) for name in ("stype", "itype", "xtype", "dtype", "sorted", "packed")),
    )


class _Dense(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax", "d")),
        *((name, c_void_p) for name in ("x", "z")),
        *((name, c_int) for name in ("xtype", "dtype")),
    )


def _handle(function: Any, *arguments: Any) -> c_void_p:
    function.restype = c_void_p
    if not (made := function(*arguments)):
        raise RefusedError(function.__name__)
    return c_void_p(made)


@contextmanager
def cholmod(A: Any) -> Iterator[Substitution]:
    """For a real definite A. By default it tries AMD, then METIS if the fill is large, and goes supernodal."""
    lib, common, n = library("cholmod"), ctypes.create_string_buffer(_COMMON_BYTES), A.shape[0]
    arrays = {"p": address(A.indptr), "i": address(A.indices), "x": address(A.data)}
    matrix = _Sparse(n, n, A.nnz, **arrays, stype=1, xtype=1, sorted=1, packed=1)

    def solve(b: Array) -> Array:
        x = _handle(lib.cholmod_solve, 0, factor, byref(_Dense(n, 1, n, n, address(b), xtype=1)), common)
        values = np.frombuffer(ctypes.string_at(_Dense.from_address(x.value).x, b.nbytes))
        lib.cholmod_free_dense(byref(x), common)
        return values

    with ExitStack() as stack:
        lib.cholmod_start(common)
        stack.callback(lib.cholmod_finish, common)
        factor = _handle(lib.cholmod_analyze, byref(matrix), common)
        stack.callback(lib.cholmod_free_factor, byref(factor), common)
        if not lib.cholmod_factorize(byref(matrix), factor, common):
            raise RefusedError("cholmod_factorize")
        yield solve


@contextmanager
def umfpack(A: Any, diagonal_pivots: bool = False) -> Iterator[Substitution]:
    """`diagonal_pivots` forces its symmetric strategy, which it would not choose with zeros on the diagonal."""
    is_complex, n = A.dtype.kind == "c", A.shape[0]
    control, symbolic, numeric = np.zeros(20), c_void_p(), c_void_p()

    def call(name: str, *arguments: Any) -> int:
        return getattr(library("umfpack"), f"umfpack_{'z' if is_complex else 'd'}i_{name}")(*arguments)

    def checked(name: str, *arguments: Any) -> None:
        if status := call(name, *arguments, address(control), None):
            raise RefusedError(f"umfpack_{name}: {status}")

    def values(array: Array) -> tuple[Any, ...]:
        """No array of imaginary parts means that they alternate with the real ones."""
        return (address(array), None) if is_complex else (address(array),)

    def solve(b: Array) -> Array:
        x = np.empty_like(b)
        checked("solve", _UMFPACK_TRANSPOSED, *matrix, *values(x), *values(b), numeric)
        return x

    matrix = address(A.indptr), address(A.indices), *values(A.data)
    call("defaults", address(control))
    control[_UMFPACK_ORDERING] = _UMFPACK_AMD_THEN_METIS
    control[_UMFPACK_REFINEMENTS] = 0  # the caller refines, and only where the residual needs it
    if diagonal_pivots:
        control[_UMFPACK_STRATEGY] = _UMFPACK_SYMMETRIC
    try:
        checked("symbolic", n, n, *matrix, byref(symbolic))
        checked("numeric", *matrix, symbolic, byref(numeric))
        yield solve
    finally:
        call("free_symbolic", byref(symbolic))
        call("free_numeric", byref(numeric))


@contextmanager
def refactorable_klu(A: Any) -> Iterator[Refactorable]:
    """For a real A. It keeps its pivots too."""
    lib, common, n = library("klu"), ctypes.create_string_buffer(_COMMON_BYTES), A.shape[0]
    pattern = address(A.indptr), address(A.indices)

    def solve(b: Array) -> Array:
        x = b.copy()
        lib.klu_tsolve(symbolic, numeric, n, 1, address(x), common)
        return x

    def refactor(values: Array) -> None:
        if not lib.klu_refactor(*pattern, address(values), symbolic, numeric, common):
            raise RefusedError("klu_refactor")

    lib.klu_defaults(common)
    with ExitStack() as stack:
        symbolic = _handle(lib.klu_analyze, n, *pattern, common)
        stack.callback(lib.klu_free_symbolic, byref(symbolic), common)
        numeric = _handle(lib.klu_factor, *pattern, address(A.data), symbolic, common)
        stack.callback(lib.klu_free_numeric, byref(numeric), common)
        yield Refactorable(solve, refactor)


@contextmanager
def klu(A: Any) -> Iterator[Substitution]:
    with refactorable_klu(A) as factors:
        yield factors.solve
