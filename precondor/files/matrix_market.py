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
from precondor.files.amgx import split_after, with_appendix
from precondor.files.entries import Entries, read_entries
from precondor.files.listings import check_indices, scalars
from precondor.files.request import FileLimits, Request
from precondor.files.stored import Stored, from_entries
from precondor.files.streams import naming
from precondor.files.text import CUT_OFF, Chunk
from precondor.files.triangles import mirrored, refuse_one_triangle

# The next line that is a banner, AmgX's header or no comment, after a line end.
_TELLING = re.compile(rb"\n[^\S\n]*+(?:%++[^\S\n]*+matrixmarket|%%amgx|%%nvamg|[^%\s]).*", re.IGNORECASE)
_NUMBERS_IN_FIELD = {"real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2, "pattern": 0}
_NO_BANNER = "it has no banner and holds one triangle, which may be half of a symmetric matrix."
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
    amgx: list[str] | None = None  # the words of its header


def read_matrix_market(chunks: Iterator[Chunk], request: Request) -> Stored | list[Chunk]:
    """Text that has no banner, and is not Matrix Market without one, is handed back."""
    header = _Header()
    chunk, body = _read_header(chunks, header)
    if header.has_banner or header.amgx is not None:
        return _read_matrix(header, itertools.chain([body], chunks), request)
    rest, stored = list(chunks), None
    if request.hints.layout != "dense" and request.hints.index_base != 0:
        with contextlib.suppress(InputError):
            stored = _read_matrix(header, [body, *rest], request)
    if stored is None:
        return [chunk, *rest]
    refuse_one_triangle(stored.A, _NO_BANNER, request)
    return stored


def as_matrix_market(x: Array) -> bytes:
    """One vector, or several side by side."""
    from scipy.io import mmwrite

    content = io.BytesIO()
    mmwrite(content, x.reshape(len(x), -1), symmetry="general")
    return content.getvalue()


def _read_matrix(header: _Header, body: Iterable[Chunk], request: Request) -> Stored:
    with naming(f"line {header.size_line}"):
        _read_sizes(header, request.limits)
    if header.amgx is not None:
        body, appendix = split_after(body, header.entries)
    lines, indices, numbers = _read_body(body, header)
    values = np.ones(len(lines)) if header.field == "pattern" else scalars(numbers, header.field == "complex")[:, 0]
    rows, columns = indices.T if header.layout == "coordinate" else _array_indices(header)
    if header.symmetry != "general":
        rows, columns, values = mirrored(header.symmetry, lines, rows, columns, values)
    A = from_entries(values, rows, columns, header.shape, request.limits)
    if header.layout == "array":
        A.eliminate_zeros()
    return Stored(A) if header.amgx is None else with_appendix(A, header.amgx, appendix, request.limits)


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
            elif line.startswith("%") and words[:1] in (["amgx"], ["nvamg"]):
                header.amgx = words
            elif line and not line.startswith("%"):
                header.size_line, header.sizes = chunk.line_at(found.start()), line.partition("%")[0]
                if line.startswith("<"):
                    raise InputError(
                        f"line {header.size_line}: this is HTML or XML, not a matrix. A download may have failed."
                    )
                return chunk, chunk.after(found.end())
    if chunk is None:
        raise InputError("the file is empty.")
    raise InputError(f"line {chunk.line_at(len(chunk.text))}: the file ends before its first number. {CUT_OFF}")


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
    count, base = 0, int("base0" not in (header.amgx or ()))
    for chunk in body:
        whole_lines = chunk.text if chunk.text.endswith(b"\n") else chunk.text + b"\n"
        piece = read_entries(whole_lines, chunk.first_line, index_fields, _NUMBERS_IN_FIELD[header.field], is_integer)
        if count + len(piece.lines) > header.entries:
            raise InputError(
                f"line {piece.lines[header.entries - count]}: more entries than the "
                f"{header.entries:,} that line {header.size_line} declares."
            )
        if index_fields:
            check_indices(piece, header.shape, base)
        pieces.append(piece._replace(indices=piece.indices.astype(np.int32) - base))
        count += len(piece.lines)
    if count < header.entries:
        raise InputError(
            f"line {chunk.line_at(len(chunk.text) - 1)}: the file ends after {count:,} of the {header.entries:,} "
            f"entries that line {header.size_line} declares. {CUT_OFF}"
        )
    return Entries(*(np.concatenate(parts) for parts in zip(*pieces, strict=True)))


def _array_indices(header: _Header) -> tuple[Array, Array]:
    """An array is listed column by column; a symmetric one only from the diagonal down."""
    if header.symmetry == "general":
        columns, rows = np.divmod(np.arange(header.entries), max(header.shape[0], 1))
    else:
        columns, rows = np.triu_indices(header.shape[0], int(header.symmetry == "skew-symmetric"))
    return rows.astype(np.int32), columns.astype(np.int32)
