"""The decorator."""

import functools
import inspect
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from precondor.autotuning.checking import Call
from precondor.autotuning.report import Report
from precondor.autotuning.space import Space
from precondor.autotuning.tuner import Tuner, Wishes
from precondor.checks import amount
from precondor.errors import InputError

Result = TypeVar("Result", covariant=True)


class Tuned(Protocol[Result]):
    def __call__(self, *args: Any, **kwargs: Any) -> Result: ...

    def tune(self, *args: Any, **kwargs: Any) -> dict[str, Any]: ...

    def report(self) -> Report: ...


def autotune(
    *,
    key: Callable[..., Hashable] | None = None,
    allowed: Callable[..., object] | None = None,
    compare: Callable[..., Any] | None = None,
    store: str | os.PathLike[str] | None = None,
    time_limit: float = 60.0,
    **parameters: Iterable[Any],
) -> Callable[[Callable[..., Result]], Tuned[Result]]:
    """Chooses the fastest values for some keyword arguments of a Python or numba function.

    Each real call runs once and is timed, until the search settles. `f.tune(*args)` searches at once, on
    copies, and returns the best setting. `f.report()` tells what was found. After a `tune`, or with
    `compare`, each version is checked against the first, on copies, before it serves a real call at a key.

    Args:
        parameters: the values to choose among, the reference version's first. Numbers are taken as ordered. Anything
            else, such as names or functions, is not, nor are the values of a dict, whose keys name them.
        key: is given a call's arguments, and returns the size of the problem. Each size has its own search.
        allowed: is given the parameters that it names, and says whether they go together.
        compare: is given the result and the arguments after a run, and returns what must be the same in every
            version. By default that is all of them.
        store: a file that keeps the results, by function, key and machine.
        time_limit: seconds for one `tune`.
    """
    for name, given in (("key", key), ("allowed", allowed), ("compare", compare)):
        if not (given is None or callable(given)):
            raise InputError(f"{name} must be a function, not {given!r}.")
    if not (store is None or (store and isinstance(store, str | os.PathLike))):
        raise InputError(f"store must be a file's path, not {store!r}.")
    space = Space(parameters, allowed)
    wishes = Wishes(Path(store).absolute() if store else None, compare, amount("time_limit", time_limit, infinite=True))

    def decorate(function: Callable[..., Result]) -> Tuned[Result]:
        _check(function, parameters)
        return cast(Tuned[Result], _wrapped(function, Tuner(function, space, wishes), key, frozenset(parameters)))

    return decorate


def _check(function: Callable[..., Any], names: Iterable[str]) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(inspect.unwrap(function)):
        raise InputError("autotune cannot time a coroutine or a generator, whose work comes after the call.")
    try:
        inspect.signature(function).bind_partial(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(f"The function cannot take autotune's parameters by name: {error}.") from None


def _wrapped(function: Any, tuner: Tuner, key: Callable[..., Hashable] | None, names: frozenset[str]) -> Any:
    """A plain function, which binds as a method and pickles by name, and costs least to call."""
    settled = tuner.settled

    def size_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
        size = key(*args, **{name: each for name, each in kwargs.items() if name not in names}) if key else None
        if not isinstance(size, Hashable):
            raise InputError(f"key must give numbers, names or tuples of them, not a {type(size).__name__}.")
        return size

    @functools.wraps(function, updated=())
    def tuned(*args: Any, **kwargs: Any) -> Any:
        size = size_of(args, kwargs) if kwargs else key and key(*args)
        try:
            version = settled.get(size) if not kwargs or names.isdisjoint(kwargs) else None
        except TypeError:
            version = None
        return version(*args, **kwargs) if version else tuner.call(size_of(args, kwargs), Call(args, kwargs))

    def tune(*args: Any, **kwargs: Any) -> dict[str, Any]:
        """Searches now, on copies of the arguments, and returns the best setting."""
        return tuner.tune(size_of(args, kwargs), Call(args, kwargs))

    vars(tuned).update(tune=tune, report=tuner.report)
    return tuned
