"""hypre's IJ print-out, which MFEM writes too. Each rank's part is the range that it owns, and then its entries."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from precondor.errors import InputError
from precondor.files.entries import Entries
from precondor.files.listings import listed_matrix, read_listing, sections
from precondor.files.request import Request
from precondor.files.stored import Stored, as_stored
from precondor.files.streams import decompressed, naming
from precondor.files.text import CUT_OFF, Chunk, chunks_of, watching_the_end

_MATRIX_START = re.compile(rb"(?:\s*(?:-?\d+[ \t]+){3}-?\d+[ \t]*\n)++\s*\d+[ \t]+\d+[ \t]+\S+[ \t]*\n")
# A vector's first index repeats that of its range. The exponent tells it from a small table of whole numbers.
_VECTOR_START = re.compile(rb"(?:0 -1\n)*\s*(\d+)[ \t]+\d+[ \t]*\n\s*\1[ \t]+-?\d\.\d+[eE][-+]\d+[ \t]*\n")
_MATRIX_RANGE = re.compile(rb"^[ \t]*(\d{1,18})" + rb"[ \t]+(-?\d{1,18})" * 3 + rb"[ \t]*\n", re.MULTILINE)
_VECTOR_RANGE = re.compile(rb"^[ \t]*(\d{1,18})[ \t]+(-?\d{1,18})[ \t]*\n", re.MULTILINE)
_EVERY_RANK = "hypre writes one file for each rank. Keep those of one run together, in one folder or archive."


class _Part(NamedTuple):
    bounds: list[int]  # the first and last row, and for a matrix the first and last column
    entries: Entries


def is_hypre(head: bytes, request: Request) -> bool:
    first, _, rest = head.partition(b"\n")
    # Under a rank's name, a range is evidence enough, if it is not just the first row of a table.
    bounds = request.ranks and (_MATRIX_RANGE.match(head) or _VECTOR_RANGE.match(head))
    is_part = bounds and (not rest.strip() or rest.split()[0] == first.split()[0])
    return bool(_MATRIX_START.match(head) or _VECTOR_START.match(head) or is_part)


def read_hypre(chunks: Iterator[Chunk], request: Request) -> Stored:
    """One file may also hold all the parts, one after another."""
    parts = [] if request.ranks else _parts(chunks)
    for name, opener in sorted(request.ranks.items()):
        with (
            naming(name),
            opener() as file,
            decompressed(file, request.limits) as stream,
            watching_the_end(chunks_of(stream)) as text,
        ):
            parts += _parts(text)
    base = end = min(parts[0].bounds[0], 1)
    for (first, last, *_), _ in parts:
        if first != end:
            raise InputError(f"a part begins at row {first:,}, where row {end:,} is due. {_EVERY_RANK}")
        end = last + 1
    if len({len(part.bounds) for part in parts}) > 1:
        raise InputError(f"some parts are of a matrix, and some of a vector. {_EVERY_RANK}")
    entries = Entries(*map(np.concatenate, zip(*(part.entries for part in parts), strict=True)))
    if entries.indices.shape[1] == 1:
        return Stored(as_stored(entries.values, request.limits))
    shape = end - base, parts[-1].bounds[3] + 1 - base
    if (reach := entries.indices[:, 1].max(initial=0)) >= shape[1] + base:
        raise InputError(f"column {reach:,} lies beyond the last part, so a part is missing. {_EVERY_RANK}")
    if entries.indices.min(initial=base) < base:
        raise InputError(f"the parts begin at row 1, but there is a column 0, so a part is missing. {_EVERY_RANK}")
    return Stored(listed_matrix(entries, shape, base, request.limits))


def _parts(chunks: Iterable[Chunk]) -> list[_Part]:
    pieces = list(chunks)
    head = pieces[0].text.lstrip() if pieces else b""
    heading = _MATRIX_RANGE if _MATRIX_RANGE.match(head) else _VECTOR_RANGE
    if not heading.match(head):
        raise InputError(f"it does not begin with its range of rows. {CUT_OFF}")
    return [_part(list(map(int, found.groups())), body) for found, body in sections(pieces, heading)]


def _part(bounds: list[int], body: Chunk) -> _Part:
    (first, last), is_vector = bounds[:2], len(bounds) == 2
    entries = read_listing(body, len(bounds) // 2, 1, last + 1 - first if is_vector else None)
    rows = entries.indices[:, 0]
    if (wrong := rows != first + np.arange(len(rows)) if is_vector else (rows < first) | (rows > last)).any():
        k = wrong.argmax()
        raise InputError(f"line {entries.lines[k]}: row {rows[k]} is out of place among rows {first} to {last}.")
    if bounds[:2] == bounds[2:] and rows.max(initial=first - 1) < last:
        raise InputError(f"line {body.first_line - 1} declares rows up to {last:,}, but that is not listed. {CUT_OFF}")
    return _Part(bounds, entries)
