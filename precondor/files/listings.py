"""Runs of numbers in text whose header says what to expect, for every format that has such a header."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.entries import Entries, read_entries
from precondor.files.request import FileLimits
from precondor.files.stored import from_entries
from precondor.files.text import CUT_OFF, Chunk, count_lines


def sections(chunks: Iterable[Chunk], heading: re.Pattern[bytes]) -> Iterator[tuple[re.Match[bytes], Chunk]]:
    """Each heading, and the text from its end to the next."""
    pieces = list(chunks)
    text, line, counted = b"".join(piece.text for piece in pieces), pieces[0].first_line, 0
    found = list(heading.finditer(text))
    for each, end in zip(found, [*(each.start() for each in found[1:]), len(text)], strict=False):
        line, counted = line + count_lines(text[counted : each.end()]), each.end()
        yield each, Chunk(line, text[each.end() : end])


def read_listing(chunk: Chunk, indices: int, values: int, count: int | None = None) -> Entries:
    """Lines of `indices` integers and `values` numbers. There must be `count` of them."""
    entries = read_entries(chunk.text + b"\n", chunk.first_line, indices, values, False)
    if count is not None and (found := len(entries.lines)) != count:
        remark = f" {CUT_OFF}" * (found < count)
        raise InputError(f"line {chunk.first_line}: expected {count:,} lines of numbers, but found {found:,}.{remark}")
    return entries


def scalars(numbers: Array, is_complex: bool) -> Array:
    """A complex number is listed as its real and its imaginary part."""
    return numbers.view(np.complex128) if is_complex else numbers


def listed_matrix(entries: Entries, shape: tuple[int, int], base: int, limits: FileLimits) -> Any:
    check_indices(entries, shape, base)
    rows, columns = entries.indices.T - base
    return from_entries(scalars(entries.values, entries.values.shape[1] == 2)[:, 0], rows, columns, shape, limits)


def check_indices(entries: Entries, shape: tuple[int, int], base: int) -> None:
    if entries.indices.min(initial=base) >= base and entries.indices.max(initial=0) < min(shape) + base:
        return
    if (outside := ((entries.indices < base) | (entries.indices - base >= shape)).any(axis=1)).any():
        row, column = entries.indices[outside.argmax()]
        raise InputError(
            f"line {entries.lines[outside.argmax()]}: entry ({row}, {column}) lies outside the "
            f"{shape[0]} x {shape[1]} matrix, whose indices count from {base}."
        )
