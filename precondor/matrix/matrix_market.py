"""The Matrix Market format (Boisvert, Pozo and Remington, NIST IR 5935), in every field and symmetry."""

import io
import warnings
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from precondor.compiled.jit import Array
from precondor.errors import InputError, PrecondorWarning, TooLargeError
from precondor.matrix.canonical import MAX_INDEX
from precondor.matrix.entries import Entries, count_lines, read_entries
from precondor.matrix.text import mirrored, read_line

_CHUNK = 1 << 19
_NUMBERS_IN_FIELD = {"real": 1, "double": 1, "integer": 1, "complex": 2, "pattern": 0}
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


def read_matrix_market(stream: IO[bytes], max_rows: int) -> Any:
    """A csr_array with sorted indices, repeats added up, and a coordinate file's stored zeros kept."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    header = _read_header(text, max_rows)
    lines, indices, numbers = _read_body(text, header)
    if header.field == "pattern":
        values: Array = np.ones(len(lines))
    else:
        values = (numbers.view(np.complex128) if header.field == "complex" else numbers)[:, 0]
    rows, columns = indices.T if header.layout == "coordinate" else _array_indices(header)
    if header.symmetry != "general":
        rows, columns, values = mirrored(header.symmetry, lines, rows, columns, values)
    elif not header.has_banner and (rows > columns).any() != (rows < columns).any():
        warnings.warn(
            "The file has no banner and holds one triangle. It is read as triangular; if the matrix is "
            "symmetric, begin it with '%%MatrixMarket matrix coordinate real symmetric'.",
            PrecondorWarning,
            stacklevel=2,
        )
    matrix = sp.coo_array((values, (rows, columns)), shape=header.shape).tocsr()
    if not np.isfinite(matrix.data).all():
        raise InputError("repeated entries add up to a value too large for double precision.")
    if header.layout == "array":
        matrix.eliminate_zeros()
    return matrix


def _read_header(text: IO[str], max_rows: int) -> _Header:
    header = _Header()
    while True:
        header.size_line += 1
        where = f"line {header.size_line}"
        line = read_line(text, header.size_line)
        if not line:
            raise InputError(
                f"{where}: the file {'ends before its size line' if header.size_line > 1 else 'is empty'}."
            )
        words = line.lower().lstrip().lstrip("%").split()
        if words[:2] in (["matrixmarket", "matrix"], ["matrixmarket", "vector"]) and not header.has_banner:
            _read_banner(words[1:], header, where)
        elif line.lstrip().lower().startswith("%%matrixmarket") and not header.has_banner:
            raise InputError(f"{where}: the banner should begin '%%MatrixMarket matrix'.")
        elif words and not line.lstrip().startswith("%"):
            _read_sizes(line.partition("%")[0].split(), header, where, max_rows)
            return header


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


def _read_sizes(words: list[str], header: _Header, where: str, max_rows: int) -> None:
    if words[0].startswith("<"):
        raise InputError(f"{where}: this is an HTML page, not a matrix. Its download may have failed.")
    wanted = "rows columns entries" if header.layout == "coordinate" else "rows columns"
    if len(words) != len(wanted.split()) or not all(w.isascii() and w.isdigit() and len(w) < 30 for w in words):
        hint = "" if header.has_banner else " There is no banner either: is this a Matrix Market file?"
        raise InputError(f"{where}: expected the sizes ({wanted}), found {' '.join(words)[:60]!r}.{hint}")
    rows, columns, *count = map(int, words)
    header.shape = rows, columns
    if header.symmetry != "general" and rows != columns:
        raise InputError(f"{where}: a {header.symmetry} matrix must be square, not {rows} x {columns}.")
    if count:
        header.entries = count[0]
    elif header.symmetry == "general":
        header.entries = rows * columns
    else:
        header.entries = rows * (rows - 1 if header.symmetry == "skew-symmetric" else rows + 1) // 2
    if max(rows, columns) > max_rows:
        raise TooLargeError(f"{where}: {rows:,} x {columns:,} passes the limit of {max_rows:,} rows or columns.")
    if header.entries > MAX_INDEX:
        raise TooLargeError(f"{where}: {header.entries:,} entries pass the limit of {MAX_INDEX:,}.")


def _read_body(text: IO[str], header: _Header) -> Entries:
    """Reads in pieces, so that memory follows what the file holds and not what it declares."""
    index_fields = 2 if header.layout == "coordinate" else 0
    pieces: list[Entries] = []
    line, count = header.size_line + 1, 0
    while (chunk := text.read(_CHUNK)) or not pieces:
        begun = chunk.encode()
        last_line = line + count_lines(begun)
        whole_lines = begun + read_line(text, last_line).encode()
        if not whole_lines.endswith(b"\n"):
            whole_lines += b"\n"
        piece = read_entries(
            whole_lines, line, index_fields, _NUMBERS_IN_FIELD[header.field], header.field == "integer"
        )
        if count + len(piece.lines) > header.entries:
            raise InputError(
                f"line {piece.lines[header.entries - count]}: more entries than the "
                f"{header.entries:,} that line {header.size_line} declares."
            )
        if index_fields:
            _check_indices(piece, header.shape)
        pieces.append(piece._replace(indices=piece.indices.astype(np.int32) - 1))
        line, count = last_line + (len(whole_lines) > len(begun)), count + len(piece.lines)
    if count < header.entries:
        raise InputError(
            f"line {line - 1}: the file ends after {count:,} of the {header.entries:,} entries "
            f"that line {header.size_line} declares. It may have been cut off."
        )
    return Entries(*(np.concatenate(parts) for parts in zip(*pieces, strict=True)))


def _check_indices(piece: Entries, shape: tuple[int, int]) -> None:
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
