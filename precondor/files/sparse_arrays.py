"""A CSR, CSC or COO matrix that was saved as its separate arrays, under the names that libraries give them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.doubts import Doubt, which_base
from precondor.files.request import Request
from precondor.files.stored import as_stored
from precondor.files.triangles import refuse_one_triangle

_ROLES = {
    "values": r"data|values?|vals?|nzval|aa?|v",
    "csr": r"row_?(?:ptrs?|pointers?|offsets|starts?)|crow_indices",
    "csc": r"col_?(?:ptrs?|pointers?|offsets|starts?)|ccol_indices|jc",
    "pointers": r"indptr|ptr",
    "rows": r"rows?|row_?(?:ind|idx|index|indices|val)|i|ia|ir",
    "columns": r"cols?|columns|col_?(?:ind|idx|index|indices|val)|j|ja",
    "indices": r"indices",
    "shape": r"shape|size|dims",
}
_NAME = re.compile(r"(.*?[_/.])??(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _ROLES.items()) + ")", re.IGNORECASE)
_POINTERS, _INDICES = ("csr", "csc", "pointers"), ("indices", "columns", "rows")
_LARGEST_INDEX = 2**62


def groups_among(names: Iterable[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each matrix's name, which is its arrays' common prefix or else A, and the array that plays each role."""
    groups: dict[str, dict[str, str]] = {}
    for name in names:
        if (found := _NAME.fullmatch(name)) and found.lastgroup:
            roles = groups.setdefault(found[1] or "", {})
            # Of a `v` and a `data`, the short name is more likely something else.
            roles[found.lastgroup] = max(roles.get(found.lastgroup, ""), name, key=len)
    for prefix, roles in groups.items():
        is_compressed = roles.keys() & _POINTERS and roles.keys() & _INDICES
        if "values" in roles and (is_compressed or {"rows", "columns"} <= roles.keys()):
            yield prefix[:-1] or "A", roles


def assembled(roles: dict[str, str], load: Callable[[str], Any], request: Request) -> Any:
    values = np.ravel(load(roles["values"]))
    parts = {role: _whole(load(name), name) for role, name in roles.items() if role != "values"}
    shape = tuple(parts["shape"].tolist()) if "shape" in parts else None
    if shape is not None:
        request.limits.check_shape(shape, len(values))
    # Fortran codes give the name `ia` to row pointers and to row indices alike.
    if not parts.keys() & _POINTERS and _are_pointers(parts["rows"], len(values)):
        parts["csr"] = parts.pop("rows")
    if kind := next((role for role in _POINTERS if role in parts), None):
        A = _compressed(values, parts, kind, shape, request)
    else:
        A = _coordinates(values, parts["rows"], parts["columns"], shape, request)
    refuse_one_triangle(A, "its arrays hold one triangle, which may be half of a symmetric matrix.", request)
    return A


def _whole(values: Any, name: str) -> Array:
    """MATLAB keeps indices as doubles."""
    values = np.ravel(values)
    if values.dtype.kind not in "iuf" or not ((values == np.rint(values)) & (abs(values) < _LARGEST_INDEX)).all():
        raise InputError(f"the array {name!r} does not hold whole numbers.")
    return np.asarray(values, np.int64)


def _are_pointers(starts: Array, count: int) -> bool:
    is_rising = len(starts) > 1 and (np.diff(starts) >= 0).all()
    return bool(is_rising and starts[0] in (0, 1) and starts[-1] - starts[0] == count)


def _compressed(values: Array, parts: dict[str, Array], kind: str, shape: Any, request: Request) -> Any:
    starts, role = parts[kind], next(role for role in _INDICES if role in parts)
    if not _are_pointers(starts, len(values)) or len(parts[role]) != len(values):
        raise InputError(f"the pointers and the indices do not fit the {len(values):,} values.")
    n, indices = len(starts) - 1, parts[role] - starts[0]
    if kind == "pointers":
        fitting = ("csr" if shape[0] == n else "csc") if shape and shape[0] != shape[1] else None
        kind = {"columns": "csr", "rows": "csc"}.get(role) or fitting or request.hints.layout or ""
    sizes = shape[:: -1 if kind == "csc" else 1] if shape else (n, max(n, int(indices.max(initial=0)) + 1))
    if sizes[0] != n:
        raise InputError(f"{n + 1:,} pointers do not fit the shape {shape}.")
    A = as_stored(sp.csr_array((values, indices, starts - starts[0]), shape=sizes), request.limits)
    if kind not in ("csr", "csc") and (A.shape[0] != A.shape[1] or (A != A.T).nnz):
        meanings = {"csr": "if they run along the rows", "csc": "if they run down the columns"}
        raise Doubt("its arrays could be those of a matrix or of its transpose.", "layout", meanings).refusal()
    return as_stored(A.T, request.limits) if kind == "csc" else A


def _coordinates(values: Array, rows: Array, columns: Array, shape: Any, request: Request) -> Any:
    if not len(values) == len(rows) == len(columns) > 0:
        raise InputError(f"it has {len(rows):,} rows and {len(columns):,} columns for {len(values):,} values.")
    places = np.array([rows, columns])
    least, most, base = places.min(), places.max(axis=1), request.hints.index_base
    if base is None and least > 0 and not ((most == shape).any() if shape else least == 1):
        raise which_base()
    base = int(least > 0) if base is None else base
    request.limits.check_shape(shape := shape or tuple((most + 1 - base).tolist()))
    if least < base or (most - base >= shape).any():
        raise InputError(f"an index lies outside the {shape[0]:,} x {shape[1]:,} matrix, counting from {base}.")
    return as_stored(sp.coo_array((values, tuple(places - base)), shape=shape), request.limits)
