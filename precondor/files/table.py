"""Rows of numbers in text, as `numpy.savetxt`, MATLAB, R and spreadsheets write them."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.doubts import Doubt
from precondor.files.text import CUT_OFF, Chunk

_SEPARATORS = (";", "\t", None, ",")  # None is any blank. Of two that fit equally, the earlier is taken
_SAMPLED_LINES, _SAMPLED_CHARACTERS, _MOST_HEADINGS = 20, 10_000, 1000
_REAL = r"(?:\d++(?:\.\d*+|,\d++)*+|[.,]\d++)(?:[ed][+-]?\d++)?"
_NUMBER = re.compile(rf"\(?[+-]?(?:{_REAL}(?:[+-]++{_REAL})?[ij]?|nan|inf|infinity)\)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?![\d,])"
_THIN_GROUPS = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3}\b)")
_COMMA_PAIR = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?|[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+")
_FORTRAN_OR_MATLAB = re.compile(r"(?<=[\d.])(?:([dD])(?=[+-]?\d)|i\b)")
_COMMENTS = ("%", "# ", "**")  # a bare # may begin a spreadsheet's #N/A
_OTHER_MARK = str.maketrans(".,", ",.")
_DECIMAL_MEANINGS = {",": "if commas mark decimals", ".": "if they do not"}


class Line(NamedTuple):
    number: int
    text: str


class Table(NamedTuple):
    """The columns of numbers, with each row's line in the file."""

    values: Array
    lines: Array
    headings: list[Line]
    names: list[list[str]]  # from each heading that has a cell for every column, in lower case


class _Dialect(NamedTuple):
    separator: str | None
    decimal: str
    grouped: bool  # the other mark stands between thousands
    numeric: list[bool]  # for each cell of a row
    first_line: int


def read_table(chunks: list[Chunk], decimal: str | None) -> Table:
    opening = list(itertools.islice((line for chunk in chunks for line in _lines(chunk)), _MOST_HEADINGS))
    separator = _separator(opening, decimal)
    start = _first_row(opening, separator)
    headings, rows = opening[:start], [line for line in opening[start:] if not _is_comment(line.text)]
    if decimal is None and separator == "," and _may_be_one_column(headings, rows):
        separator = ";"
        if all("," in line.text for line in rows):
            cause = f"line {rows[0].number}: {rows[0].text[:40]!r} and the lines below could be one column or two."
            raise Doubt(cause, "decimal", _DECIMAL_MEANINGS).refusal()
    first = _cells(rows[0].text, separator)
    titles = [_cells(line.text.lstrip("#% "), separator) for line in headings]
    titles = [cells for cells in titles if len(cells) == len(first)]
    # Only under a heading can a column be taken for text, and only if it holds no number.
    numeric = [bool(cell) for cell in first]
    if titles:
        sample = [_cells(line.text, separator) for line in rows[:_SAMPLED_LINES]]
        numeric = [any(map(_is_number, column)) for column in itertools.zip_longest(*sample, fillvalue="")][
            : len(first)
        ]
    mark, grouped = (decimal, True) if decimal else _decimal_mark(rows, separator)
    dialect = _Dialect(separator, mark, grouped, numeric, rows[0].number)
    pieces = [_numbers(lines, dialect) for chunk in chunks if (lines := _rows(chunk, dialect))]
    values, places = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    names = [[cell.lower() for cell in itertools.compress(cells, numeric)] for cells in titles]
    return Table(values, places, headings, names)


def _lines(chunk: Chunk) -> Iterator[Line]:
    """Those that hold more than separators."""
    if chunk.text.strip(b' \t\n,;"'):
        whole = chunk.text.decode()
        numbered = enumerate((whole if whole.isascii() else _THIN_GROUPS.sub("", whole)).split("\n"), chunk.first_line)
        yield from (Line(number, text) for number, text in numbered if text.strip(' \t,;"\x1a\xa0'))


def _rows(chunk: Chunk, dialect: _Dialect) -> list[Line]:
    return [line for line in _lines(chunk) if line.number >= dialect.first_line and not _is_comment(line.text)]


def _is_comment(text: str) -> bool:
    return text.lstrip().startswith(_COMMENTS)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _cells(text: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in text.split()]
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # an endless cell
        return [text]


def _separator(opening: list[Line], decimal: str | None) -> str | None:
    """The one that leaves the most numbers."""
    sample = [line.text[:_SAMPLED_CHARACTERS] for line in opening if not _is_comment(line.text)][-_SAMPLED_LINES:]
    possible = [each for each in _SEPARATORS if each != decimal or each is None or any('"' in text for text in sample)]
    return max(possible, key=lambda each: sum(_is_number(cell) for text in sample for cell in _cells(text, each)))


def _first_row(opening: list[Line], separator: str | None) -> int:
    """A line that could be a damaged row counts as one, so that it is refused and not passed over."""
    rows = [k for k, line in enumerate(opening) if not _is_comment(line.text)]
    width = len(_cells(opening[rows[-1]].text, separator)) if rows else 0
    for k in rows:
        cells = _cells(opening[k].text, separator)
        filled = [cell for cell in cells if cell]
        if k == 0 and cells == ["", *map(str, range(len(cells) - 1))] and not opening[-1].text.startswith(","):
            continue  # how pandas heads columns that have no names
        if any(map(_is_number, filled if len(cells) == width or k == rows[-1] else filled[:1])):
            return k
    found = f" Line {opening[rows[0]].number} reads {opening[rows[0]].text[:60]!r}." if rows else f" {CUT_OFF}"
    raise InputError(f"the text holds no row of numbers, and is in no format of a matrix that is known.{found}")


def _may_be_one_column(headings: list[Line], rows: list[Line]) -> bool:
    return not any("," in line.text for line in headings) and all(_COMMA_PAIR.fullmatch(r.text.strip()) for r in rows)


def _decimal_mark(rows: list[Line], separator: str | None) -> tuple[str, bool]:
    """And whether thousands are marked, which only a number with both marks can show."""
    cells = ((line, cell) for line in rows for cell in _cells(line.text[:_SAMPLED_CHARACTERS], separator))
    with_commas = [(line, cell) for line, cell in cells if "," in cell and _is_number(cell)]
    if not with_commas:
        return ".", False
    if both := next((cell for _, cell in with_commas if "." in cell), None):
        return max(".,", key=both.rfind), True
    if all(_GROUPED.fullmatch(cell) for _, cell in with_commas):
        line, cell = with_commas[0]
        cause = f"line {line.number}: the comma in {cell!r} could mark decimals or thousands."
        raise Doubt(cause, "decimal", _DECIMAL_MEANINGS).refusal()
    return ",", False


def _numbers(lines: list[Line], dialect: _Dialect) -> tuple[Array, Array]:
    if (values := _parsed([line.text for line in lines], dialect)) is None:
        while len(lines) > 1:
            half = lines[: len(lines) // 2]
            lines = half if _parsed([line.text for line in half], dialect) is None else lines[len(half) :]
        raise InputError(f"line {lines[0].number}: {_fault(lines[0].text, dialect)}")
    if not (finite := np.isfinite(values)).all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"line {lines[row].number}: a value is {values[row, column]}; infinite and NaN values are refused."
        )
    return values, np.array([line.number for line in lines])


def _parsed(rows: list[str], dialect: _Dialect) -> Array | None:
    text, separator = "\n".join(rows), dialect.separator
    if dialect.decimal == ",":
        text, separator = text.translate(_OTHER_MARK), separator and separator.translate(_OTHER_MARK)
    if separator and '"' in text:
        text = re.sub(f'(?<={re.escape(separator)}) +"', '"', text)
    if dialect.grouped:
        pattern = f'(?<="){_THOUSANDS}(?=[."])' if separator == "," else rf"(?<![\d.,]){_THOUSANDS}"
        text = re.sub(pattern, lambda found: found[0].replace(",", ""), text)
    values = _loaded(text, separator, dialect.numeric, float)
    if values is None:
        text = _FORTRAN_OR_MATLAB.sub(lambda found: "e" if found[1] else "j", text.replace("\N{MINUS SIGN}", "-"))
        values = _loaded(text, separator, dialect.numeric, complex if "j" in text else float)
    return values if values is not None and len(values) == len(rows) else None


def _loaded(text: str, separator: str | None, numeric: list[bool], kind: type) -> Array | None:
    """Cells that are not wanted are read too, as text, so that every row's length is checked."""
    runs = [(is_number, len(list(run))) for is_number, run in itertools.groupby(numeric)]
    fields: Any = [(f"run{k}", kind if is_number else "U1", (size,)) for k, (is_number, size) in enumerate(runs)]
    try:
        records = np.loadtxt(text.split("\n"), np.dtype(fields), None, separator, quotechar='"', ndmin=1)
    except ValueError:
        return None
    parts = [records[name] for name, *_ in fields]
    if any(np.char.isdigit(part).any() or np.isin(part, list("-+.")).any() for part in parts if part.dtype.kind == "U"):
        return None
    return np.hstack([part for part in parts if part.dtype.kind != "U"])


def _fault(text: str, dialect: _Dialect) -> str:
    cells, width = _cells(text, dialect.separator), len(dialect.numeric)
    if len(cells) != width and all(_is_number(cell) for cell in cells if cell):
        return f"expected {width} number{'s' * (width > 1)} as on line {dialect.first_line}, but found {len(cells)}."
    for column, (cell, is_wanted) in enumerate(itertools.zip_longest(cells, dialect.numeric, fillvalue=True), 1):
        if not isinstance(cell, str) or (is_wanted and not cell):
            return f"column {column} is empty. Write 0 for a zero."
        if not is_wanted and cell[:1] in tuple("0123456789-+."):
            return f"column {column} holds {cell[:40]!r}, but no number on line {dialect.first_line}."
        if is_wanted and not _is_number(cell):
            return f"{cell[:40]!r} is not a number."
        if is_wanted and dialect.decimal.translate(_OTHER_MARK) in cell:
            return f"cannot tell what the marks in {cell[:40]!r} mean. If one is for thousands, set the option decimal."
    return f"cannot read {text.strip()[:60]!r} as a row of numbers."
