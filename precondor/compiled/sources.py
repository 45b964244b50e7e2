"""What a kernel's machine code depends on: the files of all that it calls, and the constants that they read."""

import enum
import functools
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_COMPILER = [Path(__file__).with_name(name) for name in ("jit.py", "pipeline.py", "targets.py")]
_OWN = "precondor"  # begins the name of each of our packages
_WIDE = {"load", "zero_lanes", "wide_vectors"}


class Sources(NamedTuple):
    stamp: bytes
    is_wide: bool  # whether it asks for the widest vectors that there are


class _Uses(NamedTuple):
    functions: list[FunctionType]
    constants: list[str]


@functools.cache
def sources_of(function: FunctionType) -> Sources:
    """By content alone, so that a copy of the installation finds its kernels again."""
    reached = [function]
    for each in reached:
        reached += [called for called in _uses(each).functions if called not in reached]
    files = dict.fromkeys([*_COMPILER, *(Path(inspect.getfile(each)) for each in reached)])
    constants = [constant for each in reached for constant in _uses(each).constants]
    stamp = hashlib.sha256(b"".join(map(_digest, files)) + repr(constants).encode()).digest()
    return Sources(stamp, any(each.__name__ in _WIDE for each in reached))


@functools.cache
def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@functools.cache
def _uses(function: FunctionType) -> _Uses:
    names = list(dict.fromkeys(_names(function.__code__)))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [each for each in values if isinstance(each, ModuleType) and each.__name__.startswith(_OWN)]
    values += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    called = (getattr(each, "__wrapped__", each) for each in values)  # kernels and intrinsics wrap a function
    functions = [each for each in called if isinstance(each, FunctionType) and each.__module__.startswith(_OWN)]
    return _Uses(list(dict.fromkeys(functions)), [text for each in values if (text := _constant(each))])


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _constant(value: Any) -> str:
    if isinstance(value, enum.EnumType):
        return repr(list(value))
    if isinstance(value, np.ndarray | np.generic):  # whose own repr depends on NumPy's version
        return f"{value.dtype.str} {value.tolist()}"
    if isinstance(value, int | float | complex | str | bytes | tuple):
        return repr(value)
    return repr(value._fields) if isinstance(value, type) and hasattr(value, "_fields") else ""
