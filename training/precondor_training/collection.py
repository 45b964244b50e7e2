"""Finds matrix files, and says what each is called and to which family it belongs."""

import csv
import glob
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from precondor.errors import InputError

_SUFFIX = re.compile(r"(\.(mtx|mm|tar)(\.(gz|bz2|xz))?|\.tgz)$", re.IGNORECASE)


@dataclass(frozen=True)
class MatrixFile:
    path: Path

    @property
    def name(self) -> str:
        """FOLDER/STEM, which for a download is GROUP/NAME."""
        return f"{self.path.absolute().parent.name}/{_SUFFIX.sub('', self.path.name)}"

    def content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}.") from error

    @cached_property
    def digest(self) -> str:
        # The prefix keeps a spreadsheet from taking it for a number.
        return "sha256:" + hashlib.sha256(self.content()).hexdigest()[:16]


def find_files(paths: Iterable[Path]) -> list[MatrixFile]:
    """Files as given, globs expanded, and folders searched for the suffixes of matrix files."""
    found: list[Path] = []
    for given in paths:
        for path in [given] if given.exists() else sorted(map(Path, glob.glob(str(given)))) or [given]:  # noqa: PTH207
            if not path.is_dir():
                found.append(path)
            elif inside := sorted(p for p in path.rglob("[!.]*") if _SUFFIX.search(p.name) and p.is_file()):
                found += inside
            else:
                raise InputError(f"{path} holds no matrix files.")
    return [MatrixFile(path) for path in dict.fromkeys(found)]


@dataclass(frozen=True)
class Family:
    name: str
    fold: int | None = None


def read_families(path: Path | None) -> dict[str, Family]:
    """A CSV with the columns matrix and family, and perhaps fold."""
    if path is None:
        return {}
    families = {}
    folds: dict[str, int | None] = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, restval="", skipinitialspace=True)
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        if not {"matrix", "family"} <= set(reader.fieldnames):
            raise InputError(f"{path}: line 1 must name the columns matrix and family, with commas between.")
        for row in reader:
            matrix, name, fold = (row.get(column, "").strip() for column in ("matrix", "family", "fold"))
            if not (matrix or name):
                continue
            if not (matrix and name and (fold.isdecimal() or not fold)):
                raise InputError(f"{path}: line {reader.line_num} needs a matrix, a family, and a whole fold.")
            family = families[matrix] = Family(name, int(fold) if fold else None)
            if folds.setdefault(name, family.fold) != family.fold:
                raise InputError(f"{path}: line {reader.line_num} puts family {name!r} in a second fold.")
    return families


def family_of(matrix: str, families: dict[str, Family]) -> Family:
    return families.get(matrix) or Family(matrix.partition("/")[0])
