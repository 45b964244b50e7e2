"""What tells one result from another: the function, the size of its problem, and the machine."""

import functools
import hashlib
import inspect
import math
import numbers
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from llvmlite.binding import get_host_cpu_name

from precondor.autotuning.space import Space
from precondor.cost.machine import cores
from precondor.errors import InputError

Key = tuple[float | str, ...]
_OTHER_KIND = 100.0  # further than any two sizes


def flattened(key: Any) -> Key:
    return tuple(_parts(key))


def _parts(key: Any) -> Iterator[float | str]:
    if isinstance(key, tuple):
        for each in key:
            yield from _parts(each)
    elif isinstance(key, numbers.Integral):
        yield int(key)
    elif isinstance(key, numbers.Real) and math.isfinite(key):
        yield float(key)
    elif " at 0x" in (text := str(key)):
        raise InputError(f"key must give numbers, names or tuples of them, not {text}.")
    elif key is not None:
        yield text


def distance(one: Key, other: Key) -> float:
    """Sizes are compared by their ratios."""

    def apart(a: float | str, b: float | str) -> float:
        if isinstance(a, str) or isinstance(b, str):
            return _OTHER_KIND * (a != b)
        return abs(math.asinh(a) - math.asinh(b))

    return sum(map(apart, one, other)) + _OTHER_KIND * abs(len(one) - len(other))


@functools.cache
def machine() -> str:
    return f"{platform.system()} {platform.machine()} {get_host_cpu_name()}, {cores()} cores"


def name_of(function: Callable[..., Any]) -> str:
    """A script is called by its file, so that it is the same whether run or imported."""
    module, code = getattr(function, "__module__", ""), _code_of(function)
    if module in ("__main__", "__mp_main__") and code and not code.co_filename.rstrip(".py")[-1].isdigit():
        module = Path(code.co_filename).stem
    return f"{module}.{getattr(function, '__qualname__', type(function).__name__)}"


def digest_of(function: Callable[..., Any], space: Space) -> str:
    """Changes with the parameters, and with the code of the function and of the versions among its values."""
    versions = [function, *(value for each in space.parameters.values() for value in each.values if callable(value))]
    labels = {name: each.labels for name, each in space.parameters.items()}
    bodies = [_body(code) for code in map(_code_of, versions) if code]
    return hashlib.sha256(repr((labels, bodies)).encode() + space.points.astype("<i4").tobytes()).hexdigest()[:16]


def _code_of(function: Any) -> Any:
    return getattr(inspect.unwrap(function), "__code__", None)


def _body(constant: Any) -> Any:
    if inspect.iscode(constant):
        return constant.co_code, constant.co_names, list(map(_body, constant.co_consts))
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
