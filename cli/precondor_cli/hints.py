"""The options that settle what a file leaves open, for every subcommand that reads a matrix."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Hints = dict[str, Any]
_FLAGS: dict[str, Any] = {
    "name": Annotated[str | None, typer.Option(help="The matrix, in a file that holds several.")],
    "layout": Annotated[str | None, typer.Option(help="Of a table: sparse or dense. Of arrays: csr or csc.")],
    "index_base": Annotated[int | None, typer.Option(help="Whether a table's indices count from 0 or 1.")],
    "symmetry": Annotated[str | None, typer.Option(help="Of one triangle: symmetric, hermitian or general.")],
    "decimal": Annotated[str | None, typer.Option(help="A table's decimal mark: a point or a comma.")],
    "precision": Annotated[str | None, typer.Option(help="Of PETSc's binary numbers: single, double or quad.")],
    "rhs_name": Annotated[str | None, typer.Option(help="The right-hand side, in a file that holds several vectors.")],
    "rhs_layout": Annotated[str | None, typer.Option(help="As --layout, for the table of b alone.")],
}


def with_hints(command: Callable[..., None]) -> Callable[..., None]:
    """Offers the command's argument `hints` as one flag for each."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> None:
        from precondor.files import request

        hints = {name: arguments.pop(name) for name in _FLAGS}
        request.Hints(**hints)  # a wrong one is reported once, before any file is read
        command(**arguments, hints=hints)

    own = [each for name, each in inspect.signature(command).parameters.items() if name != "hints"]
    kind = inspect.Parameter.KEYWORD_ONLY
    flags = [inspect.Parameter(name, kind, default=None, annotation=flag) for name, flag in _FLAGS.items()]
    vars(gathering)["__signature__"] = inspect.Signature([*own, *flags])
    gathering.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
    return gathering
