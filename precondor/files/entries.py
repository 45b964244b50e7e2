"""A strict reader for the lines of numbers in a text file.

SciPy converts decimals quickly and exactly, but misreads or crashes on malformed ones. So a compiled scanner
checks every character, reads the indices itself, and hands SciPy the values rewritten one to a line.
"""

import io
from typing import Any, NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, sparse_kernel, unsigned
from precondor.errors import InputError
from precondor.files.text import count_lines

_NEWLINE, _SPACE, _TAB, _PERCENT, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _D = b"\n \t%+-.09ed"
_LOWER_CASE = 0x20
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
    found = Entries(np.empty(most, np.int64), np.empty((most, indices), np.int64), np.empty(0))
    nonzero = np.empty((most, values), np.bool_)
    clean = np.empty(len(text) + most * values + 1, np.uint8)
    count, length, fault, line, place = _scan(np.frombuffer(text, np.uint8), found.lines, found.indices, nonzero, clean)
    if fault != _FINE:
        raise InputError(f"line {numbered(line)}: {_describe(fault, text, place, indices + values)}")
    numbers = _convert(clean[:length], count * values).reshape(count, values)
    entries = Entries(numbered(found.lines[:count]), found.indices[:count], numbers)

    def refuse(wrong: Array, why: str) -> None:
        if wrong.any():
            raise InputError(f"line {entries.lines[np.argmax(wrong.any(axis=1))]}: {why}")

    refuse(np.isinf(numbers), "the value is too large for double precision.")
    refuse((numbers == 0) & nonzero[:count], "the value is too small for double precision.")
    if integer:
        refuse(numbers != np.rint(numbers), "the banner says integer, but the value has a fraction.")
        refuse(np.abs(numbers) >= _EXACT_INTEGERS, "the integer is too large to be held exactly.")
    return entries


def _convert(clean: Array, count: int) -> Array:
    from scipy.io import mmread

    if count == 0:
        return np.empty(0)
    header = f"%%MatrixMarket matrix array real general\n{count} 1\n".encode()
    return np.asarray(mmread(io.BytesIO(header + clean.data)))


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
def _is_digit(character: int) -> bool:
    return unsigned(character - _ZERO) < unsigned(10)


@sparse_kernel
def _is_blank(character: int) -> bool:
    return (character == _SPACE) | (character == _TAB)


@sparse_kernel
def _copy_digits(text: Array, at: int, clean: Array, to: int) -> tuple[int, bool]:
    """Returns how many there are, and whether any is not zero."""
    count, bits, character = 0, 0, text[unsigned(at)]
    while _is_digit(character):
        clean[unsigned(to + count)] = character
        count, bits = count + 1, bits | character
        character = text[unsigned(at + count)]
    return count, bits > _ZERO


@sparse_kernel
def _copy_number(text: Array, at: int, clean: Array, to: int) -> tuple[int, int, bool]:
    """Rewrites the number at `at` in plain C style. Returns both new places (-1 if none), and if it is nonzero."""
    sign = clean[unsigned(to)] = text[unsigned(at)]
    at, to = at + ((sign == _MINUS) | (sign == _PLUS)), to + (sign == _MINUS)
    digits, nonzero = _copy_digits(text, at, clean, to)
    at, to = at + digits, to + digits
    pointed = text[unsigned(at)] == _POINT
    if pointed:
        clean[unsigned(to)] = _POINT
        decimals, more = _copy_digits(text, at + 1, clean, to + 1)
        at, to, digits, nonzero = at + 1 + decimals, to + 1 + decimals, digits + decimals, nonzero | more
    if digits == 0:
        return -1, to, False
    lettered = (text[unsigned(at)] | _LOWER_CASE) == _E or (text[unsigned(at)] | _LOWER_CASE) == _D
    at += lettered
    signed = text[unsigned(at)] == _PLUS or text[unsigned(at)] == _MINUS
    if lettered or signed:
        clean[unsigned(to)] = _E
        to += 1
        if signed:
            clean[unsigned(to)] = text[unsigned(at)]
            at, to = at + 1, to + 1
        digits = _copy_digits(text, at, clean, to)[0]
        at, to = at + digits, to + digits
        # Fortran leaves the letter out only to make room for a third digit, as in 1.5-102.
        if digits == 0 or not (lettered or (digits == 3 and pointed)):
            return -1, to, False
    clean[unsigned(to)] = _NEWLINE
    return at, to + 1, nonzero


@kernel
def _scan(text: Array, lines: Array, indices: Array, nonzero: Array, clean: Array) -> tuple[int, int, int, int, int]:
    """Returns the entries and clean bytes written, the fault, and its line and place. The text ends in a newline."""
    index_fields = indices.shape[1]
    at, to, count, line = 0, 0, 0, 0
    while at < len(text):
        while _is_blank(text[unsigned(at)]):
            at += 1
        if text[unsigned(at)] != _NEWLINE and text[unsigned(at)] != _PERCENT:
            for field in range(index_fields + nonzero.shape[1]):
                start = at
                if text[unsigned(at)] == _NEWLINE:
                    return count, to, _TOO_FEW, line, start
                if field < index_fields:
                    index = 0
                    while _is_digit(text[unsigned(at)]) and at - start < 18:
                        index = 10 * index + (text[unsigned(at)] - _ZERO)
                        at += 1
                    indices[count, field] = index
                else:
                    at, to, nonzero[count, field - index_fields] = _copy_number(text, at, clean, to)
                if at <= start or not (_is_blank(text[unsigned(at)]) or text[unsigned(at)] == _NEWLINE):
                    return count, to, _BAD_INDEX if field < index_fields else _BAD_VALUE, line, start
                while _is_blank(text[unsigned(at)]):
                    at += 1
            if text[unsigned(at)] != _NEWLINE and text[unsigned(at)] != _PERCENT:
                return count, to, _TOO_MANY, line, at
            lines[count] = line
            count += 1
        while text[unsigned(at)] != _NEWLINE:
            at += 1
        at, line = at + 1, line + 1
    return count, to, _FINE, line, at
