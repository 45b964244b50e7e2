"""Checks the caller's tensors, and brings them to the shapes and types of the node."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from precondor.advisor.secret import concealed_in
from precondor.core.solution import Solution
from precondor.errors import InputError
from precondor.torch.entries import values_of
from precondor.torch.node import SET_UPS, Job, solved, untransformed
from precondor.torch.pattern import Pattern
from precondor.torch.upstream import look_after


def solve(
    A: torch.Tensor,
    b: torch.Tensor,
    x0: torch.Tensor | None = None,
    *,
    values: torch.Tensor | None = None,
    on_solution: Callable[[Solution], object] | None = None,
    **options: Any,
) -> torch.Tensor:
    """Solves Ax = b on the tensors' device. x is differentiable, any number of times, in b and A's stored values.

    The work is done in double precision, and x has the type that A and b promote to. An unsolved system raises
    `SolveError`; with `raise_on_failure=False` its x is NaN. The last four set-ups are kept, until `forget` is called.

    Args:
        A: A square CSR or COO tensor.
        b: Of shape (n,) or (n, m). For a batch it is (k, n) or (k, n, m), or (n,) for the same in all.
        x0: A first guess. A batch has no use for one.
        values: Stand in for A's stored values, in their order; repeated entries are added. A then gives only the
            pattern. With the shape (k, nnz) they make a batch of k systems. This is also the way to differentiate or
            map over the matrix with `torch.func`.
        on_solution: Is called with the `Solution` of each solve, in the backward pass too.
        **options: As for `Solver`. They hold for the backward pass as well.
    """
    _require_sparse(A)
    if not _is_dense(b):
        raise InputError(f"b must be a dense tensor, not {getattr(b, 'layout', type(b).__name__)}.")
    for name, tensor in (("b", b), ("values", values)):
        if isinstance(tensor, torch.Tensor) and tensor.device != A.device:
            raise InputError(f"A is on {A.device}, but {name} is on {tensor.device}.")
    if not (on_solution is None or callable(on_solution)):
        raise InputError("on_solution must be a function of one Solution.")
    if values is None and A.requires_grad:
        values = values_of(A := A.coalesce() if A.is_sparse else A, look_after)

    def prepare() -> tuple[Job, Any]:
        if A.dense_dim():
            raise InputError("A must be one square sparse matrix, without a dense axis.")
        own = A.detach().coalesce() if values is None and A.is_sparse else A.detach()
        pattern = next((each for each in SET_UPS.orders() if each.is_that_of(own)), None) or Pattern(own)
        given = {name: _own(option) for name, option in concealed_in(options).items()}
        given = given if b.device.type == "cpu" else {"device": str(b.device)} | given
        return Job(pattern, given, on_solution, True, _own(x0)), own.values() if values is None else values

    job, values = untransformed(prepare, b)
    return _solved_in_shape(values, b, job)


def forget() -> None:
    """Frees the set-ups that are kept. A backward pass that still wants one makes it again."""
    SET_UPS.clear()


def _solved_in_shape(values: Any, b: torch.Tensor, job: Job) -> torch.Tensor:
    n, count = job.pattern.n, job.pattern.count
    if not (_is_dense(values) and values.shape[-1:] == (count,)):
        raise InputError(f"values must be a dense tensor of {count:,} numbers, one for each that A stores, or a batch.")
    batch, given = tuple(values.shape[:-1]), torch.promote_types(values.dtype, b.dtype)
    b = b.expand(*batch, n) if b.shape == (n,) else b
    if b.shape[: len(batch) + 1] != (*batch, n) or b.ndim > len(batch) + 2:
        needed = ", ".join(map(str, (*batch, n)))
        raise InputError(f"b has shape {tuple(b.shape)}, but A needs ({needed},) or ({needed}, m).")
    if job.x0 is not None and not batch and np.size(job.x0) != b.numel():
        raise InputError(f"x0 has shape {np.shape(job.x0)}, but b has shape {tuple(b.shape)}.")
    job.is_vector = b.ndim == len(batch) + 1
    values, sides = _in_double(values), _in_double(b.unsqueeze(-1) if job.is_vector else b, given.is_complex)
    x = solved(values.flatten(0, -2), sides.flatten(0, -3), job) if batch else solved(values, sides, job)
    return x.reshape(b.shape).to(given if given.is_floating_point or given.is_complex else x.dtype)


def _require_sparse(A: Any) -> None:
    if not (isinstance(A, torch.Tensor) and A.layout in (torch.sparse_csr, torch.sparse_coo)):
        given = f"has the layout {A.layout}" if isinstance(A, torch.Tensor) else f"is of type {type(A).__name__}"
        raise InputError(f"A must be a CSR or COO tensor, as from to_sparse_csr(), but it {given}.")
    if A.ndim != 2 or not 0 < A.shape[0] == A.shape[1]:
        shape = tuple(A.shape)
        raise InputError(f"A must be one square sparse matrix with at least one row, but its shape is {shape}.")


def _is_dense(tensor: Any) -> bool:
    return isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided


def _own(option: Any) -> Any:
    """The backward pass reads the options again, so it needs them as they are now."""
    if isinstance(option, list | tuple | Iterator):
        return [_own(each) for each in option]
    if isinstance(option, torch.Tensor):
        option = _in_double(option).numpy(force=True)
    return option.copy() if isinstance(option, np.ndarray) else option


def _in_double(tensor: torch.Tensor, is_complex: bool = False) -> torch.Tensor:
    return tensor.to(torch.complex128 if is_complex or tensor.is_complex() else torch.float64)
