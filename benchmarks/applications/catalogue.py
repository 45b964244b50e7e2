"""The systems, their split into tuning and test kinds, and their files.

The split was fixed before any tuning. Nothing may be tuned or trained on a test kind.
"""

import importlib
import multiprocessing
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import precondor
from benchmarks.harness import CACHE
from precondor.compiled.jit import Array

FOLDER = CACHE / "applications"
TUNING_KINDS = (
    "heat", "elasticity", "acoustics", "flow", "transport", "networks", "optimisation", "porous flow", "estimation",
)  # fmt: skip
TEST_KINDS = ("electromagnetics", "plasma", "phase field", "poroelasticity", "quantum")


class System(NamedTuple):
    A: Any
    b: Array


class Entry(NamedTuple):
    name: str  # also that of its function, in the module of `assembly` that is named after its kind
    kind: str
    three_d: bool = False
    definite: bool = False  # symmetric and positive definite, as stored
    file: Path | None = None  # of a system that is not assembled here

    @property
    def split(self) -> str:
        return "test" if self.kind in TEST_KINDS else "tuning" if self.kind in TUNING_KINDS else self.kind

    @property
    def path(self) -> Path:
        return self.file or (FOLDER / "test" if self.split == "test" else FOLDER) / f"{self.name}.npz"


ENTRIES = (
    Entry("heat2d_p1", "heat"),
    Entry("heat2d_p2", "heat", definite=True),
    Entry("heat3d_p1", "heat", three_d=True, definite=True),
    Entry("heat3d_p2", "heat", three_d=True, definite=True),
    Entry("heat3d_p3", "heat", three_d=True, definite=True),
    Entry("sheet2d_p1", "elasticity", definite=True),
    Entry("rubber2d_p2", "elasticity", definite=True),
    Entry("plate2d", "elasticity", definite=True),
    Entry("block3d_p1", "elasticity", three_d=True, definite=True),
    Entry("girder3d_p2", "elasticity", three_d=True, definite=True),
    Entry("scattering2d", "acoustics"),
    Entry("room3d", "acoustics", three_d=True),
    Entry("stokes3d", "flow", three_d=True),
    Entry("oseen2d", "flow"),
    Entry("newton2d", "flow"),
    Entry("galerkin2d", "transport"),
    Entry("glazing2d", "transport"),
    Entry("tank3d", "transport", three_d=True),
    Entry("power_flow", "networks"),
    Entry("circuit", "networks"),
    Entry("queues", "networks"),
    Entry("kkt_early", "optimisation"),
    Entry("kkt_late", "optimisation"),
    Entry("darcy2d", "porous flow"),
    Entry("darcy3d", "porous flow", three_d=True),
    Entry("pose_graph", "estimation", definite=True),
    Entry("random_field", "estimation", definite=True),
    Entry("magnet3d", "electromagnetics", three_d=True, definite=True),
    Entry("eddy3d", "electromagnetics", three_d=True),
    Entry("islands2d", "plasma"),
    Entry("spinodal2d", "phase field"),
    Entry("footing3d", "poroelasticity", three_d=True),
    Entry("molecule3d", "quantum", three_d=True),
)
REPORTED = (
    Entry("damped3d", "reported", three_d=True),
    Entry("resistors3d", "reported", three_d=True, definite=True),
    Entry("poisson3d", "reported", three_d=True, definite=True),
)
SEQUENCES = (
    Entry("topology3d", "sequences", three_d=True, definite=True),
    Entry("topology2d", "sequences", definite=True),
    Entry("sweep", "sequences", three_d=True),
    Entry("navier_stokes", "sequences"),
    Entry("time_loop", "sequences"),
    Entry("load_curve", "sequences"),
)


def exported(folder: Path) -> list[Entry]:
    """Systems from people's own programs: CSR arrays in .npz files, with a b or else for b = ones."""
    entries = [Entry(file.stem, "exported", file=file) for file in sorted(folder.glob("*.npz"))]
    return [entry._replace(definite=_is_definite(load(entry).A)) for entry in entries]


def _is_definite(A: Any) -> bool:
    if A.dtype.kind == "c" or (A != A.T).nnz or A.diagonal().min() <= 0:
        return False
    return precondor.Factorization(A, threads=1).is_positive_definite


def assemble(entries: Iterable[Entry]) -> None:
    """Those not yet on disk, in another process, to keep the packages' libraries and threads from the timings."""
    if missing := [entry for entry in entries if not entry.path.exists()]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            for entry in missing:
                print(f"Assembling {entry.name}", file=sys.stderr, flush=True)
                worker.submit(_assemble, entry).result()


def _made(kind: str, name: str) -> Any:
    os.environ["FIPY_SOLVERS"] = "scipy"  # or FiPy would find PETSc, and assemble into its matrices
    return getattr(importlib.import_module(f"{__package__}.assembly.{kind.replace(' ', '_')}"), name)()


def _assemble(entry: Entry) -> None:
    made = _made(entry.kind, entry.name)
    # The first step comes last, since its file says that the entry is whole.
    for step, system in reversed(list(enumerate([made] if isinstance(made, System) else made))):
        save(_path_of(entry, step), system)


def _path_of(entry: Entry, step: int) -> Path:
    return entry.path.with_suffix(f".{step}.npz") if step else entry.path


def load_sequence(entry: Entry) -> list[System]:
    assemble([entry])
    return [load(entry, step) for step in range(len(list(FOLDER.glob(f"{entry.name}.*npz"))))]


def load(entry: Entry, step: int = 0) -> System:
    """Bare CSR and b."""
    assemble([entry])
    with np.load(_path_of(entry, step)) as arrays:
        n = len(arrays["indptr"]) - 1
        A = sp.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=(n, n))
        return System(A, arrays["b"] if "b" in arrays else np.ones(n, A.dtype))


def save(path: Path, system: System) -> None:
    A = sp.csr_array(system.A)
    A.sum_duplicates()  # stored zeros stay, as the package left them
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    with draft.open("wb") as file:
        indices, indptr = A.indices.astype(np.int32), A.indptr.astype(np.int32)
        np.savez(file, data=A.data, indices=indices, indptr=indptr, b=np.asarray(system.b, A.dtype))
    draft.replace(path)
