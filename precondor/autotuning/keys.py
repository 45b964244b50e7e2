"""What tells one result from another: the function, the size of its problem, and the machine."""

import contextlib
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
    labels = {name: each.labels for name, each in space.parameters.items()}
    bodies = [_body(code) for code in map(_code_of, _versions(function, space)) if code]
    return hashlib.sha256(repr((labels, bodies)).encode() + space.points.astype("<i4").tobytes()).hexdigest()[:16]


def digest_of_callees(function: Callable[..., Any], space: Space) -> str:
    """Of the functions in their own packages that the versions name, at any depth. Empty if there are none."""
    versions = _versions(function, space)
    packages, found = set(map(_package_of, versions)), {id(each): each for each in versions}
    for each in (queue := list(found.values())):
        for callee in _named_by(each):
            if id(callee) not in found and _package_of(callee) in packages and _code_of(callee):
                queue.append(found.setdefault(id(callee), callee))
    own = set(map(id, versions))
    bodies = sorted(repr(_body(_code_of(each))) for each in queue if id(each) not in own)
    return hashlib.sha256(repr(bodies).encode()).hexdigest()[:16] if bodies else ""


def _versions(function: Callable[..., Any], space: Space) -> list[Any]:
    return [function, *(value for each in space.parameters.values() for value in each.values if callable(value))]


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _named_by(function: Any) -> list[Any]:
    """The functions among its globals and its closure, and among the attributes of such modules and classes."""
    if not inspect.isfunction(function := inspect.unwrap(function)):
        return []
    names = _names_in(function.__code__)
    named = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is not filled yet
            named.append(cell.cell_contents)
    holders = [each for each in named if inspect.ismodule(each) or inspect.isclass(each)]
    named += [vars(holder).get(name) for holder in holders for name in names]
    return list(filter(callable, named))


def _names_in(code: Any) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if inspect.iscode(each)))


def _code_of(function: Any) -> Any:
    return getattr(inspect.unwrap(function), "__code__", None)


def _body(constant: Any) -> Any:
    if inspect.iscode(constant):
        return constant.co_code, constant.co_names, list(map(_body, constant.co_consts))
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
