"""Octave's text format, which its `save` writes by default, whatever the file is called."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.errors import InputError
from precondor.files.listings import listed_matrix, read_listing, scalars, sections
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored
from precondor.files.text import CUT_OFF, Chunk
from precondor.files.variables import Variable, system_among

_HEADING = re.compile(rb"^[#%] name: (\S+)\s*(?:\n[#%] type: (?:global )?(.*\S)[ \t]*\n|\Z)", re.MULTILINE)
_FIELD = re.compile(rb"\s*[#%] (?:ndims: \d+\s*\n([\d ]+)|(\w+): (\d{1,18})|base, limit, increment)[ \t]*\n")
_NUMERIC = re.compile(r"(?:(?:sparse|float|complex|diagonal|bool|u?int\d+) )*(?:matrix|scalar|bool)|(?:double_)?range")
_HANDLE_LENGTH = re.compile(rb"^[#%] length: (\d{1,18})", re.MULTILINE)
_PAIRS_TO_BLANKS = bytes.maketrans(b"(,)", b"   ")
_RANGE_SLACK = 1e-10  # a range's limit may be missed by rounding
_Sections = Iterator[tuple[re.Match[bytes], Chunk]]


def is_octave(head: bytes) -> bool:
    return bool(_HEADING.search(head))


def read_octave(chunks: Iterator[Chunk], request: Request) -> Stored:
    return system_among(_variables(sections(chunks, _HEADING), request.limits), request)


def _variables(found: _Sections, limits: FileLimits, count: int | None = None) -> dict[str, Variable]:
    """As in a MATLAB file, the only container that is looked into is the collection's `Problem`."""
    variables: dict[str, Variable] = {}
    # The members of a container follow it, and are drawn from the same iterator.
    for heading, text in (pair for _, pair in zip(itertools.islice(itertools.count(), count), found, strict=False)):
        if heading[2] is None:
            raise InputError(f"the last variable has only a name. {CUT_OFF}")
        name, kind = heading[1].decode(), heading[2].decode()
        fields, shape, body = _fields(text)
        if _NUMERIC.fullmatch(kind):
            variables[name] = _variable(kind, fields, shape, body, limits)
            continue
        captured = _HANDLE_LENGTH.search(text.text) if kind == "function handle" else None
        members = math.prod(shape or (0,)) if kind == "cell" else int(captured[1]) if captured else 0
        inner = _variables(found, limits, fields.get("length", 0) if "struct" in kind else members)
        if name == "Problem" and inner:
            return inner
    return variables


def _fields(text: Chunk) -> tuple[dict[str, int], tuple[int, ...], Chunk]:
    """The header's numbers, the shape if it gives one, and what follows."""
    fields, shape, at = dict[str, int](), tuple[int, ...](), 0
    while found := _FIELD.match(text.text, at):
        at = found.end()
        if found[1]:
            shape = tuple(map(int, found[1].split()))
        elif found[2]:
            fields[found[2].decode()] = int(found[3])
    if {"rows", "columns"} <= fields.keys():
        shape = fields["rows"], fields["columns"]
    return fields, shape, text.after(at)


def _variable(kind: str, fields: dict[str, int], shape: tuple[int, ...], body: Chunk, limits: FileLimits) -> Variable:
    if kind.endswith("range"):
        base, limit, step = read_listing(body, 0, 3, 1).values[0].tolist()
        count = max(math.floor(min((limit - base) / step, 2.0**62) + _RANGE_SLACK) + 1, 0) if step else 0
        return Variable((1, count), False, functools.partial(_range, base, step, count, limits))
    if kind.endswith("matrix") and not (shape and ("nnz" in fields) == ("sparse" in kind)):
        raise InputError(f"line {body.first_line}: a matrix's sizes are missing. {CUT_OFF}")
    shape = shape or (1, 1)
    return Variable(shape, "sparse" in kind, functools.partial(_values, kind, fields, shape, body, limits))


def _range(base: float, step: float, count: int, limits: FileLimits) -> Any:
    limits.check_dense((count,))
    return base + step * np.arange(count)


def _values(kind: str, fields: dict[str, int], shape: Any, body: Chunk, limits: FileLimits) -> Any:
    limits.check_shape(shape)
    is_complex, (rows, columns) = "complex" in kind, shape
    body = body._replace(text=body.text.translate(_PAIRS_TO_BLANKS)) if is_complex else body
    if "sparse" in kind:
        return listed_matrix(read_listing(body, 2, 1 + is_complex, fields["nnz"]), shape, 1, limits)

    def listed(count: int, width: int) -> Any:
        return scalars(read_listing(body, 0, width * (1 + is_complex), count).values, is_complex)

    if "diagonal" in kind:
        return sp.dia_array((listed(min(shape), 1).T, [0]), shape=shape)
    limits.check_dense(shape)
    if not rows * columns:
        return np.empty(shape)
    # Under `ndims`, the numbers run down the columns, one on each line.
    return listed(rows, columns) if "rows" in fields else listed(rows * columns, 1).reshape(shape, order="F")
