"""Finds A and b among the named arrays of a MATLAB, Octave, NumPy or HDF5 file."""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from precondor.errors import InputError
from precondor.files.doubts import which_name, which_rhs
from precondor.files.request import Request
from precondor.files.sparse_arrays import assembled, groups_among
from precondor.files.stored import Stored, as_stored, from_entries

RHS_NAMES = ("b", "rhs", "f", "load", "loads", "force", "forces")
# By custom these are a solution or a first guess, so none is taken for b unless the hint names it.
_SOLUTION_NAME = re.compile(r"[xu]_?(\d|true|exact|ref|star|init)?|sol(n|ution)?|guess", re.IGNORECASE)


class Variable(NamedTuple):
    shape: tuple[int, ...]
    is_sparse: bool
    load: Callable[[], Any]


def system_among(variables: dict[str, Variable], request: Request) -> Stored:
    def loaded(name: str) -> Any:
        return as_stored(variables[name].load(), request.limits)

    if not variables:
        raise InputError("it holds no array of numbers.")
    variables = _with_assembled(variables, request)
    if request.rows is not None:
        return Stored(loaded(_given_rhs(variables, request.rows, request.hints.rhs_name)))
    name = _matrix_name(variables, request.hints.name)
    A = loaded(name)
    if "Zeros" in variables and variables["Zeros"].shape == A.shape and name != "Zeros":
        # The collection keeps a matrix's stored zeros apart.
        entries, zeros = A.tocoo(), loaded("Zeros").tocoo()
        rows, columns = (np.r_[first, second] for first, second in zip(entries.coords, zeros.coords, strict=True))
        A = from_entries(np.r_[entries.data, np.zeros(zeros.nnz)], rows, columns, A.shape, request.limits)
    others = {other: variable for other, variable in variables.items() if other != name}
    rhs = _own_rhs(others, A.shape[0], request.hints.rhs_name) if request.with_rhs else None
    return Stored(A, loaded(rhs) if rhs else None)


def _with_assembled(variables: dict[str, Variable], request: Request) -> dict[str, Variable]:
    """A sparse matrix's separate arrays give way to the matrix."""
    vectors = [name for name, each in variables.items() if _is_vector(each.shape) and not each.is_sparse]
    found, has_sparse = dict(variables), any(each.is_sparse for each in variables.values())
    for name, roles in groups_among(vectors):
        # A saved workspace often holds the arrays from which its matrix was first assembled.
        if (has_sparse and name != request.hints.name) or (name in variables and name not in roles.values()):
            continue
        for part in roles.values():
            del found[part]
        # Its shape is not known until it is loaded. Any square one marks it as a matrix.
        load = functools.partial(assembled, roles, lambda part: variables[part].load(), request)
        found[name] = Variable((2, 2), True, load)
    return found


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


def _own_rhs(variables: dict[str, Variable], n: int, wanted: str | None) -> str | None:
    """By its name, or else as the only vector that fits. A square B or F is a second matrix."""
    if wanted and wanted not in variables:
        raise which_name(f"it holds no right-hand side named {wanted!r}.", list(variables), "rhs_name")
    if (wanted or "b") in variables:
        return wanted or "b"
    shapes = {name: each.shape for name, each in variables.items()}
    named = [name for name in shapes if _last_word(name).lower() in RHS_NAMES]
    vectors = [name for name, shape in shapes.items() if _is_vector(shape) and math.prod(shape) > 1]
    unnamed = [name for name in vectors if not _SOLUTION_NAME.fullmatch(_last_word(name))]
    # One that is named as b but does not fit is taken too, so that its length is reported.
    names = (
        [name for name in named if _is_tall(shapes[name], n)]
        or [name for name in named if name in vectors]
        or [name for name in unnamed if _is_tall(shapes[name], n)]
    )
    if len(names) > 1:
        raise which_rhs(names)
    return names[0] if names else None


def _given_rhs(variables: dict[str, Variable], n: int, wanted: str | None) -> str:
    if name := _own_rhs(variables, n, wanted):
        return name
    tall = [name for name, each in variables.items() if _is_tall(each.shape, n)]
    names = tall or [name for name, each in variables.items() if each.shape == (n, n)] or list(variables)
    if len(names) > 1:
        raise which_rhs(names)
    return names[0]


def _last_word(path: str) -> str:
    return path.rpartition("/")[2]


def _is_vector(shape: tuple[int, ...]) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and 1 in shape)


def _is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1]


def _is_tall(shape: tuple[int, ...], n: int) -> bool:
    return shape in ((n,), (1, n)) or (shape[:1] == (n,) and 0 < math.prod(shape) < n * n)
