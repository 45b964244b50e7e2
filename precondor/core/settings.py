"""Tuned settings, and the file that holds them."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from precondor.checks import ENGINES, OWN, amount, whole_number
from precondor.errors import InputError
from precondor.krylov.parameter import Parameter
from precondor.preconditioners.candidates import candidate
from precondor.preconditioners.petsc_options import any_parameters_of
from precondor.saving import save_bytes

FORMAT_VERSION = 2  # version 1 has no engine, and is for our own
THREADS = "threads"
_LONGEST_FILE = 1 << 16


@dataclass(frozen=True)
class Settings:
    """A candidate and its parameters, for `settings=`. "auto" stands for the automatic solver.

    `iterations` and `speedup`, over the automatic solver, were measured on the system that was tuned.
    """

    candidate: str = "auto"
    parameters: dict[str, float] = field(default_factory=dict)
    iterations: int | None = None
    speedup: float | None = None
    engine: str = OWN

    def __post_init__(self) -> None:
        if not isinstance(self.candidate, str) or not isinstance(self.parameters, dict):
            raise InputError("Settings take a candidate's name, and a dictionary of its parameters.")
        if self.engine not in ENGINES:
            raise InputError(f"Unknown engine {self.engine!r}. Choose from: {', '.join(ENGINES)}.")
        known = {each.name: each for each in self._known_parameters()}
        checked: dict[str, float] = {}
        for name, value in self.parameters.items():
            if name != THREADS and name not in known:
                raise InputError(f"{self.candidate} has no parameter {name!r}. It has: {', '.join([*known, THREADS])}.")
            checked[name] = whole_number(name, value, 1) if name == THREADS else known[name].checked(value)
        object.__setattr__(self, "parameters", checked)
        if self.iterations is not None:
            object.__setattr__(self, "iterations", whole_number("iterations", self.iterations, 0))
        if self.speedup is not None:
            object.__setattr__(self, "speedup", amount("speedup", self.speedup))

    def _known_parameters(self) -> tuple[Parameter, ...]:
        if self.candidate == "auto":
            return ()
        chosen = candidate(self.candidate)
        return chosen.parameters if self.engine == OWN else any_parameters_of(chosen)

    def __str__(self) -> str:
        return ", ".join([self.candidate, *(f"{name}={value:g}" for name, value in self.parameters.items())])

    def save(self, path: str | os.PathLike[str]) -> None:
        record = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        save_bytes(path, f"{json.dumps(record, indent=2)}\n".encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Settings":
        try:
            with Path(path).open("rb") as file:
                record = json.loads(file.read(_LONGEST_FILE))
        except OSError as error:
            raise InputError(f"Cannot read the settings in {path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a settings file: {error}.") from None
        if not isinstance(record, dict) or not {"format_version", "candidate"} <= record.keys():
            raise InputError(f"{path} is not a settings file: it needs a format_version and a candidate.")
        if (version := record.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{path} has format version {version!r}; this Precondor reads up to {FORMAT_VERSION}.")
        if unknown := record.keys() - cls.__dataclass_fields__.keys():
            raise InputError(f"{path} has the unknown key {min(unknown)!r}.")
        try:
            return cls(**record)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
