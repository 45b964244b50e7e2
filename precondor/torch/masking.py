"""A CSR gradient whose dense form is never made, if that is only to be masked again.

The backward pass of `sparse_csr_tensor` is `gradient.to_dense().sparse_mask(A).values()`, which takes n² numbers.
Under any other operation these tensors are the plain ones that they stand for.
"""

from typing import Any

import torch

from precondor.torch.entries import filled, picked

_ATEN = torch.ops.aten


class Maskable(torch.Tensor):
    """Stands for `sparse`, or with a strided layout for its dense form."""

    sparse: torch.Tensor

    @staticmethod
    def of(gradient: torch.Tensor) -> torch.Tensor:
        maskable: torch.Tensor = _Wrapped.apply(gradient)  # type: ignore[no-untyped-call]
        return maskable

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if operation is _ATEN._to_dense.default and not any(args[1:]) and not kwargs:
            return _dense_form(args[0].sparse)
        if operation is _ATEN.sparse_mask.default and isinstance(args[0], cls) and args[1].layout == torch.sparse_csr:
            mask = _plain(args[1])
            return filled(mask, picked(args[0].sparse, mask))
        return operation(*_plain(args), **{name: _plain(each) for name, each in (kwargs or {}).items()})


def _dense_form(sparse: torch.Tensor) -> Maskable:
    dense = Maskable._make_wrapper_subclass(Maskable, sparse.shape, dtype=sparse.dtype, device=sparse.device)
    dense.sparse = sparse
    return dense


def _plain(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [_plain(each) for each in given]
    if isinstance(given, Maskable):
        return given.sparse.to_dense() if given.layout == torch.strided else given.sparse
    return given


class _Wrapped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        wrapped = Maskable._make_subclass(Maskable, sparse := gradient.detach())
        wrapped.sparse = sparse
        return wrapped

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
        return gradient
