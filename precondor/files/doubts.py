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


def which_name(cause: str, names: list[str]) -> AmbiguousError:
    return Doubt(cause, "name", dict.fromkeys(names[:_MOST_NAMES], "")).refusal()
