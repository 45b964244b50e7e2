"""The solve as a node of autograd's graph, which `torch.func` can transform too.

For x = A⁻¹b and a gradient g of x, λ = A⁻ᴴg is the gradient of b, and -λxᴴ that of A, wherever A stores an entry.
Forwards, dx = A⁻¹(db - dA·x). Both come from the same node, so they can themselves be differentiated.
Here the values have the shape (nnz,) and b (n, m); in a batch, each has one more axis in front.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from precondor.api.set_ups import Claim, Request, SetUps, x_or_nan
from precondor.compiled.jit import Array
from precondor.core.solution import Solution
from precondor.torch.pattern import Pattern

SET_UPS = SetUps()


@dataclasses.dataclass
class Job:
    """No container that `torch.func` would look into."""

    pattern: Pattern
    options: Mapping[str, Any]
    on_solution: Callable[[Solution], object] | None
    is_vector: bool
    x0: Any = None
    adjoint: bool = False
    claim: Claim | None = None
    entries: Array | None = None  # as the forward pass saw them: autograd misses a change through `.data`
    is_derivative: bool = False

    def derived(self, adjoint: bool) -> "Job":
        return dataclasses.replace(self, x0=None, adjoint=adjoint, is_derivative=True)


def solved(values: torch.Tensor, b: torch.Tensor, job: Job) -> torch.Tensor:
    job.claim = Claim() if torch.is_grad_enabled() and (values.requires_grad or b.requires_grad) else None
    x: torch.Tensor = _Solve.apply(values, b, job)  # type: ignore[no-untyped-call]
    # The gradient of the values is made from x, so the caller gets a copy that is free to change.
    return x.clone() if job.claim and values.requires_grad else x


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(values: torch.Tensor, b: torch.Tensor, job: Job) -> torch.Tensor:
        if job.entries is None or job.entries.shape != values.shape:
            job.entries = job.pattern.on_host(values)
        sides, is_batch = b.numpy(force=True), values.ndim == 2
        if not sides.size:
            return b.clone()
        # A loss scaler tests for overflow by the gradients that come out, so that must not end in an error.
        is_lost = ~np.isfinite(sides).all(axis=-2, keepdims=True) & job.is_derivative
        sides = np.where(is_lost, 0, sides) if is_lost.any() else sides
        sides = sides[..., 0] if job.is_vector and b.shape[-1] == 1 else sides
        x0 = job.x0 if np.size(job.x0) == sides.size else None  # under vmap it fits no longer
        solution = SET_UPS.solve(Request(job.pattern, job.options, job.entries, sides, job.adjoint, x0, job.claim))
        x = x_or_nan(solution, is_batch).reshape(b.shape)
        is_shared = bool(job.claim and job.on_solution)
        found = torch.from_numpy(np.where(is_lost, np.nan, x) if is_lost.any() else x).to(b.device, copy=is_shared)
        if job.on_solution:
            job.on_solution(solution)
        return found

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        values, _, ctx.job = inputs
        ctx.save_for_backward(values, output)
        ctx.save_for_forward(values, output)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        (values, x), job = ctx.saved_tensors, ctx.job
        if job.claim:
            job.claim.is_open = False
        if gradient is None:
            return None, None, None
        of_b, of_values = solved(values, gradient, job.derived(not job.adjoint)), None
        if ctx.needs_input_grad[0]:
            left, right = (x, of_b) if job.adjoint else (of_b, x)
            of_values = _sampled(-left, right.conj(), job.pattern)
            of_values = of_values if values.is_complex() or not of_values.is_complex() else of_values.real
        return of_values, of_b, None

    @staticmethod
    def jvp(ctx: Any, of_values: torch.Tensor | None, of_b: torch.Tensor | None, _: None) -> torch.Tensor:
        (values, x), job = ctx.saved_tensors, ctx.job
        change = torch.zeros_like(x) if of_b is None else of_b
        if of_values is not None:
            to, of = (job.pattern.columns, job.pattern.rows) if job.adjoint else (job.pattern.rows, job.pattern.columns)
            terms = (of_values.conj() if job.adjoint else of_values).unsqueeze(-1) * x.index_select(-2, of)
            change = change - terms.new_zeros(x.shape).index_add(-2, to, terms)
        return solved(values, change, job.derived(job.adjoint))

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], values: torch.Tensor, b: torch.Tensor, job: Job) -> tuple[Any, int]:
        """More right-hand sides for one matrix become columns, and more matrices a batch."""
        if axes[0] is None:
            b = b.movedim(axes[1], -1)
            return _Solve.apply(values, b.flatten(-2), job).unflatten(-1, b.shape[-2:]), b.ndim - 1  # type: ignore[no-untyped-call]
        values = values.movedim(axes[0], 0)
        b = b.expand(info.batch_size, *b.shape) if axes[1] is None else b.movedim(axes[1], 0)
        return _Solve.apply(values.flatten(0, -2), b.flatten(0, -3), job).reshape(b.shape), 0  # type: ignore[no-untyped-call]


def _sampled(left: torch.Tensor, right: torch.Tensor, pattern: Pattern) -> torch.Tensor:
    """The entries of left·rightᵀ that lie in the pattern. Going column by column keeps the memory to that of A."""
    pairs = zip(left.unbind(-1), right.unbind(-1), strict=True)
    rows, columns = (each.long().expand(*left.shape[:-2], -1) for each in (pattern.rows, pattern.columns))
    total: torch.Tensor = functools.reduce(torch.add, (u.gather(-1, rows) * v.gather(-1, columns) for u, v in pairs))
    return total


def untransformed(function: Callable[[], Any], tensor: torch.Tensor) -> Any:
    """Calls it beneath any transforms of `torch.func`, which know neither sparse tensors nor NumPy."""
    results: list[Any] = []
    _Beneath.apply(tensor.detach(), lambda: results.append(function()))  # type: ignore[no-untyped-call]
    return results[0]


class _Beneath(torch.autograd.Function):
    @staticmethod
    def forward(tensor: torch.Tensor, function: Callable[[], None]) -> None:
        function()

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: Any, tensor: torch.Tensor, function: Callable[[], None]) -> tuple[None, None]:
        return _Beneath.apply(tensor, function), None  # type: ignore[no-untyped-call]
