"""What a file leaves open, and the option that settles it."""

from typing import Any, NamedTuple

from precondor.errors import InputError

_MOST_NAMES = 9


class Doubt(NamedTuple):
    """`choices` maps each value of the option to what it would mean."""

    cause: str
    option: str
    choices: dict[Any, str]

    def __str__(self) -> str:
        choices = "; ".join(f"{value!r} {meaning}".rstrip() for value, meaning in self.choices.items())
        return f"{self.cause} Set the option {self.option} (--{self.option.replace('_', '-')}): {choices}."

    def refusal(self) -> "AmbiguousError":
        error = AmbiguousError(str(self))
        error.doubt = self
        return error


class AmbiguousError(InputError):
    doubt: Doubt


def which_name(cause: str, names: list[str], option: str = "name") -> AmbiguousError:
    return Doubt(cause, option, dict.fromkeys(names[:_MOST_NAMES], "")).refusal()


def which_rhs(names: list[str]) -> AmbiguousError:
    return which_name("it is not plain which of its parts is the right-hand side.", names, "rhs_name")


def which_base() -> AmbiguousError:
    meanings = {0: "as in Python and C", 1: "as in MATLAB and Fortran"}
    return Doubt("its indices could count from 0 or from 1.", "index_base", meanings).refusal()
