"""The label table: a CSV with one row for each matrix, right-hand side and candidate. See docs/reference."""

import csv
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from precondor.errors import InputError, Status
from precondor_training.sides import PRODUCT, Side

FORMAT_VERSION = 2
PETSC_MARK = "; PETSc "  # in the machine's description, where PETSc's solvers were timed
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Optional = Annotated[float | None, BeforeValidator(lambda value: None if value == "" else value)]


class Look(NamedTuple):
    """An iteration in mid-run: the work that it had done, and what its rate then promised."""

    work: float
    needs: float
    digits: float  # gained in the present stage
    least: float  # decades by which A·M⁻¹ had stretched a vector
    most: float
    checking: bool


def _looks_in(cell: Any) -> Any:
    return [look.split("/") for look in cell.split()] if isinstance(cell, str) else cell


class Timing(BaseModel):
    candidate: str
    status: Status
    lower_bound: bool = False  # stopped by a limit, and might have converged later
    setup_seconds: _Seconds = 0.0
    iteration_seconds: _Seconds = 0.0
    steps: int = 0
    residual: _Optional = None
    scaled_residual: _Optional = None
    verified_seconds: _Optional = None  # the whole time until the scaled check passed too
    limit_seconds: _Seconds
    repeats: int = 1
    checked_seconds: _Optional = None  # and until the error had been found small, as the automatic solver asks
    setup_work: _Optional = None  # counted; of a set-up that was refused, what it was foreseen to need
    work: _Optional = None  # of the whole run, however it ended
    looks: Annotated[list[Look], BeforeValidator(_looks_in)] = []

    @property
    def seconds(self) -> float:
        return self.setup_seconds + self.iteration_seconds

    @property
    def full_seconds(self) -> float | None:
        """Until every check that was made had passed. A table of version 1 made none of the error."""
        return self.verified_seconds if self.work is None else self.checked_seconds


class Label(Timing):
    matrix: str
    family: str
    digest: str
    n: int
    nnz: int
    machine: str
    rhs: Side = PRODUCT

    @property
    def is_from_petsc(self) -> bool:
        return PETSC_MARK in self.machine


COLUMNS = ["format_version", "matrix", "family", "n", "nnz", "rhs", *Timing.model_fields, "digest", "machine"]
_SINCE_VERSION_2 = ("rhs", "checked_seconds", "setup_work", "work", "looks")
_COLUMNS_OF = {1: [column for column in COLUMNS if column not in _SINCE_VERSION_2], 2: COLUMNS}


def read_labels(path: Path) -> list[Label]:
    return _parse(path, path.read_bytes())


def _version_of(columns: Iterable[str]) -> int:
    return FORMAT_VERSION if set(columns) & set(_SINCE_VERSION_2) else 1


def _parse(path: Path, content: bytes) -> list[Label]:
    reader = csv.DictReader(io.StringIO(content.decode("utf-8-sig", errors="replace"), newline=""))
    version = _version_of(reader.fieldnames or ())
    columns = _COLUMNS_OF[version]
    if missing := [column for column in columns if column not in (reader.fieldnames or ())]:
        raise InputError(f"{path} is not a comma-separated label table: it has no column {missing[0]}.")
    labels = []
    for row in reader:
        where = f"{path}: line {reader.line_num}"
        if not any(row.values()):
            continue
        if row["format_version"] in map(str, _COLUMNS_OF.keys() - {version}):
            raise InputError(f"{where} has format version {row['format_version']}, but the columns of {version}.")
        if row["format_version"] != str(version):
            raise InputError(f"{where} has format version {row['format_version']!r}; upgrade Precondor to read it.")
        try:
            labels.append(Label.model_validate({key: row[key] and row[key].removeprefix("'") for key in columns}))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{where}, column {first['loc'][0]}: {first['msg']}.") from None
    return labels


class LabelTable:
    """A table that is being added to. Opening it drops a last line that a kill cut short.

    It keeps the version in which it was begun.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists() or path.stat().st_size == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._write([COLUMNS])
        content = path.read_bytes()
        try:
            self.labels = _parse(path, content)
        except InputError:
            whole = content[: content.rfind(b"\n") + 1]
            self.labels = _parse(path, content := whole)
            os.truncate(path, len(whole))
        if not content.endswith(b"\n"):
            self._write([[]])
        self._columns = next(csv.reader([content.splitlines()[0].decode("utf-8-sig", errors="replace")]))
        self.version = _version_of(self._columns)

    def sides_for(self, asked: tuple[Side, ...], on_petsc: bool = False) -> tuple[Side, ...]:
        if any(label.is_from_petsc != on_petsc for label in self.labels) or (on_petsc and self.version == 1):
            raise InputError(f"{self._path} holds the times of another engine. Label into a new table.")
        if self.version > 1:
            return asked
        if set(asked) - {PRODUCT}:
            raise InputError(f"{self._path} is of version 1, which holds only b = A·x. Label into a new table.")
        return (PRODUCT,)

    def append(self, labels: list[Label]) -> None:
        rows = ({"format_version": self.version, **dict(label)} for label in labels)
        self._write([_cell(row.get(column)) for column in self._columns] for row in rows)
        self.labels += labels

    def _write(self, rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        with self._path.open("ab") as file:
            file.write(text.getvalue().encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(
            "/".join(f"{number:.3g}".replace("e+0", "e").replace("e+", "e") for number in look) for look in value
        )
    if isinstance(value, float):
        return f"{value:.4g}"
    # An apostrophe keeps a spreadsheet from running a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
