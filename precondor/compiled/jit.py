"""The ways in which we compile a function."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba.extending import intrinsic as numba_intrinsic
from numpy.typing import NDArray

from precondor.compiled.pipeline import Kernel

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Cannot allocate. Sums may be reordered so that they vectorise; NaN and infinity are still honoured."""
    return cast(Function, Kernel(function, {"reassoc", "contract", "nsz"}, inline=False))


def sparse_kernel(function: Function) -> Function:
    """Cannot allocate. Sums stay in order, because gathering a short row into vectors costs more than it saves."""
    return cast(Function, Kernel(function, {"contract", "nsz"}, inline=True))


def strict_kernel(function: Function) -> Function:
    """Cannot allocate, and rounds exactly as written."""
    return cast(Function, Kernel(function, set(), inline=False))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Emits LLVM instructions; callable from kernels only."""
    return cast(Callable[..., Any], numba_intrinsic(function))


def plain_array(array: Array, dtype: Any) -> Array:
    """Contiguous and writable, since a kernel is compiled anew for each other layout."""
    return array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")


# Casts for kernels. Unsigned indices spare numba a test for negative ones. To the type checker both give integers.
signed, unsigned = cast("Callable[[Any], int]", np.int64), cast("Callable[[Any], int]", np.uint64)
