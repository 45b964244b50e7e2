"""Where a matrix stores its entries, kept for all the solves that share it."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.lazy import cached_property
from precondor.matrix.canonical import MAX_INDEX
from precondor.torch.stored import Stored


class Pattern:
    """It has its own copy of the indices, since the caller may change them in place."""

    def __init__(self, stored: Stored) -> None:
        self.n, self._compressed, rows, columns, _ = stored
        if max(self.n, len(columns)) > MAX_INDEX:
            raise TooLargeError(f"A has more than {MAX_INDEX:,} rows or stored entries.")
        if not _is_sound(stored):
            raise InputError("A's index arrays are corrupt: they point outside the matrix or its entries.")
        with torch.inference_mode(False):
            self._rows, self.columns = rows.detach().clone(), columns.detach().clone()
        self._on_host = [each.cpu().numpy().astype(np.int32, copy=False) for each in (self._rows, self.columns)]

    def is_that_of(self, stored: Stored) -> bool:
        if (self.n, self._compressed, self.columns.device) != (stored.n, stored.compressed, stored.columns.device):
            return False
        return torch.equal(self._rows, stored.rows) and torch.equal(self.columns, stored.columns)

    @cached_property
    def rows(self) -> torch.Tensor:
        """Of each entry."""
        return torch.repeat_interleave(self._rows.diff()) if self._compressed else self._rows

    def filled(self, values: Array) -> Any:
        rows, columns = self._on_host
        if self._compressed:
            return sp.csr_array((values, columns, rows), shape=(self.n, self.n))
        return sp.coo_array((values, (rows, columns)), shape=(self.n, self.n)).tocsr()


def _is_sound(stored: Stored) -> bool:
    n, compressed, rows, columns, values = stored
    inside = (columns,) if compressed else (rows, columns)
    if len(columns) != len(values) or (len(columns) and not all(0 <= each.min() <= each.max() < n for each in inside)):
        return False
    return not compressed or (len(rows) == n + 1 and bool(rows[0] == 0 <= rows.diff().min() and rows[n] == len(values)))
