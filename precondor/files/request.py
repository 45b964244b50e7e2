"""What a reader is asked for, and what it may spend."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any

from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.matrix.canonical import MAX_INDEX

CHOICES: dict[str, tuple[Any, ...]] = {
    "layout": ("sparse", "dense", "csr", "csc"),
    "index_base": (0, 1),
    "symmetry": ("symmetric", "hermitian", "general"),
    "decimal": (".", ","),
    "precision": ("single", "double", "quad"),
    "rhs_layout": ("sparse", "dense"),
}
Openers = dict[str, Callable[[], IO[bytes]]]


@dataclass(frozen=True)
class FileLimits:
    rows: int = 250_000_000
    decompressed_bytes: float = math.inf
    entries: int = MAX_INDEX
    dense_entries: int = MAX_INDEX  # zeros included
    rhs_entries: int = 250_000_000

    def check_shape(self, shape: tuple[int, ...], entries: int = 0) -> None:
        if len(shape) != 2 or min(shape) < 0:
            raise InputError(f"the shape {shape} is not that of a matrix.")
        if max(shape) > self.rows:
            raise TooLargeError(f"{shape[0]:,} x {shape[1]:,} passes the limit of {self.rows:,} rows or columns.")
        if entries > self.entries:
            raise TooLargeError(f"{entries:,} entries pass the limit of {self.entries:,}.")

    def check_dense(self, shape: tuple[int, ...]) -> None:
        self.check_shape((*shape, 1) if len(shape) == 1 else shape)
        if (count := math.prod(shape)) > self.dense_entries:
            raise TooLargeError(f"a dense array of {count:,} numbers passes the limit of {self.dense_entries:,}.")

    def check_bytes(self, count: float) -> None:
        if count > self.decompressed_bytes:
            raise TooLargeError(f"the content passes the limit of {self.decompressed_bytes:,.0f} bytes.")


@dataclass(frozen=True)
class Hints:
    """Settle what a file leaves open. `read_matrix` describes them."""

    name: str | None = None
    layout: str | None = None
    index_base: int | None = None
    symmetry: str | None = None
    decimal: str | None = None
    precision: str | None = None
    rhs_name: str | None = None
    rhs_layout: str | None = None

    def __post_init__(self) -> None:
        for option, choices in CHOICES.items():
            if (value := getattr(self, option)) is not None and value not in choices:
                raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


@dataclass(frozen=True)
class Request:
    """With `rows`, which are those of A, the file is read as a right-hand side."""

    limits: FileLimits = FileLimits()
    hints: Hints = Hints()
    with_rhs: bool = False
    rows: int | None = None
    labels: Array | None = None  # of A's rows, as in `Stored`
    ranks: Openers = field(default_factory=dict)  # the files of all ranks, if this one is named as a rank's
