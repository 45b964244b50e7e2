"""Solves sparse linear systems, and chooses the preconditioner for you.

The names in `__all__`, `precondor.jax`, `precondor.petsc` and `precondor.torch` are the public interface; the other
subpackages are private. Each name is imported on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

from precondor.errors import InputError, PrecondorWarning, Status
from precondor.version import __version__ as __version__

if TYPE_CHECKING:
    from precondor.advisor.recommend import recommend
    from precondor.advisor.recommendation import Recommendation
    from precondor.api.batch import solve_batch
    from precondor.api.factorization import Factorization
    from precondor.api.linear_operator import preconditioner
    from precondor.api.lstsq import lstsq
    from precondor.api.schur import schur_complement
    from precondor.api.scipy_direct import factorized, splu, spsolve
    from precondor.api.scipy_interface import bicgstab, cg, gmres
    from precondor.api.solve import solve
    from precondor.api.solver import Solver
    from precondor.autotuning.decorator import autotune
    from precondor.core.settings import Settings
    from precondor.core.solution import Attempt, Solution, SolveError
    from precondor.files.read import read_matrix, read_system
    from precondor.patching.patch import patch_scipy
    from precondor.tuning.tune import tune
    from precondor.warming.warm import warm

__all__ = [
    "Attempt",
    "Factorization",
    "InputError",
    "PrecondorWarning",
    "Recommendation",
    "Settings",
    "Solution",
    "SolveError",
    "Solver",
    "Status",
    "autotune",
    "bicgstab",
    "cg",
    "factorized",
    "gmres",
    "lstsq",
    "patch_scipy",
    "preconditioner",
    "read_matrix",
    "read_system",
    "recommend",
    "schur_complement",
    "solve",
    "solve_batch",
    "splu",
    "spsolve",
    "tune",
    "warm",
]
_HOMES = {
    "advisor.recommend": ("recommend",),
    "advisor.recommendation": ("Recommendation",),
    "autotuning.decorator": ("autotune",),
    "api.batch": ("solve_batch",),
    "api.factorization": ("Factorization",),
    "api.schur": ("schur_complement",),
    "api.lstsq": ("lstsq",),
    "files.read": ("read_matrix", "read_system"),
    "api.linear_operator": ("preconditioner",),
    "api.scipy_direct": ("factorized", "splu", "spsolve"),
    "api.scipy_interface": ("bicgstab", "cg", "gmres"),
    "core.settings": ("Settings",),
    "core.solution": ("Attempt", "Solution", "SolveError"),
    "api.solve": ("solve",),
    "api.solver": ("Solver",),
    "patching.patch": ("patch_scipy",),
    "tuning.tune": ("tune",),
    "warming.warm": ("warm",),
}


def __getattr__(name: str) -> Any:
    if name in ("jax", "petsc", "torch"):
        return importlib.import_module(f"precondor.{name}")
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"precondor.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'precondor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
