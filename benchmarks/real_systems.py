"""The real matrices with their right-hand sides, references and `spsolve`'s outcomes, kept in .cache/real.

Nothing here depends on our solver. Run it to fill the cache ahead of `end_to_end`; delete the folder after a change
to the right-hand sides or to `trust.reference`.
"""

import argparse
import fnmatch
import functools
import math
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp

import precondor
from benchmarks import one_blas_thread, peers
from benchmarks.harness import CACHE, bar_for, cached, in_child, residual_of
from benchmarks.trust import reference as refinement
from benchmarks.trust.suite import MOST_UNCERTAINTY
from precondor.compiled.jit import Array
from precondor_training.collection import MatrixFile, find_files
from precondor_training.sides import sides_of

SPSOLVE_SECONDS = 8.0
LU_SECONDS = 30.0


class System(NamedTuple):
    A: Any
    b: Array
    lu: str  # "certain", "uncertain", "zero pivot", "stopped" or "crashed"
    x_star: Array | None  # only where it is certain
    lu_residual: float
    lu_error: float
    spsolve: str  # "finished", "stopped" or "crashed"
    spsolve_residual: float

    @property
    def bar(self) -> float:
        return bar_for(self.lu_residual)


def chosen_files(folder: Path, patterns: list[str] | None) -> list[MatrixFile]:
    files = find_files([folder])
    if unmatched := [each for each in patterns or () if not fnmatch.filter((file.name for file in files), each)]:
        raise SystemExit(f"No matrix in {folder} is named {unmatched[0]}.")
    return [file for file in files if any(fnmatch.fnmatch(file.name, each) for each in patterns or ["*"])]


def _folder(file: MatrixFile) -> Path:
    return CACHE / "real" / f"{file.name}-{file.digest[-8:]}"


def read(file: MatrixFile) -> tuple[Any, dict[str, Array]]:
    """A, and its right-hand sides by name."""
    return cached(_folder(file) / "system.pickle", lambda: _parsed(file))


def load(file: MatrixFile, lu_seconds: float = 0.0) -> dict[str, System]:
    """By right-hand side. A factorisation that was stopped sooner than `lu_seconds` is tried again."""
    folder = _folder(file)
    A, sides = read(file)
    limit = max(lu_seconds, LU_SECONDS)
    factorise = functools.partial(_references, A, sides, limit)
    given, references = cached(folder / "references.pickle", factorise)
    if references == "stopped" and given < lu_seconds:
        given, references = cached(folder / "references.pickle", factorise, again=True)
    trial = cached(folder / "spsolve.pickle", lambda: in_child(lambda: _spsolve(A, sides), SPSOLVE_SECONDS))
    return {
        kind: System(
            A,
            b,
            *_judged(A, b, references if isinstance(references, str) else references[kind]),
            *((trial, math.nan) if isinstance(trial, str) else ("finished", trial[kind])),
        )
        for kind, b in sides.items()
    }


def _parsed(file: MatrixFile) -> tuple[Any, dict[str, Array]]:
    A, stored = precondor.read_system(file.path)
    sides = sides_of(A, stored, file.name)
    return A, {side: b for side, b in sides.items() if not (side == "random" and "own" in sides)}


def _references(A: Any, sides: dict[str, Array], seconds: float) -> tuple[float, Any]:
    def work() -> dict[str, Any]:
        factors: dict[Any, Any] = {}
        factorised = refinement._factorised

        def once(scaled: Any) -> Any:
            if scaled.dtype not in factors:
                factors[scaled.dtype] = factorised(scaled)
            return factors[scaled.dtype]

        with mock.patch.object(refinement, "_factorised", once):
            return {kind: tuple(refinement.reference(A, b) or ()) or "zero pivot" for kind, b in sides.items()}

    # Compiled here, or else every child would compile it again.
    refinement.reference(sp.eye_array(2, format="csr"), np.ones(2))
    return seconds, in_child(work, seconds)


def _spsolve(A: Any, sides: dict[str, Array]) -> dict[str, float]:
    residuals = {}
    for dtype in {b.dtype for b in sides.values()}:
        alike = {kind: b for kind, b in sides.items() if b.dtype == dtype}
        X, _ = peers.spsolve(A, np.column_stack(list(alike.values())))()
        for (kind, b), x in zip(alike.items(), X.reshape(A.shape[0], -1).T, strict=True):
            residuals[kind] = residual_of(A, b, x)
    return residuals


def _judged(A: Any, b: Array, found: str | tuple[Array, float, Array]) -> tuple[str, Array | None, float, float]:
    if isinstance(found, str):
        return found, None, math.nan, math.nan
    x_star, uncertainty, lu_x = found
    if uncertainty <= MOST_UNCERTAINTY:
        return "certain", x_star, residual_of(A, b, lu_x), refinement.error_of(lu_x, x_star)
    return "uncertain", None, residual_of(A, b, lu_x), math.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path)
    parser.add_argument("--only", nargs="+", metavar="PATTERN", help="names such as HB/sherman5 or 'Sandia/*'")
    parser.add_argument("--lu-seconds", type=float, default=LU_SECONDS, help="raise it to retry what was stopped")
    arguments = parser.parse_args()
    one_blas_thread()
    for file in chosen_files(arguments.matrices, arguments.only):
        system = load(file, arguments.lu_seconds)["ones"]
        print(f"{file.name}: LU {system.lu}, spsolve {system.spsolve}", flush=True)


if __name__ == "__main__":
    main()
