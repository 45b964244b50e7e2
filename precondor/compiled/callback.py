"""An operator that kernels can call, but whose work is done by a Python function."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from precondor.compiled.jit import Array, intrinsic, kernel
from precondor.compiled.operator import Operator, bind
from precondor.compiled.vectors import copy

_pending = threading.local()


class _Callback(NamedTuple):
    address: int
    x: Array
    y: Array


def python_operator(function: Callable[[Array], Array], n: int, dtype: Any, work: float) -> Operator:
    """An exception cannot cross a kernel: the result is NaN, and `raise_pending` raises it afterwards."""
    x, y = np.empty((2, n), dtype)

    # A generator resumes inside its `try`, so it catches even a Ctrl-C that arrived while the kernel ran.
    def calls() -> Iterator[None]:
        while True:
            try:
                yield
                y[:] = np.nan if hasattr(_pending, "error") else function(x)
            except GeneratorExit:
                return
            except BaseException as error:
                _pending.error = error
                y[:] = np.nan

    generator = calls()
    next(generator)
    entry = ctypes.CFUNCTYPE(None)(generator.__next__)
    operator = Operator(_bind, _Callback(ctypes.cast(entry, ctypes.c_void_p).value or 0, x, y), dtype, work)
    operator.keeps = entry
    return operator


def raise_pending() -> None:
    if (error := _pending.__dict__.pop("error", None)) is not None:
        raise error


@intrinsic
def _call(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], ir.FunctionType(ir.VoidType(), []).as_pointer()), [])

    return types.void(types.int64), generate


@kernel
def _apply(callback: _Callback, x: Array, y: Array) -> None:
    copy(x, callback.x)
    _call(callback.address)
    copy(callback.y, y)


@kernel
def _bind(handle: Array, callback: _Callback, vector: Array) -> None:
    bind(handle, _apply, callback, vector)
