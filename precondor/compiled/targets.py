"""The instruction sets that kernels are compiled for. They are few, so that a cache serves other processors too."""

import functools
from typing import Any

from llvmlite import binding
from numba import config
from numba.core.codegen import JITCPUCodegen, get_host_cpu_features

GENERIC, AVX2, AVX512 = "generic", "x86-64-v3", "x86-64-v4"
_V2 = {"64bit", "cmov", "crc32", "cx8", "cx16", "fxsr", "mmx", "popcnt", "sahf", "sse", "sse2", "sse3", "ssse3"}
_V3 = _V2 | {"sse4.1", "sse4.2", "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_FEATURES = {AVX512: _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, AVX2: _V3}
_HARMLESS = {"evex512"}  # older versions of LLVM need it for 512-bit vectors


@functools.cache
def runnable() -> tuple[str, ...]:
    """On this processor, or the one that NUMBA_CPU_FEATURES describes. The widest comes first."""
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    present = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    return (*(target for target, needed in _FEATURES.items() if needed <= present), GENERIC)


def portable() -> str:
    """Many processors lack 512-bit vectors, and only dense loops gain from them."""
    return next(target for target in runnable() if target != AVX512)


class _Codegen(JITCPUCodegen):  # type: ignore[misc]
    """Tunes the code for this processor, but gives it only the target's instructions."""

    def __init__(self, target: str) -> None:
        self._allowed = _FEATURES.get(target)
        super().__init__(f"precondor.{target}")

    def _get_host_cpu_name(self) -> str:
        return str(super()._get_host_cpu_name()) if self._allowed else GENERIC

    def _get_host_cpu_features(self) -> str:
        if not self._allowed:
            return ""
        allowed = self._allowed | _HARMLESS
        return ",".join("-+"[name in allowed] + name for name in sorted(binding.get_host_cpu_features()))


@functools.cache
def codegen_for(target: str) -> Any:
    return _Codegen(target)
