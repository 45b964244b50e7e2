"""Looks after A's gradient on its way back through PyTorch's sparse constructors.

Those have two faults: for CSR they make the gradient dense, and for either layout they drop higher derivatives in
silence. Both are mended by public hooks, which go by what a node does and never by its name or its saved tensors.
The gradient still passes through A, so the caller's own hooks see it and may change it.
"""

from typing import Any

import torch

from precondor.errors import InputError
from precondor.torch.entries import filled, values_of
from precondor.torch.masking import Maskable

_KEPT_SPARSE, _WATCHED = f"{__name__}: kept sparse", f"{__name__}: watched"
_Gradients = tuple[torch.Tensor | None, ...]


def look_after(node: Any) -> None:
    """For a node that a sparse gradient is about to enter."""
    if not node.next_functions:  # a leaf's
        return
    if not node.metadata.get(_KEPT_SPARSE):
        node.metadata[_KEPT_SPARSE] = True
        node.register_prehook(_kept_sparse)
    if torch.is_grad_enabled() and not node.metadata.get(_WATCHED):
        _watch_once(node)


def _kept_sparse(arriving: _Gradients) -> _Gradients | None:
    if len(arriving) == 1 and (gradient := arriving[0]) is not None and gradient.layout == torch.sparse_csr:
        return (Maskable.of(gradient),)
    return None


def _watch_once(node: Any) -> None:
    def hook(leaving: _Gradients, arrived: _Gradients) -> _Gradients | None:
        # The hook holds its node, and would keep the graph alive.
        handle.remove()
        node.metadata[_WATCHED] = False
        if not (torch.is_grad_enabled() and len(arrived) == 1 and arrived[0] is not None and arrived[0].requires_grad):
            return None
        return tuple(_differentiable(node, k, each, arrived[0]) for k, each in enumerate(leaving))

    node.metadata[_WATCHED], handle = True, node.register_hook(hook)


def _differentiable(node: Any, k: int, leaving: torch.Tensor | None, arrived: torch.Tensor) -> torch.Tensor | None:
    """The node's k-th gradient, by steps that can be differentiated again."""
    if leaving is None:
        return None
    if leaving.layout != torch.strided:
        look_after(node.next_functions[k][0])
    elif leaving.ndim == 1 and (selected := _selected(node, k, leaving, arrived)) is not None:
        return selected
    if not leaving.requires_grad:
        raise InputError(
            f"PyTorch drops higher derivatives in {node.name()}, by which A was made. "
            "Compute A's entries as a dense tensor, and pass them as values=."
        )
    return leaving


def _selected(node: Any, k: int, leaving: torch.Tensor, arrived: torch.Tensor) -> torch.Tensor | None:
    """If the node only picks entries out, as a constructor does, then numbering them shows which."""
    if arrived.layout not in (torch.sparse_coo, torch.sparse_csr) or not callable(node):
        return None
    arrived = arrived.coalesce() if arrived.is_sparse else arrived
    values = values_of(arrived)
    with torch.no_grad():
        numbers = torch.arange(1, len(values) + 1, dtype=torch.float64, device=values.device)
        probe = (filled(arrived.detach(), numbers.to(torch.promote_types(values.dtype, numbers.dtype))),)
        found = node(*_kept_sparse(probe) or probe)
        places = (found[k] if isinstance(found, tuple) else found).real.long().clamp(0, len(values))
    selected = torch.cat((values.new_zeros(1), values))[places]  # place 0 is an entry that the gradient lacks
    is_same = selected.dtype == leaving.dtype and torch.allclose(selected, leaving, 0, 0, equal_nan=True)
    return selected if is_same else None
