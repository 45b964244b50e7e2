"""Products with one vector, or with a block of them as the columns of an (n, k) tensor."""

import torch

Shape = tuple[int, ...]  # of what follows the n rows: () for a vector, and (k,) for a block


def times(A: torch.Tensor, x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    return torch.mv(A, x, out=out) if x.ndim == 1 else torch.mm(A, x, out=out)


def plus_times(
    b: torch.Tensor, A: torch.Tensor, x: torch.Tensor, out: torch.Tensor, beta: float = 1, alpha: float = 1
) -> torch.Tensor:
    """out = beta·b + alpha·Ax."""
    return (torch.addmv if x.ndim == 1 else torch.addmm)(b, A, x, beta=beta, alpha=alpha, out=out)


def scaled(x: torch.Tensor, factors: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """Each row by its own factor."""
    return torch.mul(x, factors if x.ndim == 1 else factors[:, None], out=out)


def dot(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """xᴴy, column by column."""
    return torch.vdot(x, y, out=out) if x.ndim == 1 else torch.sum(x.conj() * y, dim=0, out=out)
