"""The PyTorch paths.

gpu        3-D diffusion and elasticity: a step's bandwidth, and ten right-hand sides beside CuPy and our CPU path
gradients  a forward and a backward pass, over a forward solve alone
steps      the device's multigrid beside the host's, by steps on the tuning applications
"""

import argparse
import functools
import itertools
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

import precondor
import precondor.torch
from benchmarks.applications import catalogue
from benchmarks.harness import RTOL, best_times, laplacian, limit_threads, print_header, print_row, residual_of
from precondor.device.inverses import jacobi
from precondor.device.place import device_named, sparse_on
from precondor.device.recurrences import Cg

_SIDES, _TIMED_STEPS, _STEP_SWEEPS = 10, 200, 19  # vectors that one step of Jacobi CG reads or writes
_POISSON_RATIO = 0.3


def diffusion(unknowns: int) -> Any:
    return sp.csr_array(laplacian(math.ceil(unknowns ** (1 / 3)), 3))


def elasticity(unknowns: int) -> Any:
    """A cube of trilinear elements, clamped on one face, from the Kronecker products of a line's matrices."""
    m, shear, lame = math.ceil((unknowns / 3) ** (1 / 3)), 1.0, 2 * _POISSON_RATIO / (1 - 2 * _POISSON_RATIO)
    left, right = sp.eye_array(m, m + 1), sp.eye_array(m, m + 1, k=1)
    slope, mean = right - left, (right + left) / 2
    mass = mean.T @ mean + slope.T @ slope / 12
    lines = {(True, True): slope.T @ slope, (True, False): slope.T @ mean, (False, True): mean.T @ slope}

    def term(i: int, j: int) -> Any:
        """∫ ∂ᵢv ∂ⱼu."""
        first, *others = (sp.csr_array(lines.get((axis == i, axis == j), mass)) for axis in range(3))
        return functools.reduce(functools.partial(sp.kron, format="csr"), others, first[1:, 1:])

    laplacian, A = sum(term(k, k) for k in range(3)), 0
    for i, j in itertools.product(range(3), repeat=2):
        block = lame * term(i, j) + shear * (term(j, i) + (i == j) * laplacian)
        A = A + sp.kron(block, sp.coo_array(([1.0], ([i], [j])), shape=(3, 3)), "csr")
    return sp.csr_array((A + A.T) / 2)


def timed(work: Callable[[], Any], device: str) -> tuple[float, Any]:
    began, result = time.perf_counter(), work()
    torch.ones(1, device=device).item()  # waits for the device
    return time.perf_counter() - began, result


def share_of_bandwidth(A: Any, device: str) -> float:
    source = torch.ones(2**26, dtype=torch.float64, device=device)
    copy = min(timed(functools.partial(source.clone().copy_, source), device)[0] for _ in range(5))
    method, seconds = Cg(sparse_on(A, torch.device(device)), jacobi(A.diagonal(), torch.device(device))), []
    for _ in range(3):
        method.start(np.ones(A.shape[0]), 0.0)
        taken, (steps, _) = timed(lambda: method.advance(np.empty(_TIMED_STEPS)), device)
        seconds.append(taken / steps)
    return (12 * A.nnz + (4 + 8 * _STEP_SWEEPS) * A.shape[0]) / min(seconds) / (2 * source.nbytes / copy)


def by_us(A: Any, sides: Any, device: str | None) -> tuple[Any, str]:
    solver = precondor.Solver(A, solves=len(sides), device=device)
    solutions = [solver.solve(b) for b in sides]
    return [each.x for each in solutions], solutions[-1].attempts[-1].candidate


def by_cupy(A: Any, sides: Any) -> tuple[Any, str]:
    import inspect

    import cupy
    from cupyx.scipy import sparse
    from cupyx.scipy.sparse.linalg import LinearOperator, cg

    resident, inverse = sparse.csr_matrix(sp.csr_matrix(A)), cupy.asarray(1 / A.diagonal())
    M = LinearOperator(A.shape, lambda r: inverse * r, dtype=A.dtype)
    tolerance = {"rtol" if "rtol" in inspect.signature(cg).parameters else "tol": 0.9 * RTOL}
    return [cg(resident, cupy.asarray(b), M=M, atol=0.0, **tolerance)[0].get() for b in sides], "CG, Jacobi"


def gpu(arguments: argparse.Namespace) -> None:
    device, random = device_named(arguments.device), np.random.default_rng(0)
    rivals = {"ours": functools.partial(by_us, device=device), "our CPU path": functools.partial(by_us, device=None)}
    rivals |= {"CuPy": by_cupy} if device.startswith("cuda") else {}
    print_header(
        "system", "unknowns", "step over the copy bandwidth", "solver", "by", "s", "worst residual", "our speed"
    )
    for make in (diffusion, elasticity):
        A, small = make(arguments.unknowns), make(20_000)
        sides, share = 1 + random.standard_normal((_SIDES, A.shape[0])), share_of_bandwidth(A, device)
        seconds = {}
        for name, rival in rivals.items():
            rival(small, np.ones((1, small.shape[0])))  # loads its kernels
            seconds[name], (answers, how) = timed(functools.partial(rival, A, sides), device)
            worst = max(residual_of(A, b, x) for b, x in zip(sides, answers, strict=True))
            speed = seconds[name] / seconds["ours"]
            print_row(make.__name__, A.shape[0], f"{share:.0%}", name, how, seconds[name], worst, speed)


def gradients(_: argparse.Namespace) -> None:
    """Each run starts with nothing kept. The loss is ‖x‖², and the gradient is in both b and A's values."""
    limit_threads(1)
    torch.set_num_threads(1)
    print_header("system", "forward alone", "s", "with the backward pass", "s", "ratio")
    ratios: dict[bool, list[float]] = {True: [], False: []}
    for entry in (each for each in catalogue.ENTRIES if each.split == "tuning"):
        A, b = catalogue.load(entry)
        pattern, chosen = sparse_on(A, torch.device("cpu")), {}

        def run(backward: bool) -> None:
            precondor.torch.forget()
            values, side = (torch.from_numpy(each).requires_grad_(backward) for each in (A.data, b))
            x = precondor.torch.solve(
                pattern, side, values=values, threads=1, on_solution=lambda s: chosen.update({backward: s})
            )
            if backward:
                x.abs().square().sum().backward()

        alone, both = best_times(functools.partial(run, False), functools.partial(run, True))
        names = [chosen[backward].preconditioner for backward in (False, True)]
        ratios[names[0].startswith(("lu", "cholesky"))].append(both / alone)
        print_row(entry.name, names[0], alone, names[1], both, both / alone)
    for is_direct, target in ((True, 1.3), (False, 2.2)):
        found, kind = np.array(ratios[is_direct]), "a factorisation" if is_direct else "an iteration"
        figures = f"mean {np.exp(np.log(found).mean()):.2f}, median {np.median(found):.2f}, worst {found.max():.2f}"
        print(f"\nWith {kind}: {figures}; above {target} on {(found > target).sum()} of {len(found)}.")


def steps(arguments: argparse.Namespace) -> None:
    print_header("system", "candidate", "steps on the host", "on the device")
    for entry in (each for each in catalogue.ENTRIES if each.split == "tuning"):
        A, b = catalogue.load(entry)
        options = {"max_iterations": 100, "raise_on_failure": False, "threads": 1}
        options["preconditioner"] = name = "amg_sa+cg" if abs(A - A.conj().T).max() < 1e-13 * abs(A).max() else "amg_sa"
        if (host := precondor.solve(A, b, **options)).solved:
            device = precondor.solve(A, b, device=arguments.device, **options | {"max_iterations": 500})
            print_row(entry.name, name, host.iterations, device.iterations if device.solved else device.status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=("gpu", "gradients", "steps"), nargs="?", default="gpu")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--unknowns", type=int, default=2_000_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", precondor.PrecondorWarning)
    {"gpu": gpu, "gradients": gradients, "steps": steps}[arguments.part](arguments)


if __name__ == "__main__":
    main()
