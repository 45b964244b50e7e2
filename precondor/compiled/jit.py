"""The ways in which we compile a function.

A compiled function may call only those of its own file and of this package, because those are the
sources whose change discards its cached machine code.

Where the compiler may reorder or fuse arithmetic, two compilations of one function can round differently. So
the code that a kernel runs must depend on the sources alone, not on what the process compiled or loaded before.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite.binding import Linkage
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic as numba_intrinsic
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_SOURCE = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Calls only its own copies of its callees.

    Numba optimises a callee again inside each caller, and exports every such copy under one weak symbol. The first
    to be loaded would serve them all: the original in a process that compiles, a copy in one that reads the cache.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        # Afterwards, because LLVM would inline a private function into its only caller.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _Compiler(Compiler):  # type: ignore[misc]
    _helpers: ClassVar[dict[frozenset[str], dict[Any, Any]]] = {}

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _Library(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        # Numba compiles a helper such as complex division once, with the fastmath flags of whoever needs it first.
        state.targetctx.cached_internal_func = self._helpers.setdefault(frozenset(state.flags.fastmath.flags), {})
        return super().compile_extra(function)


def _compile(function: Function, fastmath: set[str], forceinline: bool = False, inner: bool = False) -> Function:
    # An option that is left out is inherited from whichever kernel calls this one first.
    dispatcher = numba.njit(
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        no_cpython_wrapper=inner,
        _nrt=False,
        fastmath=fastmath,
        forceinline=forceinline,
        pipeline_class=_Compiler,
    )(function)
    # With no writable folder numba refuses to cache, and each process compiles afresh.
    with contextlib.suppress(RuntimeError):
        cache = FunctionCache(function)
        # cache=True watches one file, and would keep stale callees across an upgrade.
        cache._cache_file._source_stamp = (cache._cache_file._source_stamp, _SHARED_SOURCE)
        dispatcher._cache = cache
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Cannot allocate. Sums may be reordered so that they vectorise; NaN and infinity are still honoured."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inner_kernel(function: Function) -> Function:
    """A kernel that only kernels may call. It compiles faster, since it needs no entry from Python."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"}, inner=True)


def sparse_kernel(function: Function) -> Function:
    """Cannot allocate. Sums stay in order, because gathering a short row into vectors costs more than it saves."""
    return _compile(function, fastmath={"contract", "nsz"}, forceinline=True)


def strict_kernel(function: Function) -> Function:
    """Cannot allocate, and rounds exactly as written."""
    return _compile(function, fastmath=set())


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Emits LLVM instructions; callable from kernels only."""
    return cast(Callable[..., Any], numba_intrinsic(function))


# Casts for kernels. Unsigned indices spare numba a test for negative ones. To the type checker both give integers.
signed, unsigned = cast("Callable[[Any], int]", np.int64), cast("Callable[[Any], int]", np.uint64)
