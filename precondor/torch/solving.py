"""The solve as a node of autograd's graph.

For x = A⁻¹b and a gradient g of x, λ = A⁻ᴴg is the gradient of b, and -λxᴴ that of A, wherever A stores an entry.
λ comes from the same node, so the backward pass can itself be differentiated.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from precondor.advisor.secret import concealed_in
from precondor.core.solution import Solution
from precondor.errors import InputError
from precondor.torch.pattern import Pattern
from precondor.torch.shelf import Claim, Shelf
from precondor.torch.stored import stored_in

_SHELF = Shelf()


class _Job(NamedTuple):
    pattern: Pattern
    options: Mapping[str, Any]
    on_solution: Callable[[Solution], object] | None
    x0: Any = None
    adjoint: bool = False
    entries: torch.Tensor | None = None  # as the forward pass saw them: autograd misses a change through `.data`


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

    A is a square CSR or COO tensor, and b has shape (n,) or (n, k). The work is done in double precision, and x
    has the type that A and b promote to. The last four set-ups are kept, until `forget` is called.

    Args:
        values: stand in for A's stored values, in their order; repeated entries are added. A then gives only the
            pattern, which spares building a sparse tensor at each step.
        on_solution: is called with the `Solution` of each solve, in the backward pass too.

    The other options are those of `Solver`, and hold for the backward pass as well.
    """
    stored = stored_in(A, values)
    if not (isinstance(b, torch.Tensor) and b.layout == torch.strided):
        raise InputError(f"b must be a dense tensor, not {getattr(b, 'layout', type(b).__name__)}.")
    for name, tensor in (("b", b), ("values", stored.values)):
        if tensor.device != A.device:
            raise InputError(f"A is on {A.device}, but {name} is on {tensor.device}.")
    if not (on_solution is None or callable(on_solution)):
        raise InputError("on_solution must be a function of one Solution.")
    given = torch.promote_types(stored.values.dtype, b.dtype)
    options = {name: _own(option) for name, option in concealed_in(options).items()}
    if b.device.type != "cpu":
        options.setdefault("device", str(b.device))
    job = _Job(_SHELF.pattern_of(stored), options, on_solution, _own(x0))
    x = _solved(_in_double(stored.values), _in_double(b, given.is_complex), job)
    return x.to(given) if given.is_floating_point or given.is_complex else x


def forget() -> None:
    """Frees the set-ups that are kept. A backward pass that still wants one makes it again."""
    _SHELF.clear()


def _own(option: Any) -> Any:
    """The backward pass reads the options again, so it needs them as they are now."""
    if isinstance(option, list | tuple | Iterator):
        return [_own(each) for each in option]
    if isinstance(option, torch.Tensor):
        option = _in_double(option).numpy(force=True)
    return option.copy() if isinstance(option, np.ndarray) else option


def _in_double(tensor: torch.Tensor, is_complex: bool = False) -> torch.Tensor:
    return tensor.to(torch.complex128 if is_complex or tensor.is_complex() else torch.float64)


def _solved(values: torch.Tensor, b: torch.Tensor, job: _Job) -> torch.Tensor:
    claim = Claim() if torch.is_grad_enabled() and (values.requires_grad or b.requires_grad) else None
    x: torch.Tensor = _Solve.apply(values, b, job, claim)  # type: ignore[no-untyped-call]
    # The gradient of the values is made from x, so the caller gets a copy that is free to change.
    return x.clone() if claim and values.requires_grad else x


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, b: torch.Tensor, job: _Job, claim: Claim | None) -> torch.Tensor:
        call = {"b": b.numpy(force=True), "x0": job.x0, "transpose": job.adjoint and "conjugate"}
        entries = values if job.entries is None else job.entries
        solution, entries = _SHELF.solve(job.pattern, entries, job.options, claim, **call)
        is_shared = bool(claim and job.on_solution)
        x = torch.from_numpy(np.require(solution.x, requirements="W")).to(b.device, copy=is_shared)
        if job.on_solution:
            job.on_solution(solution)
        ctx.job, ctx.claim = job._replace(x0=None, entries=entries), claim
        ctx.save_for_backward(values, x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (values, x), job = ctx.saved_tensors, ctx.job
        ctx.claim.is_open = False
        # A loss scaler tests for overflow by the gradients that come out, so it must not end in an error.
        is_finite = torch.isfinite(gradient).all()
        of_b = _solved(values, gradient, job._replace(adjoint=not job.adjoint)) if is_finite else gradient * torch.nan
        of_values = None
        if ctx.needs_input_grad[0]:
            left, right = (x, of_b) if job.adjoint else (of_b, x)
            of_values = _sampled(-left, right.conj_physical(), job.pattern)
            of_values = of_values if values.is_complex() else of_values.real
        return of_values, of_b, None, None


def _sampled(left: torch.Tensor, right: torch.Tensor, pattern: Pattern) -> torch.Tensor:
    """The entries of left·rightᵀ that lie in the pattern. Going column by column keeps the memory to that of A."""
    pairs = zip(*(each.reshape(pattern.n, -1).T.contiguous() for each in (left, right)), strict=True)
    terms = (u.index_select(0, pattern.rows) * v.index_select(0, pattern.columns) for u, v in pairs)
    total: torch.Tensor = functools.reduce(torch.add, terms)
    return total
