"""Takes a sparse tensor apart, into its indices and values that autograd can follow.

PyTorch's own way back from a sparse tensor to the values that it was made of has two faults. For CSR it makes the
gradient dense, and for either layout it drops second derivatives without a word. Both are gone round here.
"""

import functools
from typing import Any, NamedTuple

import torch

from precondor.errors import InputError

_CSR_MAKER, _COO_MAKER = "SparseCompressedTensorBackward", "SparseCooTensorWithDimsAndTensorsBackward"
_SAME_ENTRIES = ("CoalesceBackward", "ToSparseCsrBackward")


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
        values = _own_values(A)
    elif not (isinstance(values, torch.Tensor) and values.layout == torch.strided and values.shape == columns.shape):
        raise InputError(f"values must be a dense tensor of {len(columns):,} numbers, one for each that A stores.")
    return Stored(A.shape[0], compressed, rows, columns, values)


def _own_values(A: torch.Tensor) -> torch.Tensor:
    node: Any = A.grad_fn
    if node and node.name().startswith(_CSR_MAKER) and not A.retains_grad:
        values: torch.Tensor = node._saved_values
        return values
    while node and node.name().startswith(_SAME_ENTRIES):
        node = node.next_functions[0][0]
    if node and node.name().startswith(_COO_MAKER) and not node.metadata.get(__name__):
        made = node._saved_result
        node.metadata[__name__] = True
        node.register_hook(functools.partial(_picked_again, made._indices().detach(), made.shape[1]))
    return A.values()


def _picked_again(indices: torch.Tensor, n: int, _: Any, arrived: tuple[torch.Tensor]) -> tuple[torch.Tensor] | None:
    """The maker's own gradient, but by steps that can be differentiated."""
    if not (torch.is_grad_enabled() and arrived[0] is not None and arrived[0].is_sparse and arrived[0]._nnz()):
        return None
    gradient = arrived[0].coalesce()
    have, wanted = (rows * n + columns for rows, columns in (gradient.indices(), indices))
    at = torch.searchsorted(have, wanted).clamp(max=len(have) - 1)
    return (gradient.values()[at] * (have[at] == wanted),)
