"""What a table of numbers stands for: a dense array, triplets, Abaqus's entries, or a numbered right-hand side."""

from typing import Any

import numpy as np

from precondor.compiled.jit import Array
from precondor.errors import InputError
from precondor.files.doubts import Doubt, which_base
from precondor.files.request import CHOICES, Request
from precondor.files.sides import misfit
from precondor.files.stored import Stored, as_stored, from_entries
from precondor.files.table import Table
from precondor.files.triangles import completed, is_one_triangle, refuse_one_triangle

_ROW_NAMES = {"row", "rows", "i", "irow", "ia", "row_index", "node", "index", "idx", "id", "dof", "equation"}
# These may name anything, so they count only over a column that looks like row numbers.
_COUNTER_NAMES = {"n", "k", "eq", "eqn", "no", "no.", "nr", "nr.", "num", "number", "#", "unknown"}
_COLUMN_NAMES = {"col", "cols", "column", "columns", "j", "jcol", "ja", "col_index", "column_index"}
_VALUE_NAMES = {"value", "values", "val", "v", "x", "a", "data", "entry"}
_REAL_NAMES, _IMAGINARY_NAMES = {"re", "real"}, {"im", "imag", "imaginary"}
_ABAQUS_WIDTH, _FREEDOMS = 5, 1 << 16
_LARGEST_LABEL = 2.0**46


def matrix_from(table: Table, request: Request) -> Stored:
    table, layout = _without_frame_index(table), request.hints.layout
    if layout not in (None, *CHOICES["rhs_layout"]):
        raise InputError(f"the option layout says {layout}, but this is a table, which is sparse or dense.")
    if layout != "dense" and (named := _named_triplets(table)):
        return _from_triplets(named, request)
    count, width = table.values.shape
    if layout is None and not (3 <= width <= _ABAQUS_WIDTH and _are_indices(table.values)):
        layout = "dense"
    if layout is None and not _is_plainly_sparse(table.values):
        meanings = {"sparse": "if each line is a row, a column and a value", "dense": "if each line is a row"}
        raise Doubt(f"its {count:,} lines could be a matrix's entries, or its rows.", "layout", meanings).refusal()
    if layout == "dense":
        return Stored(as_stored(table.values, request.limits))
    if not 3 <= width <= _ABAQUS_WIDTH:
        raise InputError(f"line {table.lines[0]}: expected a row, a column and a value, but found {width} numbers.")
    return _from_abaqus(table, request) if width == _ABAQUS_WIDTH else _from_triplets(table, request)


def rhs_from(table: Table, request: Request, n: int) -> Stored:
    table, layout = _without_frame_index(table), request.hints.layout
    if any(line.text.lower().startswith("*cload") for line in table.headings):
        return Stored(_from_abaqus_loads(table, request, n))
    values, (count, width) = table.values, table.values.shape
    if values.shape == (1, n) and (layout != "sparse" or n != 2):
        return Stored(as_stored(values, request.limits))
    if values.shape == (n + 1, 1) and values[0, 0] == n:  # the length comes first
        return Stored(as_stored(values[1:], request.limits))
    if (
        width == 1
        and layout != "dense"
        and _column(table, _ROW_NAMES | _COUNTER_NAMES) is not None
        and _counts_up(values[:, 0])
    ):
        raise InputError("it numbers the rows, but has no column of values.")
    if width > 1 and layout != "dense" and (numbering := _numbering(table, layout, n)) is not None:
        return Stored(_from_numbered(table, numbering, request, n))
    if count != n:
        remark = f" Line {table.headings[-1].number} was taken for a heading." if table.headings else ""
        raise misfit(values.shape, n, remark)
    return Stored(as_stored(_joined(table, list(range(width))), request.limits))


def _numbering(table: Table, layout: str | None, n: int) -> int | None:
    """The column of a right-hand side's table that numbers its rows, if one does."""
    values, (count, width) = table.values, table.values.shape
    if (named := _column(table, _ROW_NAMES)) is not None:
        return named
    if _joined(table, list(range(width))).shape[1] < width:
        return None
    is_last = count > 2 and _counts_up(np.sort(values[:, -1]))
    likely = 0 if _are_row_numbers(values) else width - 1 if is_last else None
    if likely is not None and (layout == "sparse" or likely == _column(table, _COUNTER_NAMES)):
        return likely
    if _is_whole(values[:, 0]) and layout == "sparse":
        return 0
    if _is_whole(values[:, 0]) and count != n:
        raise _short_list(count, n)
    if likely is not None and count == n:
        meanings = {"sparse": "if it numbers the rows", "dense": "if it is a right-hand side"}
        raise Doubt(f"column {likely + 1} could number the rows, or be one more b.", "layout", meanings).refusal()
    return None


def _are_row_numbers(values: Array) -> bool:
    """Whether the first column rises, or has each row's number once, or rises together with a node's freedoms."""
    first, steps = values[:, 0].real, np.diff(values[:, :2].real, axis=0)
    if not _is_whole(values[:, 0]) or first.min() < 0:
        return False
    has_freedoms = values.shape[1] > 2 and _is_whole(values[:, 1])
    rises = (steps[:, 0] > 0) | (has_freedoms & (steps[:, 0] == 0) & (steps[:, 1] > 0))
    return bool(rises.all()) or _counts_up(np.sort(first))


def _is_whole(values: Array) -> bool:
    return bool((values == np.rint(values.real)).all())


def _counts_up(column: Array) -> bool:
    return bool(column[0] in (0, 1) and (np.diff(column) == 1).all())


def _are_indices(values: Array) -> bool:
    """Abaqus gives the nodes inside its elements negative numbers."""
    if values.shape[1] == _ABAQUS_WIDTH:
        return _is_whole(values[:, :4]) and bool((values[:, 1:4:2].real > 0).all())
    return _is_whole(values[:, :2]) and bool((values[:, :2].real >= 0).all())


def _is_plainly_sparse(values: Array) -> bool:
    """A table that is not square, but whose entries would make a square matrix."""
    count, width = values.shape
    half = 2 if width == _ABAQUS_WIDTH else 1
    rows, columns = values[:, :half].real.max(axis=0), values[:, half : 2 * half].real.max(axis=0)
    return bool(count != width and (rows == columns).all() and (half == 2 or count <= (rows[0] + 1) ** 2))


def _column(table: Table, known: set[str]) -> int | None:
    return next((k for names in table.names for k, name in enumerate(names) if name in known), None)


def _without_frame_index(table: Table) -> Table:
    """pandas and R number the rows in a first column that has no name."""
    if not (table.names and table.values.shape[1] > 1 and all(names[0] == "" for names in table.names)):
        return table
    if not _counts_up(table.values[:, 0]):
        return table._replace(names=[["index", *names[1:]] for names in table.names])
    return table._replace(values=table.values[:, 1:], names=[names[1:] for names in table.names])


def _joined(table: Table, columns: list[int]) -> Array:
    """Those columns, or the one that they make as a real and an imaginary part."""
    real, imaginary = _column(table, _REAL_NAMES), _column(table, _IMAGINARY_NAMES)
    if real is None or imaginary is None or {real, imaginary} != set(columns):
        return table.values[:, columns]
    return table.values[:, [real]] + 1j * table.values[:, [imaginary]]


def _named_triplets(table: Table) -> Table | None:
    row, column = _column(table, _ROW_NAMES - {"index", "id"}), _column(table, _COLUMN_NAMES)
    count, width = table.values.shape
    if row is None or column is None or count == width > _ABAQUS_WIDTH:  # a dense matrix may be headed a, b, … j
        return None
    values = _joined(table, [k for k in range(width) if k not in (row, column)])
    if values.shape[1] != 1:
        if (value := _column(table, _VALUE_NAMES)) is None:
            raise InputError("the heading names rows and columns, so one more column must be named value.")
        values = table.values[:, [value]]
    return table._replace(values=np.hstack([table.values[:, [row, column]], values]))


def _indices(table: Table, columns: slice, least: float = 0) -> Array:
    values = table.values[:, columns]
    if (wrong := (values != np.rint(values.real)) | (values.real < least) | (abs(values) > _LARGEST_LABEL)).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(f"line {table.lines[row]}: {values[row, column]:g} is not a row or column number.")
    return values.real.astype(np.int64)


def _index_base(places: Array, table: Table, given: int | None, is_from_one: bool) -> int:
    if given == 1 and places.min() == 0:
        line = table.lines[places.min(axis=1).argmin()]
        raise InputError(f"line {line}: an index is 0, but the option index_base says that they count from 1.")
    if given is None and places.min() > 0 and not is_from_one:
        raise which_base()
    return int(places.min() > 0) if given is None else given


def _from_triplets(table: Table, request: Request) -> Stored:
    places, hints, declared = _indices(table, slice(2)), request.hints, None
    values = table.values[:, 2] + 1j * table.values[:, 3] if table.values.shape[1] == 4 else table.values[:, 2]
    if len(values) > 1 and _is_whole(values[:1]) and values[0].real > 0 and (places[0] >= places[1:]).all():
        if values[0] == len(values) - 1:
            declared, places, values, table = places[0], places[1:], values[1:], table._replace(lines=table.lines[1:])
        elif hints.layout is None:
            cause = (
                f"line {table.lines[0]} seems to declare {values[0].real:,.0f} entries, but {len(values) - 1:,} "
                "follow. The file may have been cut off."
            )
            raise Doubt(cause, "layout", {"sparse": "if that line is itself an entry"}).refusal()
    # Counted from 0, a file whose least index is 1 would leave the first row and column empty.
    places = places - _index_base(places, table, hints.index_base, places.min() == 1)
    rows, columns = (
        places.max(axis=0) + 1 if declared is None else np.maximum(declared, places.max(axis=0) + 1)
    ).tolist()
    if hints.symmetry in ("symmetric", "hermitian"):
        rows = columns = max(rows, columns)
    A = from_entries(values, places[:, 0], places[:, 1], (rows, columns), request.limits)
    refuse_one_triangle(A, "its entries lie in one triangle, and may be half of a symmetric matrix.", request)
    return Stored(A)


def _labels(table: Table, columns: slice) -> Array:
    numbers = _indices(table, columns, -_LARGEST_LABEL)
    if (wrong := (numbers[:, 1] < 1) | (numbers[:, 1] >= _FREEDOMS)).any():
        raise InputError(f"line {table.lines[wrong.argmax()]}: {numbers[wrong.argmax(), 1]} is no degree of freedom.")
    labels: Array = numbers[:, 0] * _FREEDOMS + numbers[:, 1]
    return labels


def _from_abaqus(table: Table, request: Request) -> Stored:
    """Lines of node, degree of freedom, node, degree of freedom, value. One triangle stands for both."""
    labels, places = np.unique(np.r_[_labels(table, slice(2)), _labels(table, slice(2, 4))], return_inverse=True)
    rows, columns = places.reshape(2, -1)
    A = from_entries(table.values[:, 4], rows, columns, (len(labels), len(labels)), request.limits)
    if request.hints.symmetry is None and (rows > columns).any() != (rows < columns).any() and is_one_triangle(A):
        A = completed(A, "symmetric", request.limits)
    return Stored(A, labels=labels)


def _from_abaqus_loads(table: Table, request: Request, n: int) -> Any:
    if table.values.shape[1] == 2:
        rows = _indices(table, slice(1), 1)[:, 0] - 1
        known = rows < n
    elif table.values.shape[1] == 3 and request.labels is not None:
        labels = _labels(table, slice(2))
        rows, known = np.searchsorted(request.labels, labels), np.isin(labels, request.labels)
    else:
        raise InputError("loads by node need the matrix by node too, as Abaqus's FORMAT=MATRIX INPUT writes it.")
    if not known.all():
        raise InputError(f"line {table.lines[known.argmin()]}: the matrix has no row for this load.")
    return from_entries(table.values[:, -1], rows, np.zeros_like(rows), (n, 1), request.limits)


def _short_list(count: int, n: int) -> InputError:
    cause = f"the right-hand side has {count:,} lines, but the matrix has {n:,} rows."
    return Doubt(cause, "layout", {"sparse": "if each line numbers its row, and the other rows are zero"}).refusal()


def _from_numbered(table: Table, numbering: int, request: Request, n: int) -> Any:
    places, count = _indices(table, slice(numbering, numbering + 1)), len(table.values)
    values = _joined(table, [k for k in range(table.values.shape[1]) if k != numbering])
    may_be_triplets = (
        numbering == 0 and values.shape[1] == 2 and (not table.names or _column(table, _COLUMN_NAMES) == 1)
    )
    if may_be_triplets and set(values[:, 0].tolist()) in ({0}, {1}):  # of a matrix with one column
        values = values[:, 1:]
    if count == n and (np.diff(places[:, 0]) > 0).all():  # in order, whatever their labels
        return as_stored(values, request.limits)
    if count != n and request.hints.layout is None:
        raise _short_list(count, n)
    rows = places[:, 0] - _index_base(places, table, request.hints.index_base, places.max() == n)
    order = np.argsort(rows, kind="stable")
    if len(wrong := np.r_[np.flatnonzero(rows >= n), order[1:][np.diff(rows[order]) == 0]]):
        line, number = table.lines[wrong[0]], places[wrong[0], 0]
        raise InputError(f"line {line}: row {number} is listed twice, or lies beyond the matrix's {n:,} rows.")
    width = values.shape[1]
    return from_entries(
        values.ravel(), rows.repeat(width), np.tile(np.arange(width), count), (n, width), request.limits
    )
