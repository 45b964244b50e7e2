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
MADE_UP = "No right-hand side was found, so x answers a made-up one: b = A·ones. Give yours with --rhs."


class System(NamedTuple):
    """`source` is the file that held b, or None if b is made up."""

    A: Any
    b: Any
    source: Path | None


def read(path: Path, rhs: Path | None, hints: Hints) -> System:
    """b is `rhs`, else the file's own, else that of a file beside it like NAME_b.mtx, else A times ones."""
    import numpy as np

    from precondor.files.read import read_file, read_rhs, warn_of
    from precondor.files.request import Hints as Checked
    from precondor.files.request import Request
    from precondor.files.sides import MisfitError

    if rhs:
        return System(*precondor.read_system(path, rhs, **hints), rhs)
    request = Request(hints=Checked(**hints), with_rhs=True)
    stored = read_file(path, request)
    warn_of(path, stored.doubts)
    if stored.b is not None:
        return System(stored.A, stored.b, path)
    if companion := find_companion(path):
        try:
            b, doubts = read_rhs(companion, stored, request, plainly=True)
        except MisfitError as error:
            note(f"warning: {error}")
        else:
            warn_of(companion, doubts)
            return System(stored.A, b, companion)
    note(f"warning: {path}: {MADE_UP}")
    return System(stored.A, stored.A @ np.ones(stored.A.shape[1]), None)


def read_rhs_alone(path: Path, n: int, hints: Hints) -> Any:
    import scipy.sparse as sp

    from precondor.files import request
    from precondor.files.read import read_rhs, warn_of
    from precondor.files.stored import Stored

    b, doubts = read_rhs(path, Stored(sp.coo_array((n, n))), request.Request(hints=request.Hints(**hints)))
    warn_of(path, doubts)
    return b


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
