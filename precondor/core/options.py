"""The solver's options, checked once."""

import copy
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from precondor.advisor.model import ModelName
from precondor.advisor.recommend import Advisor
from precondor.checks import OWN, amount, whole_number
from precondor.core.settings import Settings
from precondor.core.verdict import Tolerances, tolerances_for
from precondor.cost import machine
from precondor.device.choice import runnable
from precondor.errors import InputError
from precondor.krylov.equations import Norms
from precondor.krylov.method import DEFAULT_RESTART, Plan
from precondor.preconditioners.candidates import XABCLIB, candidate, candidate_names

_UNLIMITED = 2.0**52  # bytes: what a set-up holds is found by subtraction, which infinity would spoil
_PLANS = {
    "time": Plan(DEFAULT_RESTART, 150, may_shorten=True),
    "accuracy": Plan(DEFAULT_RESTART, 150, may_shorten=True, passes=2, compress=False),
    "memory": Plan(10, DEFAULT_RESTART, may_shorten=True),
    "stable": Plan(DEFAULT_RESTART, compress=False),
}


@dataclass
class Options:
    rtol: float = 1e-8
    atol: float = 0.0
    preconditioner: str = "auto"
    method: str = "auto"
    candidates: str | Iterable[str] = "all"
    restart: int | None = None
    max_iterations: int | None = None
    time_limit: float | None = None
    memory_limit: float | None = None
    policy: str = "time"
    threads: int | None = None
    block_size: int | None = None
    near_null: Any = None
    null_space: Any = None
    gradient: Any = None
    settings: Settings | str | os.PathLike[str] | None = None
    model: ModelName = None
    service: str | None = None
    token: str | None = None
    callback: Callable[[int, float], object] | None = None
    raise_on_failure: bool = True
    error_limit: float | None = None
    progress: bool = False
    remember: str | os.PathLike[str] | None = None
    device: Any = None
    engine = OWN  # no field: a subclass says otherwise

    def __post_init__(self) -> None:
        self.rtol, self.atol = amount("rtol", self.rtol), amount("atol", self.atol)
        given = vars(self)
        for name, least in (("restart", 1), ("max_iterations", 0), ("threads", 1), ("block_size", 1)):
            if given[name] is not None:
                given[name] = whole_number(name, given[name], least)
        for name in ("time_limit", "memory_limit", "error_limit"):
            if given[name] is not None:
                given[name] = amount(name, given[name], infinite=True)
        for name in ("preconditioner", "method", "policy"):
            if not isinstance(given[name], str):
                raise InputError(f"{name} must be a name, not {type(given[name]).__name__}.")
        if self.policy not in _PLANS:
            raise InputError(f"Unknown policy {self.policy!r}. Choose from: {', '.join(_PLANS)}.")
        if not isinstance(self.progress, bool | np.bool_):
            raise InputError(f"progress must be True or False, not {self.progress!r}.")
        if not (self.callback is None or callable(self.callback)):
            raise InputError("callback must be a function of the step number and the relative residual.")
        if not (self.remember is None or (self.remember and isinstance(self.remember, str | os.PathLike))):
            raise InputError(f"remember must be a file's path, not {self.remember!r}.")
        self.automatic = self.preconditioner == "auto"
        self.names = candidate_names(self.candidates, self.method)
        if not self.automatic:
            if "+" in self.preconditioner and self.method not in ("auto", candidate(self.preconditioner).method_name):
                raise InputError(f"preconditioner={self.preconditioner!r} and method={self.method!r} disagree.")
            self.names = candidate_names([self.preconditioner], self.method)
        self.candidates = self.names  # the caller's may be an iterator, which would not pickle
        self.advisor = Advisor(self.model, self.service, self.token)
        self.service, self.token = self.advisor.service, self.advisor.token  # as secrets, which no pickle holds
        self.tuned = self._checked_settings()
        if self.device is not None:
            self._keep_to_the_device()

    def _keep_to_the_device(self) -> None:
        from precondor.device.place import device_named

        if self.remember:
            raise InputError("remember keeps the costs of the host, so it cannot be used with a device.")
        if self.tuned and self.tuned.candidate != "auto":
            runnable((self.tuned.candidate,))
        self.device, self.names = device_named(self.device), runnable(self.names)

    def _checked_settings(self) -> Settings | None:
        if self.settings is None:
            return None
        if not isinstance(self.settings, Settings | str | os.PathLike):
            raise InputError(f"settings must come from tune, or be a file's path, not {type(self.settings).__name__}.")
        if not self.automatic or self.method != "auto" or self.restart:
            raise InputError("settings choose the preconditioner, method and restart, so those cannot be named too.")
        settings = self.settings if isinstance(self.settings, Settings) else Settings.load(self.settings)
        if settings.engine != self.engine:
            raise InputError(f"The settings were tuned for the engine {settings.engine!r}, not {self.engine!r}.")
        return settings

    def with_tolerances(self, rtol: float | None, atol: float | None) -> Self:
        """None keeps a tolerance as it is."""
        if rtol is None and atol is None:
            return self
        options = copy.copy(self)
        options.rtol = self.rtol if rtol is None else amount("rtol", rtol)
        options.atol = self.atol if atol is None else amount("atol", atol)
        return options

    def tolerances(self, size: Norms, atol: float) -> Tolerances:
        """For a b of this size, with atol in its units."""
        return tolerances_for(size, self.rtol, atol, self.automatic, self.error_limit, self.policy == "accuracy")

    @property
    def plan(self) -> Plan:
        plan = _PLANS[self.policy]
        fixed = self.policy == "time" and (not self.automatic or self.names == XABCLIB)
        if self.restart or fixed:
            return Plan(self.restart or DEFAULT_RESTART, passes=plan.passes, compress=plan.compress)
        return plan

    @property
    def memory(self) -> float:
        return min(machine.memory() / 2 if self.memory_limit is None else self.memory_limit, _UNLIMITED)


def checked_options(options: dict[str, Any]) -> Options:
    if unknown := options.keys() - Options.__dataclass_fields__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return Options(**options)
