"""What the subcommands do under `--engine petsc`. Every rank runs the command, and rank 0 speaks for all."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import precondor
from precondor.checks import ENGINES, PETSC
from precondor_cli import systems
from precondor_cli.hints import Hints


def is_wanted(engine: str) -> bool:
    """If so, PETSc is started, and all ranks but the first fall silent."""
    if engine not in ENGINES:
        raise precondor.InputError(f"Unknown engine {engine!r}. Choose from: {', '.join(ENGINES)}.")
    if engine == PETSC:
        try:
            precondor.petsc  # noqa: B018
        except ModuleNotFoundError as error:
            raise precondor.InputError(str(error)) from None
        if ranks().rank:
            silence = Path(os.devnull).open("w")  # noqa: SIM115
            sys.stdout = sys.stderr = silence
    return engine == PETSC


def ranks() -> Any:
    from petsc4py import PETSc

    from precondor.backends.petsc.ranks import MpiRanks

    return MpiRanks(PETSc.COMM_WORLD)


@contextlib.contextmanager
def on_first_rank() -> Iterator[bool]:
    """Yields whether this is it. An error there is raised on all."""
    with ranks().sharing_errors():
        yield ranks().rank == 0


def known_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that were changed, so that PETSC_OPTIONS can set the rest."""
    from precondor.core.options import Options
    from precondor.petsc.calls import OPTIONS

    changed = {name: value for name, value in options.items() if value != Options.__dataclass_fields__[name].default}
    if unknown := changed.keys() - set(OPTIONS):
        raise precondor.InputError(f"--{min(unknown).replace('_', '-')} does not go with --engine petsc.")
    return changed


def read(path: Path, rhs: Path | None, hints: Hints, needs_rhs: bool = False) -> systems.System:
    """PETSc's own binary files are read in parallel. Any other is read on rank 0, and shared out."""
    from precondor.backends.petsc import loading

    if not (layout := ranks().from_first(lambda: loading.layout_of(path, hints["precision"]))):
        with on_first_rank() as is_first:
            whole = systems.read(path, rhs, hints, needs_rhs) if is_first else systems.System(None, None, None)
        A = loading.shared_matrix(whole.A)
        return systems.System(A, loading.shared_vector(whole.b, A), ranks().mpi.bcast(whole.source))
    A = loading.load_matrix(path, layout, hints["symmetry"])
    if layout.has_rhs and not rhs:
        return systems.System(A, loading.load_vector(path, A, layout.matrix_bytes), path)
    if not (source := rhs or ranks().from_first(lambda: systems.find_companion(path))):
        systems.begin_trial(path, needs_rhs)
        return systems.System(A, A.getRowSum(), None)
    if ranks().from_first(lambda: loading.is_vector(source, layout.n, hints["precision"])):
        return systems.System(A, loading.load_vector(source, A), source)
    with on_first_rank() as is_first:
        b = systems.read_rhs_alone(source, layout.n, hints, plainly=not rhs) if is_first else None
    return systems.System(A, loading.shared_vector(b, A), source)


def write_x(path: Path, x: Any) -> None:
    """Only PETSc's format is written without gathering x."""
    import numpy as np

    from precondor.backends.petsc.loading import save_vector

    if path.suffix.lower() == ".petsc":
        save_vector(path, x)
        return
    parts = ranks().mpi.gather(x.array_r)
    with on_first_rank() as is_first:
        if is_first:
            systems.write_x(path, np.concatenate(parts))
