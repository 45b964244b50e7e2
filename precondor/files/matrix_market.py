"""The Matrix Market format (Boisvert, Pozo and Remington, NIST IR 5935), in every field and symmetry."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.entries import Entries, read_entries
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, from_entries
from precondor.files.streams import naming
from precondor.files.text import Chunk
from precondor.files.triangles import is_one_triangle, mirrored, one_triangle

# The next line that is a banner or no comment, after a line end.
_TELLING = re.compile(rb"\n[^\S\n]*+(?:%++[^\S\n]*+matrixmarket|[^%\s]).*", re.IGNORECASE)
_NUMBERS_IN_FIELD = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
_NO_BANNER = "the file has no banner and holds one triangle. It was read as a triangular matrix."
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


@dataclass
class _Header:
    has_banner: bool = False
    layout: str = "coordinate"
    field: str = "real"
    symmetry: str = "general"
    shape: tuple[int, int] = (0, 0)
    entries: int = 0
    size_line: int = 0
    sizes: str = ""


def read_matrix_market(chunks: Iterator[Chunk], request: Request) -> Stored | list[Chunk]:
    """Text that has no banner, and is not Matrix Market without one, is handed back."""
    header = _Header()
    chunk, body = _read_header(chunks, header)
    if header.has_banner:
        return _read_matrix(header, itertools.chain([body], chunks), request)
    rest = list(chunks)
    if request.hints.layout != "dense" and request.hints.index_base != 0:
        with contextlib.suppress(InputError):
            return _read_matrix(header, [body, *rest], request)
    return [chunk, *rest]


def as_matrix_market(x: Array) -> bytes:
    """One vector, or several side by side."""
    from scipy.io import mmwrite

    content = io.BytesIO()
    mmwrite(content, x.reshape(len(x), -1), symmetry="general")
    return content.getvalue()


def _read_matrix(header: _Header, body: Iterable[Chunk], request: Request) -> Stored:
    with naming(f"line {header.size_line}"):
        _read_sizes(header, request.limits)
    lines, indices, numbers = _read_body(body, header)
    if header.field == "pattern":
        values: Array = np.ones(len(lines))
    else:
        values = (numbers.view(np.complex128) if header.field == "complex" else numbers)[:, 0]
    rows, columns = indices.T if header.layout == "coordinate" else _array_indices(header)
    if header.symmetry != "general":
        rows, columns, values = mirrored(header.symmetry, lines, rows, columns, values)
    A = from_entries(values, rows, columns, header.shape, request.limits)
    if header.layout == "array":
        A.eliminate_zeros()
    unsure = not (header.has_banner or request.hints.symmetry or request.rows) and is_one_triangle(A)
    return Stored(A, doubts=(one_triangle(_NO_BANNER, A),) if unsure else ())


def _read_header(chunks: Iterator[Chunk], header: _Header) -> tuple[Chunk, Chunk]:
    """Up to the first line that is no comment. Returns the chunk that holds it, and the part that follows it."""
    chunk = None
    for chunk in chunks:
        for found in _TELLING.finditer(b"\n" + chunk.text):
            line = found[0].decode().strip()
            words = line.lower().lstrip("%").split()
            is_banner = words[:2] in (["matrixmarket", "matrix"], ["matrixmarket", "vector"])
            if is_banner and not header.has_banner:
                _read_banner(words[1:], header, f"line {chunk.line_at(found.start())}")
            elif line.lower().startswith("%%matrixmarket") and not header.has_banner:
                raise InputError(
                    f"line {chunk.line_at(found.start())}: the banner should begin '%%MatrixMarket matrix'."
                )
            elif line and not line.startswith("%"):
                header.size_line, header.sizes = chunk.line_at(found.start()), line.partition("%")[0]
                if line.startswith("<"):
                    raise InputError(
                        f"line {header.size_line}: this is an HTML page, not a matrix. Its download may have failed."
                    )
                return chunk, chunk.after(found.end())
    if chunk is None:
        raise InputError("the file is empty.")
    raise InputError(f"line {chunk.line_at(len(chunk.text))}: the file ends before its first number.")


def _read_banner(words: list[str], header: _Header, where: str) -> None:
    if words[0] != "matrix" or len(words) not in (3, 4):
        raise InputError(f"{where}: the banner should read '%%MatrixMarket matrix FORMAT FIELD SYMMETRY'.")
    header.has_banner = True
    header.layout, header.field, header.symmetry = [*words, "general"][1:4]
    for word, known in (
        (header.layout, ("coordinate", "array")),
        (header.field, tuple(_NUMBERS_IN_FIELD)),
        (header.symmetry, _SYMMETRIES),
    ):
        if word not in known:
            raise InputError(f"{where}: {word[:40]!r} in the banner is not one of {', '.join(known)}.")
    if header.field == "pattern" and (header.layout == "array" or header.symmetry == "skew-symmetric"):
        raise InputError(f"{where}: a pattern cannot be an array, nor skew-symmetric.")


def _read_sizes(header: _Header, limits: FileLimits) -> None:
    words, wanted = header.sizes.split(), "rows columns entries" if header.layout == "coordinate" else "rows columns"
    if len(words) != len(wanted.split()) or not all(w.isascii() and w.isdigit() and len(w) < 30 for w in words):
        raise InputError(f"expected the sizes ({wanted}), found {header.sizes[:60]!r}.")
    rows, columns, *count = map(int, words)
    header.shape = rows, columns
    if header.symmetry != "general" and rows != columns:
        raise InputError(f"a {header.symmetry} matrix must be square, not {rows} x {columns}.")
    if count:
        header.entries = count[0]
    elif header.symmetry == "general":
        header.entries = rows * columns
    else:
        header.entries = rows * (rows - 1 if header.symmetry == "skew-symmetric" else rows + 1) // 2
    limits.check_shape(header.shape, header.entries)
    if header.layout == "array":
        limits.check_dense(header.shape)


def _read_body(body: Iterable[Chunk], header: _Header) -> Entries:
    index_fields, is_integer = 2 if header.layout == "coordinate" else 0, header.field.endswith("integer")
    pieces: list[Entries] = []
    count = 0
    for chunk in body:
        whole_lines = chunk.text if chunk.text.endswith(b"\n") else chunk.text + b"\n"
        piece = read_entries(whole_lines, chunk.first_line, index_fields, _NUMBERS_IN_FIELD[header.field], is_integer)
        if count + len(piece.lines) > header.entries:
            raise InputError(
                f"line {piece.lines[header.entries - count]}: more entries than the "
                f"{header.entries:,} that line {header.size_line} declares."
            )
        if index_fields:
            _check_indices(piece, header.shape)
        pieces.append(piece._replace(indices=piece.indices.astype(np.int32) - 1))
        count += len(piece.lines)
    if count < header.entries:
        raise InputError(
            f"line {chunk.line_at(len(chunk.text) - 1)}: the file ends after {count:,} of the {header.entries:,} "
            f"entries that line {header.size_line} declares. It may have been cut off."
        )
    return Entries(*(np.concatenate(parts) for parts in zip(*pieces, strict=True)))


def _check_indices(piece: Entries, shape: tuple[int, int]) -> None:
    if piece.indices.min(initial=1) >= 1 and piece.indices.max(initial=0) <= min(shape):
        return
    rows, columns = piece.indices.T
    outside = (rows < 1) | (columns < 1) | (rows > shape[0]) | (columns > shape[1])
    if outside.any():
        k = np.argmax(outside)
        raise InputError(
            f"line {piece.lines[k]}: entry ({rows[k]}, {columns[k]}) lies outside the "
            f"{shape[0]} x {shape[1]} matrix, whose indices count from 1."
        )


def _array_indices(header: _Header) -> tuple[Array, Array]:
    """An array is listed column by column; a symmetric one only from the diagonal down."""
    if header.symmetry == "general":
        columns, rows = np.divmod(np.arange(header.entries), max(header.shape[0], 1))
    else:
        columns, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    return rows.astype(np.int32), columns.astype(np.int32)
