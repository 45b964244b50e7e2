"""Finds A and b among the named arrays of a MATLAB or NumPy file."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from precondor.errors import InputError
from precondor.files.doubts import which_name
from precondor.files.request import Request
from precondor.files.stored import Stored, as_stored, from_entries

RHS_NAMES = ("b", "rhs", "f", "load", "loads", "force", "forces")


class Variable(NamedTuple):
    shape: tuple[int, ...]
    is_sparse: bool
    load: Callable[[], Any]


def system_among(variables: dict[str, Variable], request: Request) -> Stored:
    def loaded(name: str) -> Any:
        return as_stored(variables[name].load(), request.limits)

    if not variables:
        raise InputError("it holds no array of numbers.")
    if request.rows is not None:
        return Stored(loaded(_given_rhs(variables, request.rows)))
    name = _matrix_name(variables, request.hints.name)
    A = loaded(name)
    if "Zeros" in variables and variables["Zeros"].shape == A.shape and name != "Zeros":
        # The collection keeps a matrix's stored zeros apart.
        entries, zeros = A.tocoo(), loaded("Zeros").tocoo()
        rows, columns = (np.r_[first, second] for first, second in zip(entries.coords, zeros.coords, strict=True))
        A = from_entries(np.r_[entries.data, np.zeros(zeros.nnz)], rows, columns, A.shape, request.limits)
    others = {other: variable for other, variable in variables.items() if other != name}
    found = _named_rhs(others, A.shape[0]) if request.with_rhs else []
    return Stored(A, loaded(found[0]) if len(found) == 1 else None)


def _matrix_name(variables: dict[str, Variable], wanted: str | None) -> str:
    if (wanted or "A") in variables:
        return wanted or "A"
    matrices = [name for name, each in variables.items() if len(each.shape) == 2 and min(each.shape) > 1]
    names = [name for name in matrices if variables[name].is_sparse] or matrices or list(variables)
    names = [name for name in names if name.lower() not in RHS_NAMES or _is_square(variables[name].shape)] or names
    if wanted:
        raise which_name(f"it holds no matrix named {wanted!r}.", names)
    if len(names) > 1:
        raise which_name(f"it holds {len(names)} matrices, and none is named A.", names)
    return names[0]


def _named_rhs(variables: dict[str, Variable], n: int) -> list[str]:
    """A square B or F is a second matrix."""
    if "b" in variables:
        return ["b"]
    return [name for name, each in variables.items() if name.lower() in RHS_NAMES and _is_tall(each.shape, n)]


def _given_rhs(variables: dict[str, Variable], n: int) -> str:
    tall = [name for name, each in variables.items() if _is_tall(each.shape, n)]
    square = [name for name, each in variables.items() if each.shape == (n, n)]
    names = _named_rhs(variables, n) or tall or square or list(variables)
    if len(names) > 1:
        raise InputError(f"any of {', '.join(names[:9])} could be the right-hand side. Save it under the name b.")
    return names[0]


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1]


def _is_tall(shape: tuple[int, ...], n: int) -> bool:
    return shape in ((n,), (1, n)) or (shape[:1] == (n,) and 0 < math.prod(shape) < n * n)
