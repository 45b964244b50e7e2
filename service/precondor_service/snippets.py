"""The Python program that repeats the page's solve. Whatever a user wrote enters it only as a literal."""

import dataclasses
from typing import Any, NamedTuple

from precondor.advisor.model import bundled_models
from precondor.files.request import Hints
from precondor_service.jobs import TRIAL_SEED, Upload


class Setting(NamedTuple):
    """The service's model, and the address at which the user's browser reaches it."""

    model: str
    address: str


def for_trial(files: Upload, setting: Setting) -> str:
    reading = [
        f"A = precondor.read_matrix({_arguments(files.matrix.hints, files.matrix.name)})",
        "# A trial: this b is made up, so its x answers nothing. Put yours here.",
        f"b = A @ numpy.random.default_rng({TRIAL_SEED}).uniform(-1, 1, A.shape[1])",
    ]
    return _program(["numpy"], reading, setting, "")


def for_system(files: Upload, hints: Hints, setting: Setting) -> str:
    """For files that the same hints read rightly."""
    notes, names = _names(files)
    return _program([], [*notes, f"A, b = precondor.read_system({_arguments(hints, *names)})"], setting)


def for_separate_hints(files: Upload, rhs_hints: Hints, setting: Setting) -> str:
    notes, (matrix, rhs) = _names(files)
    reading = [
        *notes,
        f"A = precondor.read_matrix({_arguments(files.matrix.hints, matrix)})",
        "# Hints hold for both files of a call, so b is read beside a copy of A that needs none.",
        "copy = io.BytesIO()",
        "scipy.sparse.save_npz(copy, A, compressed=False)",
        "copy.seek(0)",
        f"b = precondor.read_system(copy, {_arguments(rhs_hints, rhs)})[1]",
    ]
    return _program(["io", "scipy.sparse"], reading, setting)


def given(hints: Hints) -> dict[str, Any]:
    return {option: value for option, value in dataclasses.asdict(hints).items() if value is not None}


def _names(files: Upload) -> tuple[list[str], list[str]]:
    names = [file.name for file in files if file]
    if len(set(names)) == len(names):
        return [], names
    return ["# Your two files have one name, so put b's in a folder called b."], [names[0], f"b/{names[1]}"]


def _arguments(hints: Hints, *names: str) -> str:
    return ", ".join([*map(repr, names), *(f"{option}={value!r}" for option, value in given(hints).items())])


def _program(modules: list[str], reading: list[str], setting: Setting, keeping: str = "x = solution.x") -> str:
    # Unless the model is named, a small system is factorised without asking it.
    if setting.model in bundled_models():
        advice, note = f"model={setting.model!r}", "With the page's model and one thread, x is the page's."
    else:
        advice, note = (
            f"service={setting.address!r}",
            "This asks the service's model. Set PRECONDOR_TOKEN if it needs one.",
        )
    lines = [
        *(f"import {module}" for module in [*modules, "precondor"]),
        "",
        *reading,
        f"# {note}",
        "# More threads may be faster.",
        f"solution = precondor.solve(A, b, {advice}, threads=1)",
        "print(solution.message)",
        keeping,
    ]
    return "\n".join(lines).rstrip()
