"""The ways in which we compile a function.

A compiled function may call only those of its own file and of this package, because those are the
sources whose change discards its cached machine code.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import intrinsic as numba_intrinsic
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_SOURCE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # With no writable folder numba refuses to cache, and each process compiles afresh.
    with contextlib.suppress(RuntimeError):
        cache = FunctionCache(function)
        # cache=True watches one file, and would keep stale callees across an upgrade.
        cache._cache_file._source_stamp = (cache._cache_file._source_stamp, _SHARED_SOURCE)
        dispatcher._cache = cache
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Cannot allocate. Sums may be reordered so that they vectorise; NaN and infinity are still honoured."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


def sparse_kernel(function: Function) -> Function:
    """Cannot allocate. Sums stay in order, because gathering a short row into vectors costs more than it saves."""
    return _compile(function, _nrt=False, fastmath={"contract", "nsz"}, forceinline=True)


def strict_kernel(function: Function) -> Function:
    """Cannot allocate, and rounds exactly as written."""
    return _compile(function, _nrt=False)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Emits LLVM instructions; callable from kernels only."""
    return cast(Callable[..., Any], numba_intrinsic(function))


# Casts for kernels. Unsigned indices spare numba a test for negative ones. To the type checker both give integers.
signed, unsigned = cast("Callable[[Any], int]", np.int64), cast("Callable[[Any], int]", np.uint64)
