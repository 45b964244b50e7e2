"""Text in pieces of whole lines, so that memory follows what a file holds and not what it declares."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from precondor.errors import InputError

_CHUNK, _LONGEST_LINE = 1 << 19, 1 << 26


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
                f"line {chunk.line_at(place)}: this is UTF-16, or binary data of no known format. Save text as UTF-8."
            )
        line += count_lines(chunk.text)
        if len(rest) == _LONGEST_LINE:
            raise InputError(f"line {line}: longer than {_LONGEST_LINE:,} characters.")
        yield chunk
