"""Runs a version on copies of a call's arguments, and compares what it leaves behind with the reference's."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

from precondor.autotuning.comparing import difference
from precondor.autotuning.problem import Fault
from precondor.errors import InputError

_COPY_ERRORS = (TypeError, RuntimeError, copy.Error)


class UncopiableError(InputError):
    """No version can be checked on these arguments."""


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def copied(self) -> "Call":
        try:
            return copy.deepcopy(self)
        except _COPY_ERRORS as error:
            raise UncopiableError(f"tune works on copies, and the arguments cannot be copied: {error}") from error


class Reference:
    """For one call's arguments. The first version that runs to its end sets what all must give."""

    def __init__(self, compare: Callable[..., Any] | None) -> None:
        self._compare = compare
        self._expected: dict[str, Any] | None = None

    @property
    def is_set(self) -> bool:
        return self._expected is not None

    def fault_in(self, result: Any, call: Call) -> Fault | None:
        """`call` is the copy that the version ran on."""
        found = self._outcome(result, call)
        if self._expected is None:
            # A function may return a buffer of its own, which the next version would write over.
            with contextlib.suppress(*_COPY_ERRORS):
                found = copy.deepcopy(found)
            self._expected = found
        elif how := difference(self._expected, found):
            return Fault("differs", f"beside the first version, {how}")
        return None

    def fault_of(self, version: Callable[..., Any], call: Call) -> Fault | None:
        own = call.copied()
        try:
            result = version(*own.args, **own.kwargs)
        except Exception as error:
            return raised(error)
        return self.fault_in(result, own)

    def _outcome(self, result: Any, call: Call) -> dict[str, Any]:
        if self._compare:
            return {"what compare gives": self._compare(result, *call.args, **call.kwargs)}
        arguments = *enumerate(call.args), *call.kwargs.items()
        return {"the result": result} | {f"argument {k}": each for k, each in arguments}


def raised(error: Exception) -> Fault:
    return Fault("raised", f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}")
