"""Where a matrix stores its entries, kept for all the solves that share it."""

import numpy as np
import scipy.sparse as sp
import torch

from precondor.api.stored_order import StoredOrder
from precondor.compiled.jit import Array
from precondor.errors import InputError, TooLargeError
from precondor.matrix.canonical import MAX_INDEX, as_matrix


class Pattern(StoredOrder):
    """It has its own copy of the indices, since the caller may change them in place."""

    def __init__(self, A: torch.Tensor) -> None:
        rows, columns = _indices(A)
        n, self._is_compressed = A.shape[0], A.layout == torch.sparse_csr
        if max(n, len(columns)) > MAX_INDEX:
            raise TooLargeError(f"A has more than {MAX_INDEX:,} rows or stored entries.")
        if not _is_sound(A):
            raise InputError("A's index arrays are corrupt: they point outside the matrix or its entries.")
        with torch.inference_mode(False):
            self._given, self.columns = rows.clone(), columns.clone()
            self.rows = torch.repeat_interleave(rows.diff()) if self._is_compressed else self._given
        first, second = (each.cpu().numpy().astype(np.int32) for each in (rows, columns))
        ones = np.ones(len(second))
        own = (
            sp.csr_array((ones, second, first), (n, n))
            if self._is_compressed
            else sp.coo_array((ones, (first, second)), (n, n))
        )
        super().__init__(own, as_matrix(own))
        self._latest: tuple[torch.Tensor, Array] | None = None

    def is_that_of(self, A: torch.Tensor) -> bool:
        if (self.n, self._is_compressed, self.columns.device) != (A.shape[0], A.layout == torch.sparse_csr, A.device):
            return False
        return all(map(torch.equal, (self._given, self.columns), _indices(A)))

    def on_host(self, values: torch.Tensor) -> Array:
        """A copy, which an optimiser's step will not change. Values that come again are compared where they lie."""
        latest = self._latest
        if not (latest and latest[0].dtype == values.dtype and torch.equal(latest[0], values)):
            own = values.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
            self._latest = latest = own, own.numpy(force=True)
        return latest[1]


def _indices(A: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For CSR, where each row begins."""
    rows, columns = (A.crow_indices(), A.col_indices()) if A.layout == torch.sparse_csr else A._indices()
    return rows.detach(), columns.detach()


def _is_sound(A: torch.Tensor) -> bool:
    n, (rows, columns), is_compressed = A.shape[0], _indices(A), A.layout == torch.sparse_csr
    inside = (columns,) if is_compressed else (rows, columns)
    if len(columns) and not all(0 <= each.min() <= each.max() < n for each in inside):
        return False
    return not is_compressed or (
        len(rows) == n + 1 and bool(rows[0] == 0 <= rows.diff().min() and rows[n] == len(columns))
    )
