"""Takes a sparse tensor apart, into its indices and values that autograd can follow."""

from typing import Any, NamedTuple

import torch

from precondor.errors import InputError
from precondor.torch.entries import values_of
from precondor.torch.upstream import look_after


class Stored(NamedTuple):
    n: int
    compressed: bool
    rows: torch.Tensor  # where each begins, if compressed
    columns: torch.Tensor
    values: torch.Tensor


def stored_in(A: Any, values: Any) -> Stored:
    """`values`, unless None, stand in for A's own."""
    if not (isinstance(A, torch.Tensor) and A.layout in (torch.sparse_csr, torch.sparse_coo)):
        given = f"has the layout {A.layout}" if isinstance(A, torch.Tensor) else f"is of type {type(A).__name__}"
        raise InputError(f"A must be a CSR or COO tensor, as from to_sparse_csr(), but it {given}.")
    if A.ndim != 2 or A.dense_dim() or not 0 < A.shape[0] == A.shape[1]:
        raise InputError(
            f"A must be one square sparse matrix with at least one row, but its shape is {tuple(A.shape)}."
        )
    if compressed := A.layout == torch.sparse_csr:
        rows, columns = A.crow_indices(), A.col_indices()
    else:
        A = A.coalesce() if values is None else A
        rows, columns = A._indices()
    if values is None:
        values = values_of(A, look_after)
    elif not (isinstance(values, torch.Tensor) and values.layout == torch.strided and values.shape == columns.shape):
        raise InputError(f"values must be a dense tensor of {len(columns):,} numbers, one for each that A stores.")
    return Stored(A.shape[0], compressed, rows, columns, values)
