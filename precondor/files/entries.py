"""A strict reader for the lines of numbers in a text file. SciPy's misreads malformed ones, or crashes."""

from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.decimals import digit_at, powers_of_ten, read_number, read_slowly
from precondor.compiled.jit import Array, signed, sparse_kernel, unsigned
from precondor.errors import InputError
from precondor.files.text import count_lines

_NEWLINE, _SPACE, _TAB, _PERCENT = b"\n \t%"
_FINE, _BAD_INDEX, _BAD_VALUE, _TOO_FEW, _TOO_MANY = range(5)
_EXACT_INTEGERS = 2.0**53


class Entries(NamedTuple):
    """One row for each entry: its line in the file, its indices as written, and its real numbers."""

    lines: Array
    indices: Array
    values: Array


def read_entries(text: bytes, first_line: int | Array, indices: int, values: int, integer: bool) -> Entries:
    """Reads whole lines, each blank, a comment, or `indices` integers and then `values` numbers.

    `first_line` is the first line's number in the file, or an array of every line's.
    """

    def numbered(lines: Any) -> Any:
        return first_line + lines if isinstance(first_line, int) else first_line[lines]

    most = min(count_lines(text), len(text) // (2 * (indices + values))) + 1
    found = Entries(np.empty(most, np.int64), np.empty((most, indices), np.int64), np.empty((most, values)))
    places = np.empty((most, values), np.int64)
    count, fault, line, place = _scan(np.frombuffer(text, np.uint8), powers_of_ten(), found, places)
    if fault != _FINE:
        raise InputError(f"line {numbered(line)}: {_describe(fault, text, place, indices + values)}")
    entries = Entries(numbered(found.lines[:count]), found.indices[:count], numbers := found.values[:count])

    def refuse(wrong: Array, why: str) -> None:
        if wrong.any():
            raise InputError(f"line {entries.lines[np.argmax(wrong.any(axis=1))]}: {why}")

    if (left_open := np.isnan(numbers)).any():
        numbers[left_open] = [read_slowly(text, place) for place in places[:count][left_open].tolist()]
        refuse(np.isinf(numbers), "the value is too large for double precision.")
        refuse((numbers == 0) & left_open, "the value is too small for double precision.")
    if integer:
        refuse(numbers != np.rint(numbers), "the banner says integer, but the value has a fraction.")
        refuse(np.abs(numbers) >= _EXACT_INTEGERS, "the integer is too large to be held exactly.")
    return entries


def _describe(fault: int, text: bytes, place: int, fields: int) -> str:
    words = text[text.rfind(b"\n", 0, place) + 1 : text.index(b"\n", place)].split()
    if fault in (_TOO_FEW, _TOO_MANY):
        return f"expected {fields} number{'s' * (fields > 1)}, but found {len(words)}."
    word = (text[place : place + 40].split() or [text[place : place + 1]])[0].decode(errors="replace")
    if "," in word or ";" in word:
        return f"cannot read {word!r}: use a point for decimals, and spaces between numbers."
    if fault == _BAD_INDEX:
        return f"{word!r} is not a row or column number."
    if word.lower().lstrip("+-").startswith(("inf", "nan")):
        return f"the value is {word}; infinite and NaN values are refused."
    return f"{word!r} is not a number."


@sparse_kernel
def _is_blank(character: int) -> bool:
    return (character == _SPACE) | (character == _TAB)


@sparse_kernel
def _scan(text: Array, powers: Array, found: Entries, places: Array) -> tuple[int, int, int, int]:
    """Returns the count of entries, the fault, and its line and place. The text ends in a newline."""
    lines, indices, values = found
    index_fields = indices.shape[1]
    at, count, line = 0, 0, 0
    while at < len(text):
        while _is_blank(text[unsigned(at)]):
            at += 1
        if text[unsigned(at)] != _NEWLINE and text[unsigned(at)] != _PERCENT:
            for field in range(index_fields + values.shape[1]):
                start = at
                if text[unsigned(at)] == _NEWLINE:
                    return count, _TOO_FEW, line, start
                if field < index_fields:
                    index = 0
                    while digit_at(text, at) < unsigned(10) and at - start < 18:
                        index = 10 * index + signed(digit_at(text, at))
                        at += 1
                    indices[count, field] = index
                else:
                    at, values[count, field - index_fields] = read_number(text, at, powers)
                    places[count, field - index_fields] = start
                if at <= start or not (_is_blank(text[unsigned(at)]) or text[unsigned(at)] == _NEWLINE):
                    return count, _BAD_INDEX if field < index_fields else _BAD_VALUE, line, start
                while _is_blank(text[unsigned(at)]):
                    at += 1
            if text[unsigned(at)] != _NEWLINE and text[unsigned(at)] != _PERCENT:
                return count, _TOO_MANY, line, at
            lines[count] = line
            count += 1
        while text[unsigned(at)] != _NEWLINE:
            at += 1
        at, line = at + 1, line + 1
    return count, _FINE, line, at
