"""Text in pieces of whole lines, so that memory follows what a file holds and not what it declares."""

import contextlib
import io
import itertools
import operator
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from precondor.errors import InputError

_CHUNK, _LONGEST_LINE = 1 << 19, 1 << 26
# A fraction so long, or with such an exponent, comes from a format of fixed width and was not typed.
_FIXED_FRACTION = re.compile(rb"\.(\d{6,}|\d+[ed][+-]\d\d)\)?\n", re.IGNORECASE)
_LAST_NUMBER = re.compile(rb"\d(?:\.(\S*))?\Z")
_LINES_COMPARED, _FEWEST_COMPARED, _END_BYTES = 20, 2, 4000
_IF_WHOLE = "The file may have been cut off; if it is whole, end it with a newline."
CUT_OFF = "It may have been cut off."
SAVE_FROM_OCTAVE = "Save it with -text or -v7."


class Chunk(NamedTuple):
    """UTF-8 with Unix line ends. Only a file's last line may lack one."""

    first_line: int
    text: bytes

    def after(self, place: int) -> "Chunk":
        return Chunk(self.line_at(place), self.text[place:])

    def line_at(self, place: int) -> int:
        return self.first_line + count_lines(self.text[:place])


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # ten times as fast as text.count


def chunks_of(stream: IO[bytes]) -> Iterator[Chunk]:
    text, line = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace"), 1
    while begun := text.read(_CHUNK):
        rest = text.readline(_LONGEST_LINE)
        chunk = Chunk(line, (begun + rest).encode())
        if (place := chunk.text.find(0)) >= 0:
            raise InputError(
                f"line {chunk.line_at(place)}: this is binary data in no format of a matrix that is known, "
                "or a file that is damaged or cut off."
            )
        line += count_lines(chunk.text)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"line {line}: longer than {_LONGEST_LINE:,} characters.")
        yield chunk


@contextlib.contextmanager
def watching_the_end(chunks: Iterator[Chunk]) -> Iterator[Iterator[Chunk]]:
    """Programs end every line. So a fault in a last line that has no end is most likely a cut, and is called that."""
    open_line = ""

    def watched() -> Iterator[Chunk]:
        nonlocal open_line
        for chunk in chunks:
            if not chunk.text.endswith(b"\n"):
                open_line = f"line {chunk.line_at(len(chunk.text))}:"
                if _is_last_number_short(chunk.text[-_END_BYTES:]):
                    raise InputError(f"{open_line} the last number is shorter than those above it. {_IF_WHOLE}")
            yield chunk

    try:
        yield watched()
    except InputError as error:
        if open_line and str(error).startswith(open_line) and "cut off" not in str(error):
            error.args = (f"{error} The file ends within this line. {CUT_OFF}",)
        raise


def _is_last_number_short(end: bytes) -> bool:
    *above, last = end.splitlines(keepends=True)
    fractions = [_FIXED_FRACTION.search(line) for line in above[-_LINES_COMPARED:]]
    widths = [len(found[1]) if found else 0 for found in itertools.dropwhile(operator.not_, fractions)]
    is_fixed = len(widths) >= _FEWEST_COMPARED and len(set(widths)) == 1
    number = _LAST_NUMBER.search(last)
    return bool(is_fixed and number and len(number[1] or b"") < widths[0])
