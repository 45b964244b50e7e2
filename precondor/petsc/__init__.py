"""Precondor's choice, recovery and verdict, with PETSc as the engine, on any number of MPI ranks.

Each name is imported on first use, so that importing this does not initialise PETSc before the caller has.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from precondor.petsc.auto import Auto
    from precondor.petsc.calls import configure, solve, tune

__all__ = ["Auto", "configure", "solve", "tune"]

if _missing := [name for name in ("petsc4py", "mpi4py") if importlib.util.find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"The PETSc engine needs {' and '.join(_missing)}. To get them with PETSc and MPI, run: "
        "conda install -c conda-forge petsc4py mpi4py",
        name=_missing[0],
    )


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'precondor.petsc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"precondor.petsc.{'auto' if name == 'Auto' else 'calls'}"), name)
