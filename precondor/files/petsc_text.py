"""What PETSc's ASCII viewer prints of matrices and vectors, in its default format and in `ascii_matlab`."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from precondor.errors import InputError
from precondor.files.entries import read_entries
from precondor.files.listings import listed_matrix, read_listing, sections
from precondor.files.petsc import PetscObject, system_in_order
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored
from precondor.files.table import read_table
from precondor.files.text import CUT_OFF, Chunk
from precondor.files.triangles import completed, refuse_one_triangle

# Old releases print no heading over a matrix.
_HEADING = re.compile(
    rb"^[ %]*(Mat|Vec)\w* Object: *(?:([A-Za-z_]\S*) )?.*\n(?:[ %\n]*type: (\w+).*\n)?"
    rb"|\A(?=\s*(?:row 0: *\(|% Size = \d+ \d+ *\n))",
    re.MULTILINE,
)
_SPARSE_SIZES = re.compile(rb"% Size = (\d+) (\d+)\s+% Nonzeros = \d+\s+zzz = zeros\((\d+),([34])\);")
_REMARK = re.compile(rb"^ *(?:%.*|Process \[\d+\] *)$", re.MULTILINE)
_FILLED = re.compile(rb"^ *+(?!%|Process)\S", re.MULTILINE)
_STRAY = re.compile(rb"row\W+0:|= \[|^ *-?\d+\.\S*( +-?\d+\.\S*)* *$", re.MULTILINE)
_ROW = re.compile(rb"\s*row (\d+):(.*)")
_ENTRY = re.compile(rb"\((\d+), ([^\s()]+)(?: ([+-]) ([^\s()i]+) ?i)? ?\)")
_SPACED_IMAGINARY = re.compile(rb" ([+-]) +([^\si]+) ?i")


def is_petsc_text(head: bytes) -> bool:
    return bool(_HEADING.search(head))


def read_petsc_text(chunks: Iterator[Chunk], request: Request) -> Stored:
    objects: list[PetscObject] = []
    is_empty = False
    for heading, body in sections(chunks, _HEADING):
        if not objects and _STRAY.search(heading.string, 0, heading.start()):
            raise InputError("it begins with numbers whose heading, such as 'Mat Object:', is damaged or missing.")
        # A matrix that is converted for printing has two headings.
        if is_empty := not _FILLED.search(body.text):
            continue
        values = _values(body, request.limits)
        if (heading[3] or b"").endswith(b"sbaij") and request.hints.symmetry is None:
            if values.dtype.kind == "c":
                refuse_one_triangle(values, "it holds one triangle of a complex SBAIJ matrix.", request)
            else:
                values = completed(values, "symmetric", request.limits)
        is_vector = heading[1] == b"Vec"
        objects.append(PetscObject(values.ravel() if is_vector else values, (heading[2] or b"").decode()))
    if is_empty:
        raise InputError(f"the last object has no numbers. {CUT_OFF}")
    return system_in_order(objects, request)


def _values(body: Chunk, limits: FileLimits) -> Any:
    if _ROW.match(body.text):
        return _from_rows(body, limits)
    if (start := body.text.find(b"= [")) >= 0 or b"% Size" in body.text:
        if start < 0 or (end := body.text.find(b"];", start)) < 0:
            raise InputError(f"line {body.first_line}: the list of numbers is never closed. {CUT_OFF}")
        sizes = _SPARSE_SIZES.search(body.text, 0, start)
        body = body._replace(text=body.text[:end]).after(start + len(b"= ["))
        if sizes:
            rows, columns, count, width = map(int, sizes.groups())
            return listed_matrix(read_listing(body, 2, width - 2, count), (rows, columns), 1, limits)
    table = read_table([body._replace(text=_SPACED_IMAGINARY.sub(rb"\1\2i", _REMARK.sub(b"", body.text)))], ".")
    if table.headings:
        raise InputError(f"line {table.headings[0].number}: cannot read {table.headings[0].text[:60]!r}.")
    return table.values


def _from_rows(body: Chunk, limits: FileLimits) -> Any:
    """Lines like `row 1: (0, -1.)  (1, 2.)`."""
    filled = [pair for pair in enumerate(body.text.split(b"\n"), body.first_line) if pair[1].strip()]
    is_complex, lines, counts = b"i)" in body.text, [], []
    for row, (number, line) in enumerate(filled):
        found = _ROW.fullmatch(line)
        if not found or int(found[1]) != row or _ENTRY.sub(b"", found[2]).strip():
            raise InputError(f"line {number}: expected 'row {row}:' and then pairs of a column and a value.")
        pairs = _ENTRY.findall(found[2])
        listed = (
            b"%d %s %s %s\n" % (row, j, real, (sign + imag or b"0") * is_complex) for j, real, sign, imag in pairs
        )
        lines.append(b"".join(listed))
        counts.append(len(pairs))
    numbers = np.repeat([number for number, _ in filled], counts)
    entries = read_entries(b"".join(itertools.chain(lines, [b"\n"])), numbers, 2, 1 + is_complex, False)
    # This form states no size, so only a matrix that comes out square is known to be whole.
    if (reach := entries.indices[:, 1].max(initial=0)) >= len(filled):
        raise InputError(f"it has column {reach:,}, but its rows end at {len(filled) - 1:,}. {CUT_OFF}")
    return listed_matrix(entries, (len(filled), len(filled)), 0, limits)
