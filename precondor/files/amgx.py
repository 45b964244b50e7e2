"""What AmgX adds to Matrix Market: after the entries come the diagonal blocks, b and a first guess, each if named."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp

from precondor.errors import InputError
from precondor.files.entries import read_entries
from precondor.files.listings import scalars
from precondor.files.request import FileLimits
from precondor.files.stored import Stored, as_stored
from precondor.files.text import CUT_OFF, Chunk

_FILLED_LINE = re.compile(rb"^[ \t]*[^%\s].*\n?", re.MULTILINE)


def split_after(body: Iterable[Chunk], entries: int) -> tuple[list[Chunk], list[Chunk]]:
    """The lines of that many entries, and the rest."""
    head, tail = [], []
    for chunk in body:
        ends = [found.end() for found in itertools.islice(_FILLED_LINE.finditer(chunk.text), entries)]
        entries, end = entries - len(ends), ends[-1] if ends else 0
        head.append(Chunk(chunk.first_line, chunk.text[:end]))
        tail.append(chunk.after(end))
    return head, tail


def with_appendix(A: Any, keywords: list[str], tail: list[Chunk], limits: FileLimits) -> Stored:
    n, is_complex = A.shape[0], A.dtype.kind == "c"
    block_sizes = {int(word) for word in keywords if re.fullmatch("[0-9]{1,9}", word)} or {1}
    size, width = max(block_sizes), 1 + is_complex
    if len(block_sizes) > 1 or not size or n % size or n != A.shape[1]:
        raise InputError("AmgX's matrix must be square, and made of square blocks of the size that its header names.")
    numbers = np.concatenate([_numbers(chunk) for chunk in tail])
    diagonal, vectors = np.split(numbers, [n * size * width * ("diagonal" in keywords)])
    count = ("rhs" in keywords) + ("solution" in keywords)
    # AmgX's own writer puts the length before each vector. Files that are written for its reader do not.
    lengths = np.arange(0, len(vectors), n * width + 1)
    if ("nvamg" in keywords or len(vectors) == count * (n * width + 1)) and (vectors[lengths] == n).all():
        vectors = np.delete(vectors, lengths)
    expected = n * width * (size * ("diagonal" in keywords) + count)
    if len(diagonal) + len(vectors) != expected:
        remark = f" {CUT_OFF}" * (len(numbers) < expected + count)
        raise InputError(
            f"AmgX's header promises {expected:,} numbers after the entries, not {len(numbers):,}.{remark}"
        )
    if len(diagonal):
        blocks, places = scalars(diagonal, is_complex).reshape(-1, size, size), np.arange(n // size + 1)
        A = as_stored(A + sp.bsr_array((blocks, places[:-1], places), shape=A.shape), limits)
    return Stored(A, as_stored(scalars(vectors, is_complex)[:n], limits) if "rhs" in keywords else None)


def _numbers(chunk: Chunk) -> Any:
    """However many stand on a line."""
    rows = [line.partition(b"%")[0].split() for line in chunk.text.split(b"\n")]
    lines = np.repeat(chunk.first_line + np.arange(len(rows)), list(map(len, rows)))
    return read_entries(b"\n".join(itertools.chain(*rows)) + b"\n", lines, 0, 1, False).values.ravel()
