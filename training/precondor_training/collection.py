"""Finds matrix files, and says what each is called and to which family it belongs."""

import csv
import glob
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from precondor.errors import InputError
from precondor.files.names import MATRIX_SUFFIX

GENERATED = "generated_"  # begins the name of a generator's folder, and so of its family


@dataclass(frozen=True)
class MatrixFile:
    path: Path

    @property
    def stem(self) -> str:
        return MATRIX_SUFFIX.sub("", self.path.name)

    @property
    def name(self) -> str:
        """FOLDER/STEM, which for a download is GROUP/NAME."""
        return f"{self.path.parent.resolve().name}/{self.stem}"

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
            elif inside := sorted(p for p in path.rglob("[!.]*") if MATRIX_SUFFIX.search(p.name) and p.is_file()):
                found += inside
            else:
                raise InputError(f"{path} holds no matrix files.")
    return [MatrixFile(path) for path in dict.fromkeys(found)]


def read_families(path: Path | None) -> dict[str, str]:
    """From a CSV with the columns matrix and family."""
    return _read_pairs(path, "matrix", "family") if path else {}


def read_folds(path: Path | None) -> dict[str, str]:
    """From a CSV with the columns family and fold."""
    return _read_pairs(path, "family", "fold") if path else {}


def _read_pairs(path: Path, key: str, value: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file, restval="", skipinitialspace=True)
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        if not {key, value} <= set(reader.fieldnames):
            raise InputError(f"{path}: line 1 must name the columns {key} and {value}, with commas between.")
        for row in reader:
            left, right = row[key].strip(), row[value].strip()
            if bool(left) != bool(right):
                raise InputError(f"{path}: line {reader.line_num} needs both a {key} and a {value}.")
            if left and pairs.setdefault(left, right) != right:
                raise InputError(f"{path}: line {reader.line_num} puts {left!r} in a second {value}.")
    return pairs
