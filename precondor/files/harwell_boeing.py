"""The Harwell-Boeing and Rutherford-Boeing formats (Duff, Grimes and Lewis), for assembled matrices."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.entries import read_entries
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, as_stored, from_entries
from precondor.files.streams import naming
from precondor.files.text import Chunk
from precondor.files.triangles import mirrored

_SIGNATURE = re.compile(rb"[\r\n]\s*[rcpiq][usrhz][ae][ \t]+\d[\d \t]*[\r\n]\s*\(", re.IGNORECASE)
_FORMAT = re.compile(
    r"\((?:(?P<outer>[+-]?\d)P,?)?(?:(?P<margin>\d{1,2})X,)?(?P<count>\d{0,3})\(?(?:(?P<inner>[+-]?\d)P,?)?"
    r"(?:(?P<before>\d{1,2})X,)?(?:(?P<late>[+-]?\d)P,?)?(?P<letter>E[SN]|[IEDFG]S?)(?P<width>\d{1,3})"
    r"(?:\.(?P<decimals>\d+)(?:E\d)?)?(?:,(?P<after>\d{1,2})X)?\)?\)"
)
_NO_LETTER = re.compile(r"(\.\d*)(?=[+-]\d+$)", re.MULTILINE)  # Fortran reads 4.0+00 as 4.0E+00
_BLANK_SIGN = re.compile(r"(?<=[EDed]) (?=\d)")  # old Fortran's way to write a positive exponent
_SYMMETRIES = {"s": "symmetric", "z": "skew-symmetric", "h": "hermitian"}
_LINES_AT_ONCE = 50_000
Lines = Iterator[tuple[int, str]]


class _Format(NamedTuple):
    per_line: int
    width: int
    integer: bool
    decimals: int
    scale: int
    margin: int  # blanks at the start of a line


def is_harwell_boeing(head: bytes) -> bool:
    return bool(_SIGNATURE.search(head[:1000])) and b"%matrixmarket" not in head[:100].lower()


def read_harwell_boeing(chunks: Iterator[Chunk], request: Request) -> Stored:
    stored = _read_system(_filled_lines(chunks), request.limits)
    for _ in chunks:  # guesses and solutions may follow, and then a checksum
        pass
    return stored


def _read_system(lines: Lines, limits: FileLimits) -> Stored:
    header: list[tuple[int, str]] = []
    while not (header and header[-1][1].lstrip().startswith("(") and len(header) >= 3):
        header.append(_next(lines, "its header"))
        if len(header) > 8:
            raise InputError(f"line {header[-1][0]}: the header has no line of Fortran formats.")
    counts, (kind_line, described), (format_line, formats_text) = (_integers(*header[-3], 4), header[-2], header[-1])
    kind, *rest = described.lower().split(None, 1)
    rows, columns, entries = _integers(kind_line, "".join(rest), 3)[:3]
    if not re.fullmatch("[rcpi][usrhz]a", kind):
        raise InputError(f"line {kind_line}: the type {kind[:9]!r} is not an assembled matrix with its own values.")
    with naming(f"line {kind_line}"):
        limits.check_shape((rows, columns), entries)
    if kind[1] in _SYMMETRIES and rows != columns:
        raise InputError(f"line {kind_line}: a {_SYMMETRIES[kind[1]]} matrix must be square, not {rows} x {columns}.")
    formats = _formats(format_line, formats_text, 2 + (kind[0] != "p"))
    rhs_header = _next(lines, "its header") if counts[4:] and counts[4] else None

    row_of, column_of, values, at = _read_columns(lines, formats, (rows, columns), entries, kind[0])
    if kind[1] in _SYMMETRIES:
        row_of, column_of, values = mirrored(_SYMMETRIES[kind[1]], at, row_of, column_of, values)
    A = from_entries(values, row_of, column_of, (rows, columns), limits)
    if rhs_header is None:
        if (extra := next(lines, None)) and extra[1].strip("\x1a \n"):
            raise InputError(f"line {extra[0]}: more entries than the {entries:,} that line {kind_line} declares.")
        return Stored(A)
    storage, *rest = rhs_header[1].lower().split(None, 1)
    count, stored = [*_integers(rhs_header[0], "".join(rest), 1), 0][:2]
    limits.check_shape((rows, count), stored)
    if storage.startswith("f"):
        limits.check_dense((rows, count))
        return Stored(A, as_stored(_read_full_sides(lines, formats[-1], (rows, count), kind[0] == "c"), limits))
    row_of, column_of, values, _ = _read_columns(
        lines, [*formats[:2], formats[-1]], (rows, count), stored, kind[0].replace("p", "r")
    )
    return Stored(A, from_entries(values, row_of, column_of, (rows, count), limits))


def _filled_lines(chunks: Iterable[Chunk]) -> Lines:
    for first_line, text in chunks:
        if not text.isspace():
            yield from (pair for pair in enumerate(io.StringIO(text.decode()), first_line) if pair[1].strip())


def _read_full_sides(lines: Lines, layout: _Format, shape: tuple[int, int], is_complex: bool) -> Array:
    """Some writers run the columns together, and others begin each on a new line, after a short one."""
    (rows, count), parts = shape, 1 + is_complex
    whole_lines, left = divmod(rows * parts, layout.per_line)
    first = list(itertools.islice(lines, whole_lines + 1))
    lines = itertools.chain(first, lines)
    if count > 1 and left and first and _is_short(first[-1][1], layout):
        return np.column_stack([_read_values(lines, layout, rows, is_complex)[0] for _ in range(count)])
    return _read_values(lines, layout, rows * count, is_complex)[0].reshape(count, rows).T


def _is_short(line: str, layout: _Format) -> bool:
    return line.count(".") < layout.per_line if "." in line else len(line.split()) < layout.per_line


def _next(lines: Lines, place: str) -> tuple[int, str]:
    if (line := next(lines, None)) is None:
        raise InputError(f"the file ends within {place}. It may have been cut off.")
    return line


def _integers(number: int, line: str, least: int) -> list[int]:
    words = line.split()
    if len(words) < least or not all(word.isascii() and word.isdigit() and len(word) < 19 for word in words):
        raise InputError(f"line {number}: expected at least {least} whole numbers, found {line.strip()[:60]!r}.")
    return list(map(int, words))


def _formats(number: int, line: str, least: int) -> list[_Format]:
    squeezed = "".join(line.upper().split())
    found = [_format(each.groupdict("")) for each in _FORMAT.finditer(squeezed)]
    if len(found) < least or _FORMAT.sub("", squeezed) or not all(each.per_line and each.width for each in found):
        raise InputError(f"line {number}: cannot read the Fortran formats {line.strip()[:80]!r}.")
    return found


def _format(parts: dict[str, str]) -> _Format:
    def number(*names: str) -> int:
        return sum(int(parts[name] or 0) for name in names)

    width, scale = number("before", "width", "after"), number("outer", "inner", "late")
    return _Format(int(parts["count"] or 1), width, parts["letter"] == "I", number("decimals"), scale, number("margin"))


def _read_columns(
    lines: Lines, formats: list[_Format], shape: tuple[int, int], entries: int, field: str
) -> tuple[Array, Array, Array, Array]:
    """Each entry's row, column, value and line."""
    starts, at = _read_numbers(lines, formats[0]._replace(integer=True), shape[1] + 1, "column pointers")
    wrong = np.r_[starts[0] != 1, np.diff(starts) < 0]
    wrong[-1] |= starts[-1] != entries + 1
    if wrong.any():
        raise InputError(f"line {at[wrong.argmax()]}: the column pointers must rise from 1 to {entries + 1:,}.")
    rows, at = _read_numbers(lines, formats[1]._replace(integer=True), entries, "row indices")
    if (wrong := (rows < 1) | (rows > shape[0])).any():
        raise InputError(f"line {at[wrong.argmax()]}: row {rows[wrong.argmax()]:.0f} is not between 1 and {shape[0]}.")
    values, at = (np.ones(entries), at) if field == "p" else _read_values(lines, formats[2], entries, field == "c")
    columns = np.repeat(np.arange(shape[1], dtype=np.int32), np.diff(starts).astype(np.int64))
    return rows.astype(np.int32) - 1, columns, values, at


def _read_values(lines: Lines, layout: _Format, count: int, is_complex: bool) -> tuple[Array, Array]:
    numbers, at = _read_numbers(lines, layout, count * (1 + is_complex), "values")
    return (numbers.view(np.complex128), at[::2]) if is_complex else (numbers, at)


def _read_numbers(lines: Lines, layout: _Format, count: int, what: str) -> tuple[Array, Array]:
    """The numbers, and the line of each."""
    numbers, places, last = [np.empty(0)], [np.empty(0, np.int64)], 0
    while count:
        fields: list[str] = []
        at: list[int] = []
        for last, line in itertools.islice(lines, min(_LINES_AT_ONCE, -(-count // layout.per_line))):
            found = _fields(last, line, layout, min(layout.per_line, count - len(fields)), what)
            fields += found
            at += [last] * len(found)
        if not fields:
            raise InputError(
                f"{f'line {last}: ' * (last > 0)}the file ends within its {what}. It may have been cut off."
            )
        places.append(np.array(at))
        text = _NO_LETTER.sub(r"\1E", "\n".join(fields) + "\n")
        values = read_entries(text.encode(), places[-1], 0, 1, layout.integer).values.ravel()
        if not layout.integer:
            values = _as_fortran_reads(values, fields, at, layout)
        numbers.append(values)
        count -= len(fields)
    return np.concatenate(numbers), np.concatenate(places)


def _fields(number: int, line: str, layout: _Format, count: int, what: str) -> list[str]:
    """Spaces decide where they give the right count, since many writers miss their own widths."""
    line = _BLANK_SIGN.sub("+", line)
    fields = line.split()
    if len(fields) != count:
        fields = [line[layout.margin + k * layout.width :][: layout.width].strip() for k in range(count)]
    if not all(fields) or "%" in line or (count < layout.per_line and len(line.split()) > count and layout.integer):
        raise InputError(
            f"line {number}: expected {count} {what} of {layout.width} characters. It may have been cut off."
        )
    if (
        not line.endswith("\n")
        and not layout.integer
        and len(fields[-1].rpartition(".")[2]) < layout.decimals + 4 * ("e" in line.lower() or "d" in line.lower())
    ):
        raise InputError(f"line {number}: the last value is shorter than its format. It may have been cut off.")
    return fields


def _as_fortran_reads(values: Array, fields: list[str], at: list[int], layout: _Format) -> Array:
    for k, field in enumerate(fields):
        if "." not in field and layout.decimals and values[k]:
            raise InputError(f"line {at[k]}: {field!r} has no decimal point, so Fortran would shift it. Add one.")
        if layout.scale and field.lstrip("+-").replace(".", "").isdigit():
            values[k] /= 10.0**layout.scale
    return values
