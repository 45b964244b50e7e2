"""Numba's compiler, trimmed for kernels. This, `cache.py` and `targets.py` rely on numba's private classes.

Numba optimises every callee, turns it into machine code, and then does both again within each caller. Here a callee
stays unoptimised until it is linked into a kernel that Python calls, which halves the time.

Where the compiler may reorder or fuse arithmetic, two compilations of one function can round differently. So
the code that a kernel runs must depend on the sources alone, not on what the process compiled or loaded before.
"""

import contextlib
import gc
import os
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, ClassVar

from llvmlite.binding import Linkage
from numba import config, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from precondor.compiled import ahead, notice, targets
from precondor.compiled.cache import KernelCache
from precondor.compiled.sources import sources_of
from precondor.cost import clock
from precondor.lazy import cached_property

# An option that is left out is inherited from whichever kernel calls this one first.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

if hasattr(os, "register_at_fork"):  # a child would wait for ever for a thread that was compiling
    _RELEASE = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_RELEASE, after_in_child=_RELEASE)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_Library):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to point at an environment

    def _optimize_final_module(self) -> None:
        """Left to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _EntryLibrary(_Library):
    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # it unpacks the arguments: much code, which runs once a call
            for function in module.functions:
                for attribute in () if function.is_declaration else ("noinline", "optnone"):
                    function.attributes.add(attribute)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
        # Under a weak symbol, the first copy of a callee to be loaded would serve all kernels. It becomes private
        # only now, because LLVM would inline a private function into its only caller.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _Compiler(Compiler):  # type: ignore[misc]
    _helpers: ClassVar[dict[frozenset[str], dict[Any, Any]]] = {}
    is_portable = False

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        kind = _CalleeLibrary if state.flags.no_cpython_wrapper else _EntryLibrary
        target = _targets_of(function, self.is_portable or kind is _CalleeLibrary)[0]
        state.library = kind(targets.codegen_for(target), function.__qualname__)
        state.library.enable_object_caching()
        # Numba compiles a helper such as complex division once, with the fastmath flags of whoever needs it first.
        state.targetctx.cached_internal_func = self._helpers.setdefault(frozenset(state.flags.fastmath.flags), {})
        if kind is _EntryLibrary:
            notice.compiling(function)
        return super().compile_extra(function)


class _PortableCompiler(_Compiler):
    is_portable = True


def _targets_of(function: Any, is_portable: bool) -> tuple[str, ...]:
    """Those whose code it may run, beginning with the one that it is compiled for."""
    runnable = targets.runnable()
    return runnable[runnable.index(targets.portable()) if is_portable or not sources_of(function).is_wide else 0 :]


class _Callee(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Numba would compile it anew for each constant that is passed, or that a variable starts from."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Python calls this. Other kernels see its `_Callee`, which is never stored, since they hold their own copies."""

    every: ClassVar[list["Kernel"]] = []

    def __init__(self, function: Callable[..., Any], fastmath: set[str], inline: bool, portable: bool = False) -> None:
        options = _OPTIONS | {"fastmath": fastmath, "forceinline": False, "no_cpython_wrapper": False}
        super().__init__(function, targetoptions=options, pipeline_class=_PortableCompiler if portable else _Compiler)
        self._cache, self._inline = KernelCache(function, lambda: _targets_of(function, portable)), inline
        self.every.append(self)

    def store_portable(self) -> None:
        """Sees to it that the cache can serve each of its signatures on a processor with narrower vectors."""
        if self.signatures and _targets_of(self.py_func, False)[0] != targets.portable():
            twin = Kernel(self.py_func, self.targetoptions["fastmath"], self._inline, portable=True)
            for signature in self.signatures:
                if not twin.is_stored(signature):
                    twin.compile_alone(signature)

    @cached_property
    def _callee(self) -> _Callee:
        options = self.targetoptions | {"forceinline": self._inline, "no_cpython_wrapper": True}
        return _Callee(self.py_func, targetoptions=options, pipeline_class=_Compiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, clock.stopped():
            ahead.before_use(self, signature)
            return self.compile_alone(signature)

    def compile_alone(self, signature: Any) -> Any:
        with _without_collecting(), _with_jit():
            return super().compile(signature)

    def is_stored(self, signature: Any) -> bool:
        return signature in self.overloads or self._cache.stored(signature) is not None


@contextlib.contextmanager
def _with_jit() -> Iterator[None]:
    """Kernels cannot run as Python, so NUMBA_DISABLE_JIT, which callers set for coverage, does not hold for them."""
    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        yield
    finally:
        config.DISABLE_JIT = was_disabled


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and the collector would walk the caller's again and again."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
