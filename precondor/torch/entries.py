"""From a sparse tensor to its stored values and back. Each is the other's adjoint, so both differentiate at any order.

PyTorch's own `values()` does not: for CSR its backward pass cannot be differentiated.
"""

from collections.abc import Callable
from typing import Any

import torch


def values_of(A: torch.Tensor, on_backward: Callable[[Any], None] | None = None) -> torch.Tensor:
    """A is CSR or coalesced COO. `on_backward` is given the node that A's gradient is about to enter."""
    values: torch.Tensor = _Values.apply(A, A.detach(), on_backward)  # type: ignore[no-untyped-call]
    return values


def filled(pattern: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A tensor that stores `values` where `pattern` stores its own."""
    if pattern.layout == torch.sparse_coo:
        indices = pattern.indices()
        return torch.sparse_coo_tensor(indices, values, pattern.shape, is_coalesced=True, check_invariants=False)
    starts, columns = pattern.crow_indices(), pattern.col_indices()
    return torch.sparse_csr_tensor(starts, columns, values, pattern.shape, check_invariants=False)


def picked(tensor: torch.Tensor, pattern: torch.Tensor) -> torch.Tensor:
    """The entries of a tensor of any layout, at the places that `pattern` stores."""
    rows, columns = _coordinates(pattern)
    if tensor.layout == torch.strided:
        return tensor[rows, columns]
    tensor = tensor.to_sparse(layout=torch.sparse_coo).coalesce()
    (own_rows, own_columns), width = tensor.indices(), tensor.shape[1]
    if not len(own_rows):
        return torch.zeros_like(rows, dtype=tensor.dtype)
    stored, wanted = own_rows * width + own_columns, rows * width + columns
    at = torch.searchsorted(stored, wanted).clamp(max=len(stored) - 1)
    return torch.where(stored[at] == wanted, tensor.values()[at], 0)


def _coordinates(pattern: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    if pattern.layout == torch.sparse_coo:
        rows, columns = pattern.indices()
        return rows, columns
    return torch.repeat_interleave(pattern.crow_indices().diff().long()), pattern.col_indices().long()


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, A: torch.Tensor, pattern: torch.Tensor, on_backward: Any) -> torch.Tensor:
        ctx.pattern, ctx.on_backward = pattern, on_backward
        return pattern.values().detach()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        if ctx.on_backward:
            ctx.on_backward(ctx.next_functions[0][0])
        return _Filled.apply(gradient, ctx.pattern), None, None  # type: ignore[no-untyped-call]


class _Filled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, pattern: torch.Tensor) -> torch.Tensor:
        ctx.pattern = pattern
        return filled(pattern, values.detach().resolve_conj().contiguous())

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _Picked.apply(gradient, ctx.pattern), None  # type: ignore[no-untyped-call]


class _Picked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, pattern: torch.Tensor) -> torch.Tensor:
        ctx.pattern = pattern
        return picked(tensor.detach(), pattern)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return _Filled.apply(gradient, ctx.pattern), None  # type: ignore[no-untyped-call]
