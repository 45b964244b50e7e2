"""SciPy's BLAS, as kernels call it. A matrix is a pointer to its first entry, and its columns' distance."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from precondor.compiled.jit import intrinsic
from precondor.lazy import cached_property
from precondor.locks import Lock

PLAIN, TRANSPOSED, CONJUGATED, LEFT, RIGHT, LOWER, UNIT = b"NTCLRLU"
_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_POINTER = ir.IntType(8).as_pointer()


class Blas(NamedTuple):
    """Addresses, which differ from one process to the next and so cannot be compiled in."""

    gemm: int
    trsm: int


@functools.cache
def blas_for(dtype: np.dtype[Any]) -> Blas:
    names = (_PREFIXES[dtype.char] + name for name in Blas._fields)
    return Blas(*(get_cython_function_address("scipy.linalg.cython_blas", name) for name in names))


@intrinsic
def fortran(typing: Any, address: Any, arguments: Any) -> Any:
    """Passes all by reference. A number with a fraction takes the type that the pointers point to.

    On a little-endian processor, one 64-bit word serves as a character or as an integer of either width.
    """
    entry = next(kind.dtype for kind in arguments if isinstance(kind, types.CPointer))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True):
            pointer = value
            if not isinstance(kind, types.CPointer):
                stored = types.int64 if isinstance(kind, types.Integer) else entry
                pointer = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, stored))
            pointers.append(builder.bitcast(pointer, _POINTER))
        routine = ir.FunctionType(ir.VoidType(), [_POINTER] * len(pointers))
        builder.call(builder.inttoptr(values[0], routine.as_pointer()), pointers)

    return types.void(types.int64, arguments), generate


class _Limit:
    """Holds the BLAS to one thread. Every thread that calls it must enter this.

    Under MKL or OpenMP the count is each thread's own. Otherwise it is the process's, and the last caller puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._callers = Lock(), 0
        self._limiter: Any = None

    @cached_property
    def _libraries(self) -> tuple[Any, Any]:
        import scipy.linalg.cython_blas  # noqa: F401  # it must be loaded to be found
        from threadpoolctl import ThreadpoolController

        every = ThreadpoolController().select(user_api="blas")
        return every, every.select(internal_api="mkl", threading_layer="openmp")

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        every, per_thread = self._libraries
        with self._lock:
            own = per_thread.limit(limits=1)
            self._limiter = self._limiter if self._callers else every.limit(limits=1)
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limiter.restore_original_limits()
                own.restore_original_limits()


serial_blas = _Limit()
