"""A system's files: reading A and b, and writing x."""

import io
from pathlib import Path
from typing import Any

import precondor

X_SUFFIXES = (".mtx", ".npy", ".txt")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def read(path: Path, rhs: Path | None) -> tuple[Any, Any]:
    """b is `rhs`, else the file's own, else A times a vector of ones."""
    import numpy as np

    from precondor.matrix.files import dense_rhs

    if rhs:
        A = precondor.read_matrix(path)
        return A, dense_rhs(precondor.read_matrix(rhs), A.shape[0])
    A, b = precondor.read_system(path)
    return A, A @ np.ones(A.shape[1]) if b is None else b


def write_x(path: Path, x: Any) -> None:
    import numpy as np
    from scipy.io import mmwrite

    content = io.BytesIO()
    if path.suffix.lower() == ".mtx":
        mmwrite(content, x.reshape(len(x), -1), symmetry="general")
    elif path.suffix.lower() == ".npy":
        np.save(content, x)
    else:
        np.savetxt(content, x)
    path.write_bytes(content.getbuffer())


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
