"""Fits a plate's conductivity to measured temperatures, by gradient descent through a sparse solve.

The plate's edge is held at zero, and nine heaters are switched on in turn. Every second cell each way has a
thermometer, with 0.5% of noise. The measurements are made here, from a field that the fit never sees.
"""

import argparse

import torch
from matplotlib.figure import Figure

import precondor.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=48, help="cells along a side")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--device", default="cpu")
parser.add_argument("--output", "-o", default="conductivity.png")
arguments = parser.parse_args()
m, like = arguments.size, {"dtype": torch.float64, "device": arguments.device}

cells = torch.arange(m * m, device=arguments.device).reshape(m, m)
here = torch.cat([cells[:-1].ravel(), cells[:, :-1].ravel()])
there = torch.cat([cells[1:].ravel(), cells[:, 1:].ravel()])
edge = torch.cat([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
entries = torch.stack([torch.cat([here, there, here, there, edge]), torch.cat([here, there, there, here, edge])])
pattern = torch.sparse_coo_tensor(entries, torch.ones(entries.shape[1], **like), check_invariants=True)
y, x = torch.meshgrid(*[(torch.arange(m, **like) + 0.5) / m] * 2, indexing="ij")


def bump(across: float, down: float, width: float) -> torch.Tensor:
    return torch.exp(-((x - across) ** 2 + (y - down) ** 2) / width**2)


heaters = torch.stack([bump(i / 4, j / 4, 0.05).ravel() for i in (1, 2, 3) for j in (1, 2, 3)], dim=1)


def readings(log_conductivity: torch.Tensor) -> torch.Tensor:
    """Finite volumes: a face conducts with the harmonic mean of its two cells."""
    k = log_conductivity.exp().ravel()
    face = 2 / (1 / k[here] + 1 / k[there])
    values = torch.cat([face, face, -face, -face, 2 * k[edge]])
    return precondor.torch.solve(pattern, heaters, values=values)[cells[::2, ::2].ravel()]


truth = 1.5 * bump(0.32, 0.62, 0.16) - 1.5 * bump(0.68, 0.36, 0.13)
torch.manual_seed(0)
measured = readings(truth)
measured *= 1 + 0.005 * torch.randn_like(measured)

fitted = torch.zeros_like(truth, requires_grad=True)
optimiser, misfits = torch.optim.Adam([fitted], lr=0.05), []
for _ in range(arguments.steps):
    optimiser.zero_grad()
    misfit = (readings(fitted) / measured - 1).square().mean()
    roughness = fitted.diff(dim=0).square().sum() + fitted.diff(dim=1).square().sum()
    (misfit + 3e-6 * roughness).backward()
    optimiser.step()
    misfits.append(misfit.sqrt().item())
fitted = fitted.detach()
error = (fitted - truth).norm() / truth.norm()
print(f"The misfit fell from {misfits[0]:.1%} to {misfits[-1]:.2%}. The logarithm of the field is off by {error:.0%}.")

figure = Figure(figsize=(10, 3), layout="constrained")
*maps, curve = figure.subplots(1, 3)
for axes, title, field in zip(maps, ("true", "fitted"), (truth, fitted), strict=True):
    picture = axes.imshow(field.cpu().numpy(), cmap="RdBu_r", vmin=-1.5, vmax=1.5, origin="lower")
    axes.set(title=title, xticks=[], yticks=[])
figure.colorbar(picture, ax=maps, label="log conductivity")
curve.semilogy(misfits)
curve.set(xlabel="step", ylabel="relative misfit")
figure.savefig(arguments.output, dpi=90)
