"""A system's files: reading A and b, and writing x."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import precondor
from precondor.files.names import companions
from precondor.saving import save_bytes
from precondor_cli.hints import Hints
from precondor_cli.output import note

X_SUFFIXES = (".mtx", ".npy", ".txt", ".petsc")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_TRIAL = "No right-hand side was found, so this is a trial with a made-up one: b = A·ones. Give yours with --rhs."
_NO_X = "No right-hand side was found, so there is no x to write. Give b with --rhs, or leave out -o for a trial."


class System(NamedTuple):
    """`source` is the file that held b, or None if b is made up."""

    A: Any
    b: Any
    source: Path | None


def read(path: Path, rhs: Path | None, hints: Hints, needs_rhs: bool = False) -> System:
    """b is `rhs`, else the file's own, else that of a file beside it like NAME_b.mtx, else A times ones."""
    import numpy as np

    from precondor.files import request
    from precondor.files.read import read_file, read_rhs
    from precondor.files.sides import SecondMatrixError

    if rhs:
        return System(*precondor.read_system(path, rhs, **hints), rhs)
    wanted = request.Request(hints=request.Hints(**hints), with_rhs=True)
    stored = read_file(path, wanted)
    if stored.b is not None:
        return System(stored.A, stored.b, path)
    if companion := find_companion(path):
        try:
            return System(stored.A, read_rhs(companion, stored, wanted, plainly=True).b, companion)
        except SecondMatrixError as error:
            note(f"warning: {error}")
    begin_trial(path, needs_rhs)
    return System(stored.A, stored.A @ np.ones(stored.A.shape[1]), None)


def begin_trial(path: Path, needs_rhs: bool) -> None:
    """A trial's x answers nothing, so none is run where x is what the user came for."""
    if needs_rhs:
        raise precondor.InputError(_NO_X)
    note(f"warning: {path}: {_TRIAL}")


def read_rhs_alone(path: Path, n: int, hints: Hints, plainly: bool) -> Any:
    import scipy.sparse as sp

    from precondor.files import request
    from precondor.files.read import read_rhs
    from precondor.files.stored import Stored

    return read_rhs(path, Stored(sp.coo_array((n, n))), request.Request(hints=request.Hints(**hints)), plainly).b


def find_companion(path: Path) -> Path | None:
    found = companions(path.name, (each.name for each in path.parent.glob("*_[br]*")))
    if len(found) > 1:
        raise precondor.InputError(f"{' and '.join(found)} could each be its right-hand side. Name one with --rhs.")
    return path.with_name(found[0]) if found else None


def write_x(path: Path, x: Any) -> None:
    import numpy as np

    from precondor.files.matrix_market import as_matrix_market
    from precondor.files.petsc import as_petsc_vector

    content = io.BytesIO()
    if path.suffix.lower() == ".mtx":
        content.write(as_matrix_market(x))
    elif path.suffix.lower() == ".npy":
        np.save(content, x)
    elif path.suffix.lower() == ".petsc":
        content.write(as_petsc_vector(x))
    else:
        np.savetxt(content, x)
    save_bytes(path, content.getvalue())


def checked_output(output: Path, suffixes: tuple[str, ...], *inputs: Path | None) -> Path:
    """Finds out before the work, not after it, whether the result can be written."""
    if output.suffix.lower() not in suffixes:
        raise precondor.InputError(f"{output} must end in {' or '.join(suffixes)}.")
    refuse_to_overwrite(output, *inputs)
    output.parent.mkdir(parents=True, exist_ok=True)
    return output


def refuse_to_overwrite(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise precondor.InputError(f"{output} is one of the inputs; name another output.")
